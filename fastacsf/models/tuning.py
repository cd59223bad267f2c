"""Chooses the size of the basis, the kernel's width and the regularisation, on held-out data."""

import logging
import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from numbers import Integral

import numpy as np

from ..acsf.descriptor import ACSF
from ..errors import InputError, check_choice, checked
from .basis import KERNELS, AtomKernel, Basis
from .equations import Problem, Sums
from .selection import Candidates, choose_basis, draw_candidates, spread
from .survey import Survey, fits_pilot
from .targets import Targets

logger = logging.getLogger("fastacsf")

DEFAULT_BASIS = range(4000, 12_001)
MOST_BASIS = 40_000  # the sums and their factor then take 26 GB

_BASIS_PER_ROOT_LABEL = 38
_PILOT_BASIS, _PILOT_HELD_EVERY = 1500, 5
_FIRST_WIDTH, _WIDTH_STEP = 0.03, 3.0  # of γ times the spread of the rows
_REGULARIZATIONS = 10.0 ** np.arange(3, -14, -1)
_MOST_STEPS = 8
_FULL = 0.85  # of a basis's size
_WORTHWHILE = 0.998  # a smaller gain might be rounding, which would make the choice unsteady
_WORTH_WIDENING = 0.975  # the pilot's small basis favours a wider kernel than the fit's does


@dataclass(frozen=True)
class Choices:
    """The settings of `fit` that are chosen where they are None."""

    kernel: str
    basis: int | None
    gamma: float | None
    regularization: float | None

    def __post_init__(self) -> None:
        check_choice("kernel", self.kernel, KERNELS)
        if self.kernel == "linear" and self.gamma is not None:
            raise InputError("gamma has no meaning for the linear kernel")
        if self.basis is not None:
            if not isinstance(self.basis, Integral) or not 1 <= self.basis <= MOST_BASIS:
                raise InputError(
                    f"basis must be a whole number from 1 to {MOST_BASIS}, not {self.basis!r}"
                )
            vars(self)["basis"] = int(self.basis)
        for name in ("gamma", "regularization"):
            if (value := getattr(self, name)) is not None:
                vars(self)[name] = float(checked(name, value, "positive", ndim=0))

    def basis_size(self, labels: int) -> int:
        suited = round(_BASIS_PER_ROOT_LABEL * math.sqrt(labels))
        return self.basis or min(max(suited, DEFAULT_BASIS[0]), DEFAULT_BASIS[-1])


def _descend(error: Callable[[float], float], start: float, step: float, to_fall: float) -> float:
    """Divide by `step` while each time leaves less than `to_fall` of the error, or multiply."""
    at = cache(lambda power: error(start * step**power))
    best = 0
    while best > -_MOST_STEPS and at(best - 1) < to_fall * at(best):
        best -= 1
    while 0 <= best < _MOST_STEPS and at(best + 1) < _WORTHWHILE * at(best):
        best += 1
    return start * step**best


def _held_error(sums: Sums, held: np.ndarray, regularization: float) -> float:
    solution = sums.solve(regularization)
    if solution is None:
        return math.inf
    return float(abs(held @ np.append(solution.weights, -1)).mean())


def refine_regularization(sums: Sums, held: np.ndarray, start: float) -> float:
    """The value near `start` that predicts the `held` equations best."""
    least = sums.least_regularization

    def error(regularization: float) -> float:
        return math.inf if regularization < least else _held_error(sums, held, regularization)

    return _descend(error, max(start, 10.0 ** math.ceil(math.log10(least))), 10.0, _WORTHWHILE)


class _Pilot:
    """Small fits to the sample, each of which tries one width with every regularisation."""

    def __init__(
        self, acsf: ACSF, targets: Targets, choices: Choices, survey: Survey, threads: int
    ) -> None:
        self._acsf, self._targets, self._choices = acsf, targets, choices
        self._threads, self._energies = threads, survey.element_energies
        is_used = fits_pilot(targets.counts(survey.sample), survey.sample.sizes)
        is_held = is_used & (np.arange(len(is_used)) % _PILOT_HELD_EVERY == 1)
        self._training, self._held = survey.sample[is_used & ~is_held], survey.sample[is_held]
        self._size = min(choices.basis_size(survey.labels), _PILOT_BASIS)
        self._candidates = draw_candidates(acsf, survey, is_held, self._size, threads)
        self.regularizations: dict[float, float] = {}

    def error(self, gamma: float) -> float:
        kernel = AtomKernel(self._choices.kernel, gamma)
        basis = choose_basis(self._acsf, self._candidates, kernel, self._size)
        problem = Problem(basis, self._targets, self._energies)
        sums = problem.sums([self._training], self._threads)
        held = problem.all_equations(self._held, self._threads)
        fixed = self._choices.regularization
        safe = _REGULARIZATIONS[sums.least_regularization <= _REGULARIZATIONS]
        tried = safe if fixed is None else np.array([fixed])
        errors = np.array([_held_error(sums, held, each) for each in tried])
        best = np.argmax(_WORTHWHILE * errors <= errors.min())
        self.regularizations[gamma] = float(tried[best])
        logger.debug("gamma %.3g, regularization %.0e: %.4g", gamma, tried[best], errors[best])
        return float(errors[best])


def _narrowed(basis: Basis, candidates: list[Candidates], size: int, labels: int) -> Basis:
    """A wide kernel tells few atoms apart. If the labels could fix more than that, narrow it."""
    while _PILOT_BASIS < len(basis) < min(_FULL * size, labels / 2):
        kernel = basis.kernel._replace(gamma=basis.kernel.gamma * _WIDTH_STEP)
        narrower = choose_basis(basis.acsf, candidates, kernel, size)
        if len(basis) > _FULL * len(narrower):
            break
        basis = narrower
    return basis


def pose_problem(
    acsf: ACSF, targets: Targets, choices: Choices, survey: Survey, threads: int
) -> tuple[Problem, float]:
    """The problem with its basis and width chosen, and a first guess at its regularisation."""
    size, elements = choices.basis_size(survey.labels), np.count_nonzero(survey.atoms)
    if size < elements:
        raise InputError(f"basis must be at least the number of elements, {elements}, not {size}")
    is_held = survey.sample_keys >= survey.held_from
    candidates = draw_candidates(acsf, survey, is_held, size, threads)
    gamma, regularization = choices.gamma, choices.regularization
    if choices.kernel == "linear":
        gamma = 1 / spread(candidates)
    if gamma is None or regularization is None:
        pilot = _Pilot(acsf, targets, choices, survey, threads)
        if gamma is None:
            gamma = _descend(
                pilot.error, _FIRST_WIDTH / spread(candidates), _WIDTH_STEP, _WORTH_WIDENING
            )
        else:
            pilot.error(gamma)
        regularization = pilot.regularizations[gamma]
    basis = choose_basis(acsf, candidates, AtomKernel(choices.kernel, gamma), size)
    if choices.gamma is None and choices.kernel == "gaussian":
        basis = _narrowed(basis, candidates, size, survey.labels)
    return Problem(basis, targets, survey.element_energies), regularization
