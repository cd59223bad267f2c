"""The *entries* of a Jacobian: one for each centre and atom near it, with the blocks it holds.

Entries of one *kind* hold the same blocks: their atoms have one species and lie within the same
cutoffs. The centre's own entry is the first, and is kind 0.
"""

import math
from functools import cache

import numpy as np

from ...neighbors.nearby import ROOM
from ...neighbors.walk import Search, begin_walk, neighbor_atom, next_center, walker_record
from ...runtime.jit import Record, jit
from ...runtime.parallel import parallel
from ...runtime.scratch import record
from ..plan.footprint import Footprint
from .held import HELD, find_blocks

_HASH_SLOTS = 1 << 13
_KIND = np.dtype(
    [("nearest", "f8"), *((name, "i8") for name in ("run", "beyond", "n_blocks", "width"))],
    align=True,
)

ENTRIES = record(
    count="i8",
    of_neighbor=("i8", ROOM),
    atom=("i8", ROOM),
    nearest=("f8", ROOM),  # the distance of the atom's nearest image
    kind=("u4", ROOM),
    n_kinds="i8",
    kinds=(_KIND, ROOM),
    hashed=("i8", _HASH_SLOTS),
    held=HELD,
)


@cache
def counting_record(dtype: np.dtype) -> np.dtype:
    return record(walker=walker_record(dtype), entries=ENTRIES)


@jit
def _entry_of(entries: Record, atom: int, count: int, mask: int) -> int:
    """The atom's entry, which is number `count` if it is new."""
    slot = atom & mask
    while entries.hashed[slot] >= 0 and entries.atom[entries.hashed[slot]] != atom:
        slot = (slot + 1) & mask
    if entries.hashed[slot] < 0:
        entries.hashed[slot], entries.atom[count] = count, atom
    return entries.hashed[slot]


@jit
def assign_entries(search: Search, walker: Record, entries: Record) -> None:
    """All images of an atom share an entry."""
    periodic = search.batch.pbc[walker.structure]
    if not (periodic[0] or periodic[1] or periodic[2]):
        entries.count, entries.atom[0] = walker.neighbors.count + 1, walker.atom
        for n in range(walker.neighbors.count):
            entries.of_neighbor[n], entries.atom[n + 1] = n + 1, neighbor_atom(walker, n)
        return
    slots = 16
    while slots < min(2 * walker.neighbors.count + 2, _HASH_SLOTS):
        slots *= 2
    entries.hashed[:slots] = -1
    count = _entry_of(entries, walker.atom, 0, slots - 1) + 1
    for n in range(walker.neighbors.count):
        entries.of_neighbor[n] = _entry_of(entries, neighbor_atom(walker, n), count, slots - 1)
        count += entries.of_neighbor[n] == count
    entries.count = count


@jit
def _kind_of(entries: Record, first: int, run: int, nearest: float, beyond: int) -> int:
    """The kinds from `first` on are those of this run."""
    found = entries.n_kinds
    for kind in range(first, entries.n_kinds):
        found = kind if entries.kinds[kind].beyond == beyond else found
    new = entries.kinds[entries.n_kinds]
    new.run, new.nearest, new.beyond = run, nearest, beyond
    entries.n_kinds += found == entries.n_kinds
    return found


@jit
def assign_kinds(footprint: Footprint, neighbors: Record, entries: Record) -> None:
    entries.nearest[: entries.count] = math.inf
    for n in range(neighbors.count):
        entry = np.uint64(entries.of_neighbor[n])
        entries.nearest[entry] = min(entries.nearest[entry], neighbors.r[n])
    entries.n_kinds = 1
    for run in range(neighbors.runs):
        first = entries.n_kinds
        for n in range(neighbors.run_start[run], neighbors.run_start[run + 1]):
            entry, beyond = np.uint64(entries.of_neighbor[n]), 0
            for reach in footprint.reaches:
                beyond += entries.nearest[entry] >= reach.cutoff
            entries.kind[entry] = _kind_of(entries, first, run, entries.nearest[entry], beyond)
    entries.kind[0] = 0


@jit
def find_kind_blocks(
    search: Search, footprint: Footprint, walker: Record, entries: Record, index: int
) -> None:
    """The centre moves every block of its row. Another atom moves only those that it adds to."""
    kind, held = entries.kinds[index], entries.held
    if index == 0:
        runs, nearest = range(walker.neighbors.runs), 0.0
    else:
        runs, nearest = range(kind.run, kind.run + 1), kind.nearest
    find_blocks(search, footprint, walker, runs, nearest, held)
    kind.n_blocks, kind.width = held.count, held.width


@parallel
def count_entries(job: tuple[Search, np.ndarray, np.ndarray], thread: int) -> None:
    search, workspaces, counts = job
    walker, entries = workspaces[thread].walker, workspaces[thread].entries
    begin_walk(walker, thread)
    while next_center(search, walker):
        assign_entries(search, walker, entries)
        counts[walker.row] = entries.count


@parallel
def size_entries(
    job: tuple[Search, np.ndarray, Footprint, np.ndarray, np.ndarray, np.ndarray], thread: int
) -> None:
    search, workspaces, footprint, entry_offsets, n_blocks, widths = job
    walker, entries = workspaces[thread].walker, workspaces[thread].entries
    begin_walk(walker, thread)
    while next_center(search, walker):
        assign_entries(search, walker, entries)
        assign_kinds(footprint, walker.neighbors, entries)
        for index in range(entries.n_kinds):
            find_kind_blocks(search, footprint, walker, entries, index)
        for entry in range(entries.count):
            at, kind = entry_offsets[walker.row] + entry, entries.kinds[entries.kind[entry]]
            n_blocks[at], widths[at] = kind.n_blocks, kind.width
