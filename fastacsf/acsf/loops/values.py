"""The loop that sums the symmetry functions of each centre into its row."""

import math
from functools import cache

import numpy as np

from ...neighbors.nearby import ROOM
from ...neighbors.walk import Search, begin_walk, next_center, prefetch_next_row
from ...runtime.jit import Int, Record, by_class, jit, unrolled
from ...runtime.parallel import parallel
from ...simd.masks import compress, count_true
from ...simd.memory import (
    WIDE,
    broadcast,
    load,
    load_like,
    load_wide,
    pick,
    store,
    width,
    zeros_for,
)
from ...simd.products import paired_products
from ...simd.vectors import Vec, lane_numbers, traced
from ..plan.groups import MAX_FACTORS
from ..plan.ladders import Ladders
from ..plan.moments import Moments
from ..plan.separated import Separated
from ..plan.tables import NoShortcut, Plan, Stacked, Stage
from ..terms.contracts import Formula, radial_arguments
from ..terms.formulas import Triangle
from .held import Row, applies
from .ladders import add_by_ladders, ladders_record
from .moments import add_by_moments, moments_record
from .output import WRITER, Output, begin_output, open_row
from .sums import add_products, add_to_tile, pair_target, pair_tile, piece_adder, prepared_for
from .triples import (
    Shapes,
    Triple,
    chunk_maker,
    queue_unordered,
    select_arms,
    shapes_from,
    store_shapes,
    triple_rows,
)
from .workspace import MAX_PREPARED, by_triple, triples_record, workspace_record

_MANY_ARMS = 32


@cache
def values_record(dtype: np.dtype) -> np.dtype:
    triples = triples_record(
        dtype,
        weight=by_triple(dtype),  # the product of its two arms' weights
        arm_weight=(dtype, ROOM),
        # For separated radial factors:
        j_arm=by_triple("u4", working=dtype),
        k_arm=by_triple("u4", working=dtype),
        arm_number=("u4", ROOM),
        arm_factors=(dtype, (ROOM, MAX_FACTORS)),
    )
    prepared = (dtype, (MAX_PREPARED, ROOM))
    shortcuts = {"moments": moments_record(dtype), "ladders": ladders_record(dtype)}
    return workspace_record(dtype, triples=triples, prepared=prepared, writer=WRITER, **shortcuts)


@traced
def _prepared(envelope: Formula, r: Vec) -> tuple[Vec, ...]:
    return r.like(envelope(r)), *radial_arguments(envelope, r)


@traced
def _pair_value(radial: Formula, envelope: Formula, prepared: tuple[Vec, ...], like: Vec) -> Vec:
    weight, *arguments = prepared[: 1 + len(radial_arguments(envelope, like))]
    return weight * radial(*arguments)


@traced
def _at_triple(formula: Formula, triple: Triple) -> Vec:
    return triple.shape[0].like(formula(Triangle(*triple.shape, triple.cos_scale)))


@jit
def _add_pairs(stage: Stage, work: Record, row: Row) -> None:
    """Two-body sums, with one column in each lane."""
    neighbors, lanes = work.walker.neighbors, width(work.prepared)
    for group in range(len(stage.groups)):
        if not applies(stage.groups[group], work.walker):
            continue
        envelope = pick(stage.envelope, group)
        for at in range(0, neighbors.count, lanes):
            prepared = _prepared(envelope, load(neighbors.r, at))
            for which in range(len(prepared)):
                store(work.prepared, (which, at), prepared[which])
        for run in range(neighbors.runs):
            target = pair_target(stage, group, neighbors, run)
            for tile in range(target.first_tile, target.last_tile):
                radial, sums = pair_tile(stage, tile, neighbors)
                for n in range(neighbors.run_start[run], neighbors.run_start[run + 1]):
                    sums += _pair_value(radial, envelope, prepared_for(work.prepared, n), sums)
                add_to_tile(row, target, stage.tiles[tile], sums)


@traced
def _at_arms(function: Formula, r: Vec) -> Vec:
    return r.like(function(r))


@jit
def _store_angulars(
    stage: Stage, group: Record, triple: Triple, weight: Vec, rows: np.ndarray, at: int
) -> None:
    for q in range(group.n_angular):
        angular = pick(stage.angular, group.first_angular + q)
        store(rows, (q, at), weight * _at_triple(angular, triple))


@chunk_maker
@jit
def _next_short_chunk(
    arms: Record, j: Int, k: int, count: int, triples: Record, at: int, longest: float
) -> int:
    """Leave out the triples whose third side is longer than `longest`."""
    a, b, apart, together = shapes_from(arms, j, k)
    weight = load(triples.arm_weight, k) * triples.arm_weight[j]
    if longest < math.inf:
        short = (a - b) * (a - b) + a * b * apart < longest * longest
        kept = short & (lane_numbers(a) < count)
        b, weight, count = compress(b, kept), compress(weight, kept), count_true(kept)
        apart, together = compress(apart, kept), compress(together, kept)
    store(triples.weight, at, weight)
    store_shapes(triples, at, Shapes(a, b, apart, together))
    return count


