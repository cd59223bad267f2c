"""Finds the blocks that a centre's neighbours add to, and where a column lies among those."""

from typing import NamedTuple

import numpy as np

from ...data.elements import SYMBOLS
from ...neighbors.walk import Search
from ...runtime.jit import Int, Record, jit
from ...runtime.scratch import record
from ...simd.masks import count_true, lowest_bit
from ...simd.memory import load, width
from ...simd.vectors import lane_numbers
from ..plan.footprint import WORD_BITS, Footprint
from ..plan.groups import ANY_CENTER
from ..terms.layout import MAX_BLOCKS

HELD = record(
    count="i8",
    width="i8",  # of all held blocks together
    arms=("u4", len(SYMBOLS) + 1),  # by run
    marked=("i8", MAX_BLOCKS // WORD_BITS + 1),  # all zero between centres
    blocks=("u4", MAX_BLOCKS),
    skipped=("u4", MAX_BLOCKS),  # by block: the columns before it that are not held
)


class Row(NamedTuple):
    """What the loops add their sums to: the held blocks of one row, side by side."""

    values: np.ndarray
    block_of: np.ndarray  # by column; empty if the row is dense
    skipped: np.ndarray


@jit
def place_of(row: Row, column: Int) -> Int:
    """The index into `row.values` of a column that the row holds."""
    if len(row.block_of):
        return np.uint32(column - row.skipped[row.block_of[column]])
    return np.uint32(column)


@jit
def is_sparse(footprint: Footprint) -> bool:
    return len(footprint.block_of) > 0


@jit
def applies(group: Record, walker: Record) -> bool:
    return group.center == ANY_CENTER or group.center == walker.species


@jit
def _mark(footprint: Footprint, held: Record, choice: int, wanted: bool) -> None:
    # Masking costs less than a branch that cannot be predicted.
    for at in range(footprint.cuts[np.uint64(choice)], footprint.cuts[np.uint64(choice + 1)]):
        mark = footprint.marks[np.uint64(at)]
        held.marked[mark.word] |= mark.bits & -np.int64(wanted)


@jit
def _count_arms(neighbors: Record, cutoff: float, arms: np.ndarray) -> None:
    """For each run, the neighbours that `select_within` would keep."""
    for run in range(neighbors.runs):
        count, stop = 0, np.int64(neighbors.run_start[run + 1])
        for at in range(neighbors.run_start[run], stop, width(neighbors.r)):
            r = load(neighbors.r, at)
            count += count_true((r < cutoff) & (lane_numbers(r) < stop - at))
        arms[run] = count


@jit
def _list_marked(edges: np.ndarray, held: Record) -> None:
    count = total = 0
    for word in range((len(edges) - 1) // WORD_BITS + 1):
        bits, held.marked[word] = held.marked[word], 0
        while bits:
            block = np.uint32(word * WORD_BITS + lowest_bit(bits))
            held.blocks[np.uint32(count)], held.skipped[block] = block, edges[block] - total
            total += edges[np.uint32(block + 1)] - edges[block]
            count, bits = count + 1, bits & (bits - 1)
    held.count, held.width = count, total


@jit
def find_blocks(
    search: Search, footprint: Footprint, walker: Record, runs: range, nearest: float, held: Record
) -> None:
    """List the blocks that get a term from a neighbour in `runs`, none closer than `nearest`."""
    neighbors = walker.neighbors
    for reach in footprint.reaches:
        if not applies(reach, walker) or nearest >= reach.cutoff:
            continue
        if reach.n_neighbors == 1:
            for run in runs:
                _mark(footprint, held, reach.first_choice + neighbors.run_species[run], True)
            continue
        _count_arms(neighbors, reach.cutoff, held.arms)
        for run in runs:
            first = reach.first_choice + neighbors.run_species[run] * search.n_species
            for other in range(neighbors.runs):
                partners = np.int64(held.arms[other]) - np.int64(other == run)
                paired = (held.arms[run] > 0) & (partners > 0)
                _mark(footprint, held, first + neighbors.run_species[other], paired)
    _list_marked(footprint.edges, held)
