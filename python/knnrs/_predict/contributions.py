"""The rows that predictions are made from, and each one's weight."""

from typing import Any, NamedTuple

from .._input import Floats, Integers


class Contributions(NamedTuple):
    """A list for each query, end to end."""

    rows: Integers
    distances: Floats
    weights: Floats
    starts: Integers

    def matrix(self, n_rows: int) -> Any:
        """The weights as a CSR array, of queries by rows."""
        import scipy.sparse

        shape = len(self.starts) - 1, n_rows
        weights = scipy.sparse.csr_array((self.weights, self.rows, self.starts), shape, copy=True)
        weights.eliminate_zeros()
        weights.sort_indices()
        return weights
