"""The search among vectors: by one product for a modest set, and by FAISS for a large one."""

import math
from collections.abc import Callable
from typing import Protocol

import numpy as np

from ...errors import require
from .sketches import spread_over

LARGE = 200_000
"""From this many vectors on, the search needs the `search` extra."""

_SCORES = 1 << 24  # at a time
_POINTS_PER_LIST = 40  # fewer would not train a list's centre
_PROBES = 64  # lists searched for each query: a seventh of them at `LARGE`, and fewer from there on


class Index(Protocol):
    def add(self, vectors: np.ndarray) -> None: ...

    def search(self, queries: np.ndarray, count: int) -> np.ndarray:
        """For each query, the places of `count` distinct vectors that are nearest, in any order."""


class _Flat:
    def __init__(self, size: int, width: int) -> None:
        # The last column is |y|²/2, so that one product gives |y|²/2 − x·y.
        self._table, self._filled = np.empty((size, width + 1), np.float32), 0

    def add(self, vectors: np.ndarray) -> None:
        rows = self._table[self._filled : self._filled + len(vectors)]
        rows[:, :-1], rows[:, -1] = vectors, np.square(vectors).sum(axis=1) / 2
        self._filled += len(vectors)

    def search(self, queries: np.ndarray, count: int) -> np.ndarray:
        factors = np.pad(-queries, ((0, 0), (0, 1)), constant_values=1)
        step, found = 1 + _SCORES // len(self._table), np.empty((len(queries), count), np.int64)
        for at in range(0, len(queries), step):
            for row, scores in enumerate(factors[at : at + step] @ self._table.T, at):
                found[row] = np.argpartition(scores, count - 1)[:count]
        return found


class _Inverted:
    """Lists of like vectors at one byte a component, of which only the nearest are searched."""

    def __init__(self, size: int, width: int) -> None:
        self._faiss = require("faiss", "search")
        self._index = self._faiss.index_factory(width, f"IVF{math.isqrt(size)},SQ8")

    def train(self, sample: np.ndarray) -> None:
        self._index.train(sample)

    def add(self, vectors: np.ndarray) -> None:
        self._index.add(vectors)

    def search(self, queries: np.ndarray, count: int) -> np.ndarray:
        found, short = np.empty((len(queries), count), np.int64), np.arange(len(queries))
        probes = _PROBES
        while len(short):  # until the lists that were searched held enough
            settings = self._faiss.SearchParametersIVF(nprobe=probes)
            found[short] = self._index.search(queries[short], count, params=settings)[1]
            short, probes = np.flatnonzero(found[:, -1] < 0), 4 * probes
        return found


def check_available(size: int) -> None:
    if size >= LARGE:
        require("faiss", "search")


def index_for(size: int, width: int, vectors_of: Callable[[np.ndarray], np.ndarray]) -> Index:
    """An empty index for `size` vectors. It may ask for some of them, to learn where they lie."""
    if size < LARGE:
        return _Flat(size, width)
    index = _Inverted(size, width)
    index.train(vectors_of(spread_over(size, _POINTS_PER_LIST * math.isqrt(size))))
    return index
