"""A Gaussian of the mean arm, as factors that need no exponential for each triple and shift.

    exp(−η ((a + b)/2 − Rs)²) = g(a) × g(b) × exp(η (a − b)²/4),  g(r) = exp(−η (r − Rs)²/2)

Each neighbour has one g for each shift, and each triple one *coupling*, which all shifts share.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...simd.dual import Number
from ...simd.maths import lifted_exp2
from ..terms.contracts import Formula
from ..terms.formulas import OfMeanArm, Triangle

_LIFT = 30
"""g is raised by this many bits, so that it is flushed to zero only where the product is tiny."""

_LARGEST_COUPLING = {"float32": 80, "float64": 250}
"""In bits. Beyond it, a flushed g or the rounding of the exponents would show in the product."""


class Separated(NamedTuple):
    whole: OfMeanArm

    def __call__(self, t: Triangle) -> Number:
        return self.whole(t)

    def of_arm(self, r: Number) -> Number:
        rate, shift = self.whole.gaussian
        return lifted_exp2(0.5 * rate * (r - shift) ** 2, _LIFT)

    def coupling(self, t: Triangle) -> Number:
        return lifted_exp2(-0.25 * self.whole.gaussian.rate * (t.a - t.b) ** 2, -2 * _LIFT)


def shared_rate(radial: Formula) -> float | None:
    """What the radial factors of a group must have in common to share a coupling."""
    return radial.gaussian.rate if isinstance(radial, OfMeanArm) else None


def separated_if_exact(
    radials: Sequence[Formula], cutoff: float, dtype: np.dtype
) -> Sequence[Formula]:
    rates, limit = list(map(shared_rate, radials)), _LARGEST_COUPLING[dtype.name]
    exact = all(rate is not None and -rate * cutoff**2 / 4 <= limit for rate in rates)
    return list(map(Separated, radials)) if exact else radials  # type: ignore[arg-type]
