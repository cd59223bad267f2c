"""The neighbour walk: `while next_center(search, walker)` visits one thread's share of centres."""

from functools import cache
from typing import NamedTuple

import numpy as np

from ..runtime.jit import Record, jit
from ..runtime.maths import TINY, maximum, sqrt, where
from ..runtime.memory import (
    append_lanes,
    bits_of,
    compress,
    count_bits,
    count_true,
    fetch_add,
    load,
    prefetch,
    store,
    width,
)
from ..runtime.parallel import parallel
from ..runtime.scratch import record
from ..runtime.simd import Vec, lane_numbers
from .bins import Batch, CellList, is_binned
from .candidates import (
    CANDIDATES,
    MAX_CANDIDATES,
    MAX_NEIGHBORS,
    PADDING,
    RUNS,
    list_around_bin,
    list_molecule,
    sort_by_species,
)
from .lattice import Point, row

COINCIDENT = 1e-6
"""Atoms closer than this, in ångström, have no direction between them."""

ROOM = MAX_NEIGHBORS + PADDING
CROWDED = -1  # in a fault, in place of the atom that coincides with the centre
NO_FAULT = np.iinfo(np.int64).max


class Search(NamedTuple):
    batch: Batch
    cells: CellList  # empty if no structure is binned
    cutoff: float
    species: np.ndarray  # per atom, from 0 to n_species
    n_species: int
    n_rows: int
    centers: np.ndarray  # the atom of each row; empty for one row per atom
    visits: np.ndarray  # the rows, bin by bin; empty for their own order
    claim: int  # visits that a thread takes at once
    claimed: np.ndarray
    faults: np.ndarray  # per thread: the visit, its atom, and the other atom or CROWDED


@cache
def neighbor_record(dtype: np.dtype) -> np.dtype:
    """Neighbours in runs of one species. `source` is their place in the list they came from."""
    return record(
        **RUNS,
        source=("u4", ROOM),
        count_before=("u4", MAX_CANDIDATES),  # these two are per vector of that list
        lanes_kept=("u4", MAX_CANDIDATES),
        r=(dtype, ROOM),
        direction=(dtype, (3, ROOM)),
    )


@cache
def walker_record(dtype: np.dtype) -> np.dtype:
    counters = dict.fromkeys(("thread", "visit", "last_visit", "structure", "key"), "i8")
    center = dict.fromkeys(("row", "atom", "species"), "i8")
    return record(**counters, **center, candidates=CANDIDATES, neighbors=neighbor_record(dtype))


@jit
def begin_walk(walker: Record, thread: int) -> None:
    walker.thread, walker.visit, walker.last_visit, walker.structure = thread, 0, 0, -1


@jit
def _keep(kept: Record, count: int, mask: Vec, at: int, lanes: int) -> int:
    """Note which lanes of the source's vector at `at` were kept. Returns the new count."""
    vector = np.uint32(at) // np.uint32(lanes)
    kept.count_before[vector], kept.lanes_kept[vector] = count, bits_of(mask)
    return append_lanes(kept.source, count, mask, at)


@jit
def _mark_runs(kept: Record, count: int, source: Record, lanes: int) -> None:
    """What is left of the source's runs."""
    runs = start = 0
    for run in range(source.runs):
        vector, lane = divmod(np.uint32(source.run_start[run + 1] - 1), np.uint32(lanes))
        stop = kept.count_before[vector] + count_bits(kept.lanes_kept[vector] & (2 << lane) - 1)
        kept.run_start[np.uint32(runs)] = start
        kept.run_species[np.uint32(runs)] = source.run_species[run]
        runs, start = runs + (stop > start), stop
    kept.count, kept.runs, kept.run_start[np.uint32(runs)] = count, runs, count


@jit
def _structure_of(offsets: np.ndarray, atom: int, guess: int) -> int:
    if offsets[guess] <= atom < offsets[guess + 1]:
        return guess
    low, high = 0, len(offsets) - 1
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if offsets[middle] <= atom else (low, middle)
    return low


@jit
def _enter_bin(search: Search, walker: Record) -> Point:
    """Make the candidates those of the centre's bin, and return the centre's position."""
    batch, atom, structure = search.batch, walker.atom, walker.structure
    if structure < 0 or not batch.offsets[structure] <= atom < batch.offsets[structure + 1]:
        guess = min(structure + 1, len(batch.offsets) - 2)
        walker.structure = structure = _structure_of(batch.offsets, atom, guess)
        walker.key = -1
    binned = is_binned(batch, structure)
    key = search.cells.keys[atom] if binned else 0
    if key != walker.key:
        walker.key, candidates = key, walker.candidates
        if binned:
            count = list_around_bin(batch, search.cells, structure, key, search.cutoff, candidates)
        else:
            count = list_molecule(batch, structure, candidates)
        candidates.count = count
        if count <= MAX_CANDIDATES:
            sort_by_species(candidates, search.species, search.n_species)
    return row(search.cells.wrapped, atom) if binned else row(batch.positions, atom)


