"""`diagnose` against known dimensions, planted faults and plain references."""

import html.parser
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
import scipy.stats
import sklearn.neighbors
from scipy.spatial import cKDTree
from scipy.spatial.distance import cdist, pdist
from sklearn.datasets import load_digits, load_wine
from sklearn.metrics import balanced_accuracy_score, r2_score
from sklearn.utils.class_weight import compute_sample_weight

import knnrs
from knnrs import diagnose


def names(report):
    return [finding.name for finding in report.findings]


def parsed(report):
    """The tags and the texts of the HTML."""
    tags, texts, parser = set(), [], html.parser.HTMLParser()
    parser.handle_starttag, parser.handle_data = lambda tag, _: tags.add(tag), texts.append
    parser.feed(report._repr_html_())
    return tags, texts


def others(table):
    """Each row's distances to the others, ascending, and those rows."""
    table = table + np.diag(np.full(len(table), np.inf))
    order = np.argsort(table, axis=1, kind="stable")[:, :-1]
    return np.take_along_axis(table, order, 1), order


@pytest.mark.parametrize(
    ("k", "n", "d", "side"), [(1, 10, 2, 0.316), (1, 10, 5, 0.631), (10, 10**6, 3, 0.0215)]
)
def test_the_known_sides_and_edge_shares(k, n, d, side, rng):
    report = diagnose(rng.random((n, d)), k=k)
    assert report.side == pytest.approx(side, rel=3e-3)
    assert report.edge_share == pytest.approx({2: 0.0396, 3: 0.0588, 5: 0.0961}[d], abs=5e-5)


@pytest.mark.parametrize("metric", ["euclidean", "sqeuclidean", "manhattan", "cosine"])
@pytest.mark.parametrize("dimension", [1, 2, 5])
def test_the_dimension_of_a_sphere_in_many_columns(dimension, metric, rng):
    sphere = rng.standard_normal((4000, dimension + 1))
    sphere /= np.linalg.norm(sphere, axis=1, keepdims=True)
    rotation = np.linalg.qr(rng.standard_normal((24, dimension + 1)))[0]
    report = diagnose(sphere @ rotation.T, metric=metric)
    assert report.intrinsic_dimension == pytest.approx(dimension, rel=0.07)
    assert report.intrinsic_side == pytest.approx((10 / 4000) ** (1 / report.intrinsic_dimension))
    assert names(report) == []


def test_copies_and_grids_do_not_distort_the_dimension(rng):
    plane = rng.random((1500, 2))
    assert diagnose(np.repeat(plane, 30, axis=0)).intrinsic_dimension == pytest.approx(2, rel=0.1)
    grid = np.indices((60, 60)).reshape(2, -1).T / 10
    assert diagnose(grid).intrinsic_dimension == pytest.approx(2, rel=0.12)


@pytest.mark.parametrize("metric", ["euclidean", "cityblock", "chebyshev", "canberra"])
def test_small_data_is_measured_exactly(metric, rng):
    X = rng.standard_normal((300, 12))
    distances, rows = others(cdist(X, X, metric))
    report = diagnose(X, k=7, metric=metric)
    assert report.n_queries == report.hubness_rows == 300
    far = np.median(pdist(X, metric))
    assert report.contrast == pytest.approx(far / np.median(distances[:, 6]))
    counts = np.bincount(rows[:, :7].ravel(), minlength=300)
    assert report.hubness == pytest.approx(scipy.stats.skew(counts))
    logs = np.log(distances[:, 19:20] / distances[:, :19])
    assert report.intrinsic_dimension == pytest.approx(1 / logs.mean())


def test_sampled_figures_are_those_of_all_the_rows(rng):
    # In a sample of these rows, ties and copies would be rare, and neighbours far.
    X = rng.integers(0, 700, (100_000, 2))
    X = X[np.argsort(X[:, 0])]
    distances = cKDTree(X).query(X, 12)[0]
    report = diagnose(X)
    assert report.n_queries < len(X)
    assert report.n_duplicates == len(X) - len(set(map(tuple, X.tolist())))
    assert report.tie_share == pytest.approx(
        np.mean(distances[:, 10] == distances[:, 11]), abs=0.04
    )
    far = np.median(np.linalg.norm(X - rng.permutation(X), axis=1))
    assert report.contrast == pytest.approx(far / np.median(distances[:, 10]), rel=0.05)
    assert names(report) == ["duplicates", "ties"]
    assert "of 2,000 at random" in str(report)
    assert "among 20,000 rows" in str(report)


