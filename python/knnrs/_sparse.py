"""SciPy's sparse matrices, to and from the core. SciPy is imported only by whoever holds one."""

import copy
from typing import Any

import numpy as np

from ._input import Array, Rows, as_rows, as_scipy, check_shape, is_sparse
from ._knnrs import Options, Sparse


def _as_csr(X: Any, name: str) -> Any:
    """SciPy's conversions trust their input, and crash on a malformed matrix."""
    try:
        if X.format in ("csc", "bsr"):
            X = copy.copy(X)
            X.check_format()
            # SciPy misses this where they end at 0 or less.
            if np.any(X.indptr[1:] < X.indptr[:-1]):
                raise ValueError("indptr must not fall")
        elif X.format == "coo":
            X = type(X)((X.data, (X.row, X.col)), X.shape)
        elif X.format == "csr" and len(X.indptr) != X.shape[0] + 1:
            raise ValueError(f"indptr has {len(X.indptr)} entries for {X.shape[0]} rows")
        elif X.format == "csr" and len(X.indices) != len(X.data):
            raise ValueError(f"it has {len(X.indices)} indices for {len(X.data)} values")
    except ValueError as error:
        raise ValueError(f"the sparse matrix {name} is malformed: {error}") from None
    return X.tocsr()


def as_sparse_rows(X: Any, name: str, options: Options, is_graph: bool = False) -> Sparse:
    """Our own checked copy of a matrix. A graph keeps its stored zeros."""
    if is_sparse(X):
        check_shape(X.shape, name)
        X = as_scipy(X)
        if is_graph and X.format not in ("csr", "csc", "coo", "lil"):
            raise TypeError(
                f"Sparse matrix in {X.format!r} format is not supported due to its handling of "
                "explicit zeros: use CSR"
            )
        X = _as_csr(X, name)
        shape, values, columns, starts = X.shape, X.data, X.indices, X.indptr
    else:
        X = as_rows(X, name)
        rows, columns = np.nonzero(X)
        shape, values, starts = X.shape, X[rows, columns], np.searchsorted(rows, range(len(X) + 1))
    if values.dtype.kind not in "biuf" or {columns.dtype.kind, starts.dtype.kind} - set("iu"):
        kind = "Complex data not supported: " * (values.dtype.kind == "c")
        raise ValueError(f"{kind}{name} must hold real numbers, at whole-number indices")
    index_type = np.int32 if columns.dtype == starts.dtype == np.int32 else np.int64
    each = (values, np.float64), (columns, index_type), (starts, index_type)
    parts = [np.require(part, dtype, ["C", "A"]) for part, dtype in each]
    checked = Sparse(parts, shape[1], is_graph, options)
    if values.dtype == bool and is_sparse(X) and (own := checked.arrays())[0].max(initial=0) > 1:
        # True and true make true.
        return Sparse([own[0].clip(max=1), *own[1:]], shape[1], is_graph, options)
    return checked


def as_dense(X: Any, name: str) -> Array:
    return np.asarray(to_scipy(as_sparse_rows(X, name, Options(1))).toarray())


def to_scipy(rows: Sparse) -> Any:
    import scipy.sparse

    return scipy.sparse.csr_array(rows.arrays(), rows.shape)


def from_parts(data: Array, indices: Array, indptr: Array, width: int) -> Any:
    """A checked CSR array."""
    import scipy.sparse

    matrix = scipy.sparse.csr_array((data, indices, indptr), (len(indptr) - 1, width), copy=True)
    return to_scipy(as_sparse_rows(matrix, "X", Options(1), is_graph=True))


def same_rows(first: Rows, second: Rows) -> bool:
    def parts(rows: Rows) -> tuple[Array, ...]:
        return (rows,) if isinstance(rows, np.ndarray) else rows.arrays()

    pairs = zip(parts(first), parts(second), strict=True)
    return type(first) is type(second) and all(np.array_equal(*p, equal_nan=True) for p in pairs)
