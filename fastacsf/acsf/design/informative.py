"""Which columns say the most about some rows. Both methods need only the columns' Gram matrix."""

import logging
from collections.abc import Callable, Iterator, Mapping
from itertools import islice
from numbers import Integral
from typing import NamedTuple, Self

import numpy as np

from ...data.rows import Rows
from ...errors import InputError, check_choice

logger = logging.getLogger("fastacsf")

EMPTY = 1e-3
"""A function that never reaches this is empty. One neighbour at its peak would add about 1."""

MAX_CANDIDATES = 2048
"""Of one central element. If more are not empty, those that vary the most compete."""

_EXPLAINED = 1e-12  # of the whole variance; what is left below it is rounding
_POWER_STEPS = 30


def _by_cur(gram: np.ndarray) -> Iterator[int]:
    """Take the column that weighs most in the leading singular vector, project it out, repeat."""
    left = gram.copy()
    while left.diagonal().max() > _EXPLAINED * gram.trace():
        vector = left[left.diagonal().argmax()]
        for _ in range(_POWER_STEPS):
            vector = left @ (vector / np.linalg.norm(vector))
        best = int(abs(vector).argmax())
        yield best
        left -= np.outer(left[best], left[best] / left[best, best])


def _by_farthest_points(gram: np.ndarray) -> Iterator[int]:
    """Take the column that is farthest from those taken, and from one that is constant."""
    squares = gram.diagonal()
    nearest = squares.copy()
    while nearest.max() > _EXPLAINED * gram.trace():
        best = int(nearest.argmax())
        yield best
        nearest = np.minimum(nearest, squares + squares[best] - 2 * gram[best])


METHODS: dict[str, Callable[[np.ndarray], Iterator[int]]] = {
    "cur": _by_cur,
    "fps": _by_farthest_points,
}


def ranked_columns(values: np.ndarray, count: int, method: str) -> list[int]:
    """`count` distinct columns, the best first."""
    centred = values - values.mean(axis=0, dtype=np.float64)
    gram, rest = centred.T @ centred, np.arange(values.shape[1])
    chosen: list[int] = []
    while len(chosen) < count:
        # If those chosen already explain the sample, the others compete among themselves.
        ranking = METHODS[method](gram[np.ix_(rest, rest)])
        best = list(islice(ranking, count - len(chosen))) or list(range(count - len(chosen)))
        chosen += rest[best].tolist()
        rest = np.delete(rest, best)
    return chosen


def _candidates(rows: Rows, symbol: str) -> np.ndarray:
    """The columns that are not empty, from the one that varies most."""
    statistics = rows.statistics()
    filled = np.flatnonzero(statistics.max[symbol] >= EMPTY)
    return filled[np.argsort(-statistics.std[symbol][filled], kind="stable")]


class Choice(NamedTuple):
    n_columns: int | None
    method: str

    @classmethod
    def checked(cls, count: int | None, method: str) -> Self:
        check_choice("method", method, METHODS)
        if count is not None and not (isinstance(count, Integral) and 1 <= count <= MAX_CANDIDATES):
            raise InputError(
                f"count must be a whole number from 1 to {MAX_CANDIDATES}, not {count!r}"
            )
        return cls(count, method)

    def _columns(self, rows: Rows, symbol: str) -> np.ndarray:
        candidates = _candidates(rows, symbol)
        if not len(candidates):
            raise InputError(f"every function is empty for {symbol}, which has no near neighbour")
        if self.n_columns is None or self.n_columns >= len(candidates):
            return candidates
        candidates = candidates[:MAX_CANDIDATES]
        values = np.vstack([some.to_scipy()[:, candidates].toarray() for some in rows.batches()])
        return candidates[ranked_columns(values, self.n_columns, self.method)]

    def of(self, rows: Mapping[str, Rows]) -> dict[str, np.ndarray]:
        """The columns of each central element, from some of its rows."""
        chosen = {symbol: self._columns(own, symbol) for symbol, own in rows.items()}
        wanted, most = self.n_columns or 0, max(map(len, chosen.values()))
        if most < wanted:
            raise InputError(f"count is {wanted}, but only {most} candidates are not empty")
        for symbol, columns in chosen.items():
            if len(columns) < wanted:
                logger.warning(
                    "only %d candidates are not empty for %s, so its rows end in zeros",
                    len(columns),
                    symbol,
                )
        return chosen
