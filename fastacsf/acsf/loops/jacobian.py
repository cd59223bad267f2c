"""The loop of the Jacobian.

Factors and slopes are evaluated once, with a triple in each lane. Their products are then
transposed to a column in each lane, and added to the pulls on the triple's two arms. When a span
ends, those go to the arms' entries.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from ...neighbors.nearby import ROOM
from ...neighbors.walk import Search, begin_walk, next_center
from ...runtime.jit import Int, Record, jit, unrolled
from ...runtime.parallel import parallel
from ...runtime.scratch import record, scratch
from ...simd.jets import store_jet
from ...simd.memory import WIDE, broadcast, load, pick, store, width, zeros_for
from ...simd.shuffles import transposed_products
from ...simd.vectors import Vec, width_of
from ..plan.bundles import Bundled
from ..plan.groups import MAX_FACTORS
from ..plan.tables import Stage
from .bonds import (
    LENGTH,
    bond_gradient,
    bonds_record,
    find_bonds,
    load_shape,
    next_triples,
    pair_slopes,
    piece_range,
    prepare_runs,
    queue_triples,
    spread_bond,
    store_angulars,
)
from .entries import ENTRIES
from .lines import (
    AHEAD,
    Entries,
    Lines,
    add_gradient,
    add_totals,
    begin_lines,
    no_totals,
    prefetch_some,
)
from .slopes import radial_slopes, slopes_of
from .sums import pair_target
from .workspace import by_triple

_NO_TARGET = -1


class Room(NamedTuple):
    """The scratch memory whose size depends on the descriptor."""

    slopes: np.ndarray  # by bundle: of one vector of triples, by a, b and cos θ
    pulls: np.ndarray  # by arm and bundle; all zero between spans


class _Span(NamedTuple):
    """The one whose pulls are being summed: its target, and an arm from each of its two runs."""

    target: Int
    j: Int
    k: Int


@cache
def jacobian_record(dtype: np.dtype) -> np.dtype:
    radial, angular = by_triple(dtype, 1, 4, MAX_FACTORS), by_triple(dtype, 1, 2, MAX_FACTORS)
    return bonds_record(dtype, 1, radial=radial, angular=angular, entries=ENTRIES, ahead=AHEAD)


@cache
def _room_records(dtype: np.dtype) -> tuple[np.dtype, np.dtype]:
    lanes = width_of(dtype)
    slopes = dict.fromkeys(("by_a", "by_b", "by_cos"), (dtype, (lanes, lanes)))
    return record(**slopes), record(pull=(dtype, (4, lanes)))


def bundle_room(stages: tuple[Bundled, ...], dtype: np.dtype, threads: int) -> Room:
    """With a first axis for the threads."""
    most = max((int(np.diff(stage.offsets).max(initial=1)) for stage in stages), default=1)
    sizes = zip(_room_records(dtype), (threads * most, threads * most * ROOM), strict=True)
    return Room(*(scratch(kind, size)[:size].reshape(threads, -1) for kind, size in sizes))


@jit
def _differentiate_pairs(stage: Stage, work: Record, lines: Lines) -> None:
    neighbors, bonds = work.walker.neighbors, work.bonds
    for group in range(len(stage.groups)):
        for run in range(prepare_runs(stage, group, work)):
            target = pair_target(stage, group, neighbors, run)
            for index in range(target.first_tile, target.last_tile):
                tile = stage.tiles[index]
                totals = no_totals(zeros_for(bonds, tile.lanes))
                for n in range(neighbors.run_start[run], neighbors.run_start[run + 1]):
                    by_r = pair_slopes(stage, index, work, n) * target.scale
                    gradient = by_r * bonds[0, 0, n], by_r * bonds[0, 1, n], by_r * bonds[0, 2, n]
                    totals = add_gradient(lines, work, n, target, tile, gradient, totals)
                add_totals(lines, work, target, tile, totals)


@jit
def _store_factors(stage: Stage, index: int, work: Record) -> None:
    group = stage.groups[index]
    for at in range(0, work.triples.count, WIDE):
        shape = load_shape(work.triples, at)
        store_angulars(stage, group, shape, work.angular, at)
        envelope = slopes_of(pick(stage.envelope, index), shape, group.cos_scale)
        for p in range(group.n_radial):
            radial = pick(stage.radial, group.first_radial + p)
            slopes = radial_slopes(radial, shape, group.cos_scale, envelope)
            for which in range(4):
                store_jet(work.radial, (which, p, at), slopes[which])


@jit
def _bundles_of(bundled: Bundled, target: Record) -> slice:
    return slice(bundled.offsets[target.first_tile], bundled.offsets[target.last_tile])


@jit
def _transpose_slopes(bundles: np.ndarray, work: Record, at: int, room: Room) -> None:
    radial, angular = work.radial[0], work.angular[0]
    for index in range(len(bundles)):
        p, q, slopes = bundles[index].radial, bundles[index].angular, room.slopes[index]
        transposed_products(slopes.by_a, (radial[1],), p, (angular[0],), q, at)
        transposed_products(slopes.by_b, (radial[2],), p, (angular[0],), q, at)
        both = (radial[3], radial[0]), (angular[0], angular[1])
        transposed_products(slopes.by_cos, both[0], p, both[1], q, at)


@jit
def _pull_on(pull: np.ndarray, by_length: Vec, by_cos: Vec, other: tuple[Vec, ...]) -> None:
    """cos θ is the product of this arm's direction and the other's."""
    for axis in range(3):
        store(pull, (axis, 0), load(pull, (axis, 0)) + by_cos * other[axis])
    store(pull, (LENGTH, 0), load(pull, (LENGTH, 0)) + by_length)


@jit
def _pull_triple(triples: Record, at: Int, lane: int, n_bundles: int, room: Room) -> None:
    j, k = triples.j[at], triples.k[at]
    u, v = spread_bond(triples.bonds, j), spread_bond(triples.bonds, k)
    for index in range(n_bundles):
        slopes = room.slopes[index]
        on_j = room.pulls[np.uint64(j * n_bundles + index)].pull
        on_k = room.pulls[np.uint64(k * n_bundles + index)].pull
        by_cos = load(slopes.by_cos, (lane, 0))
        _pull_on(on_j, load(slopes.by_a, (lane, 0)), by_cos, v)
        _pull_on(on_k, load(slopes.by_b, (lane, 0)), by_cos, u)


@jit
def _run_around(arms: Record, arm: Int) -> tuple[Int, Int]:
    run = 0
    for later in range(1, arms.runs):
        run += arms.run_start[later] <= arm
    return np.int64(arms.run_start[run]), np.int64(arms.run_start[run + 1])


@jit
def _end_span(bundled: Bundled, span: _Span, work: Record, lines: Lines, room: Room) -> None:
    if span.target == _NO_TARGET:
        return
    target, zero = bundled.stage.targets[span.target], broadcast(work.bonds, 0)
    bundles = bundled.bundles[_bundles_of(bundled, target)]
    start, gap_start = _run_around(work.arms, min(span.j, span.k))
    gap_stop, stop = _run_around(work.arms, max(span.j, span.k))
    gap = max(gap_stop - gap_start, 0)
    for index in range(len(bundles)):
        totals = no_totals(zero)
        for place in range(start, stop - gap):
            arm = np.uint64(place if place < gap_start else place + gap)
            pull = room.pulls[np.uint64(np.int64(arm) * len(bundles) + index)].pull
            sums = load((pull[0], pull[1], pull[2], pull[3]), 0)
            for which in range(4):
                store(pull, (which, 0), zero)
            x, y, z = bond_gradient(sums, spread_bond(work.triples.bonds, arm))
            gradient = x * target.scale, y * target.scale, z * target.scale
            n = work.arms.source[arm]
            totals = add_gradient(lines, work, n, target, bundles[index], gradient, totals)
        add_totals(lines, work, target, bundles[index], totals)


@jit
def _pull_chunk(bundled: Bundled, span: _Span, work: Record, lines: Lines, room: Room) -> _Span:
    """Returns the last span, which the next chunk may continue."""
    triples, lanes = work.triples, width(work.bonds)
    transposed: tuple[Int, Int] = (-1, -1)  # the pieces within one vector often have the same tiles
    for piece in range(triples.n_pieces):
        start, stop = piece_range(triples, piece)
        if start == stop:
            continue
        current = np.int64(triples.piece_target[piece])
        if current != span.target:
            _end_span(bundled, span, work, lines, room)
            span = _Span(current, np.int64(triples.j[start]), np.int64(triples.k[start]))
        target = bundled.stage.targets[current]
        bundles = bundled.bundles[_bundles_of(bundled, target)]
        for at in range(start & -lanes, stop, lanes):
            if transposed != (at, np.int64(target.first_tile)):
                transposed = at, np.int64(target.first_tile)
                prefetch_some(lines, work.ahead, 2 * lanes * len(bundles))
                _transpose_slopes(bundles, work, at, room)
            for lane in range(max(start - at, 0), min(stop - at, lanes)):
                _pull_triple(triples, np.uint64(at + lane), lane, len(bundles), room)
    return span


@jit
def _differentiate_triples(bundled: Bundled, work: Record, lines: Lines, room: Room) -> None:
    stage = bundled.stage
    for index in range(len(stage.groups)):
        if not queue_triples(stage, index, work):
            continue
        span = _Span(np.int64(_NO_TARGET), np.int64(0), np.int64(0))
        while next_triples(stage.groups[index], work, True):
            _store_factors(stage, index, work)
            span = _pull_chunk(bundled, span, work, lines, room)
        _end_span(bundled, span, work, lines, room)


_all_pairs, _all_triples = unrolled(_differentiate_pairs), unrolled(_differentiate_triples)


@parallel
def compute_jacobian(
    job: tuple[
        Search, np.ndarray, tuple[Stage, ...], tuple[Bundled, ...], Entries, np.ndarray, Room
    ],
    thread: int,
) -> None:
    search, workspaces, pair_stages, triple_stages, out, kind_tables, rooms = job
    work, lines = workspaces[thread], Lines(out, kind_tables[thread])
    room = Room(rooms.slopes[thread], rooms.pulls[thread])
    begin_walk(work.walker, thread)
    while next_center(search, work.walker):
        begin_lines(search, work, lines)
        find_bonds(work)
        _all_pairs(pair_stages, (work, lines))
        _all_triples(triple_stages, (work, lines, room))