def test_ties_are_counted_at_the_kth_place():
    line = np.arange(100)[:, None] / 10
    # Neighbours come in pairs, one on each side, until one side runs out.
    assert diagnose(line, k=3).tie_share == 0.96
    assert diagnose(line, k=4).tie_share == 0


def test_ties_and_copies_make_no_hubs(rng):
    assert diagnose(np.eye(300)).hubness == 0
    X = rng.random((500, 2))
    with_copies = np.vstack([X, np.repeat(X[:1], 500, axis=0)])
    assert diagnose(with_copies).hubness == pytest.approx(diagnose(X).hubness)


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])
def test_duplicates_are_counted_exactly(form, rng):
    X = rng.integers(-1, 2, (3000, 7)) * rng.choice([1.0, -1.0], (3000, 7))  # Both zeros.
    assert diagnose(form(X)).n_duplicates == 3000 - len(set(map(tuple, X.tolist())))


def test_rows_with_the_same_gaps_are_duplicates():
    assert diagnose([[1, np.nan], [1, -np.nan], [np.nan, 1], [1, 2]], k=1).n_duplicates == 1


def test_noise_in_many_dimensions_is_found_and_the_advice_helps(rng):
    X = rng.standard_normal((1500, 100))
    report = diagnose(X, rng.integers(0, 2, 1500))
    assert names(report) == ["dimension", "contrast", "hubness", "score"]
    assert "cosine" in report.findings[2].advice
    assert "hubness" not in names(diagnose(X, metric="cosine"))


def test_data_that_suits_neighbours_has_no_findings():
    report = diagnose(*load_digits(return_X_y=True))
    assert report.findings == ()
    assert "No problems found" in str(report)


def test_a_dominant_column_is_named():
    X = load_wine(as_frame=True).data
    expected = {"proline": pytest.approx(X["proline"].var() / X.var().sum())}
    for frame in X, pl.DataFrame(X.to_dict("list")):
        assert diagnose(frame).dominant_columns == expected
    assert diagnose(X / X.std()).dominant_columns == {}
    assert diagnose(X, metric="minkowski", metric_params={"w": 1 / X.var()}).dominant_columns == {}
    assert diagnose(X, metric="seuclidean").dominant_columns is None


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])
@pytest.mark.parametrize(("large", "d"), [(1, 2), (3, 5), (15, 40)])
@pytest.mark.parametrize("unit", [1, 1e-100, 1e100])
def test_planted_scales_are_found(large, d, unit, form, rng):
    X = rng.standard_normal((400, d)) * (rng.random((400, d)) < 0.5)
    X[:, -large:] *= 100
    shares = X.var(axis=0) / X.var(axis=0).sum()
    found = diagnose(form(X * unit)).dominant_columns
    assert found == pytest.approx({column: shares[column] for column in range(d - large, d)})


def test_offsets_and_constant_columns_are_not_scale(rng):
    X = np.column_stack([rng.random(300) + 1.7e9, rng.random(300), np.full(300, 0.1)])
    assert diagnose(X).dominant_columns == {}
    assert diagnose(scipy.sparse.csr_array(X)).dominant_columns == {}


def test_one_outlier_among_many_rows_is_not_missed(rng):
    X = rng.random((50_000, 2))
    X[31_234, 1] = 1e6
    assert list(diagnose(X).dominant_columns) == [1]


@pytest.mark.parametrize("form", [list, np.array, pd.Series, pd.Categorical, pl.Series])
def test_rare_classes(form, rng):
    y = ["common"] * 183 + ["enough"] * 10 + ["rare"] * 5 + ["rarest"] * 2
    report = diagnose(rng.random((200, 2)), form(y))
    assert list(report.rare_classes.items()) == [("rarest", 2), ("rare", 5)]
    assert "lower n_neighbors to 2" in report.findings[0].advice


