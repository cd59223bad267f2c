"""Arithmetic on SIMD vectors, recorded as portable LLVM instructions.

A formula is a plain Python function. Called on `Lanes`, it emits its own vector code, so the
one definition also runs on NumPy arrays and on the dual numbers that give its slopes.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils

INT32 = ir.IntType(32)


def _arithmetic(instruction: str, reflected: bool = False) -> Callable[[Lanes, Any], Lanes]:
    def emit(self: Lanes, other: Any) -> Lanes:
        if not isinstance(other, Lanes | int | float):
            return NotImplemented
        operands = [self.value, self.like(other).value]
        left, right = operands[::-1] if reflected else operands
        # `contract` allows fused multiply-adds, and no other departure from IEEE 754.
        return self.wrap(getattr(self.builder, instruction)(left, right, flags=["contract"]))

    return emit


def _comparison(symbol: str) -> Callable[[Lanes, Any], Lanes]:
    def emit(self: Lanes, other: Any) -> Lanes:
        return self.wrap(self.builder.fcmp_ordered(symbol, self.value, self.like(other).value))

    return emit


class Lanes:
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

    def __pow__(self, exponent: int) -> Lanes:
        return self if exponent == 1 else self ** (exponent - 1) * self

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
        kind = self.value.type
        function = cgutils.get_or_insert_function(
            self.builder.module,
            ir.FunctionType(kind, [kind]),
            f"llvm.{name}.v{self.width}f{8 * self.dtype.itemsize}",
        )
        return self.wrap(self.builder.call(function, [self.value]))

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
        first = builder.extract_element(exponent.value, INT32(0))
        bits = cgutils.alloca_once_value(builder, builder.fptosi(first, INT32))
        square = cgutils.alloca_once_value(builder, self.value)
        result = cgutils.alloca_once_value(builder, self.like(1).value)
        test, step, done = (builder.append_basic_block() for _ in range(3))
        builder.branch(test)
        with builder.goto_block(test):
            builder.cbranch(builder.icmp_signed(">", builder.load(bits), INT32(0)), step, done)
        with builder.goto_block(step):
            left, factor, product = (builder.load(slot) for slot in (bits, square, result))
            odd = builder.trunc(left, ir.IntType(1))
            builder.store(builder.select(odd, builder.fmul(product, factor), product), result)
            builder.store(builder.fmul(factor, factor), square)
            builder.store(builder.ashr(left, INT32(1)), bits)
            builder.branch(test)
        builder.position_at_end(done)
        return self.wrap(builder.load(result))


def splat(builder: ir.IRBuilder, scalar: ir.Value, width: int) -> Lanes:
    """A vector with `scalar` in every lane."""
    empty = ir.Constant(ir.VectorType(scalar.type, width), ir.Undefined)
    first = Lanes(builder, builder.insert_element(empty, scalar, INT32(0)))
    return first.shuffle(first, [0] * width)
