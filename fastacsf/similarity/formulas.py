"""The local similarity of two rows as compiled code: `finish(Σ term(x_k, y_k), |x|², |y|²)`.

Terms and finishes are named tuples of numbers, with a branch-free `__call__` that is written with
`simd.maths`. The one definition runs on SIMD vectors and on NumPy arrays.
"""

import math
from typing import NamedTuple, Protocol

import numpy as np

from ..simd.maths import exp, log, maximum, where, whole_power
from ..simd.vectors import Vec


class Summand(Protocol):
    def __call__(self, x: Vec, y: Vec, /) -> Vec:
        """Of one column's two entries. It is zero where both are."""


class Finish(Protocol):
    def __call__(self, total: Vec, x_squared: Vec, y_squared: Vec, /) -> Vec:
        """The similarity, from the sum over all columns and the rows' squared lengths."""


class Formula(NamedTuple):
    term: Summand
    finish: Finish
    of_gaps: bool  # the term is a function of x − y. Otherwise it is the product x y

    def with_itself(self, squares: np.ndarray) -> np.ndarray:
        """The similarity of rows to themselves, from their |x|²."""
        return self.finish(np.zeros_like(squares) if self.of_gaps else squares, squares, squares)


class Product(NamedTuple):
    def __call__(self, x: Vec, y: Vec) -> Vec:
        return x * y


class SquaredGap(NamedTuple):
    def __call__(self, x: Vec, y: Vec) -> Vec:
        return (x - y) ** 2


class AbsoluteGap(NamedTuple):
    def __call__(self, x: Vec, y: Vec) -> Vec:
        return abs(x - y)


class Plain(NamedTuple):
    of_zero_rows: float  # the similarity of two rows that are both all zero

    def __call__(self, product: Vec, x_squared: Vec, y_squared: Vec) -> Vec:
        return where(x_squared + y_squared > 0, product, self.of_zero_rows)


class Decay(NamedTuple):
    gamma: float

    def __call__(self, total: Vec, _: Vec, __: Vec) -> Vec:
        return exp(-self.gamma * total)


class DecayFromProduct(NamedTuple):
    gamma: float

    def __call__(self, product: Vec, x_squared: Vec, y_squared: Vec) -> Vec:
        return exp(-self.gamma * maximum(x_squared + y_squared - 2 * product, 0))


class WholePower(NamedTuple):
    gamma: float
    coef0: float
    degree: float

    def __call__(self, product: Vec, _: Vec, __: Vec) -> Vec:
        return whole_power(self.gamma * product + self.coef0, self.degree)


class RealPower(NamedTuple):
    gamma: float
    coef0: float
    degree: float

    def __call__(self, product: Vec, _: Vec, __: Vec) -> Vec:
        base = self.gamma * product + self.coef0
        return where(base > 0, exp(self.degree * log(base)), where(base < 0, base * math.nan, 0))
