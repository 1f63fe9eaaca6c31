"""Classify loan applications from a frame with numbers, categories and missing values."""

import public_data
from sklearn.model_selection import train_test_split

import knnrs

frame, status = public_data.credit()
print(f"{len(frame)} rows, {frame.isna().any(axis=1).sum()} with a missing value")
X, X_test, y, y_test = train_test_split(frame, status, random_state=0, stratify=status)

model = knnrs.KNeighborsClassifier(metric="gower", class_weight="balanced")
search = knnrs.NeighborsSearchCV(model, scoring="roc_auc").fit(X, y)
print(f"best: {search.best_params_}")
scores = {"ROC AUC": search.score(X_test, y_test)}
print(f"held-out ROC AUC: {scores['ROC AUC']:.3f}")
