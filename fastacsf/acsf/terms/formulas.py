"""Every factor of every symmetry function, each written once.

`contracts.py` says what a formula is. Those here may also read the parts of a `Triangle` that
keep more digits than its angle does.
"""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ...simd.dual import Dual, Number
from ...simd.maths import (
    LOG2_E,
    TINY,
    absolute,
    cos,
    exp,
    exp2,
    first_quadrant_angle,
    log,
    maximum,
    minimum,
    polynomial,
    sqrt,
    where,
    whole_power,
)
from .contracts import Formula, PairFormula


class Triangle:
    """A centre and two neighbours: arms `a` and `b`, the angle θ between them, and side `c`.

    The angle comes as sin²(θ/2) and cos²(θ/2). Unlike cos θ, these keep their digits for straight
    triples.
    """

    def __init__(
        self, a: Number, b: Number, half_sin2: Number, half_cos2: Number, cos_scale: Number
    ) -> None:
        self.a, self.b, self.cos_scale = a, b, cos_scale
        self.half_sin2, self.half_cos2 = half_sin2, half_cos2

    @staticmethod
    def varying(
        a: Number, b: Number, half_sin2: Number, half_cos2: Number, cos_scale: Number
    ) -> "Triangle":
        """A formula of this triangle also gives its slopes by `a`, `b` and `theta`."""
        half_sine = sqrt(half_sin2 * half_cos2)  # d sin²(θ/2)/dθ
        halves = Dual(half_sin2, theta=half_sine), Dual(half_cos2, theta=-half_sine)
        return Triangle(Dual(a, a=1.0), Dual(b, b=1.0), *halves, cos_scale)

    @cached_property
    def cos(self) -> Number:
        return self.half_cos2 - self.half_sin2

    @cached_property
    def c_squared(self) -> Number:
        return maximum((self.a - self.b) ** 2 + 4 * self.a * self.b * self.half_sin2, TINY)

    @cached_property
    def c(self) -> Number:
        return sqrt(self.c_squared)

    @cached_property
    def theta(self) -> Number:
        halves = (sqrt(Dual.of(square).value) for square in (self.half_sin2, self.half_cos2))
        angle = 2 * first_quadrant_angle(*halves)
        return Dual(angle, theta=1.0) if isinstance(self.half_sin2, Dual) else angle

    @cached_property
    def scaled_direction(self) -> tuple[Number, Number]:
        """cos θ′ and sin θ′, for θ′ = acos(cos_scale × cos θ)."""
        scale2 = self.cos_scale**2
        sin2 = (1 - scale2) + 4 * scale2 * (self.half_sin2 * self.half_cos2)
        return self.cos_scale * self.cos, sqrt(maximum(sin2, TINY))


class One(NamedTuple):
    """No factor at all, such as the envelope of functions that reach zero by themselves."""

    def __call__(self, _: object) -> float:
        return 1.0


# Functions of one distance


class Gaussian(NamedTuple):
    """exp(−η (r − Rs)²)"""

    rate: float  # −η log₂e
    shift: float

    @staticmethod
    def of(eta: float, shift: float) -> "Gaussian":
        return Gaussian(-eta * LOG2_E, shift)

    def __call__(self, r: Number) -> Number:
        return exp2(self.rate * (r - self.shift) ** 2)


class Wave(NamedTuple):
    kappa: float

    def __call__(self, r: Number) -> Number:
        return cos(self.kappa * r)


class LogNormalEnvelope(NamedTuple):
    """The part of `LogNormal` that all shifts share, over r^decay and inside the cutoff."""

    cutoff: PairFormula
    eta: float
    decay: float

    def arguments(self, r: Number) -> tuple[Number, Number]:
        """μ and 1/σ² of the log-normal law with mean r and variance η."""
        variance = log(1 + self.eta / r**2)
        return log(r) - 0.5 * variance, 1 / variance

    def __call__(self, r: Number) -> Number:
        height = sqrt(self.arguments(r)[1] * (0.5 / math.pi))
        return height * exp(-self.decay * log(r)) * self.cutoff(r)


class LogNormal(NamedTuple):
    """exp(−(ln Rs − μ)²/2σ²)/Rs"""

    log_shift: float

    def __call__(self, mu: Number, precision: Number) -> Number:
        rate = -0.5 * LOG2_E * precision
        return exp2(rate * (self.log_shift - mu) ** 2 - LOG2_E * self.log_shift)


class Compact(NamedTuple):
    """A bump that is zero farther than 1/rate from its `peak`."""

    peak: float
    rate: float
    asymmetry: float  # 0 or 1
    shape: PairFormula

    def __call__(self, r: Number) -> Number:
        x = minimum(absolute(r - self.peak) * self.rate, 1)
        return self.shape(x + self.asymmetry * x * (1 - x))


# Functions of a triangle's sides


class OfArms(NamedTuple):
    """A function of each arm, which loops evaluate once for each neighbour, times the `rest`."""

    function: PairFormula
    rest: Formula = One()

    @staticmethod
    def of(function: PairFormula, closed: bool) -> "OfArms":
        """If `closed`, the function applies to all three sides."""
        return OfArms(function, OfThirdSide(function) if closed else One())

    def __call__(self, t: Triangle) -> Number:
        return self.function(t.a) * self.function(t.b) * self.rest(t)


class OfThirdSide(NamedTuple):
    function: PairFormula

    def __call__(self, t: Triangle) -> Number:
        return self.function(t.c)


