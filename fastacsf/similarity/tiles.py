"""The driver over pairs of structures: one product for a tile of them, then a solver for each."""

import math
import time
from typing import Any, NamedTuple

import numpy as np

from ..data.ragged import spans
from ..runtime.jit import by_class, jit
from ..runtime.parallel import parallel, share_of
from ..runtime.scratch import aligned_zeros, frozen
from ..runtime.threads import resolve_threads
from ..simd.memory import WIDE
from .product import Products, fill_tile
from .solvers.pair import LANES, VECTORS, Pair, take_pair
from .solvers.sinkhorn import Entropic, solve_entropic
from .solvers.transport import Exact, solve_exact

TILE_ROWS = 256
WIDEST = 2
"""A pair with more columns to a row is transposed, since Newton's method works on the columns."""

_MARGIN = 80  # a tile starts and ends on whole panels
_SCRATCH_BYTES = 1 << 32  # over all threads
_SECONDS_PER_CALL = 0.2  # between calls, Python can take a Ctrl-C

NOT_FINITE = math.inf


class Uniform(NamedTuple):
    """The coupling of the average kernel."""

    @property
    def weight_dtype(self) -> type:
        return np.float32  # there are none


class Given(NamedTuple):
    """Local similarities that were computed elsewhere, with a vector's room after each row."""

    matrix: np.ndarray

    @staticmethod
    def of(matrix: np.ndarray) -> "Given":
        return Given(np.pad(np.ascontiguousarray(matrix, float), ((0, 0), (0, LANES))))


class Scratch(NamedTuple):
    tile: np.ndarray
    similarity: np.ndarray
    weights: np.ndarray
    square: np.ndarray
    vectors: np.ndarray
    links: np.ndarray

    def last_pair(self, n: int, m: int) -> Pair:
        """What the first thread's solver left behind."""
        return Pair(n, m, math.nan, math.nan, math.nan, *(arrays[0] for arrays in self[1:]))


class Job(NamedTuple):
    source: Any
    solver: Any
    left_offsets: np.ndarray
    right_offsets: np.ndarray
    tiles: np.ndarray  # first and last structure on the left, the same on the right, output column
    upper: bool  # whether to skip the pairs below the diagonal
    out: np.ndarray
    scratch: Scratch
    claimed: np.ndarray


@jit
def _solve_uniform(_: Uniform, pair: Pair) -> float:
    return pair.mean


@jit
def _computed(products: Products, rows: Any, columns: Any, tile: np.ndarray) -> Any:
    return tile, fill_tile(products, rows, columns, tile), True


@jit
def _given(given: Given, rows: Any, columns: Any, tile: np.ndarray) -> Any:
    return given.matrix, (0, 0), False


# Gives the matrix, the rows at its origin, and whether it may be overwritten.
_similarities = by_class({Products: _computed, Given: _given})
_solve = by_class({Uniform: _solve_uniform, Entropic: solve_entropic, Exact: solve_exact})


@jit
def _match(job: Job, thread: int, tile: np.ndarray, place: Any, alone: bool) -> float:
    """The pair at a place in the tile. One that is `alone` there is solved without a copy."""
    top, left, n, m = place
    if n == 1 == m:
        return tile[top, left] if abs(tile[top, left]) < math.inf else NOT_FINITE
    own = job.scratch
    transposed = m > WIDEST * n
    similarity = tile if alone and not transposed else own.similarity[thread]
    if transposed:
        for i in range(n):
            for j in range(m):
                similarity[j, i] = tile[top + i, left + j]
        tile, top, left, n, m = similarity, 0, 0, m, n
    low, high, mean = take_pair(tile, top, left, n, m, similarity)
    if not abs(mean) < 1e290:
        return NOT_FINITE
    if n == 1 or m == 1 or high - low <= 1e-14 * abs(high) + 1e-200:  # no coupling is any better
        return mean
    rest = own.weights[thread], own.square[thread], own.vectors[thread], own.links[thread]
    return _solve(job.solver, (Pair(n, m, low, high, mean, similarity, *rest),))


