"""`Model`: a fitted potential, and what it predicts."""

from __future__ import annotations

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, partial
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, TypeVar

import numpy as np

from ..acsf.descriptor import ACSF
from ..data import ragged
from ..data.elements import SYMBOLS
from ..data.rows import Rows
from ..data.structures import Structures, StructuresLike, as_structures
from ..errors import InputError, StructureError
from ..readers.memory import held
from ..readers.options import Options
from ..runtime.threads import resolve_threads
from ..store.claims import claim
from ..store.writer import writing
from . import storage
from .algebra import on_threads, transform_rows
from .basis import squared_norms
from .equations import Problem, summed_energies
from .targets import Labels, Targets, volumes

if TYPE_CHECKING:
    from .calculator import ModelCalculator

Result = TypeVar("Result")


class Error(NamedTuple):
    """The mean absolute and root-mean-square error over so many numbers, in the label's unit."""

    mae: float
    rmse: float
    numbers: int


class Prediction:
    """A model's results, in the unit of its labels and in ångström.

    `energy` has shape (structures,), `forces` (atoms, 3) and `stress` (structures, 3, 3). The
    stress has ASE's sign, and is NaN for a structure with no periodic volume.
    """

    def __init__(self, results: Labels, uncertainty: Callable[[], np.ndarray]) -> None:
        self.energy, self.forces, self.stress = results
        self._uncertainty = uncertainty

    @cached_property
    def uncertainty(self) -> np.ndarray:
        """The standard deviation of each energy's error. It is computed when first read."""
        return self._uncertainty()