def is_closed(formula: Formula) -> bool:
    """Whether it applies its cutoff between the two neighbours too."""
    return isinstance(formula, OfArms) and isinstance(formula.rest, OfThirdSide)


class OfMeanArm(NamedTuple):
    gaussian: Gaussian

    def __call__(self, t: Triangle) -> Number:
        return self.gaussian(0.5 * (t.a + t.b))


class Gaussians(NamedTuple):
    """A Gaussian of each arm, and of side c if `closed` is 1, for the price of one exponential."""

    gaussian: Gaussian
    closed: float

    def __call__(self, t: Triangle) -> Number:
        rate, shift = self.gaussian
        squares = (t.a - shift) ** 2 + (t.b - shift) ** 2 + self.closed * (t.c - shift) ** 2
        return exp2(rate * squares)


class UnshiftedGaussians(NamedTuple):
    """The closed `Gaussians` about zero, whose sum of squares is the same for every η."""

    rate: float

    def __call__(self, t: Triangle) -> Number:
        return exp2(self.rate * (t.a**2 + t.b**2 + t.c_squared))


class AxilrodTeller(NamedTuple):
    """(1 + 3 cos θi cos θj cos θk)/(abc)^decay"""

    decay: float

    def __call__(self, t: Triangle) -> Number:
        far_cosines = (t.a - t.b * t.cos) * (t.b - t.a * t.cos) / t.c_squared
        falloff = exp(-0.5 * self.decay * log((t.a * t.b) ** 2 * t.c_squared))
        return (1 + 3 * t.cos * far_cosines) * falloff


# Functions of a triangle's angle


class CosinePower(NamedTuple):
    """2^(1−ζ) (1 + cos(θ′ − θs))^ζ, for any ζ > 0."""

    cos_shift: float
    sin_shift: float
    zeta: float

    def __call__(self, t: Triangle) -> Number:
        cosine, sine = t.scaled_direction
        # (1 ± cos(θ′ − θs))/2 = |u ± us|²/4 for the unit vectors at θ′ and θs
        base = 0.25 * ((cosine + self.cos_shift) ** 2 + (sine + self.sin_shift) ** 2)
        rest = 0.25 * ((cosine - self.cos_shift) ** 2 + (sine - self.sin_shift) ** 2)
        # 1 − base − rest is the rounding error of a base near 1, which ζ would magnify.
        return 2 * exp(self.zeta * (log(base + TINY) + (1 - base - rest)))


class SteepCosinePower(NamedTuple):
    """`CosinePower` for ζ ≥ 8, whose eighth root is a short polynomial to float32 precision."""

    power: CosinePower
    widest: float  # the gap |u − us|² beyond which the power is negligible
    root: tuple[float, ...]  # by powers of the gap

    @staticmethod
    def of(power: CosinePower) -> "SteepCosinePower":
        widest = 4 * (1 - 1e-10 ** (1 / power.zeta))
        gaps = widest * np.sin(np.linspace(0, np.pi / 2, 64)) ** 2
        roots = (2 * (1 - gaps / 4) ** power.zeta) ** (1 / 8)
        # An error in the root counts in proportion to its seventh power.
        fitted = np.polynomial.polynomial.polyfit(gaps, roots, 5, w=roots**7)
        return SteepCosinePower(power, widest, tuple(fitted.tolist()))

    def __call__(self, t: Triangle) -> Number:
        if Dual.of(t.a).value.dtype != "float32":
            return self.power(t)
        cosine, sine = t.scaled_direction
        gap = (cosine - self.power.cos_shift) ** 2 + (sine - self.power.sin_shift) ** 2
        return ((where(gap < self.widest, polynomial(gap, self.root), 0) ** 2) ** 2) ** 2


def _doubled_power(base: Number, zeta: Number, negligible: Number) -> Number:
    """By multiplication. In float32, the power of a `negligible` base would be a slow denormal."""
    if Dual.of(base).value.dtype == "float32":
        base = where(absolute(base) < negligible, 0, base)
    return 2 * whole_power(base, zeta)


class WholeCosinePower(NamedTuple):
    """`CosinePower` for a whole ζ."""

    cos_shift: float
    sin_shift: float
    zeta: float
    negligible: float

    def __call__(self, t: Triangle) -> Number:
        cosine, sine = t.scaled_direction
        base = 0.5 + 0.5 * cosine * self.cos_shift + 0.5 * sine * self.sin_shift
        return _doubled_power(base, self.zeta, self.negligible)


class BehlerPower(NamedTuple):
    """2^(1−ζ) (1 + λ cos θ)^ζ for a whole ζ, which needs no sine."""

    half_lambda: float
    zeta: float
    negligible: float

    def __call__(self, t: Triangle) -> Number:
        return _doubled_power(0.5 + self.half_lambda * t.cos, self.zeta, self.negligible)


class FirstHarmonic(NamedTuple):
    """`Harmonic` of order one, which needs no trigonometry."""

    of_cos: float
    of_sin: float

    def __call__(self, t: Triangle) -> Number:
        sine = 2 * sqrt(maximum(t.half_sin2 * t.half_cos2, TINY))
        return self.of_cos * t.cos + self.of_sin * sine


class Harmonic(NamedTuple):
    order: float
    phase: float
    amplitude: float

    def __call__(self, t: Triangle) -> Number:
        return self.amplitude * cos(self.order * t.theta - self.phase)


class OfAngle(NamedTuple):
    function: PairFormula

    def __call__(self, t: Triangle) -> Number:
        return self.function(t.theta)