def test_rare_classes_of_several_outputs(rng):
    y = np.column_stack([np.arange(100) % 2, np.arange(100) < 3])
    assert diagnose(rng.random((100, 2)), y).rare_classes == {(1, 1): 3}


def test_scores_are_scikit_learns_leave_one_out(rng):
    X = rng.random((400, 3))
    values = X[:, 0] + 0.2 * rng.standard_normal(400)
    labels = np.digitize(values, [0.3, 0.6])
    report = diagnose(X, labels, k=6)
    predicted = sklearn.neighbors.KNeighborsClassifier(6).fit(X, labels).predict(None)
    assert report.score == np.mean(predicted == labels)
    assert report.baseline == np.bincount(labels).max() / 400
    report = diagnose(X, values, k=6)
    predicted = sklearn.neighbors.KNeighborsRegressor(6).fit(X, values).predict(None)
    assert report.score == pytest.approx(r2_score(values, predicted))
    assert (report.task, report.rare_classes, names(report)) == ("regression", None, [])


def test_whole_numbers_may_be_either_task(rng):
    X, prices = rng.random((300, 2)), rng.integers(0, 1000, 300)
    assert diagnose(X, prices).task == "regression"
    assert diagnose(X, prices, task="classification").rare_classes
    assert diagnose(X, prices % 3).task == "classification"
    assert diagnose(X, prices % 3, task="regression").task == "regression"


@pytest.mark.parametrize(
    "form",
    [
        np.ndarray.tolist,
        np.asfortranarray,
        pd.DataFrame,
        pl.DataFrame,
        scipy.sparse.csc_matrix,
        scipy.sparse.coo_array,
        *(lambda X, dtype=dtype: X.astype(dtype) for dtype in ["u1", ">i4", "f2", "f4", "O"]),
    ],
)
def test_the_form_of_the_rows_changes_nothing(form, rng):
    X = rng.integers(0, 6, (150, 4))
    assert str(diagnose(form(X))) == str(diagnose(X))


@pytest.mark.parametrize(
    "metric", sorted({*knnrs.VALID_METRICS["brute"]} - {"precomputed", "pyfunc"})
)
def test_ties_under_every_metric(metric, rng):
    X = rng.integers(0, 4, (80, 2 if metric in ("haversine", "great_circle") else 6)) / 2
    X[:, -1 if metric in ("haversine", "great_circle") else 0] += 0.5
    distances = others(knnrs.pairwise_distances(X, metric=metric))[0]
    report = diagnose(X, k=3, metric=metric)
    assert report.tie_share == np.isclose(distances[:, 2], distances[:, 3], 1e-9, 0).mean()
    assert (report.contrast is None) == (metric in ("inner_product", "bm25", "russellrao"))
    assert "nan " not in str(report)


def test_given_distances_agree_with_the_rows(rng):
    X = rng.random((60, 3))
    X[1] = X[0]
    fields = ["intrinsic_dimension", "contrast", "hubness", "tie_share", "n_duplicates"]
    expected = [getattr(diagnose(X), field) for field in fields]
    for report in [
        diagnose(cdist(X, X), metric="precomputed"),
        diagnose(X, metric=lambda a, b: np.linalg.norm(a - b)),
    ]:
        assert [getattr(report, field) for field in fields] == pytest.approx(expected)


def test_a_graph_gives_what_its_entries_allow(rng):
    X = rng.random((2500, 3))
    graph = sklearn.neighbors.KNeighborsTransformer(n_neighbors=30).fit_transform(X)
    report, full = diagnose(graph, metric="precomputed"), diagnose(X)
    assert report.intrinsic_dimension == pytest.approx(full.intrinsic_dimension)
    assert report.hubness == pytest.approx(full.hubness)
    assert (report.contrast, report.side, report.n_duplicates) == (None, None, None)


