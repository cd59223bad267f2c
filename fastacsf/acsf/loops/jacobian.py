"""The kernels of the Jacobian, which has one (3, F) *entry* for each centre and atom near it."""

import numpy as np

from ...neighbors.walk import Search, begin_walk, neighbor_atom, next_center
from ...runtime.jit import Record, jit, unrolled
from ...runtime.parallel import parallel
from ...simd.memory import broadcast, width
from ..plan.tables import Plan, Stage
from .slopes import add_rates, evaluate_rates, hinges, next_slopes, pair_slopes, prepare_runs
from .sums import add_to_tile, pair_block
from .triples import queue_from_arms, select_arms
from .workspace import HASH_SLOTS


@jit
def _entry_of(work: Record, atom: int, entries: int, mask: int) -> int:
    """The atom's entry, which is number `entries` if it is new."""
    slot = atom & mask
    while work.hashed[slot] >= 0 and work.entry_atom[work.hashed[slot]] != atom:
        slot = (slot + 1) & mask
    if work.hashed[slot] < 0:
        work.hashed[slot], work.entry_atom[entries] = entries, atom
    return work.hashed[slot]


@jit
def _assign_entries(work: Record) -> int:
    """All images of an atom share an entry, and the centre's own is the first. Returns how many."""
    walker, slots = work.walker, 16
    while slots < min(2 * walker.neighbors.count + 2, HASH_SLOTS):
        slots *= 2
    work.hashed[:slots] = -1
    entries = _entry_of(work, walker.atom, 0, slots - 1) + 1
    for n in range(walker.neighbors.count):
        work.entry[n] = _entry_of(work, neighbor_atom(walker, n), entries, slots - 1)
        entries += work.entry[n] == entries
    return entries


@parallel
def count_entries(job: tuple[Search, np.ndarray, np.ndarray], thread: int) -> None:
    search, workspaces, counts = job
    work = workspaces[thread]
    begin_walk(work.walker, thread)
    while next_center(search, work.walker):
        counts[work.walker.row] = _assign_entries(work)


@jit
def _differentiate_pairs(stage: Stage, work: Record, entries: np.ndarray) -> None:
    neighbors = work.walker.neighbors
    for group in range(len(stage.groups)):
        for run in range(prepare_runs(stage, group, work)):
            block = pair_block(stage, group, neighbors, run)
            for tile in range(block.first_tile, block.last_tile):
                for n in range(neighbors.run_start[run], neighbors.run_start[run + 1]):
                    slopes, entry = pair_slopes(stage, tile, work, n), entries[work.entry[n]]
                    for axis in range(3):
                        gradient = slopes * neighbors.direction[axis, n]
                        add_to_tile(entry[axis], block, stage.tiles[tile], gradient)


@jit
def _differentiate_chunk(stage: Stage, group: int, work: Record, entries: np.ndarray) -> None:
    """By the position of each triple's neighbour j, which is the same throughout a piece."""
    triples = work.triples
    for at in range(0, triples.count, width(triples.a)):
        hinge, still = hinges(triples, at)[0], broadcast(triples.a, 0)
        for axis in range(3):
            motion = hinge.stretch[axis], still, hinge.turn[axis]
            evaluate_rates(stage.groups[group], triples, at, motion, axis)
    for piece in range(triples.pieces):
        entry = entries[work.entry[triples.j[triples.piece_start[piece]]]]
        for axis in range(3):
            add_rates(stage, triples, piece, axis, entry[axis])


@jit
def _differentiate_triples(stage: Stage, work: Record, entries: np.ndarray) -> None:
    """Each triple is visited from both arms, so that every sum goes to a single entry."""
    for group in range(len(stage.groups)):
        if not select_arms(stage.groups[group], work):
            continue
        arm = 0
        while arm < work.arms.count:
            arm = queue_from_arms(stage, group, work.arms, arm, work.triples)
            while next_slopes(stage, group, work):
                _differentiate_chunk(stage, group, work, entries)


_all_pairs, _all_triples = unrolled(_differentiate_pairs), unrolled(_differentiate_triples)


@parallel
def compute_jacobian(
    job: tuple[Search, np.ndarray, Plan, np.ndarray, np.ndarray, np.ndarray], thread: int
) -> None:
    search, workspaces, plan, entry_offsets, atoms, values = job
    work = workspaces[thread]
    begin_walk(work.walker, thread)
    while next_center(search, work.walker):
        first, count = entry_offsets[work.walker.row], _assign_entries(work)
        entries, origin = values[first : first + count], search.batch.offsets[work.walker.structure]
        for entry in range(count):
            atoms[first + entry] = work.entry_atom[entry] - origin
            for axis in range(3):
                entries[entry, axis][:] = 0

        _all_pairs(plan.pair_stages, (work, entries))
        _all_triples(plan.triple_stages, (work, entries))
        # Moving all atoms together changes nothing, which gives the centre's own entry. That also
        # discards the terms of its own images, which move with it.
        for axis in range(3):
            own = entries[0, axis]
            own[:] = 0
            for entry in range(1, count):
                other = entries[entry, axis]
                for column in range(len(own)):
                    own[column] -= other[column]
