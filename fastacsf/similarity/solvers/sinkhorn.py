"""REMatch: optimal transport with an entropy term.

The coupling is P_ij = u_i K_ij v_j, with K_ij = exp((C_ij + g_j − max_j(C_ij + g_j))/α). The
potential g lives in the log domain and absorbs ln v only when v grows, so most steps need no
exponential. Each step makes the row sums exact, and the error is that of the column sums.

K may be kept in float32, which is like moving C by α × 1e-7. All sums are in float64.

The iteration is that of Cuturi, "Sinkhorn distances" (2013). Absorbing v and lowering α in stages
follow Schmitzer, "Stabilized sparse scaling algorithms for entropy regularized transport problems"
(2019). Where it stalls, Newton steps take over, as in Brauer, Clason, Lorenz and Wirth, "A
Sinkhorn-Newton method for entropic optimal transport" (2017).
"""

import math
from typing import NamedTuple

import numpy as np

from ...runtime.jit import jit
from ...simd.maths import LOG2_E, exp, lane_max, lifted_exp2, log, maximum, minimum, where
from ...simd.memory import (
    WIDE,
    add_to,
    broadcast,
    converted,
    lane,
    load,
    load_like,
    load_wide,
    store,
)
from ...simd.vectors import Vec, traced
from .anderson import RESIDUAL, UPDATE, extrapolate
from .pair import LANES, Pair, add_scaled, before, dot, fill, total

# Rows of `pair.vectors`. The last five serve only Newton's method.
_G, _U, _V, _COLUMN_SUMS, _STEP, _OLD_U, _OLD_V, _COUPLING_ROW, _LEAKS = range(9)
_HISTORY = 9  # the rows from here on are Anderson's

_DIRECT_SPREAD = 60.0  # of C/α, up to which no warm start from a larger α is needed
_COOLING = 0.2  # the factor on α from one stage to the next
_WARM_TOLERANCE = 0.02  # a marginal error that is small enough for the next stage, or for Newton
_NEAR_THE_END = 10.0  # α over the final α, below which a stage may stop at that error
_ESTIMATE_SPREAD = 300.0  # of C/α, at which estimating the potentials of exact transport begins
_NEGLIGIBLE_WEIGHT = 1e-17  # lost to rounding in a sum of weights that is about 1
_ROUNDING = 1e-13  # of a sum over all atoms: no smaller error or loss can be told from none
_LARGEST_SCALING = 1e12  # its square times an entry of K that was flushed to zero is negligible
_LIFT = 63  # bits by which K is raised, so that it uses the whole range of a float32
_WORTH_ACCELERATING = 2500  # entries of C, above which a step's logarithms are negligible
_MOST_LEAPS, _MOST_SETBACKS = 200, 6  # before plain and Newton steps, which are sure, take over
_LARGEST_RADIUS = 64.0  # of a Newton step in ln v, whose exponential must stay far from overflow


class Entropic(NamedTuple):
    alpha: float
    tolerance: float  # on the kernel's value
    max_iterations: int

    @property
    def weight_dtype(self) -> type:
        return np.float32 if self.alpha <= 1 and self.tolerance >= 1e-6 else np.float64

    def coupling(self, pair: Pair) -> np.ndarray:
        """P, from what the solver left behind."""
        u, v = pair.vectors[_U, : pair.n], pair.vectors[_V, : pair.m]
        return u[:, None] * pair.weights[: pair.n, : pair.m] * v


@jit
def _load_weights(pair: Pair, row: int, at: int) -> Vec:
    like = broadcast(pair.vectors, 0)
    return converted(load_like(pair.weights, (row, at), like), pair.vectors)


@traced
def _weight(exponent: Vec) -> Vec:
    return lifted_exp2(exponent, _LIFT)


@jit
def _rebuild(pair: Pair, old_alpha: float, alpha: float) -> None:
    """Absorb v into g, and make K for a new α."""
    g, v = pair.vectors[_G], pair.vectors[_V]
    for at in range(0, pair.m, LANES):
        store(g, at, load(g, at) + old_alpha * log(load(v, at)))
    fill(v, pair.m, 1.0, 1.0)
    for i in range(pair.n):
        peak = broadcast(g, -math.inf)
        for at in range(0, pair.m, LANES):
            peak = maximum(load(pair.similarity, (i, at)) + load(g, at), peak)
        top = lane(lane_max(peak), 0)
        for at in range(0, pair.m, WIDE):
            gap = load_wide(pair.similarity, (i, at)) + load_wide(g, at) - top
            store(pair.weights, (i, at), _weight(converted(gap * (LOG2_E / alpha), pair.weights)))


