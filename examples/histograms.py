"""Tell which photo a tile comes from, by its histogram of greys."""

import public_data
from sklearn.model_selection import train_test_split

import knnrs

X, X_test, y, y_test = train_test_split(*public_data.grey_histograms(), random_state=0)
scores = {}
for metric in ("euclidean", "manhattan", "canberra", "kl", "jensenshannon"):
    scores[metric] = knnrs.KNeighborsClassifier(9, metric=metric).fit(X, y).score(X_test, y_test)
    print(f"{metric:14} accuracy {scores[metric]:.3f}")
