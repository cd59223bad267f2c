"""Sums G4 over long spans of triples, one target at a time. See `plan/ladders.py`.

It evaluates only the factors of that target, on several registers at once, and keeps a vector of
sums for each function until the span ends. Short spans would waste too many of those lanes.
"""

import math
import operator

import numpy as np

from ...neighbors.nearby import ROOM
from ...runtime.jit import Record, jit
from ...runtime.scratch import record
from ...simd.masks import compress, count_true
from ...simd.maths import where
from ...simd.memory import LONG, broadcast, lane, load, load_long, pick, scalar_loader, store, width
from ...simd.vectors import Vec, Vecs, lane_numbers, lane_sum, traced, width_of
from ..plan.groups import MAX_FACTORS
from ..plan.ladders import MAX_SUMS, NEW_BASE, SQUARE, Ladders
from ..plan.tables import Stage
from ..terms.contracts import Formula
from ..terms.formulas import Triangle
from .held import Row, place_of
from .triples import count_queued

_SHORTEST_SPAN = 3
"""In long vectors, on average. About half of the triples are short enough to be kept."""

_KEPT_AT_ONCE = 8  # long vectors

_ARMS_AT_ONCE = 4
_load_some = scalar_loader(_ARMS_AT_ONCE)

Kept = tuple[Vec, Vec, Vec, Vec]
"""Of some triples: the arms a and b, |u − v|² for their directions, and the arms' weights."""


def ladders_record(dtype: np.dtype) -> np.dtype:
    lanes = width_of(dtype)
    return record(
        tested=(dtype, (_ARMS_AT_ONCE, ROOM)),
        kept=(dtype, (4, (_KEPT_AT_ONCE + 2) * LONG * lanes + _ARMS_AT_ONCE * ROOM)),
        radial=(dtype, (MAX_FACTORS, LONG * lanes)),
        sums=(dtype, (MAX_SUMS, lanes)),
    )


@traced
def _tested(some: tuple[Vecs, ...], others: Vecs, cutoff: Vec) -> Vecs:
    """|u − v|² for each of `some` arms with a vector of `others`, or −1 for an unwanted triple."""
    *v, b, k = others
    results = []
    for *u, a, first_k in zip(*some, strict=True):
        dx, dy, dz = map(operator.sub, v, u)
        apart = dx * dx + dy * dy + dz * dz
        short = (a - b) * (a - b) + a * b * apart < cutoff * cutoff
        results.append(where(short & (k >= first_k), apart, -1))
    return tuple(results)


@jit
def _first_k(span: Record, j: int) -> int:
    if j >= span.last_j:
        return span.last_k
    return j + 1 if span.first_k == span.first_j else span.first_k


@jit
def _test_arms(arms: Record, span: Record, j: int, cutoff: float, tested: np.ndarray) -> None:
    x, y, z, r = arms.direction[0], arms.direction[1], arms.direction[2], arms.r
    firsts = _first_k(span, j), _first_k(span, j + 1), _first_k(span, j + 2), _first_k(span, j + 3)
    some = _load_some(x, j), _load_some(y, j), _load_some(z, j), _load_some(r, j), firsts
    numbers = lane_numbers(broadcast(r, 0)) + firsts[0]
    for k in range(firsts[0], span.last_k, width(r)):
        others = *load((x, y, z, r), k), where(numbers < span.last_k, numbers, -1)
        results = _tested(some, others, cutoff)
        for i in range(_ARMS_AT_ONCE):
            store(tested, (i, k - firsts[0]), results[i])
        numbers += width(r)


@jit
def _append(kept: np.ndarray, count: int, a: float, b: Vec, apart: Vec, weight: Vec) -> int:
    wanted = apart >= 0
    store(kept, (0, count), broadcast(kept, a))
    store(kept, (1, count), compress(b, wanted))
    store(kept, (2, count), compress(apart, wanted))
    store(kept, (3, count), compress(weight, wanted))
    return count + count_true(wanted)


@jit
def _keep_short(work: Record, span: Record, j: int, cutoff: float, count: int) -> int:
    """Append the triples of a few arms from j on whose third side is within the cutoff.

    Where a store goes depends on the tests, and a processor may hold back all later loads until it
    knows. So the tests have a pass of their own, and several arms share each wait that is left.
    """
    arms, weights, own = work.arms, work.triples.arm_weight, work.ladders
    _test_arms(arms, span, j, cutoff, own.tested)
    first_k = _first_k(span, j)
    a, a_weights = _load_some(arms.r, j), _load_some(weights, j)
    for k in range(first_k, span.last_k, width(arms.r)):
        b, weight = load((arms.r, weights), k)
        apart = load((own.tested[0], own.tested[1], own.tested[2], own.tested[3]), k - first_k)
        count = _append(own.kept, count, a[0], b, apart[0], weight * a_weights[0])
        count = _append(own.kept, count, a[1], b, apart[1], weight * a_weights[1])
        count = _append(own.kept, count, a[2], b, apart[2], weight * a_weights[2])
        count = _append(own.kept, count, a[3], b, apart[3], weight * a_weights[3])
    return count