@traced
def _multiply_add(vectors: tuple[Vec, ...], factor: Vec, sums: tuple[Vec, ...]) -> tuple[Vec, ...]:
    return tuple(so_far + vector * factor for so_far, vector in zip(sums, vectors, strict=True))


@traced
def _combination(factors: tuple[Vec, ...], vectors: tuple[Vec, ...]) -> Vec:
    first, *rest = (factor * vector for factor, vector in zip(factors, vectors, strict=True))
    return sum(rest, first)


@jit
def _load_rows(pair: Pair, rows: tuple[int, int, int, int], at: int) -> tuple[Vec, ...]:
    first, second = _load_weights(pair, rows[0], at), _load_weights(pair, rows[1], at)
    return first, second, _load_weights(pair, rows[2], at), _load_weights(pair, rows[3], at)


@jit
def _balance_rows(pair: Pair) -> float:
    """Set u, and find the column sums, in one pass over K. Returns their total error."""
    u, v, sums = pair.vectors[_U], pair.vectors[_V], pair.vectors[_COLUMN_SUMS]
    fill(sums, pair.m, 0.0, 0.0)
    last = pair.n - 1
    for first in range(0, pair.n, 4):  # four rows share the loads of v and of the sums
        rows = first, min(first + 1, last), min(first + 2, last), min(first + 3, last)
        zero = broadcast(v, 0)
        dots = zero, zero, zero, zero
        for at in range(0, pair.m, LANES):
            dots = _multiply_add(_load_rows(pair, rows, at), load(v, at), dots)
        for k in range(4):
            u[first + k] = 1 / (pair.n * total(dots[k])) if first + k <= last else 0
        scalings = u[first], u[first + 1], u[first + 2], u[first + 3]
        for at in range(0, pair.m, LANES):
            add_to(sums, at, _combination(scalings, _load_rows(pair, rows, at)))
    errors = broadcast(v, 0)
    for at in range(0, pair.m, LANES):
        store(sums, at, where(before(pair.m, at, v), load(sums, at) * load(v, at), 1 / pair.m))
        errors += abs(load(sums, at) - 1 / pair.m)
    return total(errors)


@jit
def _balance_columns(pair: Pair) -> bool:
    """Sinkhorn's update of v. Returns whether v has grown enough to be absorbed."""
    v, sums = pair.vectors[_V], pair.vectors[_COLUMN_SUMS]
    extreme = broadcast(v, 1)
    for at in range(0, pair.m, LANES):
        scaling = load(v, at) / maximum(pair.m * load(sums, at), 1 / _LARGEST_SCALING)
        store(v, at, scaling)
        extreme = maximum(maximum(scaling, 1 / scaling), extreme)
    return lane(lane_max(extreme), 0) > _LARGEST_SCALING


@jit
def _column_graph(pair: Pair) -> None:
    """The upper triangle of n PᵀP. The Hessian by ln v is the Laplacian of these weights."""
    u, v, row = pair.vectors[_U], pair.vectors[_V], pair.vectors[_COUPLING_ROW]
    for j in range(pair.m):
        fill(pair.square[j], pair.m, 0.0, 0.0)
    for i in range(pair.n):
        for at in range(0, pair.m, LANES):
            store(row, at, u[i] * _load_weights(pair, i, at) * load(v, at))
        for j in range(pair.m):
            if pair.n * row[j] > _NEGLIGIBLE_WEIGHT:  # at small α, most of P is negligible
                add_scaled(pair.square[j], pair.n * row[j], row, j & -LANES, pair.m)


