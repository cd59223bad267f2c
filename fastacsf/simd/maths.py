"""Elementary functions of NumPy arrays, SIMD vectors and dual numbers alike.

Numba calls the scalar C library for `exp`, `log` and `cos`, one lane at a time. The vector
versions here are polynomials, fitted when a loop is compiled to the precision that it runs in.
"""

import math
import operator
from collections.abc import Callable, Sequence
from functools import cache, reduce, singledispatch

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial

from .dual import Dual, Number
from .lanes import Lanes
from .vectors import fold, traced

LOG2_E = math.log2(math.e)
_MOST_MULTIPLIED = 64
TINY = 1e-30
"""Keeps a root, logarithm or division finite where its argument is exactly zero."""


@cache
def _fit(function: Callable[[Number], Number], low: float, high: float, degree: int) -> list:
    series = Chebyshev.interpolate(function, degree, (low, high))
    return series.convert(kind=Polynomial).coef.tolist()


def _approximate(
    function: Callable[[Number], Number],
    x: Lanes,
    low: float,
    high: float,
    degrees: tuple[int, int],
) -> Lanes:
    """`function` on [low, high], by a polynomial of the float32 or the float64 degree."""
    degree = degrees[0] if x.dtype == np.float32 else degrees[1]
    return polynomial(x, _fit(function, low, high, degree))


def polynomial(x: Number, coefficients: Sequence[float]) -> Number:
    """Lowest power first."""
    return reduce(lambda total, term: total * x + term, reversed(coefficients))


def like(model: Number, x: Number) -> Number:
    """`x`, as a vector if it is a constant and `model` is made of vectors."""
    plain = Dual.plain(model)
    return plain.like(x) if isinstance(plain, Lanes) and not isinstance(x, Dual) else x


@traced
@singledispatch
def where(mask: Number, if_true: Number, if_false: Number) -> Number:
    if isinstance(if_true, Dual) or isinstance(if_false, Dual):
        first, second = Dual.of(if_true), Dual.of(if_false)
        names = first.slopes | second.slopes
        value = where(mask, first.value, second.value)
        slopes = {n: where(mask, like(value, first.slope(n)), second.slope(n)) for n in names}
        return Dual(value, **slopes)
    if not isinstance(mask, Lanes):
        return np.where(mask, if_true, if_false)
    model = if_true if isinstance(if_true, Lanes) else if_false
    choices = model.like(if_true).value, model.like(if_false).value
    return mask.wrap(mask.builder.select(mask.value, *choices))


@traced
def maximum(x: Number, y: Number) -> Number:
    return where(x > y, x, y)


@traced
def minimum(x: Number, y: Number) -> Number:
    return where(x < y, x, y)


@traced
def lane_min(vector: Number) -> Number:
    return fold(vector, minimum)


@traced
def lane_max(vector: Number) -> Number:
    return fold(vector, maximum)


@singledispatch
def absolute(x: Number) -> Number:
    return where(x < 0, -x, x) if isinstance(x, Dual) else abs(x)


@traced
@singledispatch
def sqrt(x: Number) -> Number:
    return np.sqrt(x)


@sqrt.register
def _(x: Lanes) -> Lanes:
    return x.call("sqrt")


@sqrt.register
def _(x: Dual) -> Dual:
    root = sqrt(x.value)
    return x.chain(root, 0.5 / root)


@singledispatch
def exp2(x: Number) -> Number:
    """2ˣ. Vectors give zero below √(smallest float), so that no product is a slow denormal."""
    return np.exp2(x)


