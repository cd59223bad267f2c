"""The *entries* of a Jacobian: one for each centre and atom near it, with the blocks it holds."""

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

ENTRIES = record(
    count="i8",
    of_neighbor=("i8", ROOM),
    atom=("i8", ROOM),
    run=("i8", ROOM),
    nearest=("f8", ROOM),  # the distance of the atom's nearest image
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
def assign_entries(walker: Record, entries: Record) -> None:
    """All images of an atom share an entry, and the centre's own is the first."""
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
def locate_entries(neighbors: Record, entries: Record) -> None:
    """Find what `find_entry_blocks` needs."""
    entries.nearest[: entries.count] = math.inf
    for run in range(neighbors.runs):
        for n in range(neighbors.run_start[run], neighbors.run_start[run + 1]):
            entry = entries.of_neighbor[n]
            entries.run[entry] = run
            entries.nearest[entry] = min(entries.nearest[entry], neighbors.r[n])


@jit
def find_entry_blocks(
    search: Search, footprint: Footprint, walker: Record, entries: Record, entry: int
) -> None:
    """The centre moves every block of its row. Another atom moves only those that it adds to."""
    if entry == 0:
        runs, nearest = range(walker.neighbors.runs), 0.0
    else:
        runs, nearest = range(entries.run[entry], entries.run[entry] + 1), entries.nearest[entry]
    find_blocks(search, footprint, walker, runs, nearest, entries.held)


@parallel
def count_entries(job: tuple[Search, np.ndarray, np.ndarray], thread: int) -> None:
    search, workspaces, counts = job
    walker, entries = workspaces[thread].walker, workspaces[thread].entries
    begin_walk(walker, thread)
    while next_center(search, walker):
        assign_entries(walker, entries)
        counts[walker.row] = entries.count


@parallel
def size_entries(
    job: tuple[Search, np.ndarray, Footprint, np.ndarray, np.ndarray, np.ndarray], thread: int
) -> None:
    search, workspaces, footprint, entry_offsets, n_blocks, widths = job
    walker, entries = workspaces[thread].walker, workspaces[thread].entries
    begin_walk(walker, thread)
    while next_center(search, walker):
        assign_entries(walker, entries)
        locate_entries(walker.neighbors, entries)
        for entry in range(entries.count):
            find_entry_blocks(search, footprint, walker, entries, entry)
            at = entry_offsets[walker.row] + entry
            n_blocks[at], widths[at] = entries.held.count, entries.held.width
