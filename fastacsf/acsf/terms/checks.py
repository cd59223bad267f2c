"""Holds the functions of a user's term to `contracts.py`, by trying them on a grid.

The loops rely on each rule, and would give wrong numbers, not an error, if one were broken.
"""

from collections.abc import Sequence

import numpy as np

from ...errors import InputError
from ...simd.dual import Dual
from .base import Term
from .contracts import Function, radial_arguments
from .formulas import OfArms, Triangle, is_closed
from .recorded import is_ours, recorded

_DISTANCES = np.array([0.05, 0.13, 0.29, 0.41, 0.58, 0.73, 0.9, 0.99, 1 + 1e-9, 1.1, 1.7, 4])
"""In cutoffs. A longer cutoff of another term brings neighbours from beyond this one's."""

_HALF_SIN2 = np.array([0.001, 0.1, 0.27, 0.5, 0.77, 0.93, 1])
_ROUNDING = 1e-12


def _require(holds: bool | np.ndarray, rule: str) -> None:
    if not np.all(holds):
        raise InputError(rule)


def _check_finite(result: Dual) -> None:
    for part in (result.value, *result.slopes.values()):
        _require(np.isfinite(part), "it and its slopes must be finite, also past the cutoff")


def _is_negligible(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    return abs(part) <= _ROUNDING * abs(whole).max()


def _check_pair(function: Function, cutoff: float) -> None:
    _require(function.angular is None, "a two-body function has no angular factor")
    r = Dual(cutoff * _DISTANCES, r=1.0)
    radial = function.radial(*radial_arguments(function.envelope, r))
    result = Dual(np.ones(len(_DISTANCES))) * function.envelope(r) * radial
    _check_finite(result)
    beyond = result.value[_DISTANCES > 1]
    _require(_is_negligible(beyond, result.value), "it must be zero from the cutoff on")


def _check_triple(function: Function, cutoff: float) -> None:
    _require(isinstance(function.envelope, OfArms), "a three-body envelope must be an OfArms")
    if function.angular is None:
        raise InputError("a three-body function needs an angular factor, which can be One()")
    arms = cutoff * _DISTANCES
    a, b, half_sin2 = np.meshgrid(arms, arms, _HALF_SIN2, indexing="ij")
    triangle = Triangle.varying(a, b, half_sin2, 1 - half_sin2, function.cos_scale)
    angular = Dual.of(function.angular(triangle))
    _require(set(angular.slopes) <= {"theta"}, "an angular factor reads t.cos and t.theta, no side")
    result = Dual(np.ones(a.shape)) * function.envelope(triangle) * function.radial(triangle)
    result *= angular
    _check_finite(result)
    values = result.value
    asymmetry = values - values.swapaxes(0, 1)
    _require(_is_negligible(asymmetry, values), "swapping t.a and t.b must not change it")
    beyond = a > cutoff
    if is_closed(function.envelope) or is_closed(function.radial):
        beyond |= triangle.c.value > cutoff
    _require(_is_negligible(values[beyond], values), "it must be zero from the cutoff on")


def check_function(function: Function, term: Term) -> Function:
    """The function as the loops take it."""
    _require(isinstance(function, Function), "functions() must return a list of Function")
    factors = function.envelope, function.radial, function.angular
    for factor in factors:
        is_formula = factor is None or (isinstance(factor, tuple) and callable(factor))
        _require(is_formula, f"a formula is a NamedTuple with a __call__ method, not {factor!r}")
    function = Function(str(function.label), *recorded(factors), float(function.cos_scale))  # type: ignore[misc, call-arg]
    with np.errstate(all="ignore"):
        (_check_pair if term.n_neighbors == 1 else _check_triple)(function, term.cutoff)
    return function


def checked_functions(term: Term) -> Sequence[Function]:
    """This package's own terms are checked by its tests instead."""
    functions = term.functions()
    if is_ours(type(term)):
        return functions
    name, checked = type(term).__name__, []
    _require(0 < len(functions) == term.n_functions, f"{name} must have n_functions, at least one")
    for index, function in enumerate(functions):
        try:
            checked.append(check_function(function, term))
        except (ArithmeticError, AttributeError, TypeError, ValueError) as error:
            raise InputError(f"function {index} of {name}: {error}") from error
    return checked
