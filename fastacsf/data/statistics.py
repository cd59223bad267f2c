"""Per-element statistics of feature columns, gathered in one pass over any amount of data."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import numpy as np

from ..errors import InputError
from .elements import SYMBOLS

_BLOCK_VALUES = 1 << 17  # small enough for the temporaries to stay in the cache

_NEGLIGIBLE = 1e-6
"""A column that varies less, relative to max(1, its mean), holds only rounding or far tails."""


def _blocks_by_element(numbers: np.ndarray, width: int) -> Iterator[tuple[str, np.ndarray]]:
    step = max(1, _BLOCK_VALUES // max(width, 1))
    for number in np.unique(numbers):
        rows = np.flatnonzero(numbers == number)
        yield from ((SYMBOLS[number], rows[at : at + step]) for at in range(0, len(rows), step))


@dataclass
class Statistics:
    """Each field maps an element's symbol to a value for every column, or to its number of rows."""

    count: dict[str, int] = field(default_factory=dict)
    mean: dict[str, np.ndarray] = field(default_factory=dict)
    std: dict[str, np.ndarray] = field(default_factory=dict)
    min: dict[str, np.ndarray] = field(default_factory=dict)
    max: dict[str, np.ndarray] = field(default_factory=dict)

    @classmethod
    def of(cls, batches: Iterable[tuple[np.ndarray, np.ndarray]]) -> Statistics:
        """From batches of (values, atomic numbers)."""
        statistics = cls()
        for values, numbers in batches:
            for symbol, rows in _blocks_by_element(numbers, values.shape[1]):
                statistics._add(symbol, values[rows].astype(float, copy=False))
        return statistics

    def _add(self, symbol: str, block: np.ndarray) -> None:
        low, high, mean = block.min(axis=0), block.max(axis=0), block.mean(axis=0)
        block -= mean
        variance = np.einsum("ij,ij->j", block, block) / len(block)
        count = self.count[symbol] = self.count.get(symbol, 0) + len(block)
        # Chan's update joins two samples' moments without the cancelling of Σx² − (Σx)²/n.
        new, step = len(block) / count, mean - self.mean.get(symbol, mean)
        old_variance = self.std.get(symbol, 0.0) ** 2
        self.std[symbol] = np.sqrt((1 - new) * (old_variance + new * step**2) + new * variance)
        self.mean[symbol] = mean - (1 - new) * step
        self.min[symbol] = np.minimum(self.min.get(symbol, low), low)
        self.max[symbol] = np.maximum(self.max.get(symbol, high), high)

    def scale(self, symbol: str) -> np.ndarray:
        """What `standardize` divides by: the deviation, or 1 for a constant column."""
        constant = self.std[symbol] <= _NEGLIGIBLE * np.maximum(abs(self.mean[symbol]), 1)
        return np.where(constant, 1.0, self.std[symbol])

    def standardize(self, values: np.ndarray, numbers: np.ndarray) -> np.ndarray:
        result = np.empty(values.shape, np.result_type(values, np.float32))
        for symbol, rows in _blocks_by_element(numbers, values.shape[1]):
            if symbol not in self.count:
                raise InputError(f"the statistics have no {symbol}, only {', '.join(self.count)}")
            result[rows] = (values[rows] - self.mean[symbol]) / self.scale(symbol)
        return result
