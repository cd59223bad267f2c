"""Sums a group from moments of the arms, in time linear in their number. See `plan/moments.py`.

The result is a chunk whose places are degrees l in place of triples: its radial rows hold sums
over pairs of g(a) g(b) P_l(cos θ), and its angular rows the c_l. Its products are the columns.
"""

import math
import operator

import numpy as np

from ...neighbors.nearby import ROOM
from ...runtime.jit import Record, jit
from ...runtime.scratch import record
from ...simd.maths import lane_max, maximum, where
from ...simd.memory import (
    WIDE,
    all_lanes,
    broadcast,
    lane,
    load,
    load_wide,
    pick,
    scalar_loader,
    store,
    width,
)
from ...simd.products import lane_sums, row_products
from ...simd.vectors import Vec, Vecs, lane_sum, traced
from ..plan.moments import (
    DEGREE_ROOM,
    DEGREES_AT_ONCE,
    MAX_DEGREE,
    NONE,
    RADIALS_AT_ONCE,
    WAVES,
    Moments,
    arm_factor,
)
from ..plan.tables import Stage
from ..terms.contracts import Formula
from .held import Row
from .sums import add_products
from .triples import count_queued, target_index

_MAX_SETS = 12
"""A *set* of arms has its own moments: a run, or all arms if they are weighted. The pairs of this
many fit one chunk."""

_ARM_ROOM = ROOM + _MAX_SETS * WIDE

_load_recurrence = scalar_loader(DEGREES_AT_ONCE)


def moments_record(dtype: np.dtype) -> np.dtype:
    """Each set starts on a whole vector, and ends in arms of no weight."""
    return record(
        n_sets="i8",
        set_start=("i8", _MAX_SETS + 1),
        piece_sets=("i8", (_MAX_SETS**2, 2)),
        squares=(dtype, (_MAX_SETS, RADIALS_AT_ONCE)),  # Σ g²
        **dict.fromkeys(("r", "weight", "x", "y", "z", "lower", "current"), (dtype, _ARM_ROOM)),
        waves=(dtype, (WAVES, _ARM_ROOM)),
        sums=(dtype, (_MAX_SETS, MAX_DEGREE + 1, DEGREE_ROOM * WAVES)),  # by set, m, l and wave
    )


@jit
def _is_cheaper(group: Record, degree: int, n_sets: int, work: Record) -> bool:
    """By rough counts of vector instructions."""
    lanes, n_radial, n_angular = width(work.arms.r), group.n_radial, group.n_angular
    for_triple = 40 + 14 * n_radial + 12 * n_angular + n_radial * n_angular
    passes = (degree + 1) * (degree + DEGREES_AT_ONCE + 1) / (2 * DEGREES_AT_ONCE)
    vectors, pieces = work.arms.count / lanes + n_sets / 2, n_sets * (n_sets + 1) / 2
    for_radials = vectors * (24 * passes + 20 * degree + 60) + n_sets * 60 * passes
    for_radials += pieces * (8 * passes + 8 * degree)
    by_moments = math.ceil(n_radial / RADIALS_AT_ONCE) * for_radials + pieces * 2 * for_triple
    return by_moments < count_queued(work.triples) / lanes * for_triple


@jit
def _lay_out_sets(weights: np.ndarray, merged: bool, work: Record) -> None:
    arms, sets, lanes = work.arms, work.moments, width(work.arms.r)
    count, sets.n_sets = np.int64(0), 0
    for run in range(arms.runs):
        start, stop = np.int64(arms.run_start[run]), np.int64(arms.run_start[run + 1])
        for at in range(start, stop, lanes):
            weight = load(work.triples.arm_weight, at) * weights[arms.run_species[run]]
            to = count + at - start
            store(sets.weight, to, weight)
            store(sets.r, to, load(arms.r, at))
            store(sets.x, to, load(arms.direction, (0, at)))
            store(sets.y, to, load(arms.direction, (1, at)))
            store(sets.z, to, load(arms.direction, (2, at)))
        count += stop - start
        if not merged or run == arms.runs - 1:
            store(sets.weight, count, broadcast(sets.r, 0))
            store(sets.r, count, broadcast(sets.r, arms.r[0]))
            count += -count % lanes
            sets.n_sets += 1
            sets.set_start[sets.n_sets] = count