def _triangle(kept: Kept) -> Triangle:
    # cos²(θ/2) loses its digits in a straight triple, but only a sine would need them.
    a, b, apart, _ = kept
    return Triangle(a, b, 0.25 * apart, 1 - 0.25 * apart, 1.0)


@traced
def _at_kept(formula: Formula, kept: Kept) -> Vec:
    return kept[0].like(formula(_triangle(kept)))


@traced
def _times(power: Vec, factor: Vec) -> Vec:
    """The addend costs nothing, and keeps high powers from becoming slow denormals."""
    return power * factor + math.sqrt(np.finfo(power.dtype).tiny)


@traced
def _plus_products(sums: Vec, left: Vec, right: Vec) -> Vec:
    """Add the products of two long vectors, register by register."""
    for at in range(0, left.width, sums.width):
        part = range(at, at + sums.width)
        sums += left.shuffle(left, part) * right.shuffle(right, part)
    return sums


@jit
def _add_kept(
    ladders: Ladders, stage: Stage, index: int, ladder: Record, own: Record, count: int
) -> None:
    """Add the first `count` kept triples, a whole number of long vectors, to the sums."""
    first_radial, rest = stage.groups[index].first_radial, pick(stage.envelope, index).rest
    first_function = np.uint64(ladder.first_function)
    for at in range(0, count, LONG * width(own.kept)):
        kept = load_long((own.kept[0], own.kept[1], own.kept[2], own.kept[3]), at)
        weight = kept[3] * _at_kept(rest, kept)
        for needed in range(np.uint64(ladder.first_radial), np.uint64(ladder.last_radial)):
            p = ladders.radials[needed]
            store(own.radial, (p, 0), weight * _at_kept(pick(stage.radial, first_radial + p), kept))
        base = power = cosine = 1 - 0.5 * kept[2]
        function = first_function
        for step in range(np.uint64(ladder.first_rung), np.uint64(ladder.last_rung)):
            rung = ladders.rungs[step]
            if rung.operation == SQUARE:
                power = _times(power, power)
            elif rung.operation == NEW_BASE:
                base = power = 0.5 + rung.half_lambda * cosine
            else:
                power = _times(power, base)
            last_function = np.uint64(rung.last_function)
            while function < last_function:
                radial = load_long(own.radial, (ladders.functions[function].radial, 0))
                place = function - first_function, 0
                store(own.sums, place, _plus_products(load(own.sums, place), power, radial))
                function += np.uint64(1)


@jit
def _sum_span(ladders: Ladders, stage: Stage, index: int, span: Record, work: Record) -> None:
    own, cutoff, lanes = work.ladders, stage.groups[index].cutoff, width(work.arms.r)
    ladder = ladders.by_tile[stage.targets[span.target].first_tile]
    count, long = 0, LONG * lanes
    for j in range(span.first_j, span.last_j, _ARMS_AT_ONCE):
        count = _keep_short(work, span, j, cutoff, count)
        if j + _ARMS_AT_ONCE >= span.last_j:
            for at in range(count, count + long, lanes):  # harmless triples of no weight
                for part in range(4):
                    store(own.kept, (part, at), broadcast(own.kept, part < 3))
            count += -count % long
        elif count < _KEPT_AT_ONCE * long:
            continue
        ready, count = count - count % long, count % long
        _add_kept(ladders, stage, index, ladder, own, ready)
        for part in range(4):
            store(own.kept, (part, 0), load_long(own.kept, (part, ready)))


@jit
def add_by_ladders(ladders: Ladders, stage: Stage, index: int, work: Record, row: Row) -> bool:
    triples, sums = work.triples, work.ladders.sums
    if count_queued(triples) < _SHORTEST_SPAN * LONG * width(sums) * triples.n_spans:
        return False
    for queued in range(triples.n_spans):
        span = triples.spans[queued]
        target = stage.targets[span.target]
        ladder = ladders.by_tile[target.first_tile]
        functions = ladders.functions[ladder.first_function : ladder.last_function]
        for place in range(len(functions)):
            store(sums, (place, 0), broadcast(sums, 0))
        _sum_span(ladders, stage, index, span, work)
        for place in range(len(functions)):
            total = 2 * target.scale * lane(lane_sum(load(sums, (place, 0))), 0)
            row.values[place_of(row, target.column + functions[place].column)] += total
    return True
