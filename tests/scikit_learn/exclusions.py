"""scikit-learn's tests that knnrs does not pass, as patterns, each with its reason.

A reason is a private detail of scikit-learn, a class that we don't provide, or a documented rule.
"""

EXCLUSIONS = {
    r"test_auto_algorithm\[": "private: it reads _fit_method",
    r"test_kernel_density|test_gaussian_kde": "not provided: KernelDensity and its method",
    r"test_(ball|kd)_tree_numerical_consistency": "rule: distances are float64, also for float32",
    r"test_k_and_radius_neighbors_duplicates": "rule: among tied rows, the lowest number wins",
    r"test_precomputed_sparse_invalid": (
        "rule: a row is left out by its number, so a graph without a diagonal needs no extra entry"
    ),
    r"test_predict_sparse_ball_kd_tree": "rule: queries may be sparse, whatever the index",
    r"test_neighbors_minkowski_semimetric_algo_warn": "rule: any p > 0 is taken in silence",
    r"test_neighbors_minkowski_semimetric_algo_error\[ball_tree": "rule: it means exact search",
    r"test_neighbors_metrics\[.*-(haversine|mahalanobis|minkowski|seuclidean)\]": (
        "rule: the k-d tree takes these metrics too, and the test expects it to refuse them"
    ),
    r"test_(kneighbors|radius_neighbors)_brute_backend\[.*mahalanobis": (
        "rule: a right answer or a clear error, and this VI is indefinite, so it gives no distance"
    ),
    r"test_neighbors_validate_parameters": (
        "rule: a right answer or a clear error, so haversine on three columns fails at fit"
    ),
    r"test_query_haversine": "rule: a latitude beyond π/2 is refused, and these go up to 2π",
    r"test_lof_duplicate_samples": "rule: duplicates spoil no score, so there is no warning",
}
