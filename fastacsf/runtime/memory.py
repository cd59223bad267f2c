"""Moving SIMD vectors between registers and arrays. `NUMBA_BOUNDSCHECK=1` checks these too.

An `index` is a number, or a tuple for several dimensions. A `table` is an array, or a nested
tuple of arrays that are all read at the same index.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from .jit import jit
from .lanes import INT32, Lanes, splat
from .simd import VECTOR_BYTES, Vector

WIDE = 16


def native(element: types.Type) -> Vector:
    return Vector(element, 8 * VECTOR_BYTES // element.bitwidth)


def _call(builder: Any, name: str, result: ir.Type, *arguments: ir.Value) -> ir.Value:
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)


def address(context: Any, builder: Any, kinds: Any, values: Any, width: int = 0) -> ir.Value:
    """A pointer to `array[index]`, or to the `width` elements from there."""
    array = context.make_array(kinds[0])(context, builder, values[0])
    several = isinstance(kinds[1], types.BaseTuple)
    raw = cgutils.unpack_tuple(builder, values[1]) if several else [values[1]]
    raw_kinds = kinds[1] if several else [kinds[1]]
    index = [context.cast(builder, v, t, types.intp) for v, t in zip(raw, raw_kinds, strict=True)]

    def pointer_to(at: list[ir.Value]) -> ir.Value:
        checked = context.enable_boundscheck
        return cgutils.get_item_pointer(context, builder, kinds[0], array, at, boundscheck=checked)

    if not width:
        return pointer_to(index)
    pointer_to([*index[:-1], builder.add(index[-1], index[-1].type(width - 1))])
    vector = ir.VectorType(context.get_data_type(kinds[0].dtype), width)
    return builder.bitcast(pointer_to(index), vector.as_pointer())


def _read_table(table: Any, index: Any, result_of: Callable[[Any], Any]) -> Any:
    def result_type(kind: Any) -> Any:
        if isinstance(kind, types.Array):
            return result_of(kind.dtype)
        return types.BaseTuple.from_types(
            list(map(result_type, kind)), getattr(kind, "instance_class", None)
        )

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> ir.Value:
        def read(kind: Any, value: Any) -> ir.Value:
            if isinstance(kind, types.Array):
                width = getattr(result_type(kind), "width", 0)
                pointer = address(context, builder, (kind, index), (value, values[1]), width)
                return builder.load(pointer, align=1)
            members = [read(t, builder.extract_value(value, i)) for i, t in enumerate(kind)]
            return context.make_tuple(builder, result_type(kind), members)

        return read(table, values[0])

    return result_type(table)(table, index), emit


@intrinsic
def load(_: Any, table: Any, index: Any) -> Any:
    """The vector that starts at `table[index]`."""
    return _read_table(table, index, native)


@intrinsic
def load_wide(_: Any, table: Any, index: Any) -> Any:
    """Like `load`, but of `WIDE` lanes. In a long formula, several registers' work overlaps."""
    return _read_table(table, index, lambda element: Vector(element, WIDE))


@intrinsic
def pick(_: Any, table: Any, index: Any) -> Any:
    """The one entry `table[index]`."""
    return _read_table(table, index, lambda element: element)


def scalar_loader(count: int) -> Any:
    """`scalar_loader(n)(array, index)` gives the n entries from there on, as a tuple."""

    @intrinsic
    def load_scalars(_: Any, array: Any, index: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, values: Any) -> ir.Value:
            run = address(context, builder, signature.args, values, count)
            first = builder.bitcast(run, context.get_data_type(array.dtype).as_pointer())
            entries = [builder.load(cgutils.gep(builder, first, i)) for i in range(count)]
            return context.make_tuple(builder, signature.return_type, entries)

        return types.UniTuple(array.dtype, count)(array, index), emit

    return load_scalars


@intrinsic
def broadcast(_: Any, like: Any, number: Any) -> Any:
    """`number` in every lane of a vector of the array `like`'s dtype."""
    vector = native(like.dtype)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> ir.Value:
        scalar = context.cast(builder, values[1], number, vector.element)
        return splat(builder, scalar, vector.width).value

    return vector(like, number), emit


@intrinsic
def width(_: Any, like: Any) -> Any:
    """The number of lanes that `load` takes from the array `like`."""
    return types.intp(like), lambda *_: cgutils.intp_t(native(like.dtype).width)


def _convert(context: Any, builder: Any, value: ir.Value, vector: Any, array: Any) -> ir.Value:
    """A vector in the array's dtype."""
    kind = ir.VectorType(context.get_data_type(array.dtype), vector.width)
    if isinstance(array.dtype, types.Integer):
        return builder.fptosi(value, kind)
    narrower = array.dtype.bitwidth < vector.element.bitwidth
    return (builder.fptrunc if narrower else builder.fpext)(value, kind)


def _write(array: Any, index: Any, vector: Any, add: bool) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        pointer = address(context, builder, signature.args, values, vector.width)
        value = _convert(context, builder, values[2], vector, array)
        if add:
            value = builder.fadd(builder.load(pointer, align=1), value)
        builder.store(value, pointer, align=1)

    return types.none(array, index, vector), emit


@intrinsic
def store(_: Any, array: Any, index: Any, vector: Any) -> Any:
    """Write a vector from `array[index]` on, converted to the array's dtype."""
    return _write(array, index, vector, add=False)


@intrinsic
def add_to(_: Any, array: Any, index: Any, vector: Any) -> Any:
    """Add a vector to the elements from `array[index]` on."""
    return _write(array, index, vector, add=True)


