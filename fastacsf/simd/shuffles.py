"""Rearranging lanes: the reverse of `compress`, and the transpose of a square of vectors."""

from llvmlite import ir

from .lanes import INT32, Lanes, call_llvm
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