@jit
def _newton_direction(pair: Pair, damping: float) -> None:
    """Solve (Laplacian + damping) step = 1/m − column sums.

    Nodes are eliminated one by one, and each pivot is formed as a sum of weights. Nothing is
    subtracted, so the nearly disconnected graphs of small α lose no digits.
    """
    weights, step, leaks = pair.square, pair.vectors[_STEP], pair.vectors[_LEAKS]
    for at in range(0, pair.m, LANES):
        store(step, at, 1 / pair.m - load(pair.vectors, (_COLUMN_SUMS, at)))
    fill(leaks, pair.m, damping, 0.0)
    for j in range(pair.m):
        row, start = weights[j], j & -LANES
        store(row, start, where(before(j + 1, start, row), 0, load(row, start)))
        degree = broadcast(row, 0)
        for at in range(start, pair.m, LANES):
            degree += load(row, at)
        inverse = 1 / (leaks[j] + total(degree))
        step[j] *= inverse
        add_scaled(step, step[j], row, start, pair.m)
        add_scaled(leaks, leaks[j] * inverse, row, start, pair.m)
        for k in range(j + 1, pair.m):
            if row[k] * inverse > _NEGLIGIBLE_WEIGHT:
                add_scaled(weights[k], row[k] * inverse, row, k & -LANES, pair.m)
        leaks[j] = inverse
    for j in range(pair.m - 1, -1, -1):
        start = j & -LANES
        step[j] += leaks[j] * dot(weights[j, start:], step[start:], pair.m - start)


@jit
def _newton_step(pair: Pair, error: float, radius: float) -> float:
    """Move ln v by at most `radius`, uphill on the dual. Returns the radius for the next step."""
    u, v, step = pair.vectors[_U], pair.vectors[_V], pair.vectors[_STEP]
    old_u, old_v = pair.vectors[_OLD_U], pair.vectors[_OLD_V]
    _column_graph(pair)
    # Damping in proportion to the error keeps the step near the radius, and fades at the end.
    _newton_direction(pair, 0.25 * error / (pair.m * radius))
    longest = mean = 0.0
    for j in range(pair.m):
        old_v[j], longest, mean = v[j], max(longest, abs(step[j])), mean + step[j] / pair.m
    for i in range(pair.n):
        old_u[i] = u[i]
    length = full_length = min(1.0, radius / longest)
    while True:
        for at in range(0, pair.m, LANES):
            moved = load(old_v, at) * exp(length * load(step, at))
            store(v, at, where(before(pair.m, at, v), moved, 1))
        _balance_rows(pair)
        # The dual is mean(ln u) + mean(ln v).
        gains = broadcast(u, 0)
        for at in range(0, pair.n, LANES):
            gains += where(before(pair.n, at, u), log(load(u, at) / load(old_u, at)), 0)
        if total(gains) / pair.n + length * mean > -_ROUNDING or length < 1e-6 * full_length:
            break
        length *= 0.25
    return min(2 * radius, _LARGEST_RADIUS) if length == full_length else max(length * longest, 1.0)


@jit
def _leap(pair: Pair, known: int) -> bool:
    """Like `_balance_columns`, but extrapolated from `known` earlier steps."""
    v, sums, history = pair.vectors[_V], pair.vectors[_COLUMN_SUMS], pair.vectors[_HISTORY:]
    for at in range(0, pair.m, LANES):
        inside = before(pair.m, at, v)
        residual = where(inside, -log(maximum(pair.m * load(sums, at), 1 / _LARGEST_SCALING)), 0)
        store(history, (RESIDUAL, at), residual)
        store(history, (UPDATE, at), where(inside, log(load(v, at)) + residual, 0))
    extrapolate(history, pair.m, known)
    extreme = broadcast(v, 0)
    for at in range(0, pair.m, LANES):
        store(v, at, exp(load(history, (UPDATE, at))))
        extreme = maximum(abs(load(history, (UPDATE, at))), extreme)
    return lane(lane_max(extreme), 0) > math.log(_LARGEST_SCALING)


@jit
def _accelerate(pair: Pair, alpha: float, tolerance: float, budget: int) -> tuple[int, bool]:
    """Anderson's steps, for as long as they help. Returns how many, and whether they converged."""
    for row in range(_HISTORY, len(pair.vectors)):  # no earlier pair may leave a trace
        fill(pair.vectors[row], pair.m, 0.0, 0.0)
    steps = known = setbacks = 0
    previous = math.inf
    while steps < min(budget, _MOST_LEAPS) and setbacks < _MOST_SETBACKS:
        error = _balance_rows(pair)
        if error <= tolerance:
            return steps, True
        if error > 2 * previous:
            known, setbacks = 0, setbacks + 1
        steps, previous = steps + 1, error
        if _leap(pair, known):
            _rebuild(pair, alpha, alpha)
            known = 0
        else:
            known += 1
    return steps, False


