"""Reading raw bytes in compiled loops: lines and words, several bytes at a time.

A text is a uint8 array that ends in at least `PADDING` newlines, so no scan needs a length check.
"""

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from ...runtime.internals import Context, Kind, Lowering, Signature, Typing, Values
from ...runtime.jit import Int, Step, jit
from ...runtime.pointers import address
from ...simd.lanes import splat
from ...simd.masks import lowest_bit

PADDING = 128
WINDOW = 64
NEWLINE, SPACE = b"\n "


def _bytes_matching(comparison: str) -> Step:
    @intrinsic
    def mask(_: Typing, text: Kind, at: Kind, byte: Kind) -> Lowering:
        def emit(
            context: Context, builder: ir.IRBuilder, signature: Signature, values: Values
        ) -> ir.Value:
            pointer = address(context, builder, signature.args, values, WINDOW)
            wanted = splat(builder, context.cast(builder, values[2], byte, types.uint8), WINDOW)
            flags = builder.icmp_unsigned(comparison, builder.load(pointer, align=1), wanted.value)
            return builder.bitcast(flags, ir.IntType(WINDOW))

        return types.int64(text, at, byte), emit

    return mask


bytes_equal, bytes_above = _bytes_matching("=="), _bytes_matching(">")
"""`mask(text, at, byte)` has bit i set if `text[at + i]` compares so with the byte."""


@intrinsic
def byte_at(_: Typing, text: Kind, at: Kind) -> Lowering:
    """`text[at]`, without the test for a negative index."""

    def emit(
        context: Context, builder: ir.IRBuilder, signature: Signature, values: Values
    ) -> ir.Value:
        byte = builder.load(address(context, builder, signature.args, values))
        return builder.zext(byte, ir.IntType(64))

    return types.int64(text, at), emit


@intrinsic
def _eight_bytes(_: Typing, text: Kind, at: Kind) -> Lowering:
    def emit(
        context: Context, builder: ir.IRBuilder, signature: Signature, values: Values
    ) -> ir.Value:
        window = builder.load(address(context, builder, signature.args, values, 8), align=1)
        return builder.bitcast(window, ir.IntType(64))

    return types.uint64(text, at), emit


@jit
def line_end(text: np.ndarray, at: int) -> int:
    """The position of the next newline."""
    while not bytes_equal(text, at, NEWLINE):
        at += WINDOW
    return at + lowest_bit(bytes_equal(text, at, NEWLINE))


@jit
def skip_blanks(text: np.ndarray, at: int) -> int:
    """The position of the next word, or of the newline if that comes first."""
    if byte_at(text, at) > SPACE:
        return at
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
