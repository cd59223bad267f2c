"""Reading raw bytes in kernels: lines, words and decimal numbers, several bytes at a time.

A text is a uint8 array that ends in at least `PADDING` newlines, so no scan needs a length check.
"""

import math
from fractions import Fraction
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from .jit import Int, jit
from .lanes import splat
from .memory import address, lowest_bit

PADDING = 128
WINDOW = 64
NEWLINE, SPACE = b"\n "
_PLUS, _MINUS, _POINT, _ZERO, _STAR, _CARET = b"+-.0*^"
_D, _E = b"de"
_LOWER_CASE = 0x20

_TENS = np.array([10**k for k in range(9)])
_MAX_EXPONENT = 300


def _powers_of_ten() -> np.ndarray:
    """Each power as the sum of two floats."""
    exact = [Fraction(10) ** k for k in range(-_MAX_EXPONENT, _MAX_EXPONENT + 1)]
    return np.array([(float(power), float(power - Fraction(float(power)))) for power in exact])


_POWERS = _powers_of_ten()


def _bytes_matching(comparison: str) -> Any:
    @intrinsic
    def mask(_: Any, text: Any, at: Any, byte: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, values: Any) -> ir.Value:
            window = builder.load(
                address(context, builder, signature.args, values, WINDOW), align=1
            )
            wanted = splat(builder, context.cast(builder, values[2], byte, types.uint8), WINDOW)
            flags = builder.icmp_unsigned(comparison, window, wanted.value)
            return builder.bitcast(flags, ir.IntType(WINDOW))

        return types.int64(text, at, byte), emit

    return mask


bytes_equal, bytes_above = _bytes_matching("=="), _bytes_matching(">")
"""`mask(text, at, byte)` has bit i set if `text[at + i]` compares so with the byte."""


@intrinsic
def byte_at(_: Any, text: Any, at: Any) -> Any:
    """`text[at]`, without the test for a negative index."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> ir.Value:
        byte = builder.load(address(context, builder, signature.args, values))
        return builder.zext(byte, ir.IntType(64))

    return types.int64(text, at), emit


@intrinsic
def _eight_bytes(_: Any, text: Any, at: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> ir.Value:
        window = builder.load(address(context, builder, signature.args, values, 8), align=1)
        return builder.bitcast(window, ir.IntType(64))

    return types.uint64(text, at), emit


@intrinsic
def _fma(_: Any, x: Any, y: Any, z: Any) -> Any:
    return types.float64(*[types.float64] * 3), lambda _, builder, __, v: builder.fma(*v)


@jit
def line_end(text: np.ndarray, at: int) -> int:
    """The position of the next newline."""
    while not bytes_equal(text, at, NEWLINE):
        at += WINDOW
    return at + lowest_bit(bytes_equal(text, at, NEWLINE))


@jit
def skip_blanks(text: np.ndarray, at: int) -> int:
    """The position of the next word, or of the newline if that comes first."""
    while True:
        found = bytes_above(text, at, SPACE) | bytes_equal(text, at, NEWLINE)
        if found:
            return at + lowest_bit(found)
        at += WINDOW


@jit
def word_end(text: np.ndarray, at: int) -> int:
    while not ~bytes_above(text, at, SPACE):
        at += WINDOW
    return at + lowest_bit(~bytes_above(text, at, SPACE))


@jit
def packed_word(text: np.ndarray, start: int, end: int) -> Int:
    """A word of one to seven bytes as a little-endian integer. Longer ones give −1."""
    length = min(end - start, 7)
    return np.int64(_eight_bytes(text, start)) & ((1 << 8 * length) - 1) if end - start < 8 else -1


@jit
def is_digit(byte: int) -> bool:
    return _ZERO <= byte <= _ZERO + 9


@jit
def _some_digits(text: np.ndarray, at: int) -> tuple[Int, int]:
    """The value and the number of the up to eight digits at `at`, with no branch on either."""
    digits = _eight_bytes(text, at) ^ np.uint64(0x3030303030303030)
    others = (digits | (digits + np.uint64(0x7676767676767676))) & np.uint64(0x8080808080808080)
    count = lowest_bit(np.int64(others)) >> 3
    half_shift = np.uint64(32 - 4 * count)
    digits = digits << half_shift << half_shift
    # Each multiplication joins neighbouring groups of digits into groups twice as long.
    digits = (digits * np.uint64(10 << 8 | 1) >> np.uint64(8)) & np.uint64(0x00FF00FF00FF00FF)
    digits = (digits * np.uint64(100 << 16 | 1) >> np.uint64(16)) & np.uint64(0x0000FFFF0000FFFF)
    return np.int64(digits * np.uint64(10000 << 32 | 1) >> np.uint64(32)), count


@jit
def _general_number(text: np.ndarray, at: int) -> tuple[float, int]:
    """An unsigned decimal of any length, as mantissa × 10^exponent in double-double arithmetic."""
    mantissa, exponent, digits, fraction = 0, 0, 0, False
    tail, tail_weight = 0.0, 1.0  # the digits that no longer fit the mantissa
    byte = byte_at(text, at)
    while is_digit(byte) or (byte == _POINT and not fraction):
        if byte == _POINT:
            fraction = True
        elif mantissa < 10**17:
            mantissa, exponent = mantissa * 10 + (byte - _ZERO), exponent - fraction
        else:
            tail_weight *= 0.1
            tail, exponent = tail + tail_weight * (byte - _ZERO), exponent + (not fraction)
        digits += byte != _POINT
        at, byte = at + 1, byte_at(text, at + 1)
    if not digits:
        return math.nan, -1
    mathematica = byte == _STAR and byte_at(text, at + 1) == _CARET
    if mathematica or byte | _LOWER_CASE == _E or byte | _LOWER_CASE == _D:
        at += 1 + mathematica
        sign = byte_at(text, at)
        at += sign in (_MINUS, _PLUS)
        stated, digits = _some_digits(text, at)
        if not digits:
            return math.nan, -1
        exponent, at = exponent + (-stated if sign == _MINUS else stated), at + digits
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
    at += (sign == _MINUS) | (sign == _PLUS)
    factor = 1.0 - 2.0 * (sign == _MINUS)
    whole, digits = _some_digits(text, at)
    if byte_at(text, at + digits) == _POINT:
        end = at + digits + 1
        decimals, count = _some_digits(text, end)
        mantissa = whole * _TENS[np.uint64(count)] + decimals
        if count == 8:
            decimals, more = _some_digits(text, end + 8)
            mantissa, count = mantissa * _TENS[np.uint64(more)] + decimals, 8 + more
        # Up to 15 digits and their power of ten are both exact, so one division rounds correctly.
        if 0 < digits + count <= 15 and byte_at(text, end + count) <= SPACE:
            return mantissa / (factor * _POWERS[np.uint64(_MAX_EXPONENT + count), 0]), end + count
    value, end = _general_number(text, at)
    return factor * value, end
