"""The neighbour walk: `while next_center(search, walker)` visits one thread's share of centres."""

import math
from functools import cache
from typing import NamedTuple

import numpy as np

from ..runtime.jit import Record, jit
from ..runtime.parallel import parallel
from ..runtime.pointers import fetch_add
from ..runtime.scratch import record
from ..simd.memory import prefetch, width
from ..simd.vectors import VECTOR_BYTES, width_of
from .bins import Batch, CellList, is_binned
from .candidates import (
    CANDIDATES,
    MAX_CANDIDATES,
    MAX_NEIGHBORS,
    list_around_bin,
    list_molecule,
    sort_by_species,
)
from .lattice import Point, row
from .nearby import atom_on_top, measure, neighbor_record, scan

CROWDED = -1  # in a fault, in place of the atom that coincides with the centre
NO_FAULT = np.iinfo(np.int64).max
_SHORTEST_CLAIM, _LONGEST_CLAIM = 4, 512  # visits that a thread takes at once
_LONGEST_PREFETCH = 2048  # columns; more would push the working set out of the cache

REPORT = np.dtype(
    [
        ("fault_visit", "i8"),  # or NO_FAULT
        ("fault_atom", "i8"),
        ("fault_other", "i8"),  # the atom on top of it, or CROWDED
        ("isolated", "i8"),
        ("shortest_squared", "f8"),
    ],
    align=True,
)


class Search(NamedTuple):
    batch: Batch
    cells: CellList  # empty if no structure is binned
    cutoff: float
    species: np.ndarray  # per atom, from 0 to n_species
    n_species: int
    last_visit: int  # the visits run from the first value of `claimed` up to this
    centers: np.ndarray  # the atom of each row; empty for one row per atom
    visits: np.ndarray  # the rows, bin by bin; empty for their own order
    claimed: np.ndarray
    reports: np.ndarray  # a `REPORT` for each thread


@cache
def walker_record(dtype: np.dtype) -> np.dtype:
    counters = dict.fromkeys(("thread", "visit", "last_visit", "structure", "key"), "i8")
    center = dict.fromkeys(("row", "atom", "species"), "i8")
    return record(
        **counters,
        **center,
        isolated="i8",
        shortest_squared=(dtype, width_of(dtype)),
        candidates=CANDIDATES,
        neighbors=neighbor_record(dtype),
    )


@jit
def begin_walk(walker: Record, thread: int) -> None:
    walker.thread, walker.visit, walker.last_visit, walker.structure = thread, 0, 0, -1
    walker.isolated = 0
    walker.shortest_squared[:] = math.inf


@jit
def _end_walk(walker: Record, report: Record) -> None:
    report.isolated = walker.isolated
    for squared in walker.shortest_squared:
        report.shortest_squared = min(report.shortest_squared, squared)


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
def _next_row(search: Search, walker: Record) -> int:
    """The row that the next call of `next_center` moves to, unless it starts a new claim."""
    visit = min(walker.visit, walker.last_visit - 1)
    return search.visits[visit] if len(search.visits) else visit


@jit
def prefetch_next_row(search: Search, walker: Record, rows: np.ndarray, third: int) -> None:
    """Have memory deliver a third of the next centre's row. All of it at once would stall."""
    upcoming, cache_line = _next_row(search, walker), 64 // VECTOR_BYTES * width(rows)
    length = min(rows.shape[1], _LONGEST_PREFETCH)
    for column in range(third * length // 3, (third + 1) * length // 3, cache_line):
        prefetch(rows, (upcoming, column))


@jit
def next_center(search: Search, walker: Record) -> bool:
    """Move to the next centre and find its neighbours. False at the end, or after a fault."""
    if walker.visit == walker.last_visit:
        # Long claims seldom split a bin, and short ones at the end let threads finish together.
        fair = (search.last_visit - search.claimed[0]) // (4 * len(search.reports))
        claim = min(max(fair, _SHORTEST_CLAIM), _LONGEST_CLAIM)
        walker.visit = fetch_add(search.claimed, 0, claim)
        walker.last_visit = min(walker.visit + claim, search.last_visit)
        if walker.visit >= search.last_visit:
            _end_walk(walker, search.reports[walker.thread])
            return False
    walker.row = _next_row(search, walker)
    walker.atom = search.centers[walker.row] if len(search.centers) else walker.row
    walker.species = search.species[walker.atom]
    walker.visit += 1

    center = _enter_bin(search, walker)
    candidates, neighbors = walker.candidates, walker.neighbors
    count, on_center = scan(candidates, center, search.cutoff, neighbors)
    if candidates.count > MAX_CANDIDATES or count > MAX_NEIGHBORS:
        other = CROWDED
    elif on_center != 1:
        other = atom_on_top(candidates, center, walker.atom)
    else:
        measure(candidates, center, count, neighbors, walker.shortest_squared)
        walker.isolated += count == 0
        return True
    report = search.reports[walker.thread]
    report.fault_visit, report.fault_atom, report.fault_other = walker.visit, walker.atom, other
    fetch_add(search.claimed, 0, search.last_visit)  # stops the other threads at their next claim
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
