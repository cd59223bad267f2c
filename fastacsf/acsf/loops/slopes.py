"""The formulas' slopes, from running them on dual numbers. None is differentiated by hand.

A triple's function depends on its arms a and b and on cos θ, which unlike θ is smooth where the
triple is straight. All functions here take jets, so on moving ones they give second derivatives.
"""

from typing import NamedTuple

import numpy as np

from ...simd.dual import Dual, Number
from ...simd.jets import Jet, moving, on_jets, rate_of
from ...simd.maths import absolute, like, maximum, minimum, sqrt, where
from ...simd.vectors import Vec
from ..terms.contracts import Formula, PreparingEnvelope, radial_arguments
from ..terms.formulas import Triangle

Shape = tuple[Jet, Jet, Jet, Jet]
"""a, b, sin²(θ/2) and cos²(θ/2)."""

Sloped = tuple[Jet, Jet]
"""A function of one variable, and its slope."""

_ROUNDINGS = 16  # the error of a slope by θ, in units of precision × curvature


class Slopes(NamedTuple):
    value: Jet
    by_a: Jet
    by_b: Jet
    by_cos: Jet


def _as_dual(slopes: Slopes) -> Dual:
    return Dual(slopes.value, a=slopes.by_a, b=slopes.by_b, cos=slopes.by_cos)


def _as_slopes(result: Number) -> Slopes:
    result = Dual.of(result)
    return Slopes(result.value, *map(result.slope, ("a", "b", "cos")))


def _as_sloped(result: Number, variable: str) -> Sloped:
    return Dual.of(result).value, Dual.of(result).slope(variable)


@on_jets
def of_distance(function: Formula, r: Jet) -> Sloped:
    return _as_sloped(function(Dual(r, r=1.0)), "r")


@on_jets
def prepared_slopes(envelope: Formula, r: Jet) -> tuple[Sloped, ...]:
    """A two-body envelope, and the arguments that it prepares for its formulas."""
    varying = Dual(r, r=1.0)
    results = envelope(varying), *radial_arguments(envelope, varying)
    return tuple(_as_sloped(result, "r") for result in results)


@on_jets
def pair_slope(radial: Formula, envelope: Formula, prepared: tuple[Sloped, ...]) -> Jet:
    weight, *arguments = (Dual(value, r=slope) for value, slope in prepared)
    used = len(radial_arguments(envelope, Dual.plain(weight)))
    if not isinstance(envelope, PreparingEnvelope):
        arguments[0] = Dual(arguments[0].value, r=1.0)  # r itself, whose slope costs no code
    return (weight * radial(*arguments[:used])).slope("r")


def _is_straight(half_sin2: Number, half_cos2: Number) -> Vec:
    half_sin2, half_cos2 = Dual.plain(half_sin2), Dual.plain(half_cos2)
    return half_sin2 * half_cos2 <= float(np.finfo(half_sin2.dtype).eps ** 1.5 / 4)


def _angle(half_sin2: Number, half_cos2: Number) -> Number:
    """θ has a cusp at a straight triple. Its slope is taken as 0, the mean over all sides."""
    if not isinstance(half_sin2, Dual):
        return Triangle(1.0, 1.0, half_sin2, half_cos2, 1.0).theta
    halves = half_sin2.value, half_cos2.value
    slope = where(_is_straight(*halves), 0, 1 / sqrt(halves[0] * halves[1]))
    return half_sin2.chain(_angle(*halves), slope)


def _varying(shape: Shape, cos_scale: Vec, cos_slope: Number = 1.0) -> Triangle:
    a, b, half_sin2, half_cos2 = shape
    halves = Dual(half_sin2, cos=-0.5 * cos_slope), Dual(half_cos2, cos=0.5 * cos_slope)
    triangle = Triangle(Dual(a, a=1.0), Dual(b, b=1.0), *halves, cos_scale)
    triangle.theta = _angle(*halves)
    return triangle


@on_jets
def radial_slopes(radial: Formula, shape: Shape, cos_scale: Vec, factor: Slopes) -> Slopes:
    """Of `factor` × a function of the sides."""
    return _as_slopes(_as_dual(factor) * radial(_varying(shape, cos_scale)))


