"""Turning what users hold into what the core reads."""

from .arguments import as_count, as_flag, as_radii, as_real, as_seed, optional_counts
from .arrays import Array, Floats, Integers, Rows, aligned
from .containers import as_array, as_scipy, is_frame, is_sparse
from .lazy import computed, refuse_lazy
from .missing import is_present
from .names import by_name, check_names, column_names
from .precision import check_integers
from .tables import as_packed_bits, as_rows, as_table, check_length, check_shape
