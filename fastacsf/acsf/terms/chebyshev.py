"""The Chebyshev terms of Artrith, Urban and Ceder (2017), written as T_n(cos φ) = cos nφ."""

from dataclasses import dataclass
from typing import NamedTuple

from ...errors import InputError
from ...simd.dual import Dual, Number
from ...simd.maths import TINY, first_quadrant_angle, maximum, sqrt
from .base import Term
from .contracts import Function
from .cutoffs import Cutoff
from .formulas import Harmonic, OfArms, One, Wave

_HIGHEST_ORDER = 1000


class ChebyshevEnvelope(NamedTuple):
    """A cutoff function whose formulas are called with φ = acos(2r/Rc − 1)."""

    cutoff: Cutoff

    def arguments(self, r: Number) -> tuple[Number]:
        half_cos2 = r / self.cutoff.radius
        half_sin2 = maximum(1 - half_cos2, TINY)
        half_sine, half_cosine = (sqrt(Dual.of(x).value) for x in (half_sin2, half_cos2))
        angle = 2 * first_quadrant_angle(half_sine, half_cosine)
        if isinstance(half_sin2, Dual):
            return (half_sin2.chain(angle, 1 / maximum(half_sine * half_cosine, TINY)),)
        return (angle,)

    def __call__(self, r: Number) -> Number:
        return self.cutoff(r)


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
        return [Function(f"T{n}", envelope, Wave(float(n))) for n in range(self.order + 1)]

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