@jit
def _queue_pieces(moments: Moments, stage: Stage, index: int, work: Record) -> None:
    """One piece for each pair of sets that has a column, with the angular series in place."""
    arms, triples, sets, group = work.arms, work.triples, work.moments, stage.groups[index]
    degree, heaviest, count = moments.groups[index].degree, moments.groups[index].heaviest, 0
    for first in range(sets.n_sets):
        for second in range(first, sets.n_sets):
            if heaviest != NONE:
                target = target_index(stage, index, heaviest, heaviest)
            elif first == second and arms.run_start[first + 1] - arms.run_start[first] == 1:
                continue
            else:
                species = arms.run_species[first], arms.run_species[second]
                target = target_index(stage, index, *species)
            if stage.targets[target].first_tile == stage.targets[target].last_tile:
                continue
            start = count * (degree + 1)
            for q in range(group.n_angular):
                for at in range(0, degree + 1, WIDE):
                    series = load_wide(moments.series, (group.first_angular + q, at))
                    store(triples.angular, (q, start + at), series)
            triples.piece_start[count], triples.piece_target[count] = start, target
            sets.piece_sets[count, 0], sets.piece_sets[count, 1] = first, second
            count += 1
    triples.n_pieces, triples.piece_start[count] = count, count * (degree + 1)


@traced
def _of_arm(radial: Formula, r: Vec) -> Vec:
    return r.like(arm_factor(radial)(r))


@jit
def _begin_waves(radial: Formula, which: int, sets: Record) -> float:
    """Start a radial factor at m = 0. Returns a bound on √Σ g⁴, as rounding errors add up."""
    total, peak = 0.0, broadcast(sets.r, 0)
    for own in range(sets.n_sets):
        squares = broadcast(sets.r, 0)
        for at in range(sets.set_start[own], sets.set_start[own + 1], width(sets.r)):
            g = load(sets.weight, at) * _of_arm(radial, load(sets.r, at))
            store(sets.waves, (which, at), g)
            store(sets.waves, (RADIALS_AT_ONCE + which, at), broadcast(sets.r, 0))
            squares, peak = squares + g * g, maximum(peak, g * g)
        sets.squares[own, which] = lane(lane_sum(squares), 0)
        total += sets.squares[own, which]
    return math.sqrt(total * lane(lane_max(peak), 0))


@traced
def _turned(waves: Vecs, x: Vec, y: Vec) -> Vecs:
    """Times x + iy, and zero where a product would be a slow denormal."""
    parts = list(zip(waves[:RADIALS_AT_ONCE], waves[RADIALS_AT_ONCE:], strict=True))
    turned = [re * x - im * y for re, im in parts] + [re * y + im * x for re, im in parts]
    return tuple(where(abs(part) < math.sqrt(np.finfo(x.dtype).tiny), 0, part) for part in turned)


@traced
def _no_sums(zero: Vec) -> Vecs:
    return (zero,) * (DEGREES_AT_ONCE * WAVES)


@traced
def _climb(sums: Vecs, waves: Vecs, state: Vecs, recurrence: Vecs) -> tuple[Vecs, Vec, Vec]:
    """Add Q × wave for the next degrees. Returns the sums, and Q at the last and the next one."""
    z, lower, current = state
    products = []
    for b in recurrence:
        products += [current * wave for wave in waves]
        lower, current = current, (z + z) * current - b * lower
    return tuple(map(operator.add, sums, products)), lower, current


@jit
def _waves_at(sets: Record, at: int) -> Vecs:
    return load((sets.waves[0], sets.waves[1], sets.waves[2], sets.waves[3]), at)


