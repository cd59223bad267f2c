"""A small matrix product that stays in registers and is cheap even when its sums are short."""

from collections.abc import Sequence
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from .lanes import Lanes, splat
from .maths import where
from .memory import address, native
from .simd import Vector, lane_numbers


def _join(vectors: Sequence[Lanes]) -> Lanes:
    while len(vectors) > 1:
        pairs = zip(vectors[::2], vectors[1::2], strict=True)
        vectors = [low.shuffle(high, range(2 * low.width)) for low, high in pairs]
    return vectors[0]


def _sum_steps(sums: list[Lanes], step: int) -> Lanes:
    """Add up each run of `step` lanes, merging two vectors per round to share the shuffles."""
    origin = [[(i, lane // step) for lane in range(sums[0].width)] for i in range(len(sums))]
    for distance in (1 << bit for bit in range(step.bit_length() - 1)):
        width = sums[0].width
        low = [lane if not lane & distance else lane - distance + width for lane in range(width)]
        high = [lane + distance for lane in low]
        pairs = zip(sums[::2], sums[1::2], strict=True)
        sums = [first.shuffle(second, low) + first.shuffle(second, high) for first, second in pairs]
        origin = [
            [(first + second)[lane] for lane in low]
            for first, second in zip(origin[::2], origin[1::2], strict=True)
        ]
    cells = [cell for vector in origin for cell in vector]
    joined = _join(sums)
    return joined.shuffle(joined, sorted(range(len(cells)), key=cells.__getitem__))


@intrinsic
def row_products(
    _: Any, left: Any, left_rows: Any, right: Any, right_rows: Any, start: Any, stop: Any
) -> Any:
    """The vector, by i and then j, of Σ left[left_rows[i], t] × right[right_rows[j], t].

    The sum runs from `start` to `stop`, and reads finite values a few places beyond. The row lists
    are fields of a record, with a power of two for length, and one has at least four entries.

    A register holds a few consecutive t of *every* row of the shorter list. Compared with one row
    per register, a short sum wastes fewer lanes, and far fewer are left to add up at the end.
    """
    counts = left_rows.shape[0], right_rows.shape[0]
    packed, repeated = sorted(counts)
    step = min(native(left.dtype).width // packed, repeated)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> ir.Value:
        kinds, index = signature.args, types.UniTuple(types.intp, 2)

        def loader(side: int, i: int) -> Any:
            entry = (values[side + 1], cgutils.intp_t(i))
            number = builder.load(address(context, builder, (kinds[side + 1], types.intp), entry))
            row = context.cast(builder, number, kinds[side + 1].dtype, types.intp)

            def load(at: ir.Value) -> Lanes:
                place = (values[side], context.make_tuple(builder, index, [row, at]))
                pointer = address(context, builder, (kinds[side], index), place, step)
                return Lanes(builder, builder.load(pointer, align=1))

            return load

        sides = [[loader(2 * side, i) for i in range(counts[side])] for side in (0, 1)]
        long, short = sides if counts[0] >= counts[1] else sides[::-1]
        zero = context.get_constant_null(Vector(left.dtype, packed * step))
        slots = [cgutils.alloca_once_value(builder, zero) for _ in long]
        first, last = (context.cast(builder, values[i], kinds[i], types.intp) for i in (4, 5))
        with cgutils.for_range_slice(builder, first, last, first.type(step)) as (at, _):
            remaining = context.cast(builder, builder.sub(last, at), types.intp, left.dtype)
            limit = splat(builder, remaining, step)
            inside = _join([lane_numbers(limit)] * packed) < _join([limit] * packed)
            factors = where(inside, _join([load(at) for load in short]), 0)
            for slot, load in zip(slots, long, strict=True):
                total = factors.wrap(builder.load(slot)) + factors * _join([load(at)] * packed)
                builder.store(total.value, slot)
        sums = _sum_steps([Lanes(builder, builder.load(slot)) for slot in slots], step)
        if long is sides[1]:
            sums = sums.shuffle(
                sums, [j * packed + i for i in range(packed) for j in range(repeated)]
            )
        return sums.value

    return Vector(left.dtype, packed * repeated)(
        left, left_rows, right, right_rows, start, stop
    ), emit
