"""Arithmetic on SIMD vectors, recorded as portable LLVM instructions.

A formula is a plain Python function. Called on `Lanes`, it emits its own vector code, so the
one definition also runs on NumPy arrays and on the dual numbers that give its slopes.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from numbers import Real
from typing import NoReturn, Self

import numpy as np
from llvmlite import ir

from ..runtime.internals import cgutils

INT32 = ir.IntType(32)
NO_BRANCHES = (
    "a formula runs on many numbers at once, so it cannot use if, and, min or max; "
    "use where, &, minimum or maximum"
)


def _arithmetic(
    instruction: str, reflected: bool = False
) -> Callable[[Lanes, Lanes | float], Lanes]:
    def emit(self: Lanes, other: Lanes | float) -> Lanes:
        if not isinstance(other, Lanes | Real):
            return NotImplemented
        operands = [self.value, self.like(other).value]
        left, right = operands[::-1] if reflected else operands
        # `contract` allows fused multiply-adds, and no other departure from IEEE 754.
        return self.wrap(getattr(self.builder, instruction)(left, right, flags=["contract"]))

    return emit


def _comparison(symbol: str) -> Callable[[Lanes, Lanes | float], Lanes]:
    def emit(self: Lanes, other: Lanes | float) -> Lanes:
        if not isinstance(other, Lanes | Real):
            return NotImplemented
        return self.wrap(self.builder.fcmp_ordered(symbol, self.value, self.like(other).value))

    return emit


class Powers:
    """Gives a kind of number the `**` of `maths.power`."""

    def __pow__(self, exponent: object) -> Self:
        from .maths import power  # which is built on the classes that use this one

        return power(self, exponent)

    def __rpow__(self, base: object) -> Self:
        from .maths import power

        return power(base, self)


class Lanes(Powers):
    """One vector of floats, or of the booleans that a comparison gives."""

    __array_ufunc__ = None  # makes `numpy scalar * Lanes` call our reflected operator

    def __init__(self, builder: ir.IRBuilder, value: ir.Value) -> None:
        self.builder = builder
        self.value = value

    __add__ = __radd__ = _arithmetic("fadd")
    __mul__ = __rmul__ = _arithmetic("fmul")
    __sub__, __rsub__ = _arithmetic("fsub"), _arithmetic("fsub", reflected=True)
    __truediv__, __rtruediv__ = _arithmetic("fdiv"), _arithmetic("fdiv", reflected=True)
    __lt__, __le__ = _comparison("<"), _comparison("<=")
    __gt__, __ge__ = _comparison(">"), _comparison(">=")
    __eq__ = _comparison("==")  # type: ignore[assignment]

    def __neg__(self) -> Lanes:
        return self.wrap(self.builder.fneg(self.value))

    def __abs__(self) -> Lanes:
        return self.call("fabs")

    def __and__(self, other: Lanes) -> Lanes:
        return self.wrap(self.builder.and_(self.value, other.value))

    def __or__(self, other: Lanes) -> Lanes:
        return self.wrap(self.builder.or_(self.value, other.value))

    def __invert__(self) -> Lanes:
        return self.wrap(self.builder.not_(self.value))

    def __bool__(self) -> NoReturn:
        raise TypeError(NO_BRANCHES)

    @property
    def width(self) -> int:
        return self.value.type.count

    @property
    def dtype(self) -> np.dtype:
        return np.dtype("f8" if self.value.type.element == ir.DoubleType() else "f4")

    def wrap(self, value: ir.Value) -> Lanes:
        return Lanes(self.builder, value)

    def like(self, other: Lanes | float) -> Lanes:
        """`other` as a vector of this one's type."""
        if isinstance(other, Lanes):
            return other
        return self.wrap(ir.Constant(self.value.type, [float(other)] * self.width))

    def call(self, name: str) -> Lanes:
        """Apply one of LLVM's unary intrinsics, such as `sqrt`."""
        name = f"{name}.v{self.width}f{8 * self.dtype.itemsize}"
        return self.wrap(call_llvm(self.builder, name, self.value.type, self.value))

    def shuffle(self, other: Lanes, lanes: Sequence[int]) -> Lanes:
        """The given lanes of this vector followed by `other`."""
        order = ir.Constant(ir.VectorType(INT32, len(lanes)), list(lanes))
        return self.wrap(self.builder.shuffle_vector(self.value, other.value, order))

    def on_bits(self, instruction: str, operand: Lanes | int) -> Lanes:
        """Apply an integer instruction to the bit pattern of each float."""
        kind = ir.VectorType(ir.IntType(8 * self.dtype.itemsize), self.width)
        if isinstance(operand, Lanes):
            right = self.builder.bitcast(operand.value, kind)
        else:
            right = ir.Constant(kind, [operand] * self.width)
        bits = getattr(self.builder, instruction)(self.builder.bitcast(self.value, kind), right)
        return self.wrap(self.builder.bitcast(bits, self.value.type))

    def whole_power(self, exponent: Lanes) -> Lanes:
        """Raise by repeated squaring. Every lane of `exponent` holds the same whole number."""
        builder = self.builder
        bits = builder.fptosi(builder.extract_element(exponent.value, INT32(0)), INT32)
        highest = builder.sub(INT32(31), builder.ctlz(bits, cgutils.false_bit))
        start = builder.select(cgutils.is_null(builder, bits), self.like(1).value, self.value)
        result = cgutils.alloca_once_value(builder, start)
        with cgutils.for_range(builder, highest) as loop:
            builder.store((self.wrap(builder.load(result)) ** 2).value, result)
            place = builder.sub(highest, builder.add(loop.index, INT32(1)))
            with builder.if_then(builder.trunc(builder.lshr(bits, place), ir.IntType(1)), False):
                builder.store((self.wrap(builder.load(result)) * self).value, result)
        return self.wrap(builder.load(result))


def splat(builder: ir.IRBuilder, scalar: ir.Value, width: int) -> Lanes:
    """A vector with `scalar` in every lane."""
    empty = ir.Constant(ir.VectorType(scalar.type, width), ir.Undefined)
    first = Lanes(builder, builder.insert_element(empty, scalar, INT32(0)))
    return first.shuffle(first, [0] * width)


def call_llvm(builder: ir.IRBuilder, name: str, result: ir.Type, *arguments: ir.Value) -> ir.Value:
    """Call one of LLVM's intrinsics."""
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}")
    return builder.call(function, arguments)
