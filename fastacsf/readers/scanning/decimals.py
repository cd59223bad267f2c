"""Reading decimal numbers in compiled loops, from a text as `text.py` defines it."""

import math
from fractions import Fraction

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from ...runtime.internals import Context, Kind, Lowering, Signature, Typing, Values, cgutils
from ...runtime.jit import jit
from ...runtime.pointers import address
from ...simd.lanes import splat
from ...simd.masks import lowest_bit
from .text import byte_at, bytes_equal

_PLUS, _MINUS, POINT, _ZERO, _STAR, _CARET = b"+-.0*^"
_D, _E = b"de"
_LOWER_CASE = 0x20

_SIGNED_TENS = np.array([sign * float(10**k) for sign in (1, -1) for k in range(16)])
_MAX_EXPONENT = 300


def _powers_of_ten() -> np.ndarray:
    """Each power as the sum of two floats."""
    exact = [Fraction(10) ** k for k in range(-_MAX_EXPONENT, _MAX_EXPONENT + 1)]
    return np.array([(float(power), float(power - Fraction(float(power)))) for power in exact])


_POWERS = _powers_of_ten()


@intrinsic
def _fma(_: Typing, x: Kind, y: Kind, z: Kind) -> Lowering:
    return types.float64(*[types.float64] * 3), lambda _, builder, __, v: builder.fma(*v)


@jit
def is_digit(byte: int) -> bool:
    return _ZERO <= byte <= _ZERO + 9


@jit
def _general_number(text: np.ndarray, at: int) -> tuple[float, int]:
    """An unsigned decimal of any length, as mantissa × 10^exponent in double-double arithmetic."""
    mantissa, exponent, digits, fraction = 0, 0, 0, False
    tail, tail_weight = 0.0, 1.0  # the digits that no longer fit the mantissa
    byte = byte_at(text, at)
    while is_digit(byte) or (byte == POINT and not fraction):
        if byte == POINT:
            fraction = True
        elif mantissa < 10**17:
            mantissa, exponent = mantissa * 10 + (byte - _ZERO), exponent - fraction
        else:
            tail_weight *= 0.1
            tail, exponent = tail + tail_weight * (byte - _ZERO), exponent + (not fraction)
        digits += byte != POINT
        at, byte = at + 1, byte_at(text, at + 1)
    if not digits:
        return math.nan, -1
    mathematica = byte == _STAR and byte_at(text, at + 1) == _CARET
    if mathematica or byte | _LOWER_CASE == _E or byte | _LOWER_CASE == _D:
        at += 1 + mathematica
        sign = byte_at(text, at)
        at += sign in (_MINUS, _PLUS)
        if not is_digit(byte_at(text, at)):
            return math.nan, -1
        stated = 0
        while is_digit(byte_at(text, at)):
            stated, at = min(10 * stated + (byte_at(text, at) - _ZERO), 10**9), at + 1
        exponent += -stated if sign == _MINUS else stated
    near = min(max(exponent, -_MAX_EXPONENT), _MAX_EXPONENT)
    beyond = min(max(exponent - near, -_MAX_EXPONENT), _MAX_EXPONENT)
    power, power_rest = _POWERS[_MAX_EXPONENT + near, 0], _POWERS[_MAX_EXPONENT + near, 1]
    high = float(mantissa)
    value = high * power
    if value < math.inf:
        rest = float(mantissa - np.int64(high)) + tail
        value += _fma(high, power, -value) + (high * power_rest + rest * power)
    return value * _POWERS[_MAX_EXPONENT + beyond, 0], at


@jit
def parse_number(text: np.ndarray, at: int) -> tuple[float, int]:
    """The decimal at `at` and the position after it, or −1 for that if there is none.

    The exponent may be marked by e, by Fortran's d or by Mathematica's *^.
    """
    sign = byte_at(text, at)
    value, end = _general_number(text, at + (sign in (_MINUS, _PLUS)))
    return -value if sign == _MINUS else value, end


def _constant(bits: int, numbers: int | range) -> ir.Constant:
    """Sixteen bytes, as integers of this many bits."""
    count = 128 // bits
    return ir.VectorType(ir.IntType(bits), count)(np.broadcast_to(numbers, count).tolist())


def _joined_digits(builder: ir.IRBuilder, groups: ir.Value) -> ir.Value:
    """The integer of sixteen digits. Each round joins neighbouring groups of them."""
    for bits, scale in ((16, 10), (32, 100), (64, 10_000)):
        groups = builder.bitcast(groups, _constant(bits, 0).type)
        leading = builder.and_(groups, _constant(bits, (1 << bits // 2) - 1))
        trailing = builder.lshr(groups, _constant(bits, bits // 2))
        groups = builder.add(builder.mul(leading, _constant(bits, scale)), trailing)
    high, low = (builder.extract_element(groups, cgutils.int32_t(i)) for i in (0, 1))
    return builder.add(builder.mul(high, high.type(10**8)), low)


@intrinsic
def _digits_around_point(
    _: Typing, text: Kind, end: Kind, decimals: Kind, digits: Kind
) -> Lowering:
    """The integer spelt by the digits before `end`, less the point among them, or −1."""

    def emit(
        context: Context, builder: ir.IRBuilder, signature: Signature, values: Values
    ) -> ir.Value:
        def ending_at(back: int) -> ir.Value:
            start = values[0], builder.sub(values[1], values[1].type(16 + back))
            return builder.load(address(context, builder, signature.args, start, 16), align=1)

        def last(count: ir.Value) -> ir.Value:
            limit = splat(builder, builder.trunc(count, cgutils.int8_t), 16).value
            return builder.icmp_signed("<", _constant(8, range(15, -1, -1)), limit)

        closed_up = builder.select(last(values[2]), ending_at(0), ending_at(1))
        numbers = builder.sub(closed_up, _constant(8, _ZERO))
        numbers = builder.select(last(values[3]), numbers, _constant(8, 0))
        others = builder.icmp_unsigned(">", numbers, _constant(8, 9))
        valid = cgutils.is_null(builder, builder.bitcast(others, ir.IntType(16)))
        return builder.select(valid, _joined_digits(builder, numbers), cgutils.intp_t(-1))

    return types.int64(text, types.int64, types.int64, types.int64), emit


@jit
def next_point(text: np.ndarray, at: int) -> int:
    """The first decimal point of the window from `at` on, or that window's end."""
    return at + lowest_bit(bytes_equal(text, at, POINT))


@jit
def parse_word(text: np.ndarray, start: int, point: int, end: int) -> tuple[float, bool]:
    """A whole word as a number, and whether it is one. `point` is a guess at its decimal point."""
    negative = byte_at(text, start) == _MINUS
    digits, decimals = end - start - negative - 1, end - point - 1
    if (end > 16) & (decimals >= 0) & (decimals <= digits) & (digits > 0) & (digits <= 15):
        whole = _digits_around_point(text, end, decimals, digits)
        if whole >= 0:
            # Up to 15 digits and their power of ten are both exact, so one division rounds right.
            return whole / _SIGNED_TENS[np.uint64(16 * negative + decimals)], True
    value, after = parse_number(text, start)
    return value, after == end
