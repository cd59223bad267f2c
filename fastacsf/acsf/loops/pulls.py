"""The gradient of a centre's Σ cotangent × row by each of its bonds, which is that bond's *pull*.

A triple's share is envelope × Σ radial × (Σ cotangent × angular). The inner sums come first, so
each factor is evaluated once. The slopes then go back to the arms strip by strip, in whole vectors.
"""

from functools import cache

import numpy as np

from ...neighbors.nearby import ROOM
from ...runtime.jit import Record, jit, unrolled
from ...simd.jets import (
    Jet,
    add_jet,
    expand_jet,
    load_jet,
    load_wide_jet,
    on_jets,
    orders,
    spread_jet,
    store_jet,
)
from ...simd.maths import where
from ...simd.memory import (
    WIDE,
    add_to,
    broadcast,
    gather,
    lane,
    load,
    load_like,
    pick,
    store,
    width,
    zeros_for,
)
from ...simd.products import rounded_up
from ...simd.vectors import lane_numbers, lane_sum, width_of
from ..plan.groups import MAX_FACTORS
from ..plan.tables import Stage
from ..plan.tiling import GRID_SHAPES
from .bonds import (
    LENGTH,
    Bond,
    bonds_record,
    load_four,
    load_shape,
    next_triples,
    pair_slopes,
    piece_range,
    prepare_runs,
    queue_triples,
    spread_bond,
    store_angulars,
)
from .slopes import Sloped, Slopes, of_distance, plus_product, radial_slopes
from .sums import is_whole, pair_target
from .workspace import by_triple


@cache
def pulls_record(dtype: np.dtype, n_orders: int) -> np.dtype:
    pulls = (dtype, (n_orders, 4, ROOM))
    return bonds_record(
        dtype,
        n_orders,
        pulls=pulls,
        k_pulls=pulls,
        j_pulls=(dtype, (n_orders, ROOM, 4, width_of(dtype))),  # with their lanes not yet summed
        weights=(dtype, (n_orders, 2, ROOM)),  # the envelope's factor for each arm, and its slope
        angular=by_triple(dtype, n_orders, 2, MAX_FACTORS),  # likewise
        mixed=by_triple(dtype, n_orders, 2, MAX_FACTORS),  # by radial factor: the inner sums
        slopes=by_triple(dtype, n_orders, 4),
        cotangents=(dtype, max(rounded_up(rows * columns) for rows, columns in GRID_SHAPES)),
    )


@jit
def _clear(pulls: np.ndarray, count: int) -> None:
    for at in range(0, count, width(pulls)):
        for order in range(len(pulls)):
            for which in range(4):
                store(pulls, (order, which, at), broadcast(pulls, 0))


@jit
def _pull_pairs(stage: Stage, work: Record, cotangent: np.ndarray) -> None:
    neighbors = work.walker.neighbors
    for group in range(len(stage.groups)):
        for run in range(prepare_runs(stage, group, work)):
            target = pair_target(stage, group, neighbors, run)
            for index in range(target.first_tile, target.last_tile):
                tile = stage.tiles[index]
                zeros, first = zeros_for(cotangent, tile.lanes), target.column + tile.columns[0]
                if tile.in_order and first + len(tile.lanes) <= len(cotangent):
                    weights = load_like(cotangent, first, zeros)
                else:
                    weights = gather(cotangent[target.column :], tile.columns, 0, zeros)
                weights = where(lane_numbers(weights) < tile.count, weights * target.scale, 0)
                for n in range(neighbors.run_start[run], neighbors.run_start[run + 1]):
                    slopes = orders(pair_slopes(stage, index, work, n))
                    for order in range(len(slopes)):
                        pull = lane(lane_sum(weights * slopes[order]), 0)
                        work.pulls[order, LENGTH, np.uint32(n)] += pull


@jit
def _begin_mixing(stage: Stage, group: Record, work: Record) -> None:
    for at in range(0, work.triples.count, WIDE):
        shape = load_shape(work.triples, at)
        store_angulars(stage, group, shape, work.angular, at)
        for p in range(group.n_radial):
            store_jet(work.mixed, (0, p, at), _zero(shape[0]))
            store_jet(work.mixed, (1, p, at), _zero(shape[0]))


@on_jets
def _zero(like: Jet) -> Jet:
    return 0.0


@jit
def _mix_grid(work: Record, tile: Record, start: int, stop: int) -> None:
    """Add the triples' angular factors to their inner sums, by the tile's `work.cotangents`."""
    zero, columns = broadcast(work.mixed, 0), len(tile.angular)
    for at in range(start & -width(work.mixed), stop, width(work.mixed)):
        inside = (lane_numbers(zero) >= start - at) & (lane_numbers(zero) < stop - at)
        for order in range(len(work.mixed)):
            for i in range(len(tile.radial)):
                value = slope = zero
                for j in range(columns):
                    weight, q = work.cotangents[i * columns + j], tile.angular[j]
                    value += weight * load(work.angular, (order, 0, q, at))
                    slope += weight * load(work.angular, (order, 1, q, at))
                add_to(work.mixed, (order, 0, tile.radial[i], at), where(inside, value, 0))
                add_to(work.mixed, (order, 1, tile.radial[i], at), where(inside, slope, 0))


@jit
def _mix_cell(work: Record, p: int, q: int, weight: float, start: int, stop: int) -> None:
    places = lane_numbers(broadcast(work.mixed, 0))
    for at in range(start & -width(work.mixed), stop, width(work.mixed)):
        inside = (places >= start - at) & (places < stop - at)
        for order in range(len(work.mixed)):
            for which in range(2):
                term = weight * load(work.angular, (order, which, q, at))
                add_to(work.mixed, (order, which, p, at), where(inside, term, 0))


