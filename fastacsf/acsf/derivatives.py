"""Sets up and runs the derivative loops. Nothing here is compiled until it is called."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations_with_replacement

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from ..data.blocks import BLOCK_NUMBER, BlockArrays, BlockMatrix
from ..data.gradients import Gradient, Jacobian
from ..data.ragged import offsets_from
from ..errors import InputError
from ..neighbors.search import Walk
from ..runtime.scratch import frozen
from .engine import Engine
from .loops.bonds import Motion
from .loops.entries import count_entries, counting_record, size_entries
from .loops.jacobian import Entries, compute_jacobian, jacobian_record
from .loops.jvp import compute_rates, jvp_record
from .loops.output import copy_line
from .loops.pulls import pulls_record
from .loops.vjp import LEASE, Pulls, compute_pulls, sum_pulls

_NEIGHBORS_GUESSED = 128  # untouched room is free, and too little costs a second neighbour search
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
    return _gradient(engine, walk, cotangent, _motion(walk, positions, strain))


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


def _unit_strains(walk: Walk) -> Iterator[tuple[int, int, np.ndarray]]:
    """A rotation changes nothing, so the derivative is symmetric in its two axes."""
    for a, b in combinations_with_replacement(range(3), 2):
        strain = np.zeros(walk.structures.cells.shape)
        strain[:, a, b] = 1
        yield a, b, strain


def _by_strain(engine: Engine, walk: Walk) -> np.ndarray:
    result = np.empty((walk.n_rows, 3, 3, engine.n_features), engine.dtype)
    for a, b, strain in _unit_strains(walk):
        result[:, a, b] = result[:, b, a] = jvp(engine, walk, None, strain)
    return result


def _sparse_by_strain(engine: Engine, walk: Walk) -> BlockMatrix:
    workspace, values = jvp_record(engine.working_dtype), None
    for a, b, strain in _unit_strains(walk):
        rates = engine.sparse_rows(walk, compute_rates, workspace, *_motion(walk, None, strain))
        if values is None:
            values = np.empty(9 * len(rates.values), engine.dtype)
        for line in {3 * a + b, 3 * b + a}:
            copy_line((rates.arrays, values, line, 9, np.zeros(1, np.int64)), walk.threads)
    assert values is not None
    return replace(rates, values=values, value_offsets=9 * rates.value_offsets, inner=(3, 3))


def entry_offsets(engine: Engine, walk: Walk) -> np.ndarray:
    """What cuts the entries of the walk's Jacobian by row."""
    counts = np.empty(walk.n_rows, np.int64)
    walk.run(count_entries, counting_record(engine.working_dtype), counts)
    return offsets_from(counts)


def entry_sizes(engine: Engine, walk: Walk, entries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The blocks, and the columns, that each entry of the sparse Jacobian holds."""
    n_blocks, widths = np.empty((2, entries[-1]), np.int64)
    workspace = counting_record(engine.working_dtype)
    walk.run(size_entries, workspace, engine.sparse_footprint, entries, n_blocks, widths)
    return n_blocks, widths


def _empty_sparse(engine: Engine, walk: Walk, entries: np.ndarray) -> BlockMatrix:
    n_blocks, widths = entry_sizes(engine, walk, entries)
    block_offsets, value_offsets = offsets_from(n_blocks), offsets_from(3 * widths)
    blocks = np.empty(block_offsets[-1], BLOCK_NUMBER)
    values = np.empty(value_offsets[-1], engine.dtype)
    return BlockMatrix(engine.edges, blocks, block_offsets, values, value_offsets, (3,))


def jacobian(
    engine: Engine, walk: Walk, entries: np.ndarray, strain: bool, sparse: bool = False
) -> Jacobian:
    """`entries` are the walk's `entry_offsets`."""
    if sparse:
        footprint, matrix = engine.sparse_footprint, _empty_sparse(engine, walk, entries)
    else:
        dense = np.empty((entries[-1], 3, engine.n_features), engine.dtype)
        footprint, matrix = engine.dense_footprint, BlockMatrix.of_dense(dense)
    arrays = BlockArrays(
        footprint.edges, matrix.blocks, matrix.block_offsets, matrix.values, matrix.value_offsets
    )
    out = Entries(footprint, entries, np.empty(entries[-1], np.int64), arrays)
    walk.run(compute_jacobian, jacobian_record(engine.working_dtype), engine.plan, out)

    by_strain: np.ndarray | BlockMatrix | None = None
    if strain:
        by_strain = _sparse_by_strain(engine, walk) if sparse else _by_strain(engine, walk)
    values = matrix if sparse else dense
    return Jacobian(values, out.atoms, entries, walk.offsets, walk.structures.sizes, by_strain)
