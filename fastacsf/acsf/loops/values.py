"""The kernel that sums the symmetry functions of each centre into its row."""

import math
from typing import Any

import numpy as np

from ...neighbors.walk import Search, begin_walk, next_center, prefetch_next_row
from ...runtime.jit import Record, by_class, jit, unrolled
from ...runtime.parallel import parallel
from ...simd.memory import WIDE, load, load_like, load_wide, pick, store, width, zeros_for
from ...simd.products import paired_products
from ...simd.vectors import Vec, traced
from ..plan.separated import Separated
from ..plan.tables import Plan, Stage
from ..terms.formulas import Triangle, radial_arguments
from .sums import (
    add_products,
    add_to_tile,
    applies,
    pair_block,
    pair_tile,
    piece_adder,
    prepared_for,
)
from .triples import Triple, Wanted, next_chunk, queue_unordered, select_arms, triple_rows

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
                radial, sums = pair_tile(stage, tile, neighbors)
                for n in range(neighbors.run_start[run], neighbors.run_start[run + 1]):
                    sums += _pair_value(radial, envelope, prepared_for(work.envelope, n), sums)
                add_to_tile(row, block, stage.tiles[tile], sums)


@traced
def _at_arms(function: Any, r: Vec) -> Vec:
    return r.like(function(r))


@jit
def _store_angulars(
    stage: Stage, group: Record, triple: Triple, weight: Any, rows: np.ndarray, at: int
) -> None:
    for q in range(group.n_angular):
        angular = pick(stage.angular, group.first_angular + q)
        store(rows, (q, at), weight * _at_triple(angular, triple))


@jit
def _add_directly(
    radials: Any, stage: Stage, group: Record, rest: Any, work: Record, row: np.ndarray
) -> None:
    """Evaluate every factor on every triple."""
    arms, triples = work.arms, work.triples
    # Among many neighbours, half of all triples are too wide for a cutoff on the third side.
    longest = group.cutoff if group.closed and arms.count > _MANY_ARMS else math.inf
    while next_chunk(arms, triples, Wanted(directions=False, labels=False, longest=longest)):
        for at in range(0, triples.count, WIDE):
            triple = Triple(load_wide(triple_rows(triples), at), group.cos_scale)
            _store_angulars(stage, group, triple, 1, triples.angular, at)
            weight = load_wide(triples.weight, at) * _at_triple(rest, triple)
            for p in range(group.n_radial):
                radial = pick(radials, group.first_radial + p)
                store(triples.radial, (p, at), weight * _at_triple(radial, triple))
        for piece in range(triples.pieces):
            add_products(stage, triples, piece, ((triples.radial,), (triples.angular,)), row)


@traced
def _of_arm(radials: Separated, r: Vec) -> Vec:
    return radials.of_arm(r)


@traced
def _coupling(radial: Separated, triple: Triple) -> Vec:
    return radial.coupling(Triangle(*triple.shape, triple.cos_scale))


@piece_adder
@jit
def _add_arm_products(triples: Record, tile: Record, start: int, stop: int) -> Vec:
    table, arms = triples.arm_factors, (triples.j, triples.k)
    return paired_products(table, tile.radial, arms, triples.angular, tile.angular, start, stop)


@jit
def _add_separated(
    radials: Separated, stage: Stage, group: Record, rest: Any, work: Record, row: np.ndarray
) -> None:
    """Evaluate the radial factors on the arms alone."""
    arms, triples = work.arms, work.triples
    for p in range(0, group.n_radial, len(stage.tiles[0].radial)):
        some = load_like(radials, group.first_radial + p, zeros_for(arms.r, stage.tiles[0].radial))
        for arm in range(arms.count):
            store(triples.arm_factors, (arm, p), _of_arm(some, arms.r[arm]))
            triples.arm_number[arm] = arm
    while next_chunk(arms, triples, Wanted(directions=False, labels=True, longest=math.inf)):
        for at in range(0, triples.count, WIDE):
            triple = Triple(load_wide(triple_rows(triples), at), group.cos_scale)
            weight = load_wide(triples.weight, at) * _at_triple(rest, triple)
            weight *= _coupling(pick(radials, group.first_radial), triple)
            _store_angulars(stage, group, triple, weight, triples.angular, at)
        for piece in range(triples.pieces):
            _add_arm_products(stage, triples, piece, triples, row)


_add_queued = by_class({Separated: _add_separated}, _add_directly)


@jit
def _add_triples(stage: Stage, work: Record, row: np.ndarray) -> None:
    """Three-body sums, with one triple in each lane."""
    arms, triples = work.arms, work.triples
    for index in range(len(stage.groups)):
        if not select_arms(stage.groups[index], work):
            continue
        envelope = pick(stage.envelope, index)
        for at in range(0, arms.count, width(arms.r)):
            store(triples.arm_weight, at, _at_arms(envelope.function, load(arms.r, at)))
        queue_unordered(stage, index, arms, triples)
        _add_queued(stage.radial, (stage, stage.groups[index], envelope.rest, work, row))


_add_all_pairs, _add_all_triples = unrolled(_add_pairs), unrolled(_add_triples)


@parallel
def compute_values(job: tuple[Search, np.ndarray, Plan, np.ndarray], thread: int) -> None:
    search, workspaces, plan, out = job
    work = workspaces[thread]
    begin_walk(work.walker, thread)
    while next_center(search, work.walker):
        row = out[work.walker.row]
        row[:] = 0
        prefetch_next_row(search, work.walker, out, 0)
        _add_all_pairs(plan.pair_stages, (work, row))
        prefetch_next_row(search, work.walker, out, 1)
        _add_all_triples(plan.triple_stages, (work, row))
        prefetch_next_row(search, work.walker, out, 2)
