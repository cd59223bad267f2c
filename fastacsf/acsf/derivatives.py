"""Sets up and runs the derivative loops. Nothing here is compiled until it is called."""

import math
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from ..data.blocks import BLOCK_NUMBER, BlockArrays, BlockMatrix
from ..data.gradients import Derivatives, Gradient, Jacobian
from ..data.ragged import offsets_from
from ..errors import InputError
from ..neighbors.search import Walk
from ..runtime.scratch import frozen
from .engine import Engine
from .loops.bonds import Motion
from .loops.entries import count_entries, counting_record, size_entries
from .loops.jacobian import bundle_room, compute_jacobian, jacobian_record
from .loops.jvp import compute_rates, jvp_record
from .loops.lines import Entries, kind_tables
from .loops.pulls import pulls_record
from .loops.vjp import LEASE, Pulls, compute_pulls, sum_pulls
from .plan.bundles import Bundled, bundled
from .plan.footprint import Footprint

_NEIGHBORS_GUESSED = 128  # untouched room is free, and too little costs a second neighbour search
_BUNDLED: WeakKeyDictionary[Engine, tuple[Bundled, ...]] = WeakKeyDictionary()
_AT_REST = frozen(np.empty((0, 3))), frozen(np.empty((0, 3, 3)))


def _argument(name: str, given: ArrayLike, dtype: DTypeLike, shape: tuple[int, ...]) -> np.ndarray:
    array = np.asarray(given)
    if array.shape != shape or array.dtype.kind not in "biuf":
        raise InputError(f"{name} must be numbers of shape {shape}, not of shape {array.shape}")
    return frozen(array, dtype)


def _pulls(engine: Engine, walk: Walk, cotangent: np.ndarray, motion: Motion | None) -> Pulls:
    dtype, rows = engine.working_dtype, walk.n_rows
    workspace = pulls_record(dtype, 1 if motion is None else 2)
    by_row = np.full(rows, -1), np.empty(rows, np.int64), np.empty((rows, 3, 3), dtype)
    pulls = Pulls(*by_row, np.zeros(1, np.int64), np.empty(0, np.int64), np.empty((0, 3), dtype))
    room = rows * _NEIGHBORS_GUESSED
    while True:
        used = len(pulls.atoms)
        room += walk.threads * LEASE
        atoms, gradients = np.empty(room, np.int64), np.empty((room, 3), dtype)
        atoms[:used], gradients[:used] = pulls.atoms, pulls.gradients
        pulls = Pulls(*by_row, np.array([used]), atoms, gradients)
        walk.run(compute_pulls, workspace, engine.plan, cotangent, motion or _AT_REST, pulls)
        if pulls.leased[0] <= room:
            return pulls
        room = int(pulls.leased[0]) + LEASE


def _gradient(engine: Engine, walk: Walk, cotangent: ArrayLike, motion: Motion | None) -> Gradient:
    structures, shape = walk.structures, (walk.n_rows, engine.n_features)
    weights = _argument("cotangent", cotangent, engine.working_dtype, shape)
    pulls = _pulls(engine, walk, weights, motion)
    centers = np.arange(walk.n_rows) if walk.centers is None else walk.centers
    sums = Gradient(np.zeros(structures.positions.shape), np.zeros(structures.cells.shape))
    job = (pulls, frozen(walk.offsets, np.int64), centers, sums, np.zeros(1, np.int64))
    sum_pulls(job, max(1, min(walk.threads, len(structures))))
    return Gradient(*(total.astype(engine.dtype, copy=False) for total in sums))


def vjp(engine: Engine, walk: Walk, cotangent: ArrayLike) -> Gradient:
    return _gradient(engine, walk, cotangent, None)


def hvp(
    engine: Engine,
    walk: Walk,
    cotangent: ArrayLike,
    positions: ArrayLike | None,
    strain: ArrayLike | None,
) -> Gradient:
    """The rate at which `vjp` changes as each x moves at the velocity `positions` + x·`strain`."""
    motion = _motion(walk, positions, strain)
    return _gradient(engine.for_second_derivatives, walk, cotangent, motion)


