"""Dual numbers: run a formula on them and it also gives its slopes.

The value and the slopes of a dual number may be dual numbers too, which gives second derivatives.
An inner one must then be wrapped, as `Dual(inner)`, before it meets an outer one.
"""

from __future__ import annotations

from typing import Any, NoReturn, TypeAlias

import numpy as np

from .lanes import NO_BRANCHES, Powers

Number: TypeAlias = Any
"""A float, a NumPy array, `Lanes` or a `Dual`. They mix freely, which no union can express."""


class Dual(Powers):
    """A value with its slopes by named variables. Absent slopes are zero and cost no code."""

    __array_ufunc__ = None

    def __init__(self, value: Number, **slopes: Number) -> None:
        self.value = value
        self.slopes = slopes

    @staticmethod
    def of(x: Number) -> Dual:
        return x if isinstance(x, Dual) else Dual(x)

    @staticmethod
    def plain(x: Number) -> Number:
        """The value, without slopes of any order."""
        return Dual.plain(x.value) if isinstance(x, Dual) else x

    @property
    def dtype(self) -> np.dtype:
        return self.value.dtype

    def slope(self, variable: str) -> Number:
        return self.slopes.get(variable, 0.0)

    def chain(self, value: Number, derivative: Number) -> Dual:
        """f(self), given f and f′ at this value."""
        return Dual(value, **{name: derivative * slope for name, slope in self.slopes.items()})

    def _with_slopes_of(self, other: Dual, value: Number) -> Dual:
        slopes = dict(self.slopes)
        for name, slope in other.slopes.items():
            slopes[name] = slopes[name] + slope if name in slopes else slope
        return Dual(value, **slopes)

    def __add__(self, other: Number) -> Dual:
        other = Dual.of(other)
        return self._with_slopes_of(other, self.value + other.value)

    def __mul__(self, other: Number) -> Dual:
        other = Dual.of(other)
        product = self.value * other.value
        left, right = self.chain(product, other.value), other.chain(product, self.value)
        return left._with_slopes_of(right, product)

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> Dual:
        return self.chain(-self.value, -1.0)

    def __sub__(self, other: Number) -> Dual:
        return self + -other

    def __rsub__(self, other: Number) -> Dual:
        return -self + other

    def __truediv__(self, other: Number) -> Dual:
        return self * (1.0 / other)

    def __rtruediv__(self, other: Number) -> Dual:
        inverse = 1.0 / self.value
        # In two steps, since the square of the inverse may overflow where the slopes are zero.
        return self.chain(inverse, inverse).chain(inverse, -inverse) * other

    def __bool__(self) -> NoReturn:
        raise TypeError(NO_BRANCHES)

    def __lt__(self, other: Number) -> Number:
        return self.value < Dual.of(other).value

    def __gt__(self, other: Number) -> Number:
        return self.value > Dual.of(other).value

    def __le__(self, other: Number) -> Number:
        return self.value <= Dual.of(other).value

    def __ge__(self, other: Number) -> Number:
        return self.value >= Dual.of(other).value
