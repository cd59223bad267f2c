"""The kernel that sums the symmetry functions of each centre into its row."""

from typing import Any

import numpy as np

from ..neighbors.walk import Search, begin_walk, next_center, next_row, select_within
from ..runtime.jit import Record, jit, unrolled
from ..runtime.memory import broadcast, load, load_two, pick, prefetch, store, width
from ..runtime.parallel import parallel
from ..runtime.simd import Vec, traced
from ..runtime.tiles import row_products
from .formulas import Triangle
from .tables import Plan, Stage
from .triples import (
    Triple,
    add_to_tile,
    applies,
    next_chunk,
    pair_block,
    queue_unordered,
    triple_rows,
)


@traced
def _at_distance(formula: Any, r: Vec) -> Vec:
    return r.like(formula(r))


@traced
def _at_triple(formula: Any, triple: Triple) -> Vec:
    return triple.shape[0].like(formula(Triangle(*triple.shape, triple.cos_scale)))


@jit
def _add_pairs(stage: Stage, work: Record, row: np.ndarray) -> None:
    """Two-body sums, with one column in each lane."""
    neighbors, lanes = work.walker.neighbors, width(work.envelope)
    for group in range(len(stage.groups)):
        if not applies(stage.groups[group], work.walker):
            continue
        envelope = pick(stage.envelope, group)
        for at in range(0, neighbors.count, lanes):
            store(work.envelope, at, _at_distance(envelope, load(neighbors.r, at)))
        for run in range(neighbors.runs):
            block = pair_block(stage, group, neighbors, run)
            for tile in range(block.first_tile, block.last_tile):
                radial, sums = load(stage.radial, tile * lanes), broadcast(neighbors.r, 0)
                for n in range(neighbors.run_start[run], neighbors.run_start[run + 1]):
                    r = broadcast(neighbors.r, neighbors.r[n])
                    sums += _at_distance(radial, r) * work.envelope[n]
                add_to_tile(row, block, stage.tiles[tile], sums)


@jit
def _evaluate_factors(stage: Stage, index: int, triples: Record) -> None:
    group, envelope = stage.groups[index], pick(stage.envelope, index)
    for at in range(0, triples.count, 2 * width(triples.a)):
        triple = Triple(load_two(triple_rows(triples), at), group.cos_scale)
        weight = _at_triple(envelope, triple)
        for p in range(group.n_radial):
            radial = pick(stage.radial, group.first_radial + p)
            store(triples.radial, (p, at), weight * _at_triple(radial, triple))
        for q in range(group.n_angular):
            angular = pick(stage.angular, group.first_angular + q)
            store(triples.angular, (q, at), _at_triple(angular, triple))


@jit
def _add_piece(stage: Stage, triples: Record, piece: int, row: np.ndarray) -> None:
    block = stage.blocks[triples.piece_block[piece]]
    start, stop = triples.piece_start[piece], triples.piece_start[piece + 1]
    for index in range(block.first_tile, block.last_tile):
        tile = stage.tiles[index]
        sums = row_products(triples.radial, tile.radial, triples.angular, tile.angular, start, stop)
        add_to_tile(row, block, tile, sums)


@jit
def _add_triples(stage: Stage, work: Record, row: np.ndarray) -> None:
    """Three-body sums, with one triple in each lane."""
    for group in range(len(stage.groups)):
        if not applies(stage.groups[group], work.walker):
            continue
        select_within(work.walker.neighbors, stage.groups[group].cutoff, work.arms)
        queue_unordered(stage, group, work.arms, work.triples)
        while next_chunk(work.arms, work.triples, False):
            _evaluate_factors(stage, group, work.triples)
            for piece in range(work.triples.pieces):
                _add_piece(stage, work.triples, piece, row)


_add_all_pairs, _add_all_triples = unrolled(_add_pairs), unrolled(_add_triples)


@parallel
def compute_values(job: tuple[Search, np.ndarray, Plan, np.ndarray], thread: int) -> None:
    search, workspaces, plan, out = job
    work = workspaces[thread]
    begin_walk(work.walker, thread)
    while next_center(search, work.walker):
        row = out[work.walker.row]
        row[:] = 0
        # Memory then delivers the next row while this one is being computed.
        upcoming = next_row(search, work.walker)
        for column in range(0, min(len(row), 2048), 64 // out.itemsize):
            prefetch(out, (upcoming, column))
        _add_all_pairs(plan.pair_stages, (work, row))
        _add_all_triples(plan.triple_stages, (work, row))
