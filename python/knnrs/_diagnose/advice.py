"""Which measurements are cause for worry, and what to do about each."""

from collections.abc import Iterator

from .._metrics import Space
from .report import Diagnosis, Finding, best_constant, listing, percent
from .scores import Score
from .shares import heavy_columns


def findings(
    report: Diagnosis, asked_k: int, space: Space, score: Score | None
) -> Iterator[Finding]:
    """Causes come before their symptoms."""
    if asked_k > report.k:
        yield Finding(
            "k",
            f"k = {asked_k:,} is more neighbours than a row has, so {report.k:,} were used.",
            "Lower n_neighbors, or collect more rows.",
        )
    yield from _of_values(report, space)
    yield from _of_geometry(report, space)
    yield from _of_targets(report, space, score)


def _of_values(report: Diagnosis, space: Space) -> Iterator[Finding]:
    if ids := report.id_columns:
        subject = "Column {} looks like an id" if len(ids) == 1 else "Columns {} look like ids"
        leak = " If ids follow the order of y, they also flatter the score." * bool(report.task)
        yield Finding(
            "ids",
            f"{subject.format(listing(ids))}: a value of its own for each row, which adds to "
            f"distances without saying which rows are alike.{leak}",
            "Drop ids from X, and diagnose again.",
        )
    if columns := report.dominant_columns:
        subject = "Column {} holds" if len(columns) == 1 else "Columns {} hold"
        scaler = "MaxAbsScaler" if space.is_sparse else "StandardScaler"
        search = "" if space.is_sparse else " NeighborsSearchCV with no grid tries both ways."
        yield Finding(
            "scale",
            f"{subject.format(listing(columns))} {percent(sum(columns.values()))} of the "
            "variance, so the others hardly affect who is a neighbour.",
            f"Unless that is meant, put {scaler}() before the estimator in a pipeline.{search}",
        )
    if heavy := heavy_columns(report.column_shares or {}, report.random_shares or {}):
        subject = "Column {} makes" if len(heavy) == 1 else "Columns {} make"
        yield Finding(
            "shares",
            f"{subject.format(listing(heavy))} up {percent(sum(heavy.values()))} of the distance "
            "to a neighbour, which dominates what the other columns add.",
            "Unless that is meant, set weights with metric_params={'w': ...}, merge rare "
            "categories, or convert numbers and dates that are held as text.",
        )
    if report.n_duplicates and report.n_duplicates >= 0.01 * report.n_rows:
        yield Finding(
            "duplicates",
            f"{percent(report.n_duplicates / report.n_rows)} of the rows repeat another. Copies "
            "crowd out other neighbours, and flatter a score if a split divides them.",
            "Keep one of each, with its count as sample_weight; or keep copies in one fold, by "
            "giving NeighborsSearchCV cv=GroupKFold() and groups.",
        )
    if report.tie_share and report.tie_share >= 0.1:
        yield Finding(
            "ties",
            f"For {percent(report.tie_share)} of the rows, neighbours {report.k} and "
            f"{report.k + 1} are equally far, so the order of the rows decides which one votes.",
            "Shuffle sorted rows, and raise n_neighbors. With weights='tricube', rows as far as "
            "the first one left out get no weight, unless all are.",
        )


def _reduction(space: Space) -> str:
    if space.spec.is_precomputed or space.spec.is_function or space.spec.traits.takes_missing:
        return "Base the distance on fewer columns: those that bear on the target."
    if space.is_sparse:
        return "Put TruncatedSVD before the estimator, and tune its size with NeighborsSearchCV."
    return (
        "Drop the columns that don't help with FeatureWeighter, or put PCA before the estimator "
        "and tune its size with NeighborsSearchCV."
    )


def _of_geometry(report: Diagnosis, space: Space) -> Iterator[Finding]:
    dimension, side = report.intrinsic_dimension, report.intrinsic_side
    if dimension and side and side > 0.6:
        yield Finding(
            "dimension",
            f"In about {dimension:.0f} dimensions, {report.k:,} of {report.n_rows:,} rows span "
            f"{percent(side)} of each axis, so a neighbourhood is not local.",
            _reduction(space) if dimension > 5 else "Lower n_neighbors, or collect more rows.",
        )
    if report.contrast and report.contrast < 1.5:
        if space.is_sparse:
            other = "for text, try metric='cosine' on TF-IDF, or 'bm25' on counts"
        else:
            other = "compare metrics with NeighborsSearchCV"
        yield Finding(
            "contrast",
            f"A random row is only {report.contrast:.2f} times as far as neighbour {report.k}, so "
            "a little noise changes who is near, and approximate indexes gain little.",
            f"Lower n_neighbors, use fewer columns, or {other}.",
        )
    if report.hubness and report.hubness > 2:
        is_norm = space.spec.traits.p or space.spec.name in ("sqeuclidean", "inner_product")
        centred = "" if space.is_sparse else " on centred columns"
        advice = f"Try metric='cosine'{centred}, or use fewer columns."
        problem = "A few rows are neighbours of very many others, so their targets count too often."
        yield Finding("hubness", problem, advice if is_norm else _reduction(space))


def _of_targets(report: Diagnosis, space: Space, score: Score | None) -> Iterator[Finding]:
    if classes := report.rare_classes:
        subject = "Class {} has" if len(classes) == 1 else "Classes {} have"
        yield Finding(
            "rare_classes",
            f"{subject.format(listing(classes))} fewer than {report.k} rows, and can be outvoted "
            "even where those are the nearest.",
            "Use class_weight='balanced' or weights='distance', or lower n_neighbors to "
            f"{min(classes.values())}.",
        )
    if score and score.is_chance:
        constant = best_constant(report.task)
        balance = ", with class_weight='balanced' and scoring='balanced_accuracy'"
        balance *= report.balanced_score is not None
        yield Finding(
            "score",
            f"The neighbours predict y no better than {constant} does, within noise.",
            f"Tune k and the kernel with NeighborsSearchCV{balance}. {_reduction(space)}",
        )


def suggestion(report: Diagnosis, space: Space, score: Score, unrelated: float) -> str | None:
    """The automatic model, if there is a reason to expect more of it."""
    found = {finding.name for finding in report.findings}
    is_mixed = space.columns and not space.columns.kinds("number", "empty").all()
    is_noisy = unrelated >= 0.5 or found & {"dimension", "contrast"}
    causes = {
        "the table is mixed": is_mixed,
        "the columns count unevenly": found & {"scale", "shares"},
        "there are ids": "ids" in found,
        "many columns may be noise": is_noisy and score.skill < 0.9 and report.n_columns != 1,
        "the score is weak": score.is_chance or score.skill < 0.5,
    }
    reasons = [reason for reason, holds in causes.items() if holds]
    if not reasons:
        return None
    model = "Classifier" if report.task == "classification" else "Regressor"
    because = " and ".join(filter(None, [", ".join(reasons[:-1]), reasons[-1]]))
    return (
        f"Try knnrs.AutoNeighbors{model}, since {because}. It takes X as it is, with no "
        "preprocessing, and learns the distance from y."
    )