@jit
def _add_directly(
    radials: Stacked, stage: Stage, group: Record, rest: Formula, work: Record, row: Row
) -> None:
    """Evaluate every factor on every triple."""
    arms, triples = work.arms, work.triples
    # Among many neighbours, half of all triples are too wide for a cutoff on the third side.
    longest = group.cutoff if group.closed and arms.count > _MANY_ARMS else math.inf
    while _next_short_chunk(arms, triples, (longest,)):
        for at in range(0, triples.count, WIDE):
            triple = Triple(load_wide(triple_rows(triples), at), group.cos_scale)
            _store_angulars(stage, group, triple, 1, triples.angular, at)
            weight = load_wide(triples.weight, at) * _at_triple(rest, triple)
            for p in range(group.n_radial):
                radial = pick(radials, group.first_radial + p)
                store(triples.radial, (p, at), weight * _at_triple(radial, triple))
        for piece in range(triples.n_pieces):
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
    table, arms = triples.arm_factors, (triples.j_arm, triples.k_arm)
    return paired_products(table, tile.radial, arms, triples.angular, tile.angular, start, stop)


@chunk_maker
@jit
def _next_numbered_chunk(arms: Record, j: Int, k: int, count: int, triples: Record, at: int) -> int:
    shapes, weight = shapes_from(arms, j, k), load(triples.arm_weight, k) * triples.arm_weight[j]
    store(triples.j_arm, at, broadcast(triples.arm_number, triples.arm_number[j]))
    store(triples.k_arm, at, load(triples.arm_number, k))
    store(triples.weight, at, weight)
    store_shapes(triples, at, shapes)
    return count


@jit
def _add_separated(
    radials: Separated, stage: Stage, group: Record, rest: Formula, work: Record, row: Row
) -> None:
    """Evaluate the radial factors on the arms alone."""
    arms, triples = work.arms, work.triples
    for p in range(0, group.n_radial, len(stage.tiles[0].radial)):
        some = load_like(radials, group.first_radial + p, zeros_for(arms.r, stage.tiles[0].radial))
        for arm in range(arms.count):
            store(triples.arm_factors, (arm, p), _of_arm(some, arms.r[arm]))
            triples.arm_number[arm] = arm
    while _next_numbered_chunk(arms, triples, ()):
        for at in range(0, triples.count, WIDE):
            triple = Triple(load_wide(triple_rows(triples), at), group.cos_scale)
            weight = load_wide(triples.weight, at) * _at_triple(rest, triple)
            weight *= _coupling(pick(radials, group.first_radial), triple)
            _store_angulars(stage, group, triple, weight, triples.angular, at)
        for piece in range(triples.n_pieces):
            _add_arm_products(stage, triples, piece, triples, row)


_add_queued = by_class({Separated: _add_separated}, _add_directly)


@jit
def _decline(shortcut: NoShortcut, stage: Stage, index: int, work: Record, row: Row) -> bool:
    return False


_add_by_shortcut = by_class({Moments: add_by_moments, Ladders: add_by_ladders}, _decline)
"""Add a group whose triples are queued. False, with nothing added, if that would not pay."""


@jit
def _add_triples(stage: Stage, work: Record, row: Row) -> None:
    """Three-body sums, with one triple in each lane."""
    arms, triples = work.arms, work.triples
    for index in range(len(stage.groups)):
        if not select_arms(stage.groups[index], work.walker, arms):
            continue
        envelope = pick(stage.envelope, index)
        for at in range(0, arms.count, width(arms.r)):
            store(triples.arm_weight, at, _at_arms(envelope.function, load(arms.r, at)))
        queue_unordered(stage, index, arms, triples)
        if not _add_by_shortcut(stage.shortcut, (stage, index, work, row)):
            _add_queued(stage.radial, (stage, stage.groups[index], envelope.rest, work, row))


_add_all_pairs, _add_all_triples = unrolled(_add_pairs), unrolled(_add_triples)


@parallel
def compute_values(job: tuple[Search, np.ndarray, Plan, Output], thread: int) -> None:
    search, workspaces, plan, out = job
    work = workspaces[thread]
    begin_walk(work.walker, thread)
    begin_output(work.writer)
    while next_center(search, work.walker):
        row = open_row(search, out, work.walker, work.writer)
        if not len(row.values):
            continue
        prefetch_next_row(search, work.walker, out.dense, 0)
        _add_all_pairs(plan.pair_stages, (work, row))
        prefetch_next_row(search, work.walker, out.dense, 1)
        _add_all_triples(plan.triple_stages, (work, row))
        prefetch_next_row(search, work.walker, out.dense, 2)
