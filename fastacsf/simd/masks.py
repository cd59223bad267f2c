"""Counting and listing the true lanes of a comparison, and keeping only those."""

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from ..runtime.internals import (
    Context,
    Kind,
    Lowering,
    Signature,
    Typing,
    Values,
    cgutils,
)
from ..runtime.jit import jit
from ..runtime.pointers import address
from .lanes import INT32, Lanes, call_llvm, splat
from .vectors import VECTOR_BYTES, Vec

_WORDS = ir.VectorType(ir.FloatType(), 8)

# For each 8-bit mask, the positions of its set bits, packed to the front.
_MASK_BITS = np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1, bitorder="little")
_SET_LANES = np.argsort(~_MASK_BITS, kind="stable").astype(np.uint8)


def _set_lanes(builder: ir.IRBuilder, mask: ir.Value) -> tuple[ir.Value, ir.Value]:
    """For a mask of at most eight lanes: eight 32-bit positions, and how many of them count."""
    name = "fastacsf.set_lanes"
    table = builder.module.globals.get(name) or cgutils.global_constant(
        builder.module, name, cgutils.make_bytearray(_SET_LANES.tobytes()), "linkonce_odr"
    )
    rows = builder.bitcast(table, ir.VectorType(cgutils.int8_t, 8).as_pointer())
    bits = builder.zext(builder.bitcast(mask, ir.IntType(mask.type.count)), cgutils.intp_t)
    positions = builder.load(builder.gep(rows, [bits]), align=1)
    return builder.zext(positions, ir.VectorType(INT32, 8)), builder.ctpop(bits)


@intrinsic
def append_lanes(_: Typing, indices: Kind, count: Kind, mask: Kind, start: Kind) -> Lowering:
    """Append `start + lane` for each true lane to `indices[:count]`, and return the new count.

    The array holds 32-bit integers, and needs a vector's width of room beyond the last one kept.
    """

    def emit(
        context: Context, builder: ir.IRBuilder, signature: Signature, values: Values
    ) -> ir.Value:
        total = context.cast(builder, values[1], count, types.intp)
        first = context.cast(builder, values[3], start, indices.dtype)
        flags, step = Lanes(builder, values[2]), min(8, mask.width)
        for at in range(0, mask.width, step):
            positions, found = _set_lanes(builder, flags.shuffle(flags, range(at, at + step)).value)
            offset = splat(builder, builder.add(first, INT32(at)), 8).value
            pointer = address(context, builder, (indices, types.intp), (values[0], total), 8)
            builder.store(builder.add(positions, offset), pointer, align=1)
            total = builder.add(total, found)
        return total

    return types.intp(indices, count, mask, start), emit


@intrinsic
def compress(_: Typing, vector: Kind, mask: Kind) -> Lowering:
    """The lanes where the mask is true, moved to the front. The others hold any of its values."""

    def emit(
        context: Context, builder: ir.IRBuilder, signature: Signature, values: Values
    ) -> ir.Value:
        if VECTOR_BYTES == 64:  # only there does LLVM's own become one instruction
            name = f"experimental.vector.compress.v{vector.width}f{vector.element.bitwidth}"
            return call_llvm(builder, name, values[0].type, *values, values[0])
        # AVX2 permutes by 32-bit words, so a float64 lane moves as two.
        flags, words = Lanes(builder, values[1]), builder.bitcast(values[0], _WORDS)
        by_word = flags.shuffle(flags, [i * vector.width // 8 for i in range(8)])
        positions, result = _set_lanes(builder, by_word.value)[0], words
        for i in map(INT32, range(8)):
            taken = builder.extract_element(words, builder.extract_element(positions, i))
            result = builder.insert_element(result, taken, i)
        return builder.bitcast(result, values[0].type)

    return vector(vector, mask), emit


@intrinsic
def bits_of(_: Typing, mask: Kind) -> Lowering:
    """The mask as a whole number, with lane 0 in the lowest bit."""

    def emit(
        context: Context, builder: ir.IRBuilder, signature: Signature, values: Values
    ) -> ir.Value:
        return builder.zext(builder.bitcast(values[0], ir.IntType(mask.width)), cgutils.intp_t)

    return types.intp(mask), emit


@intrinsic
def count_bits(_: Typing, bits: Kind) -> Lowering:
    return types.int64(types.int64), lambda _, builder, __, values: builder.ctpop(values[0])


@intrinsic
def lowest_bit(_: Typing, bits: Kind) -> Lowering:
    """The position of the lowest set bit, or 64."""
    return types.int64(types.int64), lambda _, builder, __, v: builder.cttz(v[0], cgutils.false_bit)


@jit
def count_true(mask: Vec) -> int:
    return count_bits(bits_of(mask))
