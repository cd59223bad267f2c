"""The one driver over pairs of structures, for a whole matrix or for any list of pairs.

A *patch* is some consecutive structures on the left against some on the right. It takes one product
for its local similarities, and then a solver for each pair. A listed pair is a patch of its own.
"""

import math
import time
from typing import NamedTuple, TypeAlias

import numpy as np

from ..data.ragged import offsets_from, spans
from ..runtime.jit import by_class, jit
from ..runtime.parallel import parallel, share_of
from ..runtime.scratch import aligned_zeros, frozen
from ..runtime.threads import resolve_threads
from ..simd.memory import WIDE
from .product import Interval, Products, fill_similarities
from .solvers import Solver, solve
from .solvers.pair import LANES, VECTORS, Pair, take_pair

PATCH_ROWS = 256
WIDEST = 2
"""A pair with more columns to a row is transposed, since Newton's method works on the columns."""

NOT_FINITE = math.inf
"""The value of a pair whose local similarities are not finite. NaN means no convergence."""

_MARGIN = 80  # a product starts and ends on whole panels
_SCRATCH_BYTES = 1 << 32  # over all threads
_SECONDS_PER_CALL = 0.2  # between calls, Python can take a Ctrl-C
_LARGEST_MEAN = 1e290  # below the stand-in for absent entries

# Structures `left:left_stop` by `right:right_stop`. The first pair's value goes to `out[place]`.
_PATCH = np.dtype(
    [(name, np.int64) for name in ("left", "left_stop", "right", "right_stop", "place")]
)

Located: TypeAlias = tuple[np.ndarray, tuple[int, int], bool]
"""A matrix of local similarities, the two rows at its origin, and whether it may be overwritten."""


class Extents(NamedTuple):
    """Where each structure's rows lie on one side of the local similarities."""

    starts: np.ndarray
    sizes: np.ndarray

    @staticmethod
    def of(offsets: np.ndarray) -> "Extents":
        return Extents(frozen(offsets[:-1], np.int64), frozen(np.diff(offsets), np.int64))


class Given(NamedTuple):
    """Local similarities that were computed elsewhere, with a vector's room after each row."""

    matrix: np.ndarray

    @staticmethod
    def of(matrix: np.ndarray) -> "Given":
        return Given(np.pad(np.ascontiguousarray(matrix, float), ((0, 0), (0, LANES))))


class Scratch(NamedTuple):
    """Each array's first index is the thread. All but the first become the fields of a `Pair`."""

    patch: np.ndarray
    similarity: np.ndarray
    weights: np.ndarray
    square: np.ndarray
    vectors: np.ndarray
    links: np.ndarray

    def last_pair(self, n: int, m: int) -> Pair:
        """What the first thread's solver left behind."""
        return Pair(n, m, math.nan, math.nan, math.nan, *(arrays[0] for arrays in self[1:]))


class Problem(NamedTuple):
    """Two sides' structures, and how to find the kernel of a pair of them."""

    source: Products | Given
    solver: Solver
    left: Extents
    right: Extents


class _Job(NamedTuple):
    problem: Problem
    patches: np.ndarray
    upper: bool  # whether to skip the pairs below the diagonal
    out: np.ndarray  # flat. Within a patch, a step on the left moves by the length of the right
    scratch: Scratch
    claimed: np.ndarray


@jit
def _computed(products: Products, rows: Interval, columns: Interval, out: np.ndarray) -> Located:
    return out, fill_similarities(products, rows, columns, out), True


@jit
def _given(given: Given, rows: Interval, columns: Interval, out: np.ndarray) -> Located:
    return given.matrix, (0, 0), False


_similarities = by_class({Products: _computed, Given: _given})


@jit
def _rows_of(side: Extents, first: int, stop: int) -> Interval:
    return side.starts[first], side.starts[stop - 1] + side.sizes[stop - 1]


@jit
def _match(
    job: _Job, thread: int, matrix: np.ndarray, corner: Interval, shape: Interval, alone: bool
) -> float:
    """The pair at a corner of the matrix. One that is `alone` there is solved without a copy."""
    (top, left), (n, m) = corner, shape
    if n == 1 == m:
        return matrix[top, left] if abs(matrix[top, left]) < math.inf else NOT_FINITE
    own = job.scratch
    transposed = m > WIDEST * n
    similarity = matrix if alone and not transposed else own.similarity[thread]
    if transposed:
        for i in range(n):
            for j in range(m):
                similarity[j, i] = matrix[top + i, left + j]
        matrix, top, left, n, m = similarity, 0, 0, m, n
    low, high, mean = take_pair(matrix, top, left, n, m, similarity)
    if not abs(mean) < _LARGEST_MEAN:
        return NOT_FINITE
    if n == 1 or m == 1 or high - low <= 1e-14 * abs(high) + 1e-200:  # no coupling is any better
        return mean
    rest = own.weights[thread], own.square[thread], own.vectors[thread], own.links[thread]
    return solve(job.problem.solver, (Pair(n, m, low, high, mean, similarity, *rest),))