@exp2.register
def lifted_exp2(x: Lanes, lift: int = 0) -> Lanes:
    """2^(x + lift), without the rounding error of that sum."""
    layout = np.finfo(x.dtype)
    # Adding 1.5 × 2^mantissa rounds to a whole number and leaves it in the lowest bits.
    rounder = 1.5 * 2.0**layout.nmant + lift
    rounded = x + rounder
    fraction = _approximate(np.exp2, x - (rounded - rounder), -0.5, 0.5, (5, 9))
    result = fraction.on_bits("add", rounded.on_bits("shl", layout.nmant))
    return where(x > layout.minexp // 2 - lift, result, 0)


@exp2.register
def _(x: Dual) -> Dual:
    value = exp2(x.value)
    return x.chain(value, value * math.log(2))


def bounded_exp2(x: Number) -> Number:
    """For an exponent of any size. A vector's 2ˣ would wrap round where it should be huge."""
    value = Dual.plain(x)
    largest = np.finfo(value.dtype if isinstance(value, Lanes) else float).maxexp // 2
    return exp2(minimum(x, largest))


@traced
def exp(x: Number) -> Number:
    return exp2(x * LOG2_E)


@traced
@singledispatch
def log(x: Number) -> Number:
    return np.log(x)


def _log_series(square: Number) -> Number:
    return 2 * np.arctanh(np.sqrt(square)) / np.sqrt(square)


@log.register
def _(x: Lanes) -> Lanes:
    layout = np.finfo(x.dtype)
    # x = 2^exponent × mantissa, with the mantissa between √½ and √2
    offset = x.like(1).on_bits("sub", x.like(math.sqrt(0.5)))
    biased = x.on_bits("add", offset).on_bits("lshr", layout.nmant)
    mantissa = x.on_bits("sub", biased.on_bits("shl", layout.nmant)).on_bits("add", x.like(1))
    carrier = 2.0**layout.nmant
    exponent = biased.on_bits("or_", x.like(carrier)) - (carrier + layout.maxexp - 1)
    # ln m = 2 atanh((m − 1)/(m + 1))
    ratio = (mantissa - 1) / (mantissa + 1)
    return ratio * _approximate(_log_series, ratio**2, 0, 0.0295, (2, 6)) + exponent * math.log(2)


@log.register
def _(x: Dual) -> Dual:
    return x.chain(log(x.value), 1 / x.value)


def _cosine_over_parabola(square: Number) -> Number:
    # cos(πx/2) = sin(π(1 − x)/2), which keeps its digits next to the root at x = 1
    x = np.sqrt(square)
    return np.pi / 2 * np.sinc((1 - x) / 2) / (1 + x)


@singledispatch
def quarter_cosine(x: Number) -> Number:
    """cos(πx/2) for |x| ≤ 1, exactly zero at both ends."""
    if isinstance(x, Dual):
        slope = -math.pi / 2 * quarter_cosine(1 - absolute(x.value))
        return x.chain(quarter_cosine(x.value), where(x < 0, -slope, slope))
    square = x * x
    if isinstance(x, Lanes):
        return (1 - square) * _approximate(_cosine_over_parabola, square, 0, 1, (3, 7))
    return (1 - square) * _cosine_over_parabola(square)


@singledispatch
def cos(x: Number) -> Number:
    return np.cos(x)


@cos.register
def _(x: Lanes) -> Lanes:
    turns = x * (0.5 / math.pi)
    return 2 * quarter_cosine(2 * (turns - turns.call("rint"))) ** 2 - 1


@cos.register
def _(x: Dual) -> Dual:
    return x.chain(cos(x.value), cos(x.value + math.pi / 2))


def sin(x: Number) -> Number:
    return cos(x - math.pi / 2)


def _arctan_series(square: Number) -> Number:
    return np.arctan(np.sqrt(square)) / np.sqrt(square)


def first_quadrant_angle(y: Number, x: Number) -> Number:
    """atan2(y, x) for x, y ≥ 0."""
    if isinstance(y, Dual) or isinstance(x, Dual):
        y, x = Dual.of(y), Dual.of(x)
        turned = y * Dual(x.value) - x * Dual(y.value)
        return turned.chain(first_quadrant_angle(y.value, x.value), 1 / (x.value**2 + y.value**2))
    if not isinstance(x, Lanes):
        return np.arctan2(y, x)
    # Measure from the nearest of 0, π/4 and π/2, so that the tangent is at most tan(π/8).
    edge = math.tan(math.pi / 8)
    low, high = y < edge * x, x < edge * y
    tangent = where(low, y, where(high, -x, y - x)) / where(low, x, where(high, y, y + x))
    origin = where(low, 0, where(high, x.like(math.pi / 2), math.pi / 4))
    return origin + tangent * _approximate(_arctan_series, tangent**2, 0, edge**2, (4, 9))


@singledispatch
def whole_power(x: Number, exponent: Number) -> Number:
    """x to a whole power that is the same in every lane."""
    return x**exponent


whole_power.register(Lanes, Lanes.whole_power)


@whole_power.register
def _(x: Dual, exponent: Number) -> Dual:
    # The slope of a first power is a zeroth power, whose own slope a second derivative needs.
    lower = whole_power(x.value, maximum(exponent - 1, 0))
    return x.chain(where(exponent > 0, lower * x.value, 1), exponent * lower)


def _lanes_power(base: Lanes, exponent: Lanes) -> Lanes:
    """Like NumPy's: a negative base needs a whole exponent, whose parity gives the sign."""
    size = bounded_exp2(exponent * log(abs(base)) * LOG2_E)
    at_zero = where(exponent > 0, base.like(0), where(exponent < 0, base.like(math.inf), 1))
    half = 0.5 * exponent
    odd_or_nan = where(exponent.call("rint") == exponent, -size, math.nan)
    negative = where(half.call("rint") == half, size, odd_or_nan)
    return where(base > 0, size, where(base < 0, negative, at_zero))


def power(base: Number, exponent: Number) -> Number:
    """`base ** exponent`. A small whole constant costs only multiplications."""
    if isinstance(exponent, Dual):
        return exp2(exponent * log(base) * LOG2_E)
    if isinstance(exponent, int | float | np.number):
        if exponent == 0.5:
            return sqrt(base)
        if float(exponent).is_integer() and abs(float(exponent)) <= _MOST_MULTIPLIED:
            if exponent == 0:
                return 0 * base + 1
            product = reduce(operator.mul, [base] * abs(int(float(exponent))))
            return 1 / product if exponent < 0 else product
    if isinstance(base, Dual):
        lower = exponent - 1
        if isinstance(exponent, Lanes):  # the slope of x⁰ is 0 at x = 0 too
            lower = where(exponent == 0, exponent, lower)
        return base.chain(base.value**exponent, exponent * base.value**lower)
    return _lanes_power(like(exponent, base), like(base, exponent))
