"""Classifies scikit-learn's bundled digits with knnrs and with scikit-learn."""

import timeit

import sklearn.neighbors
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import knnrs

X, X_test, y, y_test = train_test_split(*load_digits(return_X_y=True), random_state=0)
print(f"{len(X)} training digits, {len(X_test)} test digits, k = 5, {knnrs.simd_level()}\n")
print(f"{'':14}{'accuracy':>10}{'fit + predict':>16}")

for name, module in [("knnrs", knnrs), ("scikit-learn", sklearn.neighbors)]:

    def classify(module=module):
        return module.KNeighborsClassifier(n_neighbors=5).fit(X, y).predict(X_test)

    accuracy = (classify() == y_test).mean()
    seconds = min(timeit.repeat(classify, number=1, repeat=30))
    print(f"{name:14}{accuracy:10.4f}{1000 * seconds:13.2f} ms")