@jit
def _converge(pair: Pair, alpha: float, tolerance: float, budget: int) -> int:
    """Iterate at one α. Returns what is left of the budget, which is negative on failure."""
    if pair.n * pair.m > _WORTH_ACCELERATING:
        steps, converged = _accelerate(pair, alpha, tolerance, budget)
        budget -= steps
        if converged:
            return budget
    # About as many plain steps as two Newton steps cost.
    patience = 10 + pair.m * (1 + pair.m // pair.n) // 2
    checkpoint, radius = math.inf, 2.0
    for steps in range(budget + 1):
        error = _balance_rows(pair)
        if error <= tolerance:
            return budget - steps
        if steps % 4 == 3:
            # Four steps shrank the error by `rate`. Would plain steps get there soon?
            rate, checkpoint = error / checkpoint, error
            stalled = rate >= 1 or error * rate ** (patience / 4) > tolerance
            if stalled and (steps >= patience // 4 or error < _WARM_TOLERANCE):
                radius = _newton_step(pair, error, radius)
        if _balance_columns(pair):
            _rebuild(pair, alpha, alpha)
    return -1


@jit
def _overshoot_columns(pair: Pair) -> None:
    """Makes the next update of v up to twice as long, which speeds up its slowest modes."""
    v, sums = pair.vectors[_V], pair.vectors[_COLUMN_SUMS]
    for at in range(0, pair.m, LANES):
        store(v, at, load(v, at) / minimum(maximum(pair.m * load(sums, at), 0.5), 2))


@jit
def estimate_potentials(pair: Pair, out: np.ndarray) -> None:
    """A few steps at falling α, which bring g near the potentials of exact transport."""
    g, v = pair.vectors[_G], pair.vectors[_V]
    fill(g, pair.m, 0.0, 0.0)
    fill(v, pair.m, 1.0, 1.0)
    old_alpha = alpha = (pair.high - pair.low) / _ESTIMATE_SPREAD
    for _ in range(3):
        _rebuild(pair, old_alpha, alpha)
        for steps_left in range(3, -1, -1):
            _balance_rows(pair)
            if steps_left:
                _overshoot_columns(pair)
            if _balance_columns(pair):
                break
        old_alpha, alpha = alpha, _COOLING * alpha
    for at in range(0, pair.m, LANES):
        store(out, at, load(g, at) + old_alpha * log(load(v, at)))


@jit
def solve_entropic(settings: Entropic, pair: Pair) -> float:
    """Σ P C, or NaN if the iterations do not converge."""
    spread, size = pair.high - pair.low, max(abs(pair.low), abs(pair.high))
    # The value moves by about the spread of C times the marginal error. Small values get a
    # relative tolerance, since normalising will scale them up.
    scale = min(1.0, max(abs(pair.mean), size / max(pair.n, pair.m)))
    tolerance = min(max(0.1 * settings.tolerance * scale / spread, _ROUNDING), settings.tolerance)
    # Below this α the exponents are rounding noise, and the value no longer changes.
    final_alpha = max(settings.alpha, 1e-12 * size)

    fill(pair.vectors[_G], pair.m, 0.0, 0.0)
    fill(pair.vectors[_V], pair.m, 1.0, 1.0)
    alpha = old_alpha = max(final_alpha, spread / _DIRECT_SPREAD)
    budget = settings.max_iterations
    while True:
        _rebuild(pair, old_alpha, alpha)
        last = alpha == final_alpha
        # An imbalance that a stage leaves costs the last stage α/final steps to mend. Far from the
        # end it must therefore be below the smallest flow, 1/(nm).
        far = alpha > _NEAR_THE_END * final_alpha
        warm = 0.3 / (pair.n * pair.m) if far else _WARM_TOLERANCE / pair.m**0.5
        budget = _converge(pair, alpha, tolerance if last else warm, budget)
        if budget < 0:
            return math.nan
        if last:
            break
        old_alpha, alpha = alpha, max(final_alpha, _COOLING * alpha)

    u, v, value = pair.vectors[_U], pair.vectors[_V], broadcast(pair.vectors, 0)
    for i in range(pair.n):
        of_row = broadcast(v, 0)
        for at in range(0, pair.m, LANES):
            of_row += _load_weights(pair, i, at) * load(v, at) * load(pair.similarity, (i, at))
        value += u[i] * of_row
    return total(value)
