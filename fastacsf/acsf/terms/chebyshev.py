"""The Chebyshev terms of Artrith, Urban and Ceder (2017), written as T_n(cos φ) = cos nφ."""

from dataclasses import dataclass
from typing import NamedTuple

from ...errors import InputError
from ...simd.dual import Dual, Number
from ...simd.maths import cos, first_quadrant_angle, maximum, sqrt
from .base import Term
from .contracts import Function
from .cutoffs import Cutoff
from .formulas import Harmonic, OfArms, One

_HIGHEST_ORDER = 1000
_NEAR_ZERO = 1e-20  # keeps two derivatives of φ finite in float32, at the cutoff and past it


def _angle(half_sin2: Number, half_cos2: Number) -> Number:
    """φ from sin²(φ/2) and cos²(φ/2), which keep their digits at both ends of the interval."""
    if not isinstance(half_sin2, Dual):
        return 2 * first_quadrant_angle(sqrt(half_sin2), sqrt(half_cos2))
    halves = half_sin2.value, half_cos2.value
    return half_sin2.chain(_angle(*halves), 1 / sqrt(halves[0] * halves[1]))


class ChebyshevEnvelope(NamedTuple):
    cutoff: Cutoff

    def arguments(self, r: Number) -> tuple[Number, Number]:
        """r, and φ = acos(2r/Rc − 1)."""
        fraction = r / self.cutoff.radius
        return r, _angle(maximum(1 - fraction, _NEAR_ZERO), fraction)

    def __call__(self, r: Number) -> Number:
        return self.cutoff(r)


class Chebyshev(NamedTuple):
    order: float

    def __call__(self, r: Number, angle: Number) -> Number:
        return cos(self.order * angle)


@dataclass(frozen=True)
class ChebyshevRadial(Term):
    """T_n(2r/Rc − 1) fc(r) for n from 0 to `order`: the two-body term of aenet."""

    order: int
    n_neighbors = 1

    def check(self) -> None:
        if self.order not in range(_HIGHEST_ORDER + 1):
            raise InputError(
                f"order must be a whole number from 0 to {_HIGHEST_ORDER}, not {self.order!r}"
            )
        self._set("order", int(self.order))

    def functions(self) -> list[Function]:
        envelope = ChebyshevEnvelope(self.fc)
        return [Function(f"T{n}", envelope, Chebyshev(float(n))) for n in range(self.order + 1)]

    def steepness(self) -> float:
        return 2 * self.order


@dataclass(frozen=True)
class ChebyshevAngular(ChebyshevRadial):
    """T_n(cos θ) fc(a) fc(b) for n from 0 to `order`: the three-body term of aenet."""

    n_neighbors = 2

    def functions(self) -> list[Function]:
        return [
            Function(f"T{n}", OfArms(self.fc), One(), Harmonic(float(n), 0.0, 1.0))
            for n in range(self.order + 1)
        ]
