"""Checking targets and sample weights."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from sklearn.exceptions import DataConversionWarning
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array

from .._growing import appended
from .._input import Array, Floats, Integers, as_array, computed, is_frame, is_present, refuse_lazy
from .._input.containers import frame_column
from .._input.names import check_names, column_names
from .._input.precision import exact_type
from .._predict.labels import Labels
from .._predict.source import Excluded, excluding
from .._runtime import warn

# Beyond this, a weighted sum of squares could overflow.
_LARGEST_TARGET = 1e100


def check_target_given(model: Any, y: Any) -> None:
    if y is None and model.__sklearn_tags__().target_tags.required:
        name = type(model).__name__
        raise ValueError(f"{name} requires y to be passed, but the target y is None.")


def _plain(y: Any) -> Any:
    """scikit-learn would make floats of nullable integers, and counts of dates, NaT among them."""
    if is_frame(y):
        columns = [np.asarray(_plain(frame_column(y, place))) for place in range(y.shape[1])]
        kinds = {column.dtype.kind for column in columns}
        if kinds and (kinds <= set("iu") or kinds in ({"m"}, {"M"})):
            return np.column_stack([column.astype(exact_type(*columns)) for column in columns])
        if kinds & set("mM"):
            raise ValueError("y mixes dates or durations with other columns: make numbers of them")
        return y
    if getattr(getattr(y, "dtype", None), "tz", None):
        y = y.dt.tz_convert(None) if hasattr(y, "dt") else y.tz_convert(None)
    return as_array(y, "y") if hasattr(y, "__array__") or isinstance(y, list | tuple) else y


def as_targets(y: Any, rows: int, dtype: Any) -> Array:
    """`y`, with one or two dimensions and a row for each training row. Times keep their type."""
    is_vector = type(y) is np.ndarray and y.shape == (rows,) and y.flags.c_contiguous
    if is_vector and (y.dtype.kind in "biu" or (y.dtype == float and np.isfinite(y).all())):
        return np.asarray(y, dtype)  # Nothing can be wrong with it.
    refuse_lazy(y, "y")
    (y,) = computed(y)
    if np.ma.is_masked(y):
        raise ValueError("y has masked values: drop those rows, or fill them in")
    if hasattr(y, "toarray"):
        y = y.toarray()
    if not hasattr(y, "__len__") and not hasattr(y, "__array__"):
        raise ValueError(f"y must have a value for each row, not be {y!r}")
    y = _plain(y)
    is_time = isinstance(y, np.ndarray) and y.dtype.kind in "mM"
    options = {"dtype": None if is_time else dtype, "ensure_2d": False, "input_name": "y"}
    targets: Array = check_array(y, ensure_all_finite=False, order="C", **options)
    is_float = targets.dtype.kind == "f"
    if len(bad := np.argwhere(~np.isfinite(targets) if is_float else ~is_present(targets))):
        # The first words are scikit-learn's, which programs match.
        what = "NaN"
        if is_float and np.isinf(targets[tuple(bad[0])]):
            what = f"infinity or a value too large for {targets.dtype!r}"
        raise ValueError(f"Input y contains {what} at row {bad[0, 0]}: drop that row, or fill it")
    if len(targets) != rows:
        sizes = [rows, len(targets)]
        raise ValueError(f"Found input variables with inconsistent numbers of samples: {sizes}")
    return targets


def target_form(y: Any) -> dict[str, Any]:
    """What later targets must agree with: the outputs' names, and the unit of times."""
    if type(y) is np.ndarray and y.dtype.kind not in "mM":
        return {"names": None, "unit": None}
    dtype = getattr(_plain(y), "dtype", None)
    is_time = isinstance(dtype, np.dtype) and dtype.kind in "mM"
    return {"names": column_names(y), "unit": str(dtype) if is_time else None}


def check_outputs(y: Any, form: dict[str, Any] | None) -> None:
    if form and form["names"] and len(form["names"]) > 1:
        check_names(column_names(y), form["names"], "y")


def _counted(times: Array, form: dict[str, Any] | None) -> Floats:
    """Dates or durations in the unit of the first targets, or else in their own."""
    unit = times.dtype if form is None else np.dtype(form["unit"])
    if unit.kind != times.dtype.kind:
        raise ValueError(f"y holds {times.dtype}, but held {unit} at fit: give the same kind")
    own, first = (np.array(1, dtype.str.replace("M8", "m8")) for dtype in (times.dtype, unit))
    ratio = own / first
    counts = times.astype(np.int64).astype(np.float64)
    return np.asarray(counts * ratio if ratio >= 1 else counts / np.round(1 / ratio))


def numeric_targets(y: Any, rows: int, form: dict[str, Any] | None = None) -> Floats:
    """Our own float64 copy of `y`. `form` is the `target_form` of earlier targets."""
    check_outputs(y, form)
    targets = np.array(as_targets(y, rows, np.float64))
    targets = _counted(targets, form) if targets.dtype.kind in "mM" else targets
    if (largest := np.abs(targets).max()) > _LARGEST_TARGET:
        raise ValueError(f"y holds a value of size {largest:g}, which would overflow: scale y down")
    return targets


