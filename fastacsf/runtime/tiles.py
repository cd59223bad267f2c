"""A small matrix product that stays in registers and is cheap even when its sums are short."""

import math
from collections.abc import Sequence
from itertools import product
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
    """The vector, by i and then j, of Σ left[left_rows[0] + i, t] × right[right_rows[0] + j, t].

    The sum runs over the pairs of matrices in the tuples `lefts` and `rights`, and over t from
    `start` to `stop`. It reads finite values a few places beyond. The row lists are fields of a
    record, and one has at least three entries.

    A register holds a few consecutive t of *every* row of the shorter list. Compared with one row
    per register, a short sum wastes fewer lanes, and far fewer are left to add up at the end.
    """
    dtype, counts = lefts[0].dtype, (left_rows.shape[0], right_rows.shape[0])
    sides = [1 << (count - 1).bit_length() for count in counts]
    packed, repeated = sorted(sides)
    step, long_side = min(native(dtype).width // packed, repeated), int(sides[0] < sides[1])

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> ir.Value:
        kinds, index = signature.args, types.UniTuple(types.intp, 2)
        first, last = (context.cast(builder, values[i], kinds[i], types.intp) for i in (4, 5))

        def top_row(side: int) -> ir.Value:
            rows, where = kinds[2 * side + 1], (values[2 * side + 1], first.type(0))
            row = builder.load(address(context, builder, (rows, types.intp), where))
            return context.cast(builder, row, rows.dtype, types.intp)

        tops = top_row(0), top_row(1)

        def load(side: int, term: int, i: int, at: ir.Value) -> Lanes:
            cell = cgutils.pack_array(
                builder, [builder.add(tops[side], at.type(min(i, counts[side] - 1))), at]
            )
            matrix, kind = builder.extract_value(values[2 * side], term), kinds[2 * side][term]
            run = address(context, builder, (kind, index), (matrix, cell), step)
            return Lanes(builder, builder.load(run, align=1))

        length = context.cast(builder, builder.sub(last, first), types.intp, dtype)
        limit = splat(builder, length, step)
        left_over = _join([limit - lane_numbers(limit)] * packed)
        counter = cgutils.alloca_once_value(builder, left_over.value)
        slots = [
            cgutils.alloca_once_value(builder, left_over.like(0).value) for _ in range(repeated)
        ]
        with cgutils.for_range_slice(builder, first, last, first.type(step)) as (at, _):
            left_over = Lanes(builder, builder.load(counter))
            builder.store((left_over - step).value, counter)
            for term in range(len(lefts)):
                short = _join([load(1 - long_side, term, i, at) for i in range(packed)])
                factors = where(left_over > 0, short, 0)
                for i, slot in enumerate(slots):
                    products = factors * _join([load(long_side, term, i, at)] * packed)
                    builder.store((factors.wrap(builder.load(slot)) + products).value, slot)
        sums = _sum_steps([Lanes(builder, builder.load(slot)) for slot in slots], step)
        cells = product(*map(range, counts))
        order = [cell[long_side] * packed + cell[1 - long_side] for cell in cells]
        return sums.shuffle(sums, order).value

    return Vector(dtype, math.prod(counts))(lefts, left_rows, rights, right_rows, start, stop), emit
