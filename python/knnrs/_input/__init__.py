"""Turning what users hold into what the core reads."""

from .arguments import as_count, as_flag, as_radii, as_real, as_seed, optional_count
from .arrays import Array, Floats, Integers, Rows, aligned
from .containers import as_array, as_scipy, is_frame, is_sparse
from .lazy import computed, refuse_lazy
from .missing import is_present
from .names import by_name, check_names, column_names
from .precision import check_integers
from .tables import as_rows, as_table, check_length, check_shape

__all__ = [
    "Array",
    "Floats",
    "Integers",
    "Rows",
    "aligned",
    "as_array",
    "as_count",
    "as_flag",
    "as_radii",
    "as_real",
    "as_rows",
    "as_scipy",
    "as_seed",
    "as_table",
    "by_name",
    "check_integers",
    "check_length",
    "check_names",
    "check_shape",
    "column_names",
    "computed",
    "is_frame",
    "is_present",
    "is_sparse",
    "optional_count",
    "refuse_lazy",
]