@pytest.mark.parametrize("Frame", [pd.DataFrame, pl.DataFrame])
def test_a_fitting_metric_is_chosen_and_stated(Frame, rng):
    columns = {"age": [None, *rng.random(2499).tolist()], "pay": rng.random(2500).tolist()}
    report = diagnose(Frame(columns))
    assert report.metric == "nan_euclidean"
    assert "chosen because X has missing values" in str(report)
    mixed = Frame({**columns, "city": [None, *rng.choice(["Oslo", "Rome"], 2499).tolist()]})
    report = diagnose(mixed)
    assert "metric gower (chosen because X has text" in str(report)
    assert report.contrast == diagnose(mixed, metric="gower").contrast > 5
    dated = Frame({"day": np.arange(50).astype("M8[D]").astype("M8[ms]"), "pay": rng.random(50)})
    assert diagnose(dated).metric == "gower"
    with pytest.raises(ValueError, match="NaN"):
        diagnose(Frame(columns), metric="euclidean")


def test_lists_of_mixed_rows():
    report = diagnose([[1, "a"], [2, "b"], [1, "a"], [None, "b"]], k=1)
    assert (report.metric, report.n_duplicates) == ("gower", 1)


def test_tiny_constant_and_empty_looking_data():
    report = diagnose([[0], [1]], ["a", "b"])
    assert (report.k, report.tie_share, report.findings[0].name) == (1, None, "k")
    for same in np.ones((50, 3)), scipy.sparse.csr_array((50, 3)):
        report = diagnose(same, np.zeros(50))
        assert (report.n_duplicates, report.tie_share) == (49, 1)
        assert report.contrast is report.intrinsic_dimension is report.score is None
        assert names(report) == ["duplicates", "ties"]
    report = diagnose(np.where(np.eye(30), 1.0, np.nan), np.arange(30) % 2)
    assert (report.tie_share, report.contrast, report.score) == (0, None, 0.5)


def test_billions_of_empty_columns_cost_nothing(rng):
    values = rng.random(200) * np.tile([1, 1000], 100)
    X = scipy.sparse.csr_array((values, np.tile([5, 4 * 10**9], 100), np.arange(0, 201, 2)))
    assert list(diagnose(X).dominant_columns) == [4 * 10**9]


def test_the_seed_alone_decides(rng):
    X = rng.random((5000, 4))
    report = diagnose(X)
    assert report == diagnose(X, n_jobs=1) == pickle.loads(pickle.dumps(report))
    assert report.contrast != diagnose(X, random_state=1).contrast


@pytest.mark.parametrize(
    ("arguments", "error", "words"),
    [
        ({"X": [[1, 2]]}, ValueError, "at least 2 rows"),
        ({"X": np.empty((0, 2))}, ValueError, "0 sample"),
        ({"X": [1, 2, 3]}, ValueError, "2-D"),
        ({"X": [[1, 2], [np.inf, 0]]}, ValueError, "row 1, column 0"),
        ({"k": 0}, ValueError, "k must be at least 1"),
        ({"k": 2.5}, TypeError, "k must be a whole number"),
        ({"y": [1, 2]}, ValueError, "inconsistent numbers"),
        ({"y": [1, np.nan, 2]}, ValueError, "y contains NaN"),
        ({"y": ["a", None, "b"]}, ValueError, "y must .* NaN at row 1"),
        ({"y": pd.Series(["a", np.nan, "b"])}, ValueError, "y must .* NaN"),
        ({"y": ["a", "b", "c"], "task": "regression"}, ValueError, "y must have a number"),
        ({"y": pd.array(["a", None, "b"], "string")}, ValueError, "y must have a label"),
        ({"y": np.array(["a", 1, "b"], object)}, ValueError, "y mixes types"),
        ({"task": "ranking"}, ValueError, "task must be"),
        ({"metric": "nearness"}, ValueError, "unknown metric"),
    ],
)
def test_bad_input_names_its_cause(arguments, error, words):
    with pytest.raises(error, match=words):
        diagnose(**{"X": np.eye(3), **arguments})


def test_users_names_stay_text(rng):
    column, label = "<script>$a$</script>", "<img src=x>\x1b[2J\n"
    X = pd.DataFrame({column: 1000 * rng.random(100), "b": rng.random(100)})
    report = diagnose(X, [label] + ["other"] * 99)
    tags, texts = parsed(report)
    assert tags == {"div", "p", "table", "tr", "td", "ul", "li", "b"}
    assert {repr(column), repr(label)} <= set(texts)
    assert all(finding.advice in "".join(texts) for finding in report.findings)
    assert "\x1b" not in str(report)
    assert max(map(len, str(report).splitlines())) <= 88


