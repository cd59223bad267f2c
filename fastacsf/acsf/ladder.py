"""Gaussians of the mean arm on an even grid, each from the one before by two multiplications.

With m = (a + b)/2, a grid step h and any length L, the quotient of neighbouring Gaussians splits:

    2^(rate (m − s)²) / 2^(rate (m − s + h)²) = 2^(−rate h (2m − L)) × 2^(rate h (2s − h − L))

The first factor is the *growth*, which all rungs of a triple share. The second is a constant.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..runtime.maths import exp2
from .formulas import Gaussian, Triangle

_CLIMBABLE_BITS = {4: 52, 8: 500}
"""By item size: how far a climb may move the exponent before its rounding errors matter."""


class Rung(NamedTuple):
    """One Gaussian. It is evaluated afresh unless `linked` has given it a ratio."""

    gaussian: Gaussian
    ratio: float = 0.0
    growth_rate: float = 0.0
    length: float = 0.0

    def __call__(self, t: Triangle) -> Any:
        return self.gaussian(0.5 * (t.a + t.b))

    def growth(self, t: Triangle) -> Any:
        return exp2(self.growth_rate * (t.a + t.b - self.length))


def linked(rungs: Sequence[Rung], cutoff: float, dtype: np.dtype) -> list[Rung]:
    """Let each rung climb from the one before, wherever that is exact to the dtype's precision."""
    (rate, first), second = rungs[0].gaussian, rungs[:2][-1].gaussian.shift
    step, floats = second - first, np.finfo(dtype)
    # A Gaussian that was flushed to zero must not lead to one that counts.
    reach = math.sqrt(-floats.minexp / 2) - math.sqrt(floats.nmant + 2)
    ratios, climbs = [0.0], 0
    for below, (own_rate, shift) in zip(rungs, (r.gaussian for r in rungs[1:]), strict=False):
        climbs, last = climbs + 1, below.gaussian.shift
        uneven = abs(rate * (shift - last - step)) * cutoff > max(floats.eps, 1e-13)
        bits = abs(rate * step) * max(cutoff, abs(shift + last - cutoff)) + 4
        too_far = climbs * abs(step) * math.sqrt(-rate) > reach
        too_far |= climbs * bits > _CLIMBABLE_BITS[dtype.itemsize]
        if uneven or too_far or not rate == own_rate == below.gaussian.rate:
            climbs = 0
        ratios.append(2 ** (rate * step * (shift + last - cutoff)) if climbs else 0.0)
    growth_rate = -rate * step if any(ratios) else 0.0
    return [Rung(r.gaussian, q, growth_rate, cutoff) for r, q in zip(rungs, ratios, strict=True)]
