"""What scaling and fewer columns do to accuracy, neighbours and time, on Fashion-MNIST."""

import time

import numpy as np
import public_data
from sklearn.decomposition import PCA
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler
from sklearn.random_projection import GaussianRandomProjection, SparseRandomProjection

import knnrs

pixels, labels = public_data.fashion_mnist()
(X, X_test), (y, y_test) = np.split(pixels.astype(np.float32), [60_000]), np.split(labels, [60_000])
true_rows = knnrs.BruteForce(X).query(X_test, 10, return_distance=False)


def model(step):
    return Pipeline([("step", step), ("knn", knnrs.KNeighborsClassifier(10, weights="distance"))])


steps = {
    "raw pixels": "passthrough",
    "StandardScaler": StandardScaler(),
    "MinMaxScaler": MinMaxScaler(),
}
for Reducer in (PCA, GaussianRandomProjection, SparseRandomProjection):
    steps |= {f"{Reducer.__name__}({d})": Reducer(d, random_state=0) for d in (32, 128)}

scores = {}
print(
    "| first step | accuracy | recall of the raw 10 nearest | fit | predict |\n" + "|---" * 5 + "|"
)
for name, step in steps.items():
    start = time.perf_counter()
    fitted = model(step).fit(X, y)
    middle = time.perf_counter()
    scores[name] = fitted.score(X_test, y_test)
    end = time.perf_counter()
    rows = fitted[-1].kneighbors(fitted[:-1].transform(X_test), return_distance=False)
    recall = (rows[:, :, None] == true_rows[:, None]).any(axis=2).mean()
    times = f"{middle - start:.2f} s | {end - middle:.2f} s"
    print(f"| {name} | {scores[name]:.3f} | {recall:.2f} | {times} |")

grid = {"step__n_components": [16, 32, 64, 128], "knn__n_neighbors": [1, 3, 5, 10, 20]}
search = knnrs.NeighborsSearchCV(model(PCA(random_state=0)), grid, cv=3).fit(X, y)
print(f"\nsearched: {search.best_params_}, accuracy {search.score(X_test, y_test):.3f}")
