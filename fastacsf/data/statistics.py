"""Per-element statistics of feature columns, gathered in one pass over any amount of data."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ..errors import InputError
from ..runtime.jit import entry
from . import ragged
from .blocks import BlockArrays, BlockMatrix
from .elements import SYMBOLS

_VALUES_AT_ONCE = 1 << 17  # few enough for the temporaries to stay in the cache

_NEGLIGIBLE = 1e-6
"""A column that varies less, relative to max(1, its mean), holds only rounding or far tails."""

_SMALLEST_SCALE = 0.01
"""One neighbour adds up to about 1 to a column. Where the sample saw only the tail of a function,
dividing by its deviation would turn the first neighbour at its peak into an enormous input."""


class _Moments(NamedTuple):
    """Of one element, over only the rows that hold each block."""

    counts: np.ndarray  # per block; the others are per column
    mean: np.ndarray
    squares: np.ndarray  # Σ (x − mean)²
    low: np.ndarray
    high: np.ndarray


@entry
def _add_rows(matrix: BlockArrays, rows: np.ndarray, moments: _Moments) -> None:
    for row in rows:
        source = matrix.values[matrix.value_offsets[row] :]
        for held in range(matrix.block_offsets[row], matrix.block_offsets[row + 1]):
            block = matrix.blocks[held]
            own = slice(matrix.edges[block], matrix.edges[block + 1])
            mean, squares = moments.mean[own], moments.squares[own]
            low, high = moments.low[own], moments.high[own]
            moments.counts[block] += 1
            is_first, weight = moments.counts[block] == 1, 1 / moments.counts[block]
            # Welford's update has none of the cancelling of Σx² − (Σx)²/n.
            for column in range(len(mean)):
                step = source[column] - mean[column]
                mean[column] += weight * step
                squares[column] += (1 - weight) * step * step
            for column in range(len(mean)):
                value = np.float64(source[column])
                low[column] = value if is_first | (value < low[column]) else low[column]
                high[column] = value if is_first | (value > high[column]) else high[column]
            source = source[len(mean) :]


def _count_absent_blocks(moments: _Moments, edges: np.ndarray, count: int) -> None:
    """Join the zeros of the rows that lacked a block, and turn `squares` into the deviation."""
    blocks = np.flatnonzero(moments.counts)
    used, cuts = ragged.rows_of(edges, blocks)
    held = np.repeat(moments.counts[blocks] / count, np.diff(cuts))
    mean = moments.mean[used]
    moments.squares[used] = np.sqrt(moments.squares[used] / count + held * (1 - held) * mean**2)
    moments.mean[used] = held * mean
    moments.low[used] = np.minimum(moments.low[used], np.where(held < 1, 0, np.inf))
    moments.high[used] = np.maximum(moments.high[used], np.where(held < 1, 0, -np.inf))


def _rows_by_element(numbers: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    return ((z, np.flatnonzero(numbers == z)) for z in np.unique(numbers).tolist())


@dataclass
class Statistics:
    """Each field maps an element's symbol to a value for every column, or to its number of rows."""

    count: dict[str, int] = field(default_factory=dict)
    mean: dict[str, np.ndarray] = field(default_factory=dict)
    std: dict[str, np.ndarray] = field(default_factory=dict)
    min: dict[str, np.ndarray] = field(default_factory=dict)
    max: dict[str, np.ndarray] = field(default_factory=dict)

    @classmethod
    def of(cls, batches: Iterable[tuple[BlockMatrix, np.ndarray]]) -> Statistics:
        """From batches of rows with the same blocks, each with its rows' atomic numbers."""
        counts, moments = np.zeros(len(SYMBOLS), int), dict[int, _Moments]()
        for matrix, numbers in batches:
            edges, arrays = matrix.edges, matrix.arrays
            for number, rows in _rows_by_element(numbers):
                if number not in moments:
                    columns = (np.zeros(edges[-1]) for _ in range(4))
                    moments[number] = _Moments(np.zeros(len(edges) - 1, np.int64), *columns)
                _add_rows(arrays, rows, moments[number])
                counts[number] += len(rows)
        result = cls()
        for number, own in sorted(moments.items()):
            _count_absent_blocks(own, edges, counts[number])
            symbol = SYMBOLS[number]
            result.count[symbol] = int(counts[number])
            result.mean[symbol], result.std[symbol] = own.mean, own.squares
            result.min[symbol], result.max[symbol] = own.low, own.high
        return result

    def scale(self, symbol: str) -> np.ndarray:
        """What `standardize` divides by: the deviation, but at least 0.01, and 1 if there is none.

        If all of the element's values are below 1, the 0.01 shrinks with the largest.
        """
        std, largest = self.std[symbol], max(self.max[symbol].max(), -self.min[symbol].min())
        constant = std <= _NEGLIGIBLE * np.maximum(abs(self.mean[symbol]), 1)
        return np.where(constant, 1.0, np.maximum(std, _SMALLEST_SCALE * min(largest, 1)))

    def standardize(self, values: np.ndarray, numbers: np.ndarray) -> np.ndarray:
        """(values − mean)/scale for an (atoms, F) array, by each row's atomic number."""
        result = np.empty(values.shape, np.result_type(values, np.float32))
        step = max(1, _VALUES_AT_ONCE // max(values.shape[1], 1))
        for number, rows in _rows_by_element(numbers):
            if (symbol := SYMBOLS[number]) not in self.count:
                raise InputError(f"the statistics have no {symbol}, only {', '.join(self.count)}")
            mean, scale = self.mean[symbol], self.scale(symbol)
            if len(mean) != values.shape[1]:
                raise InputError(f"the statistics have {len(mean)} columns, not {values.shape[1]}")
            for some in np.split(rows, range(step, len(rows), step)):
                result[some] = (values[some] - mean) / scale
        return result
