"""Every built-in metric on dense rows, with data that suits it and an independent reference."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import reference
from scipy.spatial.distance import cdist
from scipy.special import rel_entr
from sklearn.metrics import DistanceMetric

BOOLEAN = ["dice", "jaccard", "matching", "rogerstanimoto", "russellrao", "sokalmichener"]
BOOLEAN += ["sokalsneath", "yule"]


def numbers(rng, n, d):
    return rng.standard_normal((n, d)) * np.geomspace(0.2, 5, d) + np.arange(d)


def histograms(rng, n, d):
    counts = rng.poisson(30 * rng.dirichlet(np.full(d, 0.4), n)).astype(float)
    counts[:, 0] += ~counts.any(axis=1)
    return counts


def bits(rng, n, d):
    return rng.random((n, d)) < rng.random((n, 1)) ** 2


def with_gaps(rng, n, d):
    return np.where(rng.random((n, d)) < 0.2, np.nan, numbers(rng, n, d))


def shares(X, smoothing=0.0):
    totals = X.sum(axis=1, keepdims=True)
    return (X / np.where(totals > 0, totals, 1) + smoothing) / (1 + X.shape[1] * smoothing)


def kl(Q, X, smoothing=1e-6):
    return rel_entr(shares(Q, smoothing)[:, None], shares(X, smoothing)).sum(axis=2)


def jensen_shannon(Q, X):
    q, x = shares(Q.astype(np.longdouble))[:, None], shares(X.astype(np.longdouble))
    mean = np.maximum((q + x) / 2, 1e-300)
    terms = sum(side * np.log(np.where(side > 0, side / mean, 1)) for side in (q, x))
    return np.sqrt(np.maximum(terms.sum(axis=2), 0) / 2).astype(float)


def mean_of_present(terms, weights=1.0):
    present = ~np.isnan(terms) * weights
    with np.errstate(invalid="ignore"):
        return np.nansum(terms * weights, axis=2) / present.sum(axis=2)


def nan_euclidean(Q, X):
    return np.sqrt(X.shape[1] * mean_of_present((Q[:, None] - X) ** 2))


def gower(Q, X, w=1.0):
    ranges = np.fmax.reduce(X) - np.fmin.reduce(X)
    return mean_of_present(np.abs(Q[:, None] - X) / np.where(ranges > 0, ranges, np.inf), w)


def boolean(name):
    name = {"matching": "hamming", "sokalmichener": "rogerstanimoto"}.get(name, name)
    return lambda Q, X: np.nan_to_num(cdist(Q != 0, X != 0, name))


def scipy_metric(name):
    return lambda Q, X, **params: cdist(Q, X, name, **params)


def weights(d):
    return {"w": np.r_[0.0, np.linspace(0.5, 3, d - 1)]}


def inverse_covariance(d):
    root = np.random.default_rng(1).standard_normal((d, 2 * d))
    return {"VI": root @ root.T}


@dataclass
class Case:
    metric: str
    data: Any
    reference: Any
    params: Any = lambda d: {}
    label: str = ""
    # Where the terms have mixed signs, an error is a share of their size and not of their sum.
    atol: float = 0.0
    extra: dict = field(default_factory=dict)

    def __str__(self):
        return f"{self.metric}{self.label}"

    def options(self, d):
        return {"metric": self.metric, "metric_params": {**self.params(d), **self.extra}}

    def distances(self, Q, X):
        Q, X = np.asarray(Q, float), np.asarray(X, float)
        return self.reference(Q, X, **self.options(X.shape[1])["metric_params"])


def centred(X):
    return X - X.mean(axis=1, keepdims=True)


CASES = [
    Case("sqeuclidean", numbers, scipy_metric("sqeuclidean")),
    *(
        Case("minkowski", numbers, scipy_metric("minkowski"), weights, f"-w-{p}", extra={"p": p})
        for p in (0.5, 1, 2, 3, np.inf)
    ),
    Case("seuclidean", numbers, lambda Q, X: cdist(Q, X, "seuclidean", V=X.var(axis=0, ddof=1))),
    Case(
        "seuclidean",
        numbers,
        scipy_metric("seuclidean"),
        lambda d: {"V": np.arange(1.0, d + 1)},
        "-V",
    ),
    Case(
        "mahalanobis",
        numbers,
        lambda Q, X: cdist(Q, X, "mahalanobis", VI=np.linalg.inv(np.cov(X.T))),
    ),
    Case("mahalanobis", numbers, scipy_metric("mahalanobis"), inverse_covariance, "-VI"),
    Case(
        "correlation",
        numbers,
        lambda Q, X: reference.distances(centred(Q), centred(X), "cosine"),
        atol=1e-15,
    ),
    Case("inner_product", numbers, lambda Q, X: -Q @ X.T, atol=1e-10),
    Case("canberra", histograms, scipy_metric("canberra")),
    Case("braycurtis", histograms, scipy_metric("braycurtis")),
    Case("braycurtis", numbers, DistanceMetric.get_metric("braycurtis").pairwise, label="-signed"),
    Case("kl", histograms, kl, atol=1e-13),
    Case("kl", histograms, kl, label="-smooth", atol=1e-13, extra={"smoothing": 0.01}),
    Case("jensenshannon", histograms, jensen_shannon, atol=1e-9),
    Case("nan_euclidean", with_gaps, nan_euclidean),
    Case("gower", with_gaps, gower),
    Case("gower", with_gaps, gower, weights, "-w"),
    Case("hamming", bits, scipy_metric("hamming"), label="-bits"),
    Case("hamming", histograms, scipy_metric("hamming")),
    *(Case(name, bits, boolean(name)) for name in BOOLEAN),
]
