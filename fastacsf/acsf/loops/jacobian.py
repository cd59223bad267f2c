"""The loop of the Jacobian. Each entry is three lines of values, one for each axis."""

from functools import cache
from typing import NamedTuple

import numpy as np

from ...data.blocks import BlockArrays
from ...neighbors.walk import Search, begin_walk, next_center
from ...runtime.jit import Record, jit, unrolled
from ...runtime.parallel import parallel
from ...simd.memory import broadcast, width
from ..plan.footprint import Footprint
from ..plan.tables import Plan, Stage
from .entries import ENTRIES, assign_entries, find_entry_blocks, locate_entries
from .held import Row, is_sparse
from .hinges import (
    add_rates,
    evaluate_rates,
    hinges,
    next_slopes,
    pair_slopes,
    prepare_runs,
    rates_record,
    slopes_record,
)
from .sums import add_to_tile, pair_target
from .triples import queue_from_arms, select_arms


class Entries(NamedTuple):
    """The result, with its offsets known. The loop fills in the atoms, blocks and values."""

    footprint: Footprint
    offsets: np.ndarray  # by row
    atoms: np.ndarray
    matrix: BlockArrays  # a row of it for each entry


@cache
def jacobian_record(dtype: np.dtype) -> np.dtype:
    return slopes_record(dtype, rates=rates_record(dtype), entries=ENTRIES)


class _Stored(NamedTuple):
    blocks: np.ndarray
    values: np.ndarray


@jit
def _stored(matrix: BlockArrays, index: int) -> _Stored:
    return _Stored(
        matrix.blocks[matrix.block_offsets[index] : matrix.block_offsets[index + 1]],
        matrix.values[matrix.value_offsets[index] : matrix.value_offsets[index + 1]],
    )


@jit
def _open_entry(out: Entries, work: Record, entry: int) -> Row:
    """All three lines of one of the centre's entries. Only one entry is open at a time."""
    index, edges = out.offsets[work.walker.row] + entry, out.matrix.edges
    skipped, total = work.entries.held.skipped, 0
    if is_sparse(out.footprint):
        for block in _stored(out.matrix, index).blocks:
            skipped[block] = edges[block] - total
            total += edges[np.uint32(block + 1)] - edges[block]
    return Row(_stored(out.matrix, index).values, out.footprint.block_of, skipped)


@jit
def _line(entry: Row, axis: int) -> Row:
    length = len(entry.values) // 3
    return Row(entry.values[axis * length : (axis + 1) * length], entry.block_of, entry.skipped)


@jit
def _differentiate_pairs(stage: Stage, work: Record, out: Entries) -> None:
    neighbors = work.walker.neighbors
    for group in range(len(stage.groups)):
        for run in range(prepare_runs(stage, group, work.walker, work.pairs)):
            target = pair_target(stage, group, neighbors, run)
            for tile in range(target.first_tile, target.last_tile):
                for n in range(neighbors.run_start[run], neighbors.run_start[run + 1]):
                    slopes = pair_slopes(stage, tile, neighbors, work.pairs, n)
                    entry = _open_entry(out, work, work.entries.of_neighbor[n])
                    for axis in range(3):
                        gradient = slopes * neighbors.direction[axis, n]
                        add_to_tile(_line(entry, axis), target, stage.tiles[tile], gradient)


@jit
def _differentiate_chunk(stage: Stage, group: int, work: Record, out: Entries) -> None:
    """By the position of each triple's neighbour j, which is the same throughout a piece."""
    triples = work.triples
    for at in range(0, triples.count, width(triples.a)):
        hinge, still = hinges(triples, at)[0], broadcast(triples.a, 0)
        for axis in range(3):
            motion = hinge.stretch[axis], still, hinge.turn[axis]
            evaluate_rates(stage.groups[group], triples, at, motion, work.rates, axis)
    for piece in range(triples.n_pieces):
        j = triples.j[triples.piece_start[piece]]
        entry = _open_entry(out, work, work.entries.of_neighbor[j])
        for axis in range(3):
            add_rates(stage, triples, piece, work.rates, axis, _line(entry, axis))


@jit
def _differentiate_triples(stage: Stage, work: Record, out: Entries) -> None:
    """Each triple is visited from both arms, so that every sum goes to a single entry."""
    for group in range(len(stage.groups)):
        if not select_arms(stage.groups[group], work.walker, work.arms):
            continue
        arm = 0
        while arm < work.arms.count:
            arm = queue_from_arms(stage, group, work.arms, arm, work.triples)
            while next_slopes(stage, group, work.arms, work.triples):
                _differentiate_chunk(stage, group, work, out)


_all_pairs, _all_triples = unrolled(_differentiate_pairs), unrolled(_differentiate_triples)


@jit
def _begin_entries(search: Search, work: Record, out: Entries) -> None:
    """Write the atom and the blocks of each of the centre's entries, and zero its values."""
    walker, entries = work.walker, work.entries
    first, origin = out.offsets[walker.row], search.batch.offsets[walker.structure]
    assign_entries(walker, entries)
    for entry in range(entries.count):
        out.atoms[first + entry] = entries.atom[entry] - origin
        _stored(out.matrix, first + entry).values[:] = 0
    if is_sparse(out.footprint):
        locate_entries(walker.neighbors, entries)
        for entry in range(entries.count):
            find_entry_blocks(search, out.footprint, walker, entries, entry)
            blocks = _stored(out.matrix, first + entry).blocks
            for at in range(len(blocks)):
                blocks[at] = entries.held.blocks[at]


@jit
def _balance_center(work: Record, out: Entries) -> None:
    """Moving all atoms together changes nothing, which gives the centre's own entry.

    That also discards the terms of its own images, which move with it.
    """
    own, first, edges = _open_entry(out, work, 0), out.offsets[work.walker.row], out.matrix.edges
    own.values[:] = 0
    for index in range(first + 1, first + work.entries.count):
        at = out.matrix.value_offsets[index]
        for axis in range(3):
            line = _line(own, axis).values
            for block in _stored(out.matrix, index).blocks:
                # A dense row is block 0, which skips nothing.
                start = edges[block] - own.skipped[block] if block else 0
                sums, other = line[start:], out.matrix.values[at:]
                length = edges[np.uint32(block + 1)] - edges[block]
                for column in range(length):
                    sums[column] -= other[column]
                at += length


@parallel
def compute_jacobian(job: tuple[Search, np.ndarray, Plan, Entries], thread: int) -> None:
    search, workspaces, plan, out = job
    work = workspaces[thread]
    begin_walk(work.walker, thread)
    while next_center(search, work.walker):
        _begin_entries(search, work, out)
        _all_pairs(plan.pair_stages, (work, out))
        _all_triples(plan.triple_stages, (work, out))
        _balance_center(work, out)
