"""Classify WordNet's definitions into its 45 topics, from sparse rows."""

import time

import public_data
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline

import knnrs

texts, test_texts, y, y_test = train_test_split(
    *public_data.wordnet_glosses(), test_size=10_000, random_state=0
)
scores = {}
for vectorizer, metric in [
    (TfidfVectorizer(), "cosine"),
    (CountVectorizer(), "bm25"),
    (CountVectorizer(), "jaccard"),
]:
    knn = knnrs.KNeighborsClassifier(15, weights="distance", metric=metric)
    model = make_pipeline(vectorizer, knn).fit(texts, y)
    start = time.perf_counter()
    scores[metric] = model.score(test_texts, y_test)
    print(f"{metric:8} accuracy {scores[metric]:.3f} in {time.perf_counter() - start:.2f} s")