@jit
def _mix_piece(stage: Stage, work: Record, piece: int, cotangent: np.ndarray) -> None:
    triples = work.triples
    target = stage.targets[triples.piece_target[piece]]
    start, stop = piece_range(triples, piece)
    for index in range(target.first_tile, target.last_tile):
        tile = stage.tiles[index]
        if 2 * tile.count < len(tile.radial) * len(tile.angular):
            for cell in range(tile.count):
                i, j = divmod(tile.lanes[cell], np.uint32(len(tile.angular)))
                weight = cotangent[target.column + tile.columns[cell]] * target.scale
                _mix_cell(work, tile.radial[i], tile.angular[j], weight, start, stop)
            continue
        zeros = zeros_for(cotangent, tile.lanes)
        if is_whole(tile):
            weights = load_like(cotangent, target.column + tile.columns[0], zeros)
            store(work.cotangents, 0, weights * target.scale)
        else:
            store(work.cotangents, 0, zeros)
            for cell in range(tile.count):
                weight = cotangent[target.column + tile.columns[cell]]
                work.cotangents[tile.lanes[cell]] = weight * target.scale
        _mix_grid(work, tile, start, stop)


@jit
def _store_slopes(stage: Stage, index: int, work: Record) -> None:
    """Of each triple's share, but for the envelope's factors of its two arms."""
    group, rest = stage.groups[index], pick(stage.envelope, index).rest
    for at in range(0, work.triples.count, WIDE):
        shape = load_shape(work.triples, at)
        zero = _zero(shape[0])
        total = Slopes(zero, zero, zero, zero)
        for p in range(group.n_radial):
            mixed = load_wide_jet(work.mixed, (0, p, at)), load_wide_jet(work.mixed, (1, p, at))
            radial = pick(stage.radial, group.first_radial + p)
            total = plus_product(total, radial, shape, group.cos_scale, mixed)
        total = radial_slopes(rest, shape, group.cos_scale, total)
        for which in range(4):
            store_jet(work.slopes, (which, at), total[which])


@on_jets
def _pulls_of(slopes: Slopes, u: Bond, v: Bond, of_j: Sloped, of_k: Sloped) -> tuple[Bond, Bond]:
    """On the bonds u of arm j and v of arm k, since cos θ = u·v."""
    by_cos = of_j[0] * of_k[0] * slopes.by_cos
    by_a = of_k[0] * (of_j[1] * slopes.value + of_j[0] * slopes.by_a)
    by_b = of_j[0] * (of_k[1] * slopes.value + of_k[0] * slopes.by_b)
    return (*(by_cos * x for x in v[:3]), by_a), (*(by_cos * x for x in u[:3]), by_b)  # type: ignore[return-value]


@jit
def _pull_strip(work: Record, strip: Record) -> None:
    j, k, at, bits, like = strip.j, strip.k, strip.at, strip.bits, broadcast(work.slopes, 0)
    slopes = Slopes(
        expand_jet(work.slopes, (0, at), bits),
        expand_jet(work.slopes, (1, at), bits),
        expand_jet(work.slopes, (2, at), bits),
        expand_jet(work.slopes, (3, at), bits),
    )
    of_j = spread_jet(work.weights, (0, j), like), spread_jet(work.weights, (1, j), like)
    of_k = load_jet(work.weights, (0, k)), load_jet(work.weights, (1, k))
    u, v = spread_bond(work.triples.bonds, j), load_four(work.triples.bonds, k)
    on_j, on_k = _pulls_of(slopes, u, v, of_j, of_k)
    for which in range(4):
        add_jet(work.j_pulls, (j, which, 0), on_j[which])
        add_jet(work.k_pulls, (which, k), on_k[which])


@jit
def _begin_arms(stage: Stage, index: int, work: Record) -> None:
    count, lanes = work.arms.count, width(work.weights)
    function = pick(stage.envelope, index).function
    for at in range(0, count + lanes, lanes):
        value, slope = of_distance(function, load_jet(work.triples.bonds, (LENGTH, at)))
        store_jet(work.weights, (0, at), value)
        store_jet(work.weights, (1, at), slope)
    _clear(work.k_pulls, count + lanes)


@jit
def _end_arms(work: Record) -> None:
    """Hand the arms' pulls to their neighbours. `j_pulls` is left all zero, as it was found."""
    for arm in range(work.arms.count):
        n = work.arms.source[arm]
        for order in range(len(work.pulls)):
            for which in range(4):
                as_j = lane(lane_sum(load(work.j_pulls, (order, arm, which, 0))), 0)
                work.pulls[order, which, n] += as_j + work.k_pulls[order, which, arm]
                store(work.j_pulls, (order, arm, which, 0), broadcast(work.pulls, 0))


@jit
def _pull_triples(stage: Stage, work: Record, cotangent: np.ndarray) -> None:
    triples = work.triples
    for index in range(len(stage.groups)):
        if not queue_triples(stage, index, work):
            continue
        _begin_arms(stage, index, work)
        while next_triples(stage.groups[index], work, False):
            _begin_mixing(stage, stage.groups[index], work)
            for piece in range(triples.n_pieces):
                _mix_piece(stage, work, piece, cotangent)
            _store_slopes(stage, index, work)
            for strip in range(triples.n_strips):
                _pull_strip(work, triples.strips[strip])
        _end_arms(work)


@jit
def begin_pulls(work: Record) -> None:
    _clear(work.pulls, work.walker.neighbors.count)


pull_pairs, pull_triples = unrolled(_pull_pairs), unrolled(_pull_triples)