def group_labels(groups: Any, rows: int, earlier: Any = None) -> Array | None:
    """The group of each row, once these have joined any `earlier` fit."""
    if earlier and (groups is None) != (earlier.groups is None):
        raise ValueError("groups must be given for all of a model's rows, or for none")
    if groups is None:
        return None
    labels = np.array(as_array(groups, "groups"))
    if labels.shape != (rows,) or not is_present(labels).all():
        raise ValueError(f"groups must have a label for each of the {rows} rows")
    if not earlier:
        return labels
    common = exact_type(earlier.groups, labels)
    return np.concatenate([earlier.groups.astype(common), labels.astype(common)])


def group_numbers(labels: Array | None) -> Integers | None:
    """The groups as numbers from 0."""
    try:
        return (
            labels if labels is None else np.unique(labels, return_inverse=True)[1].astype(np.int64)
        )
    except TypeError as error:
        raise TypeError(f"groups must have labels of one kind: {error}") from None


def class_targets(y: Any, rows: int) -> Array:
    """`as_targets` for labels, of which one column is a vector."""
    labels = as_targets(y, rows, None)
    if labels.shape[1:] != (1,):
        return labels
    warn(
        "A column-vector y was passed when a 1d array was expected. Please change the shape of y "
        "to (n_samples,), for example using ravel().",
        DataConversionWarning,
    )
    return labels.ravel()


def checked_sample_weight(sample_weight: Any, rows: int) -> Floats:
    """Our own copy."""
    if np.ma.is_masked(sample_weight):
        raise ValueError("sample_weight has masked values: fill them in, with 0 to skip a row")
    refuse_lazy(sample_weight, "sample_weight")
    if np.isscalar(sample_weight):
        sample_weight = np.full(rows, sample_weight)
    weights = check_array(
        sample_weight, dtype=np.float64, ensure_2d=False, input_name="sample_weight", copy=True
    )
    if weights.shape != (rows,):
        raise ValueError(f"sample_weight has shape {weights.shape}, but must have shape ({rows},)")
    if weights.min() < 0:
        raise ValueError(f"sample_weight is negative at row {weights.argmin()}: use 0 or more")
    return np.ascontiguousarray(weights)


def _in_units(weights: Floats, unit: float) -> Floats:
    with np.errstate(over="ignore"):
        scaled = weights / unit
    if scaled.max() > 1e50 or np.any((scaled < 1e-150) & (weights > 0)):
        raise ValueError("sample_weight spans too many orders of magnitude: set the tiniest to 0")
    return scaled


class RowWeights(NamedTuple):
    """Sample weights in a `unit` in which they can't overflow, and the rows that have none."""

    values: Floats | None = None
    excluded: Excluded | None = None
    unit: float = 1.0

    @classmethod
    def of(cls, sample_weight: Any, rows: int, is_partial: bool = False) -> RowWeights:
        if sample_weight is None:
            return cls()
        weights = checked_sample_weight(sample_weight, rows)
        if (largest := float(weights.max())) == 0 and not is_partial:
            raise ValueError("sample_weight is all zero: at least one weight must be non-zero")
        unit = 1.0 if 1e-30 < largest < 1e30 else largest or 1.0
        return cls(_in_units(weights, unit), excluding(weights == 0), unit)

    def extended(self, count: int, sample_weight: Any, rows: int) -> RowWeights:
        """Those of `count` rows so far, with those of some more."""
        if sample_weight is None and self.values is None:
            return self
        given = checked_sample_weight(1.0 if sample_weight is None else sample_weight, rows)
        known = np.ones(count) if self.values is None else self.values
        values = appended(known, _in_units(given, self.unit))
        if given.all() and not self.excluded:
            return self._replace(values=values)
        flags, excluded = self.excluded or (np.zeros(count, bool), 0)
        excluded += int((given == 0).sum())
        return RowWeights(values, (appended(flags, given == 0), excluded), self.unit)


def row_weights(earlier: Any, sample_weight: Any, rows: int, is_partial: bool) -> RowWeights:
    """Those of all the rows, once these have joined any `earlier` fit."""
    if earlier:
        return earlier.weights.extended(earlier.n_rows, sample_weight, rows)  # type: ignore[no-any-return]
    return RowWeights.of(sample_weight, rows, is_partial)


def with_labels(labels: Labels, y: Array, sample_weight: Floats | None) -> Labels:
    """`Labels.extended`, for targets that scikit-learn takes for classes."""
    # Its check takes longer than a small fit, so it runs only if it may speak.
    if not (is_discrete := y.dtype.kind in "biuU"):
        check_classification_targets(y)
    labels = labels.extended(y, sample_weight)
    if is_discrete and 2 * len(labels.classes[0]) > len(y) > 20:
        check_classification_targets(y)
    return labels