@on_jets
def slopes_of(formula: Formula, shape: Shape, cos_scale: Vec) -> Slopes:
    return _as_slopes(formula(_varying(shape, cos_scale)))


@on_jets
def plus_product(
    total: Slopes, radial: Formula, shape: Shape, cos_scale: Vec, angular: Sloped
) -> Slopes:
    product = Dual(angular[0], cos=angular[1]) * radial(_varying(shape, cos_scale))
    return _as_slopes(_as_dual(total) + product)


def _by_angle(angular: Formula, half_sin2: Vec, half_cos2: Vec, cos_scale: Vec) -> tuple[Vec, ...]:
    """An angular factor, with its first and second derivatives by θ."""

    def twice(value: Number, slope: Number, curvature: Number) -> Dual:
        return Dual(Dual(value, theta=slope), theta=Dual(slope, theta=curvature))

    slope, curvature = sqrt(half_sin2 * half_cos2), 0.5 * (half_cos2 - half_sin2)
    halves = twice(half_sin2, slope, curvature), twice(half_cos2, -slope, -curvature)
    arm = like(slope, 1.0)
    triangle = Triangle(arm, arm, *halves, cos_scale)
    triangle.theta = twice(_angle(half_sin2, half_cos2), arm, 0.0)
    value, by_theta = _as_sloped(angular(triangle), "theta")
    return tuple(like(arm, x) for x in (Dual.plain(value), *_as_sloped(by_theta, "theta")))


def _moving_angular(angular: Formula, shape: Shape, cos_scale: Vec) -> Sloped:
    """By way of θ, because only that tells a straight triple's curvature from its cusp."""
    straight, precision = _is_straight(*shape[2:]), float(np.finfo(shape[0].dtype).eps)
    # A sine has no slope at zero, so a straight triple is bent as little as its cosine can show.
    half_sin2, half_cos2 = (
        where(straight, minimum(maximum(half, precision), 1 - precision), half)
        for half in map(Dual.plain, shape[2:])
    )
    value, slope, curvature = _by_angle(angular, half_sin2, half_cos2, cos_scale)
    sine, cosine = 2 * sqrt(half_sin2 * half_cos2), half_cos2 - half_sin2
    # slope/sin θ tends to curvature/cos θ. The limit is better where they differ by rounding only.
    excess = curvature * sine - slope * cosine
    scale = absolute(curvature) + 0.25 * absolute(value)  # a flat top rounds too
    is_rounding = absolute(excess) < _ROUNDINGS * precision * scale
    at_limit = straight | (is_rounding & (sine < precision**0.25))
    by_cos = where(at_limit, curvature * (-1 / cosine), slope * (-1 / sine))
    by_cos_twice = where(at_limit, 0, excess * (1 / sine) ** 3)
    cos_rate = rate_of(shape[3] - shape[2])
    return moving(value, by_cos * cos_rate), moving(by_cos, by_cos_twice * cos_rate)


@on_jets
def angular_slope(angular: Formula, shape: Shape, cos_scale: Vec) -> Sloped:
    """An angular factor and its slope by cos θ, which leaves out the cusp of a straight triple."""
    if isinstance(shape[0], Dual):
        return _moving_angular(angular, shape, cos_scale)
    bent = where(_is_straight(*shape[2:]), 0, like(shape[0], 1.0))
    return _as_sloped(angular(_varying(shape, cos_scale, bent)), "cos")


@on_jets
def value_of(formula: Formula, shape: Shape, cos_scale: Vec, factor: Jet) -> Jet:
    """`factor` × a function of the triangle. Its rate leaves out the cusp of a straight triple."""
    straight = _is_straight(*shape[2:])
    halves = [where(straight, Dual.plain(half), half) for half in shape[2:]]
    triangle = Triangle(shape[0], shape[1], *halves, cos_scale)  # type: ignore[call-arg]
    triangle.theta = _angle(*halves)
    return factor * formula(triangle)
