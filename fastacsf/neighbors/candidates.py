"""The atoms and periodic images that could neighbour any centre of one bin, sorted by species.

All centres of a bin share them, and a small molecule is a single bin. A centre's neighbours are a
subsequence of the candidates, so they come out sorted by species for free.
"""

import math

import numpy as np
from numpy.typing import DTypeLike

from ..data.elements import SYMBOLS
from ..runtime.jit import Record, jit
from ..runtime.scratch import record
from ..simd.masks import lowest_bit
from ..simd.memory import WIDE, broadcast, store, width
from .bins import Batch, CellList, wrap
from .lattice import Point, plus, row, set_row

MAX_NEIGHBORS = 4096
"""Within the cutoff of one atom. Diamond has 1,300 within 12 Å."""

PADDING = 32  # lets a whole vector be read or written past the last element
MAX_CANDIDATES = 32 * MAX_NEIGHBORS
_ROOM = MAX_CANDIDATES + PADDING
_NOWHERE = 1e100
_TESTED_AT_ONCE = 32  # atoms, with one bit of an integer each

Slots = tuple[int, int]
"""A range of the cell list's slots."""

RUNS: dict[str, DTypeLike] = {
    "count": "i8",
    "runs": "i8",
    "run_start": ("u4", len(SYMBOLS) + 2),
    "run_species": ("u1", len(SYMBOLS) + 1),
}
"""The fields of a list of atoms that is cut into runs of one species."""

CANDIDATES = record(
    **RUNS,
    x=("f8", _ROOM),
    y=("f8", _ROOM),
    z=("f8", _ROOM),
    atom=("i8", _ROOM),
    found_position=("f8", (_ROOM, 3)),  # before the sort
    found_atom=("i8", _ROOM),
    species_start=("u4", len(SYMBOLS)),
    box=("f8", (2, 3)),  # around the bin's own atoms
)


@jit
def _note(candidates: Record, count: int, atom: int, position: Point) -> None:
    set_row(candidates.found_position, count, position)
    candidates.found_atom[count] = atom


@jit
def list_molecule(batch: Batch, structure: int, candidates: Record) -> int:
    first, last = batch.offsets[structure], batch.offsets[structure + 1]
    for atom in range(first, last):
        _note(candidates, atom - first, atom, row(batch.positions, atom))
    return last - first


@jit
def _bucket(cells: CellList, first: int, size: int, key: int) -> Slots:
    bucket = first + wrap(key, size)[1]
    return cells.bucket_ends[bucket - 1] if bucket > first else first, cells.bucket_ends[bucket]


@jit
def _position_in(cells: CellList, slot: int) -> Point:
    resident = cells.residents[np.uint64(slot)]
    return resident.x, resident.y, resident.z


@jit
def _enclose_bin(cells: CellList, slots: Slots, key: int, box: np.ndarray) -> None:
    set_row(box, 0, (math.inf, math.inf, math.inf))
    set_row(box, 1, (-math.inf, -math.inf, -math.inf))
    for slot in range(slots[0], slots[1]):
        if cells.residents[slot].key == key:
            for axis, along in enumerate(_position_in(cells, slot)):
                box[0, axis], box[1, axis] = min(box[0, axis], along), max(box[1, axis], along)


@jit
def _squared_distance_to(box: np.ndarray, position: Point) -> float:
    total = 0.0
    for axis in range(3):
        total += max(box[0, axis] - position[axis], position[axis] - box[1, axis], 0.0) ** 2
    return total


@jit
def _list_bin(
    cells: CellList, slots: Slots, key: int, shift: Point, cutoff: float, into: Record, count: int
) -> int:
    """Add one image of a bin's atoms, if they are near the box. Returns the new count."""
    for start in range(slots[0], slots[1], _TESTED_AT_ONCE):
        near = np.int64(0)  # tested before any is stored, so that no test waits for the one before
        for i in range(min(_TESTED_AT_ONCE, slots[1] - start)):
            position = plus(shift, 1.0, _position_in(cells, start + i))
            is_near = _squared_distance_to(into.box, position) <= cutoff * cutoff
            near |= np.int64(is_near & (cells.residents[np.uint64(start + i)].key == key)) << i
        while near and count <= MAX_CANDIDATES:
            slot = start + lowest_bit(near)
            position = plus(shift, 1.0, _position_in(cells, slot))
            _note(into, np.uint64(count), cells.order[np.uint64(slot)], position)
            near, count = near & (near - 1), count + 1
    return count


@jit
def list_around_bin(
    batch: Batch, cells: CellList, structure: int, key: int, cutoff: float, candidates: Record
) -> int:
    """List what lies within the cutoff of a bin. A count past `MAX_CANDIDATES` is incomplete."""
    grid, first = cells.grids[structure], batch.offsets[structure]
    size, bins, reach = batch.offsets[structure + 1] - first, grid.bins, grid.reach
    if (2.0 * reach[0] + 1) * (2 * reach[1] + 1) * (2 * reach[2] + 1) > MAX_CANDIDATES:
        return MAX_CANDIDATES + 1
    _enclose_bin(cells, _bucket(cells, first, size, key), key, candidates.box)
    home = key // (bins[1] * bins[2]), key // bins[2] % bins[1], key % bins[2]
    count = 0
    for a in range(home[0] - reach[0], home[0] + reach[0] + 1):
        image_a, bin_a = wrap(a, bins[0])
        shift_a = plus((0.0, 0.0, 0.0), float(image_a), row(grid.lattice, 0))
        for b in range(home[1] - reach[1], home[1] + reach[1] + 1):
            image_b, bin_b = wrap(b, bins[1])
            shift_b = plus(shift_a, float(image_b), row(grid.lattice, 1))
            for c in range(home[2] - reach[2], home[2] + reach[2] + 1):
                image_c, bin_c = wrap(c, bins[2])
                shift = plus(shift_b, float(image_c), row(grid.lattice, 2))
                other = (bin_a * bins[1] + bin_b) * bins[2] + bin_c
                slots = _bucket(cells, first, size, other)
                count = _list_bin(cells, slots, other, shift, cutoff, candidates, count)
                if count > MAX_CANDIDATES:
                    return count
    return count


@jit
def sort_by_species(candidates: Record, species: np.ndarray, n_species: int) -> None:
    count, starts = candidates.count, candidates.species_start
    for kind in range(n_species):
        starts[kind] = 0
    for found in range(count):
        starts[species[candidates.found_atom[found]]] += 1
    total = runs = 0
    for kind in range(n_species):
        candidates.run_start[runs], candidates.run_species[runs] = total, kind
        runs += starts[kind] > 0
        total, starts[kind] = total + starts[kind], total
    candidates.runs, candidates.run_start[runs] = runs, count
    for at in range(count, count + WIDE, width(candidates.x)):
        store(candidates.x, at, broadcast(candidates.x, _NOWHERE))
    for found in range(count):
        atom = candidates.found_atom[found]
        kind = species[atom]
        slot = starts[kind]
        starts[kind] += 1
        position = row(candidates.found_position, found)
        candidates.x[slot], candidates.y[slot], candidates.z[slot] = position
        candidates.atom[slot] = atom
