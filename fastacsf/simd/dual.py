"""Dual numbers: run a formula on them and it also gives its slopes."""

from __future__ import annotations

from typing import Any


class Dual:
    """A value with its slopes by named variables. Absent slopes are zero and cost no code."""

    __array_ufunc__ = None

    def __init__(self, value: Any, **slopes: Any) -> None:
        self.value = value
        self.slopes = slopes

    @staticmethod
    def of(x: Any) -> Dual:
        return x if isinstance(x, Dual) else Dual(x)

    def slope(self, variable: str) -> Any:
        return self.slopes.get(variable, 0.0)

    def chain(self, value: Any, derivative: Any) -> Dual:
        """f(self), given f and f′ at this value."""
        return Dual(value, **{name: derivative * slope for name, slope in self.slopes.items()})

    def _with_slopes_of(self, other: Dual, value: Any) -> Dual:
        slopes = dict(self.slopes)
        for name, slope in other.slopes.items():
            slopes[name] = slopes[name] + slope if name in slopes else slope
        return Dual(value, **slopes)

    def __add__(self, other: Any) -> Dual:
        other = Dual.of(other)
        return self._with_slopes_of(other, self.value + other.value)

    def __mul__(self, other: Any) -> Dual:
        other = Dual.of(other)
        product = self.value * other.value
        left, right = self.chain(product, other.value), other.chain(product, self.value)
        return left._with_slopes_of(right, product)

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> Dual:
        return self.chain(-self.value, -1.0)

    def __sub__(self, other: Any) -> Dual:
        return self + -other

    def __rsub__(self, other: Any) -> Dual:
        return -self + other

    def __truediv__(self, other: Any) -> Dual:
        return self * (1.0 / other)

    def __rtruediv__(self, other: Any) -> Dual:
        inverse = 1.0 / self.value
        return self.chain(inverse, -inverse * inverse) * other

    def __pow__(self, exponent: int) -> Dual:
        return self if exponent == 1 else self ** (exponent - 1) * self

    def __lt__(self, other: Any) -> Any:
        return self.value < Dual.of(other).value

    def __gt__(self, other: Any) -> Any:
        return self.value > Dual.of(other).value