@parallel
def _match_patches(job: _Job, thread: int) -> None:
    source, _, left, right = job.problem
    for index in share_of(len(job.patches), 1, job.claimed):
        patch = job.patches[index]
        rows = _rows_of(left, patch.left, patch.left_stop)
        columns = _rows_of(right, patch.right, patch.right_stop)
        matrix, origin, ours = _similarities(source, (rows, columns, job.scratch.patch[thread]))
        alone = ours and patch.left_stop - patch.left == 1 == patch.right_stop - patch.right
        for a in range(patch.left, patch.left_stop):
            place = patch.place + (a - patch.left) * len(right.sizes) - patch.right
            for b in range(max(patch.right, a) if job.upper else patch.right, patch.right_stop):
                corner = left.starts[a] - origin[0], right.starts[b] - origin[1]
                shape = left.sizes[a], right.sizes[b]
                job.out[place + b] = _match(job, thread, matrix, corner, shape, alone)


def _padded(length: int) -> int:
    """With room for a wide vector. An odd number of cache lines keeps rows in different sets."""
    return math.ceil(length / WIDE) * WIDE + 8


def _scratch(problem: Problem, patch_rows: int, threads: int) -> Scratch:
    n, m = int(problem.left.sizes.max()), int(problem.right.sizes.max())
    given, columns = isinstance(problem.source, Given), _padded(min(m, WIDEST * n))
    patch = [1 if given else _padded(max(length, patch_rows) + _MARGIN) for length in (n, m)]
    matrix, per_node = (max(n, m), columns), (VECTORS, _padded(n + m + LANES))
    layout = {
        "patch": (patch, float),
        "similarity": (matrix, float),
        "weights": (matrix, float if given else problem.solver.weight_dtype),
        "square": ((columns, columns), float),
        "vectors": (per_node, float),
        "links": (per_node, np.uint32),
    }
    each = 8 * sum(math.prod(shape) for shape, _ in layout.values())
    threads = max(1, min(threads, _SCRATCH_BYTES // each))
    arrays = {
        name: aligned_zeros((threads, *shape), np.dtype(dtype))
        for name, (shape, dtype) in layout.items()
    }
    return Scratch(**arrays)


def _patches(*fields: np.ndarray) -> np.ndarray:
    return np.column_stack(fields).astype(np.int64, copy=False).view(_PATCH)[:, 0]


def _run(job: _Job, step: int) -> None:
    """Start with `step` patches a thread, and grow to as many as fit between two Ctrl-Cs."""
    threads, done = len(job.scratch.patch), 0
    step *= threads
    while done < len(job.patches):
        began, share = time.monotonic(), job.patches[done : done + step]
        _match_patches(job._replace(patches=share, claimed=np.zeros(1, np.int64)), threads)
        growth = min(_SECONDS_PER_CALL / (time.monotonic() - began + 1e-9), 16)
        done, step = done + step, max(4 * threads, int(step * growth))


def _bands(side: Extents) -> np.ndarray:
    """The first and the stop of each run of structures that spans at most `PATCH_ROWS` rows."""
    room = np.append(np.diff(side.starts), side.sizes[-1])
    return np.array([(each.start, each.stop) for each in spans(offsets_from(room), PATCH_ROWS)])


def match_all(problem: Problem, upper: bool, threads: int | None) -> tuple[np.ndarray, Scratch]:
    """The kernel matrix, or only its `upper` triangle, before normalising."""
    a, b = _bands(problem.left), _bands(problem.right)
    i, j = np.triu_indices(len(a)) if upper else np.indices((len(a), len(b))).reshape(2, -1)
    out = np.zeros((len(problem.left.sizes), len(problem.right.sizes)))
    patches = _patches(a[i], b[j], a[i, 0] * out.shape[1] + b[j, 0])
    scratch = _scratch(problem, PATCH_ROWS, resolve_threads(threads, len(patches)))
    _run(_Job(problem, patches, upper, out.ravel(), scratch, np.zeros(1, np.int64)), 4)
    return out, scratch


def match_pairs(problem: Problem, i: np.ndarray, j: np.ndarray, threads: int | None) -> np.ndarray:
    """The entries (i, j) of that matrix, with the same bits."""
    out = np.zeros(len(i))
    if len(i):
        # As many pairs as there are in a full patch.
        size = int(problem.left.sizes[i].max()) * int(problem.right.sizes[j].max())
        pairs = max(1, PATCH_ROWS**2 // size)
        scratch = _scratch(problem, 0, resolve_threads(threads, 1 + 8 * len(i) // pairs))
        patches = _patches(i, i + 1, j, j + 1, np.arange(len(i)))
        _run(_Job(problem, patches, False, out, scratch, np.zeros(1, np.int64)), 4 * pairs)
    return out
