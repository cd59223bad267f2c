"""The steps of a fit: survey the data, pose the problem, sum its equations, and solve them."""

import logging
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.linalg import solve_triangular

from ..acsf.descriptor import ACSF
from ..data.structures import Structures
from ..errors import InputError, StructureError
from ..pipeline.featurize import Input
from ..pipeline.progress import Progress
from ..readers.front import checked, rebatched
from ..readers.items import Item
from .equations import Problem, Sums
from .model import Model
from .selection import CANDIDATES_PER_ATOM
from .survey import Survey, split
from .targets import Targets
from .tuning import DEFAULT_BASIS, Choices, pose_problem, refine_regularization

logger = logging.getLogger("fastacsf")

_BATCH_ATOMS = 1 << 16
_DRAWS = 64  # they give a deviation to within 9%
_FEWEST_TO_CALIBRATE = 3


class Setup(NamedTuple):
    """What is settled before any equation is summed."""

    problem: Problem
    regularization: float  # a first guess, unless it is fixed
    held_from: float


def _solved(problem: Problem, sums: Sums, regularization: float) -> Model:
    solution = sums.solve(regularization)
    if solution is None:
        raise InputError(f"regularization {regularization:g} is lost in rounding errors; raise it")
    noise = np.random.default_rng(0).normal(size=(len(solution.weights), _DRAWS))
    draws = solve_triangular(solution.factor, noise, lower=True, trans="T", check_finite=False)
    return Model(
        problem,
        regularization,
        problem.basis.unwhitened(solution.weights),
        problem.basis.unwhitened(math.sqrt(regularization) * draws),
        math.sqrt(sums.prior_variance(solution.weights, regularization)),
    )


def _calibrated_deviation(model: Model, held: Structures, threads: int) -> float:
    """The `deviation` that gives the held-out energies' errors the size that it predicts."""
    energy = model.targets.read(held).energy
    known = np.isfinite(energy)
    if known.sum() < _FEWEST_TO_CALIBRATE:
        return model.deviation
    predicted = replace(model, deviation=1.0).predict(held[known], threads)
    # The mean size of a normal error is √(2/π) σ. It heeds outliers less than the mean square.
    sizes = abs(predicted.energy - energy[known]) / predicted.uncertainty
    return math.sqrt(math.pi / 2) * float(sizes.mean())


@dataclass
class Job:
    source: Input
    acsf: ACSF
    targets: Targets
    choices: Choices
    skip_bad: bool
    threads: int

    def _check(self, batch: Structures) -> None:
        """So that a bad structure shows in the survey, and not hours into the fit."""
        batch.check()
        self.targets.read(batch)
        self.acsf.engine.walk(batch, None, self.threads).count_neighbors()

    def _batches(self, items: Iterable[Item], report: bool = False) -> Iterator[Structures]:
        for item in checked(items, self._check):
            if isinstance(item, Structures):
                yield from rebatched([item], _BATCH_ATOMS)
            elif not self.skip_bad:
                raise StructureError(item.index, self.source.full_id(item.name), item.reason)
            elif report:
                logger.warning("skipped %s", item)

    def set_up(self, parts: Iterable[Iterable[Item]]) -> tuple[Setup, list[int]]:
        """From all parts of the input. Also gives the place of each part's first structure."""
        atoms = CANDIDATES_PER_ATOM * (self.choices.basis or DEFAULT_BASIS[-1])
        survey, firsts = Survey(self.targets, atoms), []
        for items in parts:
            firsts.append(survey.seen)
            for batch in self._batches(items, report=True):
                survey.add(batch)
        survey.check()
        posed = pose_problem(self.acsf, self.targets, self.choices, survey, self.threads)
        logger.info(
            "fitting %s labels of %s structures with %s basis atoms and gamma %.3g",
            *(f"{n:,}" for n in (survey.labels, survey.structures, len(posed[0].basis))),
            posed[0].basis.kernel.gamma,
        )
        return Setup(*posed, survey.held_from), firsts

    def sums(self, setup: Setup, items: Iterable[Item], first: int, progress: Progress) -> Sums:
        """Of one part, whose first structure has the place `first` in the input."""

        def counted() -> Iterator[Structures]:
            for batch in self._batches(items):
                yield batch
                progress.advance(len(batch.numbers))

        return setup.problem.sums(split(counted(), setup.held_from, False, first), self.threads)

    def finish(self, setup: Setup, sums: Sums) -> Model:
        """Choose the regularisation and measure the errors, then fit the held-out data too."""
        problem, regularization, held_from = setup
        batches = split(self._batches(self.source.items()), held_from, True)
        held = Structures.concatenate(each[self.targets.counts(each) > 0] for each in batches)
        equations = problem.all_equations(held, self.threads)
        if self.choices.regularization is None:
            regularization = refine_regularization(sums, equations, regularization)
        trial = _solved(problem, sums, regularization)
        held_out = trial.errors(held, self.threads)
        deviation = _calibrated_deviation(trial, held, self.threads)
        sums.add(equations)
        model = _solved(problem, sums, regularization)
        return replace(model, deviation=deviation, held_out=held_out)

    def run(self, show_progress: bool) -> Model:
        """All steps, with the sums in memory."""
        setup, _ = self.set_up([self.source.items()])
        with Progress(sum(self.source.atoms_by_source), "atoms", show_progress) as progress:
            sums = self.sums(setup, self.source.items(), 0, progress)
        return self.finish(setup, sums)
