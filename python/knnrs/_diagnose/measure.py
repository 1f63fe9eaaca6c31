"""Taking every measurement, on as many rows as a few seconds allow."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from .._input import Floats, Integers, as_count, as_seed
from .._metrics import Metric
from .._runtime import as_n_jobs
from . import cube, geometry, scans
from .advice import findings, suggestion
from .data import Data
from .ids import id_columns
from .relevance import unrelated_share
from .report import Diagnosis
from .scores import Votes, balanced_score, plain_score, with_small_classes
from .shares import column_shares

_MOST_QUERIES = 2000
_MOST_HUB_ROWS = 20_000
# Neighbours held at once, which bounds the memory at a large k.
_MOST_NEIGHBORS = 4_000_000


def _sample(rng: np.random.Generator, rows: int, size: float) -> Integers:
    return np.sort(rng.choice(rows, min(rows, int(size)), replace=False))


def _query_count(data: Data, k: int) -> float:
    least = 30 if data.space.spec.is_function else 200
    affordable = max(data.pairs_allowed / len(data), least)
    return min(_MOST_QUERIES, affordable, max(_MOST_NEIGHBORS / k, 10))


def _contrast(data: Data, kth: Floats, rng: np.random.Generator) -> float | None:
    if data.is_graph:
        return None
    # Unlike the distance to a neighbour, that to a random row is the same in a sample.
    part = data.part(_sample(rng, len(data), min(1000, math.sqrt(data.pairs_allowed))))
    far = part.neighbors(len(part))[0]
    return geometry.contrast(data.lengths(kth), data.lengths(far))


def _hubness(distinct: Data, k: int, rng: np.random.Generator) -> tuple[float | None, int]:
    """It needs every row's list, so it is measured within a sample. Returns its size too."""
    depth = 2 * k + 10
    size = min(_MOST_HUB_ROWS, math.sqrt(distinct.pairs_allowed), _MOST_NEIGHBORS / depth)
    part = distinct if distinct.is_graph else distinct.part(_sample(rng, len(distinct), size))
    if len(part) <= 2 * k:
        return None, 0
    return geometry.hubness(*part.neighbors(depth), k), len(part)


def _metric_name(data: Data) -> str:
    spec = data.space.spec
    metric = spec.given["metric"]
    if metric in ("minkowski", "p"):
        return f"minkowski (p = {spec.p:g})"
    return str(metric if isinstance(metric, str) else getattr(metric, "__name__", "callable"))


