"""Cutoff functions, and the shapes that take them from 1 at x = 0 to 0 at x = 1."""

import math
from typing import NamedTuple

from ...simd.dual import Number
from ...simd.maths import exp, maximum, minimum, quarter_cosine, where
from .contracts import PairFormula


class Hard(NamedTuple):
    def __call__(self, x: Number) -> Number:
        return 0 * x + 1


class Cosine(NamedTuple):
    def __call__(self, x: Number) -> Number:
        # (cos πx + 1)/2 = cos²(πx/2)
        return quarter_cosine(x) ** 2


class Tanh(NamedTuple):
    def __call__(self, x: Number) -> Number:
        # tanh y = 1 − 2/(e²ʸ + 1)
        return (1 - 2 / (exp(2 - 2 * x) + 1)) ** 3


class NormalizedTanh(NamedTuple):
    def __call__(self, x: Number) -> Number:
        return Tanh()(x) * math.tanh(1) ** -3


class Bump(NamedTuple):
    def __call__(self, x: Number) -> Number:
        return exp(1 - 1 / maximum(1 - x * x, 1e-10))


def _smoothstep(x: Number, order: int) -> Number:
    """The polynomial with `order` zero derivatives at both ends, in a form that never cancels."""
    series = math.comb(2 * order, order)
    for k in reversed(range(order)):
        series = series * x + math.comb(order + k, k)
    return (1 - x) ** (order + 1) * series


class Poly1(NamedTuple):
    def __call__(self, x: Number) -> Number:
        return _smoothstep(x, 1)


class Poly2(NamedTuple):
    def __call__(self, x: Number) -> Number:
        return _smoothstep(x, 2)


class Poly3(NamedTuple):
    def __call__(self, x: Number) -> Number:
        return _smoothstep(x, 3)


class Poly4(NamedTuple):
    def __call__(self, x: Number) -> Number:
        return _smoothstep(x, 4)


SHAPES: dict[str, PairFormula] = {
    "cosine": Cosine(),
    "hard": Hard(),
    "tanh": Tanh(),
    "tanh_normalized": NormalizedTanh(),
    "smooth": Bump(),
    "poly1": Poly1(),
    "poly2": Poly2(),
    "poly3": Poly3(),
    "poly4": Poly4(),
}


class Cutoff(NamedTuple):
    """fc(r): flat out to `inner`, then falling along `shape` to zero at `radius`."""

    radius: float
    inner: float
    rate: float  # 1/(radius − inner)
    shape: PairFormula

    def __call__(self, r: Number) -> Number:
        x = minimum(maximum((r - self.inner) * self.rate, 0), 1)
        return where(r < self.radius, self.shape(x), 0)
