"""Addresses of array elements, and the one atomic operation that threads share work by."""

from collections.abc import Sequence

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from .internals import Context, Kind, Lowering, Signature, Typing, Values, cgutils


def address(
    context: Context, builder: ir.IRBuilder, kinds: Sequence[Kind], values: Values, width: int = 0
) -> ir.Value:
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


@intrinsic
def fetch_add(_: Typing, counters: Kind, index: Kind, amount: Kind) -> Lowering:
    """Add to `counters[index]` atomically, and return its earlier value."""

    def emit(
        context: Context, builder: ir.IRBuilder, signature: Signature, values: Values
    ) -> ir.Value:
        step = context.cast(builder, values[2], amount, counters.dtype)
        pointer = address(context, builder, signature.args, values)
        return builder.atomic_rmw("add", pointer, step, "monotonic")

    return counters.dtype(counters, index, amount), emit