@jit
def _sum_moments(moments: Moments, degree: int, sets: Record, own: int) -> None:
    zero = broadcast(sets.r, 0)
    start, stop, lanes = sets.set_start[own], sets.set_start[own + 1], width(sets.r)
    for m in range(degree + 1):
        for at in range(start, stop, lanes):
            if m:
                waves = _turned(_waves_at(sets, at), load(sets.x, at), load(sets.y, at))
                for which in range(WAVES):
                    store(sets.waves, (which, at), waves[which])
            store(sets.lower, at, zero)
            store(sets.current, at, zero + 1)
        for first in range(m, degree + 1, DEGREES_AT_ONCE):
            sums, recurrence = _no_sums(zero), _load_recurrence(moments.recurrence, (m, first))
            for at in range(start, stop, lanes):
                state = load((sets.z, sets.lower, sets.current), at)
                sums, lower, current = _climb(sums, _waves_at(sets, at), state, recurrence)
                store(sets.lower, at, lower)
                store(sets.current, at, current)
            store(sets.sums, (own, m, first * WAVES), lane_sums(sums))


@jit
def _store_spectra(moments: Moments, degree: int, p: int, piece: int, work: Record) -> None:
    """Fill a piece of the radial rows from `p` on."""
    sets, triples = work.moments, work.triples
    first, second = sets.piece_sets[piece, 0], sets.piece_sets[piece, 1]
    for low in range(0, degree + 1, DEGREES_AT_ONCE):
        at, stop = low * WAVES, min(low + DEGREES_AT_ONCE, degree + 1)
        power = load_wide(moments.norms, (0, at)) * 0
        for m in range(stop):
            both = load_wide(sets.sums, (first, m, at)) * load_wide(sets.sums, (second, m, at))
            power += both * load_wide(moments.norms, (m, at))
        parts = all_lanes(power)
        for i in range(stop - low):
            for which in range(RADIALS_AT_ONCE):
                total = parts[i * WAVES + which] + parts[i * WAVES + RADIALS_AT_ONCE + which]
                if first == second:  # each pair came twice, and each arm was paired with itself
                    total = 0.5 * (total - sets.squares[first, which])
                triples.radial[p + which, triples.piece_start[piece] + low + i] = total


@jit
def _has_value_above(least: float, stage: Stage, triples: Record, row: Row) -> bool:
    """Whether the chunk's columns, or else the row so far, hold a value of this size."""
    for piece in range(triples.n_pieces):
        target = stage.targets[triples.piece_target[piece]]
        start, stop = triples.piece_start[piece], triples.piece_start[piece + 1]
        for index in range(target.first_tile, target.last_tile):
            tile, left, right = stage.tiles[index], (triples.radial,), (triples.angular,)
            sums = all_lanes(row_products(left, tile.radial, right, tile.angular, start, stop))
            for i in range(tile.count):
                if abs(target.scale * sums[tile.lanes[i]]) > least:
                    return True
    for value in row.values:  # noqa: SIM110 (Numba has no generator expressions)
        if abs(value) > least:
            return True
    return False


@jit
def add_by_moments(moments: Moments, stage: Stage, index: int, work: Record, row: Row) -> bool:
    group, plan, sets = stage.groups[index], moments.groups[index], work.moments
    merged = plan.heaviest != NONE
    n_sets = 1 if merged else work.arms.runs
    if plan.degree == NONE or n_sets > _MAX_SETS:
        return False
    if not _is_cheaper(group, plan.degree, n_sets, work):
        return False
    _lay_out_sets(moments.weights[index], merged, work)
    _queue_pieces(moments, stage, index, work)
    self_pairing = 0.0
    for p in range(0, group.n_radial, RADIALS_AT_ONCE):
        for which in range(RADIALS_AT_ONCE):
            radial = pick(stage.radial, group.first_radial + min(p + which, group.n_radial - 1))
            self_pairing = max(self_pairing, _begin_waves(radial, which, sets))
        for own in range(n_sets):
            _sum_moments(moments, plan.degree, sets, own)
        for piece in range(work.triples.n_pieces):
            _store_spectra(moments, plan.degree, p, piece, work)
    # Where a few arms outweigh all others, taking off their pairings with themselves cancels.
    least = plan.risk * self_pairing
    if least > 1 and not _has_value_above(least, stage, work.triples, row):
        return False
    factors = (work.triples.radial,), (work.triples.angular,)
    for piece in range(work.triples.n_pieces):
        add_products(stage, work.triples, piece, factors, row)
    return True