def _motion(walk: Walk, velocities: ArrayLike | None, strain_rates: ArrayLike | None) -> Motion:
    def or_still(name: str, given: ArrayLike | None, like: np.ndarray) -> np.ndarray:
        return _argument(name, np.zeros(like.shape) if given is None else given, float, like.shape)

    return (
        or_still("positions", velocities, walk.structures.positions),
        or_still("strain", strain_rates, walk.structures.cells),
    )


def jvp(
    engine: Engine, walk: Walk, velocities: ArrayLike | None, strain_rates: ArrayLike | None
) -> np.ndarray:
    motion = _motion(walk, velocities, strain_rates)
    return engine.dense_rows(walk, compute_rates, jvp_record(engine.working_dtype), *motion)


def entry_offsets(engine: Engine, walk: Walk) -> np.ndarray:
    """What cuts the entries of the walk's Jacobian by row."""
    counts = np.empty(walk.n_rows, np.int64)
    walk.run(count_entries, counting_record(engine.working_dtype), counts)
    return offsets_from(counts)


def _empty_sparse(
    engine: Engine, n_blocks: np.ndarray, widths: np.ndarray, inner: tuple[int, ...]
) -> BlockMatrix:
    block_offsets, value_offsets = offsets_from(n_blocks), offsets_from(math.prod(inner) * widths)
    blocks = np.empty(block_offsets[-1], BLOCK_NUMBER)
    values = np.empty(value_offsets[-1], engine.dtype)
    return BlockMatrix(engine.edges, blocks, block_offsets, values, value_offsets, inner)


def _sparse_results(
    engine: Engine, walk: Walk, entries: np.ndarray, strained: int
) -> tuple[BlockMatrix, BlockMatrix]:
    n_blocks, widths = np.empty((2, entries[-1]), np.int64)
    workspace = counting_record(engine.working_dtype)
    walk.run(size_entries, workspace, engine.sparse_footprint, entries, n_blocks, widths)
    own = entries[:strained]
    by_strain = _empty_sparse(engine, n_blocks[own], widths[own], (3, 3))
    return _empty_sparse(engine, n_blocks, widths, (3,)), by_strain


def _dense_results(engine: Engine, n_entries: int, strained: int) -> tuple[np.ndarray, np.ndarray]:
    by_strain = np.empty((strained, 3, 3, engine.n_features), engine.dtype)
    return np.empty((n_entries, 3, engine.n_features), engine.dtype), by_strain


def _writable(result: Derivatives, footprint: Footprint) -> BlockArrays:
    matrix = result if isinstance(result, BlockMatrix) else BlockMatrix.of_dense(result)
    return BlockArrays(
        footprint.edges, matrix.blocks, matrix.block_offsets, matrix.values, matrix.value_offsets
    )


def _bundled_stages(engine: Engine) -> tuple[Bundled, ...]:
    if engine not in _BUNDLED:
        stages = engine.plan.triple_stages
        _BUNDLED[engine] = tuple(bundled(stage, engine.working_dtype) for stage in stages)
    return _BUNDLED[engine]


def jacobian(
    engine: Engine, walk: Walk, entries: np.ndarray, strain: bool, sparse: bool = False
) -> Jacobian:
    """`entries` are the walk's `entry_offsets`."""
    strained = walk.n_rows if strain else 0
    results: tuple[Derivatives, Derivatives]
    if sparse:
        footprint, results = (
            engine.sparse_footprint,
            _sparse_results(engine, walk, entries, strained),
        )
    else:
        footprint, results = engine.dense_footprint, _dense_results(engine, entries[-1], strained)
    values, by_strain = results
    atoms = np.empty(entries[-1], np.int64)
    out = Entries(footprint, entries, atoms, *(_writable(each, footprint) for each in results))
    stages, dtype = _bundled_stages(engine), engine.working_dtype
    tables = kind_tables(footprint, len(engine.species), walk.threads)
    room = bundle_room(stages, dtype, walk.threads)
    walk.run(
        compute_jacobian, jacobian_record(dtype), engine.plan.pair_stages, stages, out, tables, room
    )
    sizes = walk.structures.sizes
    return Jacobian(values, atoms, entries, walk.offsets, sizes, by_strain if strain else None)