def test_without_y_numpy_is_enough(run_python):
    code = """
        import sys
        knnrs.diagnose(np.eye(5))
        print([name for name in ("scipy", "sklearn", "matplotlib") if name in sys.modules])
    """
    assert run_python(code) == "[]"


def test_copies_do_not_give_their_targets_away(rng):
    X, y = rng.random((400, 5)), rng.integers(2, size=400)
    assert knnrs.diagnose(X.repeat(12, axis=0), y.repeat(12)).score == knnrs.diagnose(X, y).score


def balanced_reference(X, y, k=10):
    rows = sklearn.neighbors.NearestNeighbors(n_neighbors=k).fit(X).kneighbors()[1]
    classes, weights = np.unique(y), compute_sample_weight("balanced", y)
    votes = [(weights[rows] * (y[rows] == label)).sum(axis=1) for label in classes]
    return balanced_accuracy_score(y, classes[np.argmax(votes, axis=0)])


def with_rare_class(rng, n, size, shift):
    y = rng.permutation(n) < size
    return rng.standard_normal((n, 3)) + shift * y[:, None], y


def test_balanced_accuracy_is_scikit_learns(rng):
    y = rng.permutation(np.repeat(["usual", "odd", "rare"], [811, 157, 23]))
    X = rng.standard_normal((len(y), 3)) + (y[:, None] == ["odd", "rare", ""])
    report = diagnose(X, pd.Categorical(y, ["unused", "usual", "odd", "rare"]))
    assert report.balanced_score == pytest.approx(balanced_reference(X, y))
    assert report.balanced_baseline == pytest.approx(1 / 3)
    plain = sklearn.neighbors.KNeighborsClassifier(10).fit(X, y).score(None, y)
    assert report.score == pytest.approx(plain, abs=0.01)
    assert report.baseline == 811 / 991
    both = np.column_stack([y == "odd", y == "rare"])
    expected = np.mean([balanced_reference(X, output) for output in both.T])
    assert diagnose(X, both).balanced_score == pytest.approx(expected)
    assert diagnose(X, X[:, 0] > 0).balanced_score is diagnose(X, X[:, 0]).balanced_score is None


def test_signal_in_a_rare_class_shows_where_accuracy_hides_it(rng):
    report = diagnose(*with_rare_class(rng, 2000, 40, 1.2))
    assert report.score < report.baseline + 0.005
    assert report.balanced_score > 0.65
    assert "score" not in names(report)


def test_no_signal_does_not_pass_for_a_score(rng):
    reports = [diagnose(*with_rare_class(rng, 600, 12, 0)) for _ in range(20)]
    assert min(report.score for report in reports) > 0.97
    assert np.mean([report.balanced_score for report in reports]) == pytest.approx(0.5, abs=0.05)
    assert sum("score" in names(report) for report in reports) >= 18


def test_a_class_that_the_sample_would_miss_is_scored(rng):
    X, y = with_rare_class(rng, 60_000, 30, 2)
    expected = balanced_reference(X, y)
    for seed in range(2):
        assert diagnose(X, y, random_state=seed).balanced_score == pytest.approx(expected, abs=0.01)


def test_copies_do_not_flatter_the_balanced_score(rng):
    X, y = with_rare_class(rng, 500, 21, 0)
    times = np.where(y, 5, 1)
    report = diagnose(X.repeat(times, axis=0), y.repeat(times))
    assert report.balanced_score == pytest.approx(balanced_reference(X, y))


def test_a_report_pickled_without_the_later_fields_prints(rng):
    report = diagnose(rng.random((50, 2)), np.arange(50) % 2)
    fields = list(vars(report))
    old = object.__new__(knnrs.Diagnosis)
    vars(old).update({name: vars(report)[name] for name in fields[: fields.index("findings") + 1]})
    loaded = pickle.loads(pickle.dumps(old))
    assert (loaded.balanced_score, loaded.findings) == (None, report.findings)
    assert f"{report.score:.3f}" in str(loaded)
    assert f"{report.score:.3f}" in loaded._repr_html_()


