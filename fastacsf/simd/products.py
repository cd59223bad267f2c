"""Small matrix products that stay in registers and are cheap even when their sums are short."""

import math
from collections.abc import Sequence
from itertools import product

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
from ..runtime.pointers import address
from .lanes import Lanes, splat
from .maths import where
from .memory import native
from .vectors import Vec, Vector, lane_numbers, traced


def rounded_up(lanes: int) -> int:
    """To a power of two. LLVM handles a vector of any other width one lane at a time."""
    return 1 << (lanes - 1).bit_length()


def _reordered(vector: Lanes, order: list[int]) -> ir.Value:
    return vector.shuffle(vector, order + order[: rounded_up(len(order)) - len(order)]).value


def _join(vectors: Sequence[Lanes]) -> Lanes:
    while len(vectors) > 1:
        pairs = zip(vectors[::2], vectors[1::2], strict=True)
        vectors = [low.shuffle(high, range(2 * low.width)) for low, high in pairs]
    return vectors[0]


def _entry(
    context: Context, builder: ir.IRBuilder, kind: Kind, indices: ir.Value, at: ir.Value
) -> ir.Value:
    index = builder.load(address(context, builder, (kind, types.intp), (indices, at)))
    return context.cast(builder, index, kind.dtype, types.intp)


def _run(
    context: Context, builder: ir.IRBuilder, kind: Kind, matrix: ir.Value, cell: Values, width: int
) -> Lanes:
    """The `width` entries of a matrix from a cell on."""
    kinds, index = (kind, types.UniTuple(types.intp, 2)), cgutils.pack_array(builder, cell)
    pointer = address(context, builder, kinds, (matrix, index), width)
    return Lanes(builder, builder.load(pointer, align=1))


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


@traced
def lane_sums(vectors: tuple[Vec, ...]) -> Vec:
    """Each vector's sum, in a lane of its own. Their number is a multiple of their width."""
    return _sum_steps(list(vectors), vectors[0].width)


@intrinsic
def row_products(
    _: Typing, lefts: Kind, left_rows: Kind, rights: Kind, right_rows: Kind, start: Kind, stop: Kind
) -> Lowering:
    """The vector, by i and then j, of Σ left[left_rows[0] + i, t] × right[right_rows[0] + j, t].

    The sum runs over the pairs of matrices in the tuples `lefts` and `rights`, and over t from
    `start` to `stop`. It reads finite values a few places beyond. The row lists are fields of a
    record, and one has at least three entries. Lanes that round up the width hold finite values.

    A register holds a few consecutive t of *every* row of the shorter list. Compared with one row
    per register, a short sum wastes fewer lanes, and far fewer are left to add up at the end.
    """
    dtype, counts = lefts[0].dtype, (left_rows.shape[0], right_rows.shape[0])
    kinds = lefts, left_rows, rights, right_rows, start, stop
    sides = list(map(rounded_up, counts))
    packed, repeated = sorted(sides)
    step, long_side = min(native(dtype).width // packed, repeated), int(sides[0] < sides[1])

    def emit(
        context: Context, builder: ir.IRBuilder, signature: Signature, values: Values
    ) -> ir.Value:
        first, last = (context.cast(builder, values[i], kinds[i], types.intp) for i in (4, 5))
        tops = [_entry(context, builder, kinds[i], values[i], first.type(0)) for i in (1, 3)]

        def load(side: int, term: int, i: int, at: ir.Value) -> Lanes:
            row = builder.add(tops[side], at.type(min(i, counts[side] - 1)))
            matrix, kind = builder.extract_value(values[2 * side], term), kinds[2 * side][term]
            return _run(context, builder, kind, matrix, [row, at], step)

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
        return _reordered(sums, order)

    return Vector(dtype, rounded_up(math.prod(counts)))(*kinds), emit


@intrinsic
def paired_products(
    _: Typing,
    table: Kind,
    columns: Kind,
    pairs: Kind,
    right: Kind,
    rows: Kind,
    start: Kind,
    stop: Kind,
) -> Lowering:
    """Like `row_products`, where left[i, t] is table[pairs[0][t], i] × table[pairs[1][t], i].

    A register holds all i of one t, so no lane is wasted and none is left to add up.
    """
    height, width = columns.shape[0], rows.shape[0]
    kinds = table, columns, pairs, right, rows, start, stop

    def emit(
        context: Context, builder: ir.IRBuilder, signature: Signature, values: Values
    ) -> ir.Value:
        first, last = (context.cast(builder, values[i], kinds[i], types.intp) for i in (5, 6))
        column, top = (_entry(context, builder, kinds[i], values[i], first.type(0)) for i in (1, 4))
        zeros = context.get_constant_null(Vector(table.dtype, height))
        slots = [cgutils.alloca_once_value(builder, zeros) for _ in range(width)]

        def member(indices: ir.Value, at: ir.Value) -> Lanes:
            row = _entry(context, builder, pairs[0], indices, at)
            return _run(context, builder, table, values[0], [row, column], height)

        with cgutils.for_range_slice(builder, first, last, first.type(1)) as (at, _):
            one, other = (member(each, at) for each in cgutils.unpack_tuple(builder, values[2]))
            left = one * other
            for j, slot in enumerate(slots):
                cell = [builder.add(top, at.type(j)), at]
                factor = _run(context, builder, right, values[3], cell, 1)
                products = left * factor.shuffle(factor, [0] * height)
                builder.store((left.wrap(builder.load(slot)) + products).value, slot)
        padded = slots + slots[: rounded_up(width) - width]
        sums = _join([Lanes(builder, builder.load(slot)) for slot in padded])
        return _reordered(sums, [j * height + i for i in range(height) for j in range(width)])

    return Vector(table.dtype, rounded_up(height * width))(*kinds), emit
