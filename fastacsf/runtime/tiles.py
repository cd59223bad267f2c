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
    _: Any, lefts: Any, left_rows: Any, rights: Any, right_rows: Any, start: Any, stop: Any
) -> Any:
    """The vector, by i and then j, of Σ left[left_rows[i], t] × right[right_rows[j], t].

    The sum runs over the pairs of matrices in the tuples `lefts` and `rights`, and over t from
    `start` to `stop`. It reads finite values a few places beyond. The row lists are fields of a
    record, with a power of two for length, and one has at least four entries.

    A register holds a few consecutive t of *every* row of the shorter list. Compared with one row
    per register, a short sum wastes fewer lanes, and far fewer are left to add up at the end.
    """
    dtype, counts = lefts[0].dtype, (left_rows.shape[0], right_rows.shape[0])
    packed, repeated = sorted(counts)
    step, long_side = min(native(dtype).width // packed, repeated), int(counts[0] < counts[1])

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> ir.Value:
        kinds, index = signature.args, types.UniTuple(types.intp, 2)

        def row_starts(side: int, term: int) -> list[ir.Value]:
            matrix, kind = builder.extract_value(values[2 * side], term), kinds[2 * side][term]
            rows, starts = (kinds[2 * side + 1], types.intp), []
            for i in range(counts[side]):
                row = builder.load(
                    address(context, builder, rows, (values[2 * side + 1], first.type(i)))
                )
                row = context.cast(builder, row, rows[0].dtype, types.intp)
                ends = (
                    cgutils.pack_array(builder, [row, t])
                    for t in (first.type(0), builder.add(last, last.type(step)))
                )
                # The far end is addressed only so that bounds checking sees it.
                begin, _ = (address(context, builder, (kind, index), (matrix, end)) for end in ends)
                starts.append(begin)
            return starts

        def load(row: ir.Value, at: ir.Value) -> Lanes:
            kind = context.get_value_type(Vector(dtype, step)).as_pointer()
            return Lanes(
                builder, builder.load(builder.bitcast(builder.gep(row, [at]), kind), align=1)
            )

        first, last = (context.cast(builder, values[i], kinds[i], types.intp) for i in (4, 5))
        terms = [
            (row_starts(long_side, t), row_starts(1 - long_side, t)) for t in range(len(lefts))
        ]
        zero = context.get_constant_null(Vector(dtype, packed * step))
        slots = [cgutils.alloca_once_value(builder, zero) for _ in range(repeated)]
        with cgutils.for_range_slice(builder, first, last, first.type(step)) as (at, _):
            limit = splat(
                builder, context.cast(builder, builder.sub(last, at), types.intp, dtype), step
            )
            inside = _join([lane_numbers(limit)] * packed) < _join([limit] * packed)
            for long, short in terms:
                factors = where(inside, _join([load(row, at) for row in short]), 0)
                for slot, row in zip(slots, long, strict=True):
                    total = factors.wrap(builder.load(slot)) + factors * _join(
                        [load(row, at)] * packed
                    )
                    builder.store(total.value, slot)
        sums = _sum_steps([Lanes(builder, builder.load(slot)) for slot in slots], step)
        if long_side:
            sums = sums.shuffle(
                sums, [j * packed + i for i in range(packed) for j in range(repeated)]
            )
        return sums.value

    return Vector(dtype, packed * repeated)(lefts, left_rows, rights, right_rows, start, stop), emit
