"""The kernel that sums the symmetry functions of each centre into its row."""

import math
from typing import Any

import numpy as np

from ..neighbors.walk import Search, begin_walk, next_center, prefetch_next_row, select_within
from ..runtime.jit import Record, by_class, jit, unrolled
from ..runtime.maths import flushed
from ..runtime.memory import WIDE, broadcast, load, load_wide, pick, store, width
from ..runtime.parallel import parallel
from ..runtime.simd import Vec, traced
from ..runtime.tiles import row_products
from .formulas import Triangle, radial_arguments
from .ladder import Rung
from .tables import Plan, Stage
from .triples import (
    Triple,
    add_to_tile,
    applies,
    next_chunk,
    pair_block,
    prepared_for,
    queue_unordered,
    triple_rows,
)

_MANY_ARMS = 32


@traced
def _prepared(envelope: Any, r: Vec) -> tuple[Vec, ...]:
    return r.like(envelope(r)), *radial_arguments(envelope, r)


@traced
def _pair_value(radial: Any, envelope: Any, prepared: tuple[Vec, ...], like: Vec) -> Vec:
    weight, *arguments = prepared[: 1 + len(radial_arguments(envelope, like))]
    return weight * radial(*arguments)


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
            prepared = _prepared(envelope, load(neighbors.r, at))
            for which in range(len(prepared)):
                store(work.envelope, (which, at), prepared[which])
        for run in range(neighbors.runs):
            block = pair_block(stage, group, neighbors, run)
            for tile in range(block.first_tile, block.last_tile):
                radial, sums = load(stage.radial, tile * lanes), broadcast(neighbors.r, 0)
                for n in range(neighbors.run_start[run], neighbors.run_start[run + 1]):
                    sums += _pair_value(radial, envelope, prepared_for(work.envelope, n), sums)
                add_to_tile(row, block, stage.tiles[tile], sums)


@traced
def _growth(rung: Rung, triple: Triple) -> Vec:
    return rung.growth(Triangle(*triple.shape, triple.cos_scale))


@jit
def _one_by_one(
    table: Any, group: Record, triple: Triple, weight: Vec, rows: np.ndarray, at: int
) -> None:
    for p in range(group.n_radial):
        store(rows, (p, at), weight * _at_triple(pick(table, group.first_radial + p), triple))


@jit
def _by_climbing(
    table: Rung, group: Record, triple: Triple, weight: Vec, rows: np.ndarray, at: int
) -> None:
    value, growth = weight, _growth(pick(table, group.first_radial), triple)
    for p in range(group.n_radial):
        rung = pick(table, group.first_radial + p)
        value = value * (growth * rung.ratio) if rung.ratio else _at_triple(rung, triple)
        store(rows, (p, at), weight * flushed(value))


_store_radials = by_class({Rung: _by_climbing}, _one_by_one)


@jit
def _evaluate_factors(stage: Stage, index: int, triples: Record) -> None:
    group, envelope = stage.groups[index], pick(stage.envelope, index)
    for at in range(0, triples.count, WIDE):
        triple = Triple(load_wide(triple_rows(triples), at), group.cos_scale)
        for q in range(group.n_angular):
            angular = pick(stage.angular, group.first_angular + q)
            store(triples.angular, (q, at), _at_triple(angular, triple))
        weight = _at_triple(envelope, triple)
        _store_radials(stage.radial, (group, triple, weight, triples.radial, at))


@jit
def _add_piece(stage: Stage, triples: Record, piece: int, row: np.ndarray) -> None:
    block = stage.blocks[triples.piece_block[piece]]
    start, stop = triples.piece_start[piece], triples.piece_start[piece + 1]
    for index in range(block.first_tile, block.last_tile):
        tile = stage.tiles[index]
        sums = row_products(
            (triples.radial,), tile.radial, (triples.angular,), tile.angular, start, stop
        )
        add_to_tile(row, block, tile, sums)


@jit
def _longest_side(group: Record, arms: Record) -> float:
    """Among many neighbours, half of all triples are too wide for a cutoff on the third side."""
    return group.cutoff if group.closed and arms.count > _MANY_ARMS else math.inf


@jit
def _add_triples(stage: Stage, work: Record, row: np.ndarray) -> None:
    """Three-body sums, with one triple in each lane."""
    for group in range(len(stage.groups)):
        if not applies(stage.groups[group], work.walker):
            continue
        select_within(work.walker.neighbors, stage.groups[group].cutoff, work.arms)
        queue_unordered(stage, group, work.arms, work.triples)
        while next_chunk(
            work.arms, work.triples, False, _longest_side(stage.groups[group], work.arms)
        ):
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
        prefetch_next_row(search, work.walker, out)
        _add_all_pairs(plan.pair_stages, (work, row))
        _add_all_triples(plan.triple_stages, (work, row))