@parallel
def _match_tiles(job: Job, thread: int) -> None:
    left, right = job.left_offsets, job.right_offsets
    for index in share_of(len(job.tiles), 1, job.claimed):
        first_a, last_a, first_b = job.tiles[index, 0], job.tiles[index, 1], job.tiles[index, 2]
        last_b, column = job.tiles[index, 3], job.tiles[index, 4]
        rows, columns = (left[first_a], left[last_a]), (right[first_b], right[last_b])
        tile, origin, ours = _similarities(job.source, (rows, columns, job.scratch.tile[thread]))
        alone = ours and last_a - first_a == 1 == last_b - first_b
        for a in range(first_a, last_a):
            top, n = left[a] - origin[0], left[a + 1] - left[a]
            for b in range(max(first_b, a) if job.upper else first_b, last_b):
                place = top, right[b] - origin[1], n, right[b + 1] - right[b]
                job.out[a, column + b - first_b] = _match(job, thread, tile, place, alone)


def _padded(length: int) -> int:
    """With room for a wide vector. An odd number of cache lines keeps rows in different sets."""
    return math.ceil(length / WIDE) * WIDE + 8


def _scratch(source: Any, solver: Any, n: int, m: int, threads: int) -> Scratch:
    given, columns = isinstance(source, Given), _padded(min(m, WIDEST * n))
    tile = [1 if given else _padded(max(length, TILE_ROWS) + _MARGIN) for length in (n, m)]
    matrix, per_node = (max(n, m), columns), (VECTORS, _padded(n + m + LANES))
    shapes = tile, matrix, matrix, (columns, columns), per_node, per_node
    dtypes = float, float, float if given else solver.weight_dtype, float, float, np.uint32
    threads = max(1, min(threads, _SCRATCH_BYTES // (8 * sum(map(math.prod, shapes)))))
    layout = zip(shapes, map(np.dtype, dtypes), strict=True)
    return Scratch._make(aligned_zeros((threads, *shape), dtype) for shape, dtype in layout)


def _grid(left: np.ndarray, right: np.ndarray, upper: bool) -> np.ndarray:
    a, b = (np.array([(s.start, s.stop) for s in spans(cuts, TILE_ROWS)]) for cuts in (left, right))
    i, j = np.triu_indices(len(a)) if upper else np.indices((len(a), len(b))).reshape(2, -1)
    return np.column_stack([a[i], b[j], b[j, 0]])


def match(
    source: Any, solver: Any, left: np.ndarray, right: np.ndarray, pairs: str, threads: int | None
) -> tuple[np.ndarray, Scratch]:
    """The kernel for "all" pairs, the "upper" triangle, or the "diagonal" as one column.

    `left` and `right` are offsets. A fault gives `NOT_FINITE`, or NaN for no convergence.
    """
    left, right = frozen(left, np.int64), frozen(right, np.int64)
    if pairs == "diagonal":
        own = np.arange(len(left) - 1)
        tiles, out = np.column_stack([own, own + 1, own, own + 1, 0 * own]), np.zeros((len(own), 1))
    else:
        tiles, out = _grid(left, right, pairs == "upper"), np.zeros((len(left) - 1, len(right) - 1))
    n, m = (int(np.diff(cuts).max()) for cuts in (left, right))
    scratch = _scratch(source, solver, n, m, resolve_threads(threads, len(tiles)))
    threads, upper = len(scratch.tile), pairs == "upper"
    done, step = 0, 4 * threads
    while done < len(tiles):
        began, share = time.monotonic(), tiles[done : done + step]
        job = Job(source, solver, left, right, share, upper, out, scratch, np.zeros(1, np.int64))
        _match_tiles(job, threads)
        growth = min(_SECONDS_PER_CALL / (time.monotonic() - began + 1e-9), 16)
        done, step = done + step, max(4 * threads, int(step * growth))
    return out, scratch