def test_the_report_opens_with_the_score(rng):
    X = rng.random((400, 2))
    for y, words in [
        (X[:, 0], "with R2 {0.score:.3f}, against 0.000 for its mean."),
        (X[:, 0] > 0.5, "with accuracy {0.score:.3f}, against {0.baseline:.3f} for its commonest"),
        (X[:, 0] > 0.9, "with balanced accuracy {0.balanced_score:.3f}, against 0.500"),
        (rng.random(400), "That is no better"),
        (np.ones(400), "There is no score"),
    ]:
        report = diagnose(X, y)
        opening = str(report).split("\n\n")[0].replace("\n", " ")
        assert words.format(report) in opening
        assert parsed(report)[1][0] == opening
    assert str(diagnose(X)).startswith("400 rows")


@pytest.mark.parametrize("n", [60, 3000])
@pytest.mark.parametrize("Frame", [pd.DataFrame, pl.DataFrame])
def test_ids_are_named_and_other_columns_are_not(Frame, n, rng):
    count = np.arange(n)
    days = np.datetime64("2001-01-01") + count
    ids = {
        "row": count,
        "shuffled": rng.permutation(n) + 50_000.0,
        "tens": 10 * count + 3,
        "thinned": rng.choice(3 * n // 2, n, replace=False),
        "skipping": np.cumsum(rng.integers(20, 90, n)),
        "batches": count + 10**6 * (count > n // 2),
        "holed": [None if row % 9 == 0 else row for row in range(n)],
        "billion": 10**9 + count,
        "huge": 2**60 + count,
        "customerId": rng.choice(10**8, n, replace=False),
        "email": [None, *(f"{row}@example.org" for row in count[1:])],
    }
    ordinary = {
        "height": rng.normal(170, 9, n),
        "grid": count / 7,
        "paid": rng.lognormal(12, 0.5, n).round(),
        "sorted price": np.sort(rng.integers(10**5, 10**7, n)),
        "round price": 500 * rng.integers(100, 5000, n),
        "age": rng.integers(18, 90, n),
        "year": 1960 + count % 61,
        "day": days.astype("M8[ms]"),
        "day as text": days.astype(str).tolist(),
        "day as digits": [int(day.replace("-", "")) for day in days.astype(str)],
        "seconds": days.astype("M8[s]").astype(np.int64),
        "shop_id": rng.integers(0, 30, n),
        "city": rng.choice(["Oslo", "Rome"], n).tolist(),
        "blank": np.full(n, np.nan),
    }
    report = diagnose(Frame({**ordinary, **ids}))
    assert report.id_columns == tuple(ids)
    assert report.findings[0].problem.startswith("Columns 'row', 'shuffled'")
    assert "ids" not in names(diagnose(Frame(ordinary)))


@pytest.mark.parametrize("n", [20, 50, 300])
def test_whole_measurements_are_not_ids_by_chance(n, rng):
    assert (
        diagnose(rng.integers(0, np.geomspace(n, n**3, 600).astype(int), (n, 600))).id_columns == ()
    )


@pytest.mark.parametrize("form", [np.asarray, np.float32, scipy.sparse.csr_array])
def test_ids_in_arrays_are_numbered_despite_copies(form, rng):
    X = np.column_stack([rng.random(300), rng.permutation(300)])
    assert diagnose(form(X.repeat(2, axis=0))).id_columns == (1,)


def test_ids_that_the_distance_ignores_are_not_flagged(rng):
    X = pd.DataFrame({"code": pd.Categorical(range(99)), "size": rng.random(99)})
    assert diagnose(X).id_columns == ("code",)
    assert diagnose(X, metric="gower", metric_params={"w": [0, 1]}).id_columns == ()
    assert diagnose(1 - np.eye(30), metric="precomputed").id_columns is None


def customers(rng, n=400):
    return pd.DataFrame(
        {
            "age": np.where(rng.random(n) < 0.1, np.nan, rng.uniform(18, 90, n)),
            "joined": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.random(n) * 900, "D"),
            "city": rng.choice(["Oslo", "Rome", "Lima", None], n),
            "size": pd.Categorical.from_codes(rng.integers(0, 3, n), ["S", "M", "L"], ordered=True),
            "spend": rng.random(n),
            "fee": 5.0,
        }
    )


@pytest.mark.parametrize("weights", [[1, 1, 1, 1, 1, 1], [3, 1, 0.2, 0, 2, 1]])
def test_gower_shares_follow_the_definition(weights, rng):
    X = customers(rng)
    numbers = [X.age, (X.joined - X.joined[0]).dt.total_seconds(), X["size"].cat.codes, X.spend]
    terms = [
        np.abs(np.subtract.outer(*[v.to_numpy(float)] * 2)) / (v.max() - v.min()) for v in numbers
    ]
    cities = X.city.map({"Oslo": 0, "Rome": 1, "Lima": 2}).to_numpy(float)
    terms.insert(2, np.sign(np.abs(cities - cities[:, None])))
    terms = np.dstack([*terms, np.zeros((400, 400))])
    terms = np.nan_to_num(terms * weights) / (~np.isnan(terms) * weights).sum(axis=2)[..., None]
    options = {"metric": "gower", "metric_params": {"w": weights}}
    assert np.allclose(terms.sum(axis=2), knnrs.pairwise_distances(X, **options))
    near = terms[np.arange(400)[:, None], others(terms.sum(axis=2))[1][:, :5]]
    report = diagnose(X, k=5, **options)
    for shares, pairs, error in (
        (report.column_shares, near, 1e-9),
        (report.random_shares, terms, 0.02),
    ):
        expected = dict(zip(X, pairs.sum(axis=(0, 1)) / pairs.sum(), strict=True))
        assert shares == pytest.approx(expected, abs=error)
        assert list(shares.values()) == sorted(shares.values(), reverse=True)
    assert all(repr(name) in str(report) for name in X)


def test_columns_that_dominate_gower_are_named(rng):
    X = customers(rng)
    assert "shares" not in names(diagnose(X))
    assert "shares" not in names(diagnose(X[["spend", "city", "size"]]))
    name = "<b>street</b>\n"
    X[name] = rng.integers(0, 300, 400).astype(str)
    report = diagnose(X)
    assert names(report)[0] == "shares"
    assert report.findings[0].problem.startswith(f"Column {name!r} makes up")
    assert repr(name) in parsed(report)[1]


def test_shares_of_wide_equal_and_plain_tables(rng):
    report = diagnose(rng.random((400, 300)), metric="gower")
    assert report.column_shares == pytest.approx(dict.fromkeys(range(300), 1 / 300), rel=0.15)
    assert "292 more" in str(report)
    assert diagnose([["a", 1]] * 30).column_shares == {0: 0, 1: 0}
    assert diagnose(rng.random((30, 2))).column_shares is None


def test_the_automatic_models_are_suggested_with_the_reason(rng):
    X = rng.random((400, 2))
    y, mixed = X.sum(axis=1), customers(rng)
    for table, target, words in [
        (mixed, mixed.spend > 0.5, "AutoNeighborsClassifier, since the table is mixed"),
        (X * [1, 1000], y, "AutoNeighborsRegressor, since the columns count unevenly"),
        (np.column_stack([X, np.arange(400)]), y, "there are ids"),
        (np.hstack([X, rng.random((400, 4))]), y > 1, "since many columns may be noise."),
        (X, y + rng.normal(0, 0.6, 400), "since the score is weak."),
    ]:
        report = diagnose(table, target)
        assert words in report.suggestion
        assert " ".join(str(report).split()).endswith(report.suggestion)
        assert parsed(report)[1][-1] == report.suggestion


def test_the_automatic_models_are_not_suggested_without_a_reason(rng):
    X, noise = rng.random((400, 2)), rng.random(400)
    for report in [
        diagnose(X, X.sum(axis=1) + 0.5 * noise),
        diagnose(*load_digits(return_X_y=True)),
        diagnose(customers(rng)),
        diagnose(cdist(X, X), noise, metric="precomputed"),
        diagnose(scipy.sparse.csr_array(X), noise),
    ]:
        assert report.suggestion is None
        assert "AutoNeighbors" not in str(report)