def diagnose(
    X: Any,
    y: Any = None,
    k: int = 10,
    *,
    metric: Metric | None = None,
    p: float = 2,
    metric_params: Mapping[str, Any] | None = None,
    task: str | None = None,
    random_state: Any = 0,
    n_jobs: int | None = None,
) -> Diagnosis:
    """Measure whether nearest neighbours will work on this data, and say what to do if not.

    Up to 2,000 sampled rows are searched for among all the rows, so a million rows take seconds,
    and distances and ties are those of the whole data. The report also names id columns, shows
    which columns drive a "gower" distance, and says when an automatic model would help.

    Parameters
    ----------
    X : array-like, data frame or sparse matrix of shape (n, d)
    y : array-like of shape (n,) or (n, outputs), optional
        Adds a leave-one-out score, with which the report opens, and the check for rare classes.
        Imbalanced classes are judged by balanced accuracy.
    k : int, default=10
        The number of neighbours that you mean to use.
    metric : str or callable, optional
        As for `BruteForce`. By default "euclidean"; but "gower" if `X` has text, categories or
        dates, and otherwise "nan_euclidean" if it has missing values.
    p, metric_params, n_jobs
        As for `BruteForce`.
    task : {"classification", "regression"}, optional
        By default, `y` holds classes if it is text, categories or booleans, or whole numbers with
        at most `max(20, sqrt(n))` values.
    random_state : int, numpy generator or None, default=0
        Seeds the samples.

    Returns
    -------
    Diagnosis
        Print it, or read its fields.

    Examples
    --------
    >>> import knnrs
    >>> from sklearn.datasets import load_wine
    >>> report = knnrs.diagnose(*load_wine(return_X_y=True))
    >>> [finding.name for finding in report.findings], list(report.dominant_columns)
    (['scale'], [12])
    """
    asked, rng = as_count(k, "k"), np.random.default_rng(as_seed(random_state))
    if task not in (None, "classification", "regression"):
        raise ValueError(f"task must be 'classification', 'regression' or None, not {task!r}")
    data, reason = Data.of(X, metric, p, metric_params, as_n_jobs(n_jobs))
    n, d = data.index.shape  # Building the index checks the values.
    if not (k := min(asked, data.most_neighbors)):
        raise ValueError("a row of X has no other row to be its neighbour: pass at least 2 rows")
    targets = None
    if y is not None:
        from .targets import Targets  # It loads scikit-learn.

        targets = Targets.of(y, n, task)

    queries = _sample(rng, n, _query_count(data, k))
    distances, rows = data.neighbors(max(k + 1, geometry.DIMENSION_K), queries)
    # Copies would pass for a dimension of 0, and for hubs.
    distinct = data if data.is_graph else data.part(scans.distinct_rows(data.table))
    spacing = distances[:, : geometry.DIMENSION_K]
    if distinct is not data and len(distinct) > 1:
        others = _sample(rng, len(distinct), _query_count(distinct, geometry.DIMENSION_K))
        spacing = distinct.neighbors(geometry.DIMENSION_K, others)[0]
    dimension = geometry.intrinsic_dimension(data.lengths(spacing))
    hubness, hubness_rows = _hubness(distinct, k, rng)

    dominant: dict[Any, float] | None = scans.dominant_columns(data)
    if dominant:
        dominant = {data.name_of(column): share for column, share in dominant.items()}
    plain = balanced = None
    if targets:
        votes = Votes.of(queries, distances[:, :k], rows[:, :k])
        scored, truth = data, targets
        if distinct is not data and 1 < len(kept := targets.without_copies(data.table)) < n:
            scored, truth = data.part(kept), targets.part(kept)
            asked_rows = _sample(rng, len(kept), _query_count(data, k))
            votes = Votes.of(asked_rows, *scored.neighbors(k, asked_rows))
        plain = plain_score(truth, votes)
        if targets.is_imbalanced:
            votes = with_small_classes(votes, scored, truth, k, rng)
            balanced = balanced_score(truth, votes)
    has_columns = not data.space.spec.is_precomputed
    report = Diagnosis(
        n_rows=n,
        n_columns=d if has_columns else None,
        k=k,
        metric=_metric_name(data),
        metric_reason=reason,
        n_queries=len(queries),
        side=cube.side(k, n, float(d)) if has_columns else None,
        edge_share=cube.edge_share(float(d)) if has_columns else None,
        intrinsic_dimension=dimension,
        intrinsic_side=cube.side(k, n, dimension) if dimension else None,
        contrast=_contrast(data, distances[:, k - 1], rng),
        hubness=hubness,
        hubness_rows=hubness_rows,
        n_duplicates=None if data.is_graph else n - len(distinct),
        tie_share=geometry.tie_share(distances, k),
        dominant_columns=dominant,
        task=targets.task if targets else None,
        rare_classes=targets.rare_classes(k) if targets and targets.classes else None,
        score=plain.value if plain else None,
        baseline=plain.baseline if plain else None,
        balanced_score=balanced.value if balanced else None,
        balanced_baseline=balanced.baseline if balanced else None,
        id_columns=id_columns(distinct),
        column_shares=column_shares(data, queries, rows[:, :k]),
        random_shares=column_shares(data, queries, rng.integers(n, size=(len(queries), 10))),
    )
    score = balanced or plain
    report = replace(report, findings=tuple(findings(report, asked, data.space, score)))
    if score and len(truth.outputs) == 1 and data.is_plain_table:
        unrelated = unrelated_share(scored, truth.outputs[0], votes.queries)
        report = replace(report, suggestion=suggestion(report, data.space, score, unrelated))
    return report