@jit
def _scan(candidates: Record, center: Point, cutoff: float, neighbors: Record) -> tuple[int, int]:
    """List the candidates within the cutoff. Counts those apart from the centre, and on it."""
    count = on_center = 0
    for at in range(0, candidates.count, width(candidates.x)):
        # Differences are taken in float64, so distance from the origin costs no digits.
        dx = load(candidates.x, at) - center[0]
        dy = load(candidates.y, at) - center[1]
        dz = load(candidates.z, at) - center[2]
        squared = dx * dx + dy * dy + dz * dz
        near = (squared < cutoff * cutoff) & (squared >= COINCIDENT * COINCIDENT)
        on_center += count_true(squared < COINCIDENT * COINCIDENT)
        store(neighbors.direction, (0, count), compress(dx, near))
        store(neighbors.direction, (1, count), compress(dy, near))
        store(neighbors.direction, (2, count), compress(dz, near))
        store(neighbors.r, count, compress(squared, near))
        count = min(_keep(neighbors, count, near, at, width(candidates.x)), MAX_NEIGHBORS + 1)
    return count, on_center


@jit
def _normalize(neighbors: Record) -> None:
    """From squared distances and offsets to distances and directions."""
    for at in range(0, neighbors.count, width(neighbors.r)):
        r = sqrt(maximum(load(neighbors.r, at), TINY))
        real = lane_numbers(r) < neighbors.count - at
        store(neighbors.r, at, where(real, r, 1))
        inverse = 1 / r
        for axis in range(3):
            direction = load(neighbors.direction, (axis, at)) * inverse
            store(neighbors.direction, (axis, at), where(real, direction, 0))


@jit
def _atom_on_top(candidates: Record, center: Point, atom: int) -> int:
    for slot in range(candidates.count):
        apart = abs(candidates.x[slot] - center[0]) + abs(candidates.y[slot] - center[1])
        apart += abs(candidates.z[slot] - center[2])
        if apart < 2 * COINCIDENT and candidates.atom[slot] != atom:
            return candidates.atom[slot]
    return atom


@jit
def _next_row(search: Search, walker: Record) -> int:
    """The row that the next call of `next_center` moves to, unless it starts a new claim."""
    visit = min(walker.visit, walker.last_visit - 1)
    return search.visits[visit] if len(search.visits) else visit


@jit
def prefetch_next_row(search: Search, walker: Record, rows: np.ndarray) -> None:
    """Have memory deliver the next centre's row while this one is being computed."""
    upcoming = _next_row(search, walker)
    for column in range(0, min(rows.shape[1], 2048), 64 // rows.itemsize):
        prefetch(rows, (upcoming, column))


@jit
def next_center(search: Search, walker: Record) -> bool:
    """Move to the next centre and find its neighbours. False at the end, or after a fault."""
    if walker.visit == walker.last_visit:
        walker.visit = fetch_add(search.claimed, 0, search.claim)
        walker.last_visit = min(walker.visit + search.claim, search.n_rows)
        if walker.visit >= search.n_rows:
            return False
    walker.row = _next_row(search, walker)
    walker.atom = search.centers[walker.row] if len(search.centers) else walker.row
    walker.species = search.species[walker.atom]
    walker.visit += 1

    center = _enter_bin(search, walker)
    candidates, neighbors = walker.candidates, walker.neighbors
    count, on_center = _scan(candidates, center, search.cutoff, neighbors)
    if candidates.count > MAX_CANDIDATES or count > MAX_NEIGHBORS:
        other = CROWDED
    elif on_center != 1:
        other = _atom_on_top(candidates, center, walker.atom)
    else:
        _mark_runs(neighbors, count, candidates, width(candidates.x))
        _normalize(neighbors)
        return True
    fault = search.faults[walker.thread]
    fault[0], fault[1], fault[2] = walker.visit, walker.atom, other
    fetch_add(search.claimed, 0, search.n_rows)  # stops the other threads at their next claim
    return False


@parallel
def count_neighbors(job: tuple[Search, np.ndarray, np.ndarray], thread: int) -> None:
    search, walkers, counts = job
    walker = walkers[thread]
    begin_walk(walker, thread)
    while next_center(search, walker):
        counts[walker.row] = walker.neighbors.count


@jit
def neighbor_atom(walker: Record, n: int) -> int:
    """The atom of the batch that neighbour `n` is, or is an image of."""
    return walker.candidates.atom[walker.neighbors.source[n]]


@jit
def select_within(neighbors: Record, cutoff: float, nearer: Record) -> None:
    """Copy the neighbours within a shorter cutoff to `nearer`."""
    count = 0
    for at in range(0, neighbors.count, width(neighbors.r)):
        r = load(neighbors.r, at)
        near = (r < cutoff) & (lane_numbers(r) < neighbors.count - at)
        store(nearer.r, count, compress(r, near))
        for axis in range(3):
            store(
                nearer.direction,
                (axis, count),
                compress(load(neighbors.direction, (axis, at)), near),
            )
        count = _keep(nearer, count, near, at, width(neighbors.r))
    _mark_runs(nearer, count, neighbors, width(neighbors.r))