@intrinsic
def add_first(_: Any, array: Any, index: Any, vector: Any, count: Any) -> Any:
    """Like `add_to`, for the first `count` lanes. The memory after them is not touched."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        lanes = context.cast(builder, values[3], count, types.intp)
        with builder.if_else(builder.icmp_signed("==", lanes, lanes.type(vector.width))) as (
            whole,
            part,
        ):
            with whole:  # some processors are slow at masked stores
                _write(array, index, vector, add=True)[1](context, builder, signature, values)
            with part:
                value = _convert(context, builder, values[2], vector, array)
                limit = splat(builder, builder.trunc(lanes, INT32), vector.width).value
                mask = builder.icmp_signed(
                    "<", ir.Constant(limit.type, list(range(vector.width))), limit
                )
                end = builder.add(context.cast(builder, values[1], index, types.intp), lanes)
                address(
                    context,
                    builder,
                    (array, types.intp),
                    (values[0], builder.sub(end, end.type(1))),
                )
                pointer = builder.bitcast(
                    address(context, builder, signature.args, values), value.type.as_pointer()
                )
                kind = f"v{vector.width}f{array.dtype.bitwidth}.p0"
                old = _call(
                    builder, f"llvm.masked.load.{kind}", value.type, pointer, INT32(1), mask, value
                )
                _call(
                    builder,
                    f"llvm.masked.store.{kind}",
                    ir.VoidType(),
                    builder.fadd(old, value),
                    pointer,
                    INT32(1),
                    mask,
                )

    return types.none(array, index, vector, count), emit


@intrinsic
def gather(_: Any, array: Any, indices: Any, start: Any) -> Any:
    """The vector of `array[indices[start + lane]]`."""
    vector = native(array.dtype)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> ir.Value:
        result = context.get_constant_undef(vector)
        first = context.cast(builder, values[2], start, types.intp)
        for i in range(vector.width):
            at = (values[1], builder.add(first, first.type(i)))
            index = builder.load(address(context, builder, (indices, types.intp), at))
            pointer = address(context, builder, (array, indices.dtype), (values[0], index))
            result = builder.insert_element(result, builder.load(pointer), INT32(i))
        return result

    return vector(array, indices, start), emit


# For each 8-bit mask, the positions of its set bits, packed to the front.
_MASK_BITS = np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1, bitorder="little")
_SET_LANES = np.argsort(~_MASK_BITS, kind="stable").astype(np.uint8)


def _set_lanes(builder: Any, mask: ir.Value) -> tuple[ir.Value, ir.Value]:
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
def append_lanes(_: Any, indices: Any, count: Any, mask: Any, start: Any) -> Any:
    """Append `start + lane` for each true lane to `indices[:count]`, and return the new count.

    The array holds 32-bit integers, and needs a vector's width of room beyond the last one kept.
    """

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> ir.Value:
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
def compress(_: Any, vector: Any, mask: Any) -> Any:
    """The lanes where the mask is true, moved to the front. The others hold any of its values."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> ir.Value:
        if VECTOR_BYTES == 64:  # only there does LLVM's own become one instruction
            name = f"llvm.experimental.vector.compress.v{vector.width}f{vector.element.bitwidth}"
            return _call(builder, name, values[0].type, *values, values[0])
        positions, result = _set_lanes(builder, values[1])[0], values[0]
        for i in range(vector.width):
            taken = builder.extract_element(values[0], builder.extract_element(positions, INT32(i)))
            result = builder.insert_element(result, taken, INT32(i))
        return result

    return vector(vector, mask), emit


@intrinsic
def bits_of(_: Any, mask: Any) -> Any:
    """The mask as a whole number, with lane 0 in the lowest bit."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> ir.Value:
        return builder.zext(builder.bitcast(values[0], ir.IntType(mask.width)), cgutils.intp_t)

    return types.intp(mask), emit


@intrinsic
def count_bits(_: Any, bits: Any) -> Any:
    return types.int64(types.int64), lambda _, builder, __, values: builder.ctpop(values[0])


@jit
def count_true(mask: Any) -> int:
    return count_bits(bits_of(mask))


@intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Start to bring in the cache line of an element that is about to be written."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        line = builder.bitcast(address(context, builder, signature.args, values), cgutils.voidptr_t)
        for_writing, keep_close, is_data = INT32(1), INT32(3), INT32(1)
        _call(builder, "llvm.prefetch.p0", ir.VoidType(), line, for_writing, keep_close, is_data)

    return types.none(array, index), emit


@intrinsic
def fetch_add(_: Any, counters: Any, index: Any, amount: Any) -> Any:
    """Add to `counters[index]` atomically, and return its earlier value."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> ir.Value:
        step = context.cast(builder, values[2], amount, counters.dtype)
        pointer = address(context, builder, signature.args, values)
        return builder.atomic_rmw("add", pointer, step, "monotonic")

    return counters.dtype(counters, index, amount), emit


@intrinsic
def lowest_bit(_: Any, bits: Any) -> Any:
    """The position of the lowest set bit, or 64."""
    return types.int64(types.int64), lambda _, builder, __, v: builder.cttz(v[0], cgutils.false_bit)


@intrinsic
def all_lanes(_: Any, vector: Any) -> Any:
    """The vector on the stack, for indexing in a loop, where `lane` would copy it each time."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> ir.Value:
        copy = cgutils.alloca_once(builder, values[0].type)
        builder.store(values[0], copy)
        return builder.bitcast(copy, values[0].type.element.as_pointer())

    return types.CPointer(vector.element)(vector), emit


@intrinsic
def lane(_: Any, vector: Any, index: Any) -> Any:
    """One number out of a vector."""
    return vector.element(vector, index), lambda _, builder, __, v: builder.extract_element(*v)
