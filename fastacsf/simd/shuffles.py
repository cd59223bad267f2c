"""Rearranging lanes: the reverse of `compress`, transposes, and sums into some lanes only."""

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from ..runtime.internals import Context, Kind, Lowering, Signature, Typing, Values, cgutils
from ..runtime.pointers import address
from .lanes import INT32, Lanes, call_llvm, splat
from .memory import native
from .vectors import VECTOR_BYTES


def expanded(builder: ir.IRBuilder, pointer: ir.Value, bits: ir.Value) -> ir.Value:
    """The first numbers of the vector at `pointer`, in the lanes whose bits are set; else zero."""
    kind = pointer.type.pointee
    count, zeros = kind.count, ir.Constant(kind, None)
    flags = builder.trunc(bits, ir.IntType(count))
    mask = builder.bitcast(flags, ir.VectorType(ir.IntType(1), count))
    packed = Lanes(builder, builder.load(pointer, align=1))
    if VECTOR_BYTES == 64:  # only there does LLVM's own become one instruction
        name = f"masked.expandload.v{count}f{8 * packed.dtype.itemsize}"
        first = builder.bitcast(pointer, kind.element.as_pointer())
        return call_llvm(builder, name, kind, first, mask, zeros)

    def shifted(vector: ir.Value, by: int) -> ir.Value:
        nothing = Lanes(builder, ir.Constant(vector.type, None))
        return nothing.shuffle(Lanes(builder, vector), range(count - by, 2 * count - by)).value

    # Each lane takes the number whose place is the count of set bits below it.
    places = shifted(builder.zext(mask, ir.VectorType(INT32, count)), 1)
    for step in range(count.bit_length() - 1):
        places = builder.add(places, shifted(places, 1 << step))
    result = zeros
    for i in map(INT32, range(count)):
        taken = builder.extract_element(packed.value, builder.extract_element(places, i))
        result = builder.insert_element(result, taken, i)
    return builder.select(mask, result, zeros)


def _transposed(rows: list[Lanes]) -> list[Lanes]:
    """Each round swaps one bit of the row's number with the same bit of the lane's."""
    count, rows = len(rows), list(rows)
    for bit in (1 << power for power in range(count.bit_length() - 1)):
        low = [lane - bit + count if lane & bit else lane for lane in range(count)]
        high = [lane + bit for lane in low]
        for row in (row for row in range(count) if not row & bit):
            first, second = rows[row], rows[row + bit]
            rows[row], rows[row + bit] = first.shuffle(second, low), first.shuffle(second, high)
    return rows


@intrinsic
def transposed_products(
    _: Typing, out: Kind, lefts: Kind, left_rows: Kind, rights: Kind, right_rows: Kind, at: Kind
) -> Lowering:
    """out[t, i] = Σ left[left_rows[i], at + t] × right[right_rows[i], at + t].

    The sum runs over the pairs of matrices in the tuples `lefts` and `rights`. Both t and i run
    over the lanes of a vector.
    """
    width, kinds = native(out.dtype).width, (out, lefts, left_rows, rights, right_rows, at)

    def emit(context: Context, builder: ir.IRBuilder, signature: Signature, values: Values) -> None:
        def run(kind: Kind, matrix: ir.Value, *cell: ir.Value) -> ir.Value:
            located = kind, types.UniTuple(types.intp, 2)
            index = cgutils.pack_array(builder, cell)
            return address(context, builder, located, (matrix, index), width)

        def factor(side: int, term: int, i: int) -> Lanes:
            listed = (kinds[side + 1], types.intp), (values[side + 1], cgutils.intp_t(i))
            row = builder.zext(builder.load(address(context, builder, *listed)), cgutils.intp_t)
            matrix = builder.extract_value(values[side], term)
            return Lanes(
                builder, builder.load(run(kinds[side][term], matrix, row, values[5]), align=1)
            )

        sums = []
        for i in range(width):
            first, *others = (factor(1, term, i) * factor(3, term, i) for term in range(len(lefts)))
            sums.append(sum(others, first))
        for t, row in enumerate(_transposed(sums)):
            pointer = run(out, values[0], cgutils.intp_t(t), cgutils.intp_t(0))
            builder.store(row.value, pointer, align=1)

    return types.none(*kinds), emit


@intrinsic
def add_first(_: Typing, array: Kind, index: Kind, vector: Kind, count: Kind) -> Lowering:
    """Like `add_to` for a vector of the array's dtype, but it touches only `count` elements."""
    kinds = array, index, vector, count

    def emit(context: Context, builder: ir.IRBuilder, signature: Signature, values: Values) -> None:
        kind, limit = values[2].type, context.cast(builder, values[3], count, types.int32)
        numbers = ir.Constant(ir.VectorType(INT32, vector.width), list(range(vector.width)))
        mask = builder.icmp_signed("<", numbers, splat(builder, limit, vector.width).value)
        pointer = builder.bitcast(address(context, builder, kinds, values), kind.as_pointer())
        suffix = f"v{vector.width}f{vector.element.bitwidth}.p0"
        zeros, aligned = ir.Constant(kind, None), INT32(1)
        before = call_llvm(builder, f"masked.load.{suffix}", kind, pointer, aligned, mask, zeros)
        after = builder.fadd(before, values[2])
        call_llvm(builder, f"masked.store.{suffix}", ir.VoidType(), after, pointer, aligned, mask)

    return types.none(*kinds), emit
