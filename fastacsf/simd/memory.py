"""Moving SIMD vectors between registers and arrays. `NUMBA_BOUNDSCHECK=1` checks these too.

An `index` is a number, or a tuple for several dimensions. A `table` is an array, or a nested
tuple of arrays that are all read at the same index.
"""

from collections.abc import Callable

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
from ..runtime.jit import Step
from ..runtime.pointers import address
from .lanes import INT32, call_llvm, splat
from .vectors import VECTOR_BYTES, Vector

WIDE = 16
"""Lanes for long formulas and long lists: a register or more on every processor."""

LONG = 4
"""Registers in a long vector, over which the branches of a table-driven loop are spread."""


def native(element: types.Type) -> Vector:
    return Vector(element, 8 * VECTOR_BYTES // element.bitwidth)


def _read_table(
    table: Kind, index: Kind, result_of: Callable[[Kind], Kind], *unused: Kind
) -> Lowering:
    def result_type(kind: Kind) -> Kind:
        if isinstance(kind, types.Array):
            return result_of(kind.dtype)
        return types.BaseTuple.from_types(
            list(map(result_type, kind)), getattr(kind, "instance_class", None)
        )

    def emit(
        context: Context, builder: ir.IRBuilder, signature: Signature, values: Values
    ) -> ir.Value:
        def read(kind: Kind, value: ir.Value) -> ir.Value:
            if isinstance(kind, types.Array):
                width = getattr(result_type(kind), "width", 0)
                pointer = address(context, builder, (kind, index), (value, values[1]), width)
                return builder.load(pointer, align=1)
            members = [read(t, builder.extract_value(value, i)) for i, t in enumerate(kind)]
            return context.make_tuple(builder, result_type(kind), members)

        return read(table, values[0])

    return result_type(table)(table, index, *unused), emit


@intrinsic
def load(_: Typing, table: Kind, index: Kind) -> Lowering:
    """The vector that starts at `table[index]`."""
    return _read_table(table, index, native)


@intrinsic
def load_wide(_: Typing, table: Kind, index: Kind) -> Lowering:
    """Like `load`, but of `WIDE` lanes. In a long formula, several registers' work overlaps."""
    return _read_table(table, index, lambda element: Vector(element, WIDE))


@intrinsic
def load_long(_: Typing, table: Kind, index: Kind) -> Lowering:
    """Like `load`, but of `LONG` times as many lanes."""
    return _read_table(table, index, lambda element: Vector(element, LONG * native(element).width))


@intrinsic
def load_like(_: Typing, table: Kind, index: Kind, like: Kind) -> Lowering:
    """Like `load`, but of as many lanes as the vector `like` has."""
    return _read_table(table, index, lambda element: Vector(element, like.width), like)


@intrinsic
def pick(_: Typing, table: Kind, index: Kind) -> Lowering:
    """The one entry `table[index]`."""
    return _read_table(table, index, lambda element: element)


def scalar_loader(count: int) -> Step:
    """`scalar_loader(n)(array, index)` gives the n entries from there on, as a tuple."""

    @intrinsic
    def load_scalars(_: Typing, array: Kind, index: Kind) -> Lowering:
        def emit(
            context: Context, builder: ir.IRBuilder, signature: Signature, values: Values
        ) -> ir.Value:
            run = address(context, builder, signature.args, values, count)
            first = builder.bitcast(run, context.get_data_type(array.dtype).as_pointer())
            entries = [builder.load(cgutils.gep(builder, first, i)) for i in range(count)]
            return context.make_tuple(builder, signature.return_type, entries)

        return types.UniTuple(array.dtype, count)(array, index), emit

    return load_scalars


@intrinsic
def broadcast(_: Typing, like: Kind, number: Kind) -> Lowering:
    """`number` in every lane of a vector of the array `like`'s dtype."""
    vector = native(like.dtype)

    def emit(
        context: Context, builder: ir.IRBuilder, signature: Signature, values: Values
    ) -> ir.Value:
        scalar = context.cast(builder, values[1], number, vector.element)
        return splat(builder, scalar, vector.width).value

    return vector(like, number), emit


@intrinsic
def zeros_for(_: Typing, like: Kind, field: Kind) -> Lowering:
    """Zeros of the array `like`'s dtype, one for each entry of a record's field."""
    vector = Vector(like.dtype, field.shape[0])
    return vector(like, field), lambda context, *_: context.get_constant_null(vector)


@intrinsic
def width(_: Typing, like: Kind) -> Lowering:
    """The number of lanes that `load` takes from the array `like`."""
    return types.intp(like), lambda *_: cgutils.intp_t(native(like.dtype).width)


def _convert(
    context: Context, builder: ir.IRBuilder, value: ir.Value, vector: Kind, element: Kind
) -> ir.Value:
    if element == vector.element:
        return value
    cast = builder.fptrunc if element.bitwidth < vector.element.bitwidth else builder.fpext
    return cast(value, context.get_value_type(Vector(element, vector.width)))


@intrinsic
def converted(_: Typing, vector: Kind, like: Kind) -> Lowering:
    """A vector of floats in the array `like`'s dtype."""

    def emit(
        context: Context, builder: ir.IRBuilder, signature: Signature, values: Values
    ) -> ir.Value:
        return _convert(context, builder, values[0], vector, like.dtype)

    return Vector(like.dtype, vector.width)(vector, like), emit


def _write(array: Kind, index: Kind, vector: Kind, add: bool) -> Lowering:
    def emit(context: Context, builder: ir.IRBuilder, signature: Signature, values: Values) -> None:
        pointer = address(context, builder, signature.args, values, vector.width)
        value = _convert(context, builder, values[2], vector, array.dtype)
        if add:
            value = builder.fadd(builder.load(pointer, align=1), value)
        builder.store(value, pointer, align=1)

    return types.none(array, index, vector), emit


@intrinsic
def store(_: Typing, array: Kind, index: Kind, vector: Kind) -> Lowering:
    """Write a vector from `array[index]` on, converted to the array's dtype."""
    return _write(array, index, vector, add=False)


@intrinsic
def add_to(_: Typing, array: Kind, index: Kind, vector: Kind) -> Lowering:
    """Add a vector to the elements from `array[index]` on."""
    return _write(array, index, vector, add=True)


@intrinsic
def gather(_: Typing, array: Kind, indices: Kind, start: Kind, like: Kind) -> Lowering:
    """`array[indices[start + lane]]`, for each lane of the vector `like`."""
    vector = Vector(array.dtype, like.width)

    def emit(
        context: Context, builder: ir.IRBuilder, signature: Signature, values: Values
    ) -> ir.Value:
        result = context.get_constant_undef(vector)
        first = context.cast(builder, values[2], start, types.intp)
        for i in range(vector.width):
            at = (values[1], builder.add(first, first.type(i)))
            index = builder.load(address(context, builder, (indices, types.intp), at))
            pointer = address(context, builder, (array, indices.dtype), (values[0], index))
            result = builder.insert_element(result, builder.load(pointer), INT32(i))
        return result

    return vector(array, indices, start, like), emit


@intrinsic
def prefetch(_: Typing, array: Kind, index: Kind) -> Lowering:
    """Start to bring in the cache line of an element that is about to be written."""

    def emit(context: Context, builder: ir.IRBuilder, signature: Signature, values: Values) -> None:
        line = builder.bitcast(address(context, builder, signature.args, values), cgutils.voidptr_t)
        for_writing, keep_close, is_data = INT32(1), INT32(3), INT32(1)
        call_llvm(builder, "prefetch.p0", ir.VoidType(), line, for_writing, keep_close, is_data)

    return types.none(array, index), emit


@intrinsic
def all_lanes(_: Typing, vector: Kind) -> Lowering:
    """The vector on the stack, for indexing in a loop, where `lane` would copy it each time."""

    def emit(
        context: Context, builder: ir.IRBuilder, signature: Signature, values: Values
    ) -> ir.Value:
        copy = cgutils.alloca_once(builder, values[0].type)
        builder.store(values[0], copy)
        return builder.bitcast(copy, values[0].type.element.as_pointer())

    return types.CPointer(vector.element)(vector), emit


@intrinsic
def lane(_: Typing, vector: Kind, index: Kind) -> Lowering:
    """One number out of a vector."""
    return vector.element(vector, index), lambda _, builder, __, v: builder.extract_element(*v)
