"""The cell list: each large or periodic structure's atoms, sorted into bins a cutoff wide.

Bins are found through a hash table with one bucket per atom, so memory follows the atom count
however much vacuum the structure spans.
"""

import math
from typing import NamedTuple

import numpy as np

from ..runtime.jit import Record, jit
from ..runtime.parallel import parallel, share_of
from .lattice import complete_basis, cross, dot, plus, reduce_basis, row, scaled, set_row

SMALL_MOLECULE = 160
"""Up to this many atoms, one vector pass over a molecule is cheaper than any binning."""

_MAX_BINS = 1 << 20  # per axis, so that a bin's key fits 64 bits
_CLAIM = 8

GRID = np.dtype(
    [
        ("lattice", "f8", (3, 3)),  # reduced; zero rows for open axes
        ("basis", "f8", (3, 3)),  # the lattice, completed by unit vectors
        ("reciprocal", "f8", (3, 3)),
        ("origin", "f8", 3),  # of bin 0, as a fraction of the basis
        ("density", "f8", 3),  # bins per basis vector
        ("bins", "i8", 3),
        ("reach", "i8", 3),  # how many bins away a neighbour can be
    ],
    align=True,
)

RESIDENT = np.dtype([("x", "f8"), ("y", "f8"), ("z", "f8"), ("key", "i8")], align=True)


class Batch(NamedTuple):
    positions: np.ndarray
    offsets: np.ndarray
    cells: np.ndarray
    pbc: np.ndarray


class CellList(NamedTuple):
    grids: np.ndarray  # per structure
    wrapped: np.ndarray  # per atom: its position inside the cell
    keys: np.ndarray  # per atom: its bin
    order: np.ndarray  # per slot: its atom. Slots go by structure, and then by bucket
    slots: np.ndarray  # per atom: its slot
    residents: np.ndarray  # per slot: its atom's position and bin again, for reading in order
    bucket_ends: np.ndarray  # into the slots; a structure has as many buckets as atoms


def empty_cell_list(structures: int, atoms: int) -> CellList:
    keys, order, slots, bucket_ends = np.empty((4, atoms), np.int64)
    grids, residents = np.empty(structures, GRID), np.empty(atoms, RESIDENT)
    return CellList(grids, np.empty((atoms, 3)), keys, order, slots, residents, bucket_ends)


@jit
def is_binned(batch: Batch, structure: int) -> bool:
    size = batch.offsets[structure + 1] - batch.offsets[structure]
    periodic = batch.pbc[structure, 0] or batch.pbc[structure, 1] or batch.pbc[structure, 2]
    return periodic or size > SMALL_MOLECULE


@jit
def wrap(index: int, count: int) -> tuple[int, int]:
    """`divmod`, without the slow division where the index is already in range."""
    return (0, index) if 0 <= index < count else divmod(index, count)


@jit
def _lay_grid(batch: Batch, structure: int, cutoff: float, grid: Record) -> None:
    for axis in range(3):
        for x in range(3):
            periodic = batch.pbc[structure, axis]
            grid.lattice[axis, x] = batch.cells[structure, axis, x] if periodic else 0.0
    reduce_basis(grid.lattice)
    for axis in range(3):
        set_row(grid.basis, axis, row(grid.lattice, axis))
    complete_basis(grid.basis)
    for axis in range(3):
        face = cross(row(grid.basis, (axis + 1) % 3), row(grid.basis, (axis + 2) % 3))
        normal = scaled(1 / dot(face, row(grid.basis, axis)), face)
        set_row(grid.reciprocal, axis, normal)
        if batch.pbc[structure, axis]:
            height = 1 / math.sqrt(dot(normal, normal))
            bins = int(min(max(height / cutoff, 1.0), _MAX_BINS))
            grid.origin[axis], grid.density[axis] = 0.0, bins
            grid.reach[axis] = math.ceil(min(cutoff * bins / height, _MAX_BINS))
        else:
            low, high = math.inf, -math.inf
            for atom in range(batch.offsets[structure], batch.offsets[structure + 1]):
                along = dot(row(batch.positions, atom), normal)
                low, high = min(low, along), max(high, along)
            # An open axis wraps round too, with no shift: far bins merely share a key.
            bins = int(min(max(high - low, 0.0) / cutoff + 1, _MAX_BINS))
            grid.origin[axis], grid.density[axis] = low, 1 / cutoff
            grid.reach[axis] = min(bins - 1, 1)
            bins += 2 * grid.reach[axis]
        grid.bins[axis] = bins


@jit
def _sort_into_bins(batch: Batch, structure: int, cells: CellList) -> None:
    grid = cells.grids[structure]
    first, last = batch.offsets[structure], batch.offsets[structure + 1]
    for atom in range(first, last):
        cells.bucket_ends[atom] = 0
    for atom in range(first, last):
        position = wrapped = row(batch.positions, atom)
        key = 0
        for axis in range(3):
            fraction = dot(position, row(grid.reciprocal, axis)) - grid.origin[axis]
            if batch.pbc[structure, axis]:
                wrapped = plus(wrapped, -np.floor(fraction), row(grid.lattice, axis))
                index = int((fraction - np.floor(fraction)) * grid.density[axis])
                index = min(index, grid.bins[axis] - 1)
            else:
                index = wrap(int(fraction * grid.density[axis]), grid.bins[axis])[1]
            key = key * grid.bins[axis] + index
        set_row(cells.wrapped, atom, wrapped)
        cells.keys[atom] = key
        cells.bucket_ends[first + wrap(key, last - first)[1]] += 1
    start = first
    for bucket in range(first, last):
        start, cells.bucket_ends[bucket] = start + cells.bucket_ends[bucket], start
    for atom in range(first, last):
        bucket = first + wrap(cells.keys[atom], last - first)[1]
        slot = cells.slots[atom] = cells.bucket_ends[bucket]
        cells.order[slot], cells.bucket_ends[bucket] = atom, slot + 1
        resident = cells.residents[slot]
        resident.x, resident.y, resident.z = row(cells.wrapped, atom)
        resident.key = cells.keys[atom]


@parallel
def build_cell_list(job: tuple[Batch, float, CellList, np.ndarray], thread: int) -> None:
    batch, cutoff, cells, claimed = job
    for structure in share_of(len(cells.grids), _CLAIM, claimed):
        if is_binned(batch, structure):
            _lay_grid(batch, structure, cutoff, cells.grids[structure])
            _sort_into_bins(batch, structure, cells)
        else:
            for atom in range(batch.offsets[structure], batch.offsets[structure + 1]):
                cells.order[atom] = cells.slots[atom] = atom