@dataclass(eq=False, repr=False)
class Model:
    """A sum of atomic energies, as `fit` and `load_model` give it.

    `held_out` has the errors of "energy", "forces" and "stress" on structures that were held out
    of the fit until its settings were chosen.
    """

    problem: Problem
    regularization: float
    weights: np.ndarray
    draws: np.ndarray  # (basis, draws) from the weights' posterior, about its mean
    deviation: float = 1.0  # the unit of the prior, in that of the labels
    held_out: dict[str, Error] = field(default_factory=dict)

    @property
    def acsf(self) -> ACSF:
        """The descriptor."""
        return self.problem.basis.acsf

    @property
    def targets(self) -> Targets:
        """The labels that it was fitted to."""
        return self.problem.targets

    @property
    def gamma(self) -> float:
        """The kernel's γ."""
        return self.problem.basis.kernel.gamma

    @property
    def basis_sizes(self) -> dict[str, int]:
        """The number of basis atoms of each element that the model knows."""
        return {SYMBOLS[each.number]: len(each) for each in self.problem.basis.elements}

    def __repr__(self) -> str:
        labels, elements = ", ".join(self.targets.names.values()), " ".join(self.basis_sizes)
        return f"<Model of {labels} for {elements}: {len(self.weights)} basis atoms>"

    def report(self) -> str:
        """The settings and the held-out errors, as `fastacsf fit` prints them."""
        sizes = ", ".join(f"{count} {symbol}" for symbol, count in self.basis_sizes.items())
        lines = [f"basis {sizes}; gamma {self.gamma:.4g}; regularization {self.regularization:.4g}"]
        for kind, error in self.held_out.items():
            lines.append(
                f"held-out error of {self.targets.names[kind]}: MAE {error.mae:.4g}, "
                f"RMSE {error.rmse:.4g} ({error.numbers} values)"
            )
        return "\n".join(lines)

    def check_elements(self, structures: Structures) -> None:
        """Raise a `StructureError` for an element that the fit never saw."""
        is_known = np.zeros(len(SYMBOLS), bool)
        is_known[[each.number for each in self.problem.basis.elements]] = True
        if not (known := is_known[structures.numbers]).all():
            atom, seen = int(known.argmin()), ", ".join(self.basis_sizes)
            element = SYMBOLS[structures.numbers[atom]]
            raise structures.atom_error(atom, f"is {element}, but the model saw only {seen}")

    def _by_batch(
        self,
        function: Callable[[Structures, int], Result],
        structures: Structures,
        threads: int | None,
    ) -> list[Result]:
        def run(span: slice, threads: int) -> Result:
            try:
                return function(structures[span], threads)
            except StructureError as error:
                raise structures.error(span.start + error.index, error.reason) from None

        spans = ragged.spans(structures.offsets, self.problem.basis.batch_atoms)
        return on_threads(run, spans or [slice(0, 0)], resolve_threads(threads))

    def _evaluate(self, batch: Structures, threads: int) -> Labels:
        energy = summed_energies(self.problem.element_energies, batch)
        cotangent = np.empty((len(batch.numbers), self.acsf.n_features), self.acsf.dtype)
        for atoms in self.problem.basis.compare(batch, threads):
            basis, weights = atoms.basis, self.weights[atoms.span]
            energy += np.bincount(atoms.owners, atoms.values @ weights, len(batch))
            gains = basis.kernel.gains(atoms.values)
            gains *= weights
            slopes = -basis.kernel.decay * gains.sum(axis=1)[:, None] * atoms.centered
            slopes[:, basis.columns] += gains @ basis.points
            cotangent[atoms.indices] = slopes
        gradient = self.acsf.vjp(batch, cotangent, threads=threads)
        divisors = self.targets.divisors(batch)
        return Labels(
            energy / divisors,
            -gradient.positions / divisors.repeat(batch.sizes)[:, None],
            gradient.strain / (divisors * volumes(batch))[:, None, None],
        )

    def _deviations(self, batch: Structures, threads: int) -> np.ndarray:
        """From the noise, the doubt about the weights, and what the basis cannot represent."""
        variances = self.regularization / self.targets.sum_weights(batch) ** 2
        drawn = np.zeros((len(batch), self.draws.shape[1]))
        for atoms in self.problem.basis.compare(batch, threads):
            structures, sums = atoms.summed(atoms.values)
            drawn[structures] += sums @ self.draws[atoms.span]
            among = atoms.basis.kernel.between(atoms.centered, atoms.centered)
            among *= atoms.owners[:, None] == atoms.owners
            prior = atoms.summed(among.sum(axis=1))[1]
            transform_rows(sums, atoms.basis.whitener)
            variances[structures] += np.maximum(prior - squared_norms(sums), 0)
        variances += (drawn**2).mean(axis=1)
        return self.deviation * np.sqrt(variances) / self.targets.divisors(batch)

    def _uncertainty(self, structures: Structures, threads: int | None) -> np.ndarray:
        return np.concatenate(self._by_batch(self._deviations, structures, threads))

    def predict(self, structures: StructuresLike | Rows, threads: int | None = None) -> Prediction:
        """The energies, forces, stresses and uncertainties of structures.

        Parameters
        ----------
        structures
            `Structures`, an `ase.Atoms` or a list of them, or stored or lazy rows, of elements
            that the model saw.
        threads
            By default, all that the job is allowed.
        """
        batch = as_structures(structures_of(structures))
        self.check_elements(batch)
        results = self._by_batch(self._evaluate, batch, threads)
        joined = Labels(*map(np.concatenate, zip(*results, strict=True)))
        return Prediction(joined, partial(self._uncertainty, batch, threads))

    def compare(
        self, structures: StructuresLike | Rows, threads: int | None = None
    ) -> dict[str, tuple[np.ndarray, np.ndarray]]:
        """The known labels and their predictions, as flat arrays, for each fitted quantity."""
        options = Options.of(self.targets.names.values(), missing="nan")
        batch = held(structures_of(structures), options)
        predicted, pairs = self.predict(batch, threads), {}
        for kind, labels in self.targets.read(batch)._asdict().items():
            if (known := np.isfinite(labels)).any():
                pairs[kind] = labels[known], getattr(predicted, kind)[known]
        return pairs

    def errors(
        self, structures: StructuresLike | Rows, threads: int | None = None
    ) -> dict[str, Error]:
        """The error of each fitted quantity, on structures that have its label."""
        return {kind: error_of(*pair) for kind, pair in self.compare(structures, threads).items()}

    def calculator(self, energy_unit: str = "eV", threads: int | None = None) -> ModelCalculator:
        """An ASE calculator, which gives eV and ångström.

        Parameters
        ----------
        energy_unit
            That of the labels: eV, meV, hartree, rydberg, kcal/mol or kJ/mol.
        """
        from .calculator import ModelCalculator

        if self.targets.intensive:
            raise InputError("a model of an intensive target is no potential")
        return ModelCalculator(self, energy_unit, threads)

    def save(self, path: str | PathLike[str], overwrite: bool = False) -> None:
        """Write one HDF5 file, for `load_model`. Without `overwrite`, it replaces only a model."""
        overwrite = overwrite or storage.is_model(path)
        claim(Path(path), overwrite, hdf5=True)
        attributes, arrays = storage.problem_fields(self.problem)
        attributes |= {
            "content": "model",
            "regularization": self.regularization,
            "deviation": self.deviation,
            "held_out": json.dumps(self.held_out),
        }
        with writing(Path(path), attributes, overwrite) as writer:
            writer.append(arrays | {"weights": self.weights, "draws": self.draws})


def structures_of(given: StructuresLike | Rows) -> StructuresLike:
    return given.structures() if isinstance(given, Rows) else given


def error_of(labels: np.ndarray, predicted: np.ndarray) -> Error:
    misses = predicted - labels
    return Error(float(abs(misses).mean()), float(np.sqrt((misses**2).mean())), len(misses))


def load_model(path: str | PathLike[str]) -> Model:
    """Read a file that `Model.save` or `fastacsf fit` wrote. Nothing in it is run or unpickled."""
    with storage.opened(path, "model") as part:
        problem, stated = storage.read_problem(part), part.attributes
        weights, draws = part.read("weights"), part.read("draws")
        if weights.shape != (len(problem.basis),) or draws.shape[:-1] != weights.shape:
            raise InputError(f"{path}: its weights do not fit its basis")
        held_out = {kind: Error(*row) for kind, row in json.loads(stated["held_out"]).items()}
        regularization, deviation = float(stated["regularization"]), float(stated["deviation"])
        return Model(problem, regularization, weights, draws, deviation, held_out)
