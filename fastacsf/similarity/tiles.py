"""The driver over pairs of structures: one product for a tile of them, then a solver for each."""

import math
import time
from typing import Any, NamedTuple

import numpy as np

from ..ragged import spans
from ..runtime.jit import by_class, jit
from ..runtime.parallel import parallel, share_of
from ..runtime.scratch import aligned_zeros, frozen
from ..runtime.threads import resolve_threads
from .pair import LANES, VECTORS, Pair, take_pair
from .product import Products, fill_tile
from .sinkhorn import Entropic, solve_entropic
from .transport import Exact, solve_exact

TILE_ROWS = 256
WIDEST = 2
"""A pair with more columns to a row is transposed, since Newton's method works on the columns."""

_MARGIN = 80  # a tile starts and ends on whole panels
_SCRATCH_BYTES = 1 << 32  # over all threads
_SECONDS_PER_CALL = 0.2  # between calls, Python can take a Ctrl-C

NOT_FINITE, NOT_CONVERGED = math.inf, math.nan


class Uniform(NamedTuple):
    """The coupling of the average kernel."""


class Given(NamedTuple):
    """Local similarities that were computed elsewhere, with a vector's room after each row."""

    matrix: np.ndarray

    @staticmethod
    def of(matrix: np.ndarray) -> "Given":
        return Given(np.pad(np.ascontiguousarray(matrix, float), ((0, 0), (0, LANES))))


class Scratch(NamedTuple):
    tile: np.ndarray
    similarity: np.ndarray
    plan: np.ndarray
    square: np.ndarray
    vectors: np.ndarray
    links: np.ndarray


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
    return tile, fill_tile(products, rows, columns, tile)


@jit
def _given(given: Given, rows: Any, columns: Any, tile: np.ndarray) -> Any:
    return given.matrix, (0, 0)


_similarities = by_class({Products: _computed, Given: _given})
_solve = by_class({Uniform: _solve_uniform, Entropic: solve_entropic, Exact: solve_exact})


@jit
def _match(job: Job, thread: int, tile: np.ndarray, top: int, left: int, n: int, m: int) -> float:
    if n == 1 == m:
        return tile[top, left] if abs(tile[top, left]) < math.inf else NOT_FINITE
    own = job.scratch
    similarity, plan = own.similarity[thread], own.plan[thread]
    if m > WIDEST * n:
        for i in range(n):
            for j in range(m):
                similarity[j, i] = tile[top + i, left + j]
        tile, top, left, n, m = similarity, 0, 0, m, n
    low, high, mean = take_pair(tile, top, left, n, m, similarity)
    if not abs(mean) < 1e290:
        return NOT_FINITE
    if n == 1 or m == 1 or high - low <= 1e-14 * abs(high) + 1e-200:  # no coupling is any better
        return mean
    rest = own.square[thread], own.vectors[thread], own.links[thread]
    return _solve(job.solver, (Pair(n, m, low, high, mean, similarity, plan, *rest),))


@parallel
def _match_tiles(job: Job, thread: int) -> None:
    left, right = job.left_offsets, job.right_offsets
    for index in share_of(len(job.tiles), 1, job.claimed):
        first_a, last_a, first_b = job.tiles[index, 0], job.tiles[index, 1], job.tiles[index, 2]
        last_b, column = job.tiles[index, 3], job.tiles[index, 4]
        rows, columns = (left[first_a], left[last_a]), (right[first_b], right[last_b])
        tile, origin = _similarities(job.source, (rows, columns, job.scratch.tile[thread]))
        for a in range(first_a, last_a):
            top, n = left[a] - origin[0], left[a + 1] - left[a]
            for b in range(max(first_b, a) if job.upper else first_b, last_b):
                value = _match(
                    job, thread, tile, top, right[b] - origin[1], n, right[b + 1] - right[b]
                )
                job.out[a, column + b - first_b] = value


def _scratch(source: Any, n: int, m: int, threads: int) -> Scratch:
    def rounded(length: int) -> int:  # an odd number of cache lines keeps rows in different sets
        return (length // 8 + 1 | 1) * 8

    tile = (
        (1, 1)
        if isinstance(source, Given)
        else [rounded(max(k, TILE_ROWS) + _MARGIN) for k in (n, m)]
    )
    columns, per_node = rounded(min(m, WIDEST * n)), (VECTORS, rounded(n + m + LANES))
    matrix = max(n, m), columns
    shapes = [tile, matrix, matrix, (columns, columns), per_node]
    threads = max(1, min(threads, _SCRATCH_BYTES // (8 * sum(map(math.prod, shapes)))))
    floats = [aligned_zeros((threads, *shape), np.dtype(float)) for shape in shapes]
    return Scratch._make([*floats, aligned_zeros((threads, *per_node), np.dtype(np.uint32))])


def _grid(left: np.ndarray, right: np.ndarray, upper: bool) -> np.ndarray:
    a, b = (np.array([(s.start, s.stop) for s in spans(cuts, TILE_ROWS)]) for cuts in (left, right))
    i, j = np.triu_indices(len(a)) if upper else np.indices((len(a), len(b))).reshape(2, -1)
    return np.column_stack([a[i], b[j], b[j, 0]])


def match(
    source: Any, solver: Any, left: np.ndarray, right: np.ndarray, pairs: str, threads: int | None
) -> tuple[np.ndarray, Scratch]:
    """The kernel for "all" pairs, the "upper" triangle, or the "diagonal" as one column.

    `left` and `right` are offsets. A fault gives `NOT_FINITE` or `NOT_CONVERGED`.
    """
    left, right = frozen(left, np.int64), frozen(right, np.int64)
    if pairs == "diagonal":
        own = np.arange(len(left) - 1)
        tiles, out = np.column_stack([own, own + 1, own, own + 1, 0 * own]), np.zeros((len(own), 1))
    else:
        tiles, out = _grid(left, right, pairs == "upper"), np.zeros((len(left) - 1, len(right) - 1))
    n, m = (int(np.diff(cuts).max()) for cuts in (left, right))
    scratch = _scratch(source, n, m, resolve_threads(threads, len(tiles)))
    threads = len(scratch.tile)
    done, step = 0, 4 * threads
    while done < len(tiles):
        began, share = time.monotonic(), tiles[done : done + step]
        job = Job(
            source,
            solver,
            left,
            right,
            share,
            pairs == "upper",
            out,
            scratch,
            np.zeros(1, np.int64),
        )
        _match_tiles(job, threads)
        growth = min(_SECONDS_PER_CALL / (time.monotonic() - began + 1e-9), 16)
        done, step = done + step, max(4 * threads, int(step * growth))
    return out, scratch
