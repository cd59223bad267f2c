"""The labels that a model is fitted to, and the weight of each in the loss."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..data.structures import Structures
from ..data.units import angstroms_per
from ..errors import InputError, checked
from ..readers.labels import FROM_VOIGT, label_matrix


class Labels(NamedTuple):
    """Of shapes (structures,), (atoms, 3) and (structures, 3, 3). NaN stands for unknown."""

    energy: np.ndarray
    forces: np.ndarray
    stress: np.ndarray


def volumes(batch: Structures) -> np.ndarray:
    """NaN for a structure that has no stress: one that is not periodic, or has a flat cell."""
    found = abs(np.linalg.det(batch.cells))
    return np.where(batch.pbc.any(axis=1) & (found > 0), found, np.nan)


def _numbers(batch: Structures, name: str | None, per_atom: bool, *widths: int) -> np.ndarray:
    """A label as a matrix with one of these widths."""
    count = len(batch.numbers) if per_atom else len(batch)
    if name is None or not count:
        return np.full((count, widths[0]), np.nan)
    values = label_matrix(batch, name, per_atom, *widths)
    if (infinite := np.isinf(values).any(axis=1)).any():
        error = batch.atom_error if per_atom else batch.error
        raise error(int(infinite.argmax()), f"has an infinite {name}")
    return values


@dataclass(frozen=True)
class Targets:
    """The names of the labels, with the settings of `fit` that say how they count."""

    energy: str | None = None
    forces: str | None = None
    stress: str | None = None
    intensive: bool = False
    force_weight: float = 0.1
    stress_weight: float = 0.1
    forces_per: str = "angstrom"  # the unit of length in the forces and the stress

    def __post_init__(self) -> None:
        if not self.names:
            raise InputError("name at least one label to fit: energy, forces or stress")
        if not all(isinstance(name, str) for name in self.names.values()):
            raise InputError("energy, forces and stress take the names of labels, not their values")
        if self.intensive and self.has_slopes:
            raise InputError("an intensive target has no forces or stress")
        angstroms_per(self.forces_per)
        for name in ("force_weight", "stress_weight"):
            vars(self)[name] = float(checked(name, getattr(self, name), "positive", ndim=0))

    @property
    def names(self) -> dict[str, str]:
        """The label of each quantity that is fitted."""
        return {kind: name for kind in Labels._fields if (name := getattr(self, kind)) is not None}

    @property
    def has_slopes(self) -> bool:
        return self.forces is not None or self.stress is not None

    def read(self, batch: Structures) -> Labels:
        """Per ångström."""
        length = angstroms_per(self.forces_per)
        stress = _numbers(batch, self.stress, False, 9, 6) / length**3
        if stress.shape[1] == 6:
            stress = stress[:, FROM_VOIGT]
        stress = stress.reshape(-1, 3, 3)
        cellless = np.isnan(volumes(batch))
        if (stray := cellless & (abs(stress) > 0).any(axis=(1, 2))).any():
            raise batch.error(int(stray.argmax()), "it has a stress, but no periodic volume")
        stress = np.where(cellless[:, None, None], np.nan, (stress + stress.mT) / 2)
        energy = np.where(batch.sizes > 0, _numbers(batch, self.energy, False, 1)[:, 0], np.nan)
        return Labels(energy, _numbers(batch, self.forces, True, 3) / length, stress)

    def counts(self, batch: Structures) -> np.ndarray:
        """How many known numbers each structure has."""
        energy, forces, stress = map(np.isfinite, self.read(batch))
        running = np.append(0, np.cumsum(forces.sum(axis=1)))
        return energy + np.diff(running[batch.offsets]) + stress.sum(axis=(1, 2))

    def divisors(self, batch: Structures) -> np.ndarray:
        """What the sum over a structure's atoms is divided by."""
        return np.maximum(batch.sizes, 1.0) if self.intensive else np.ones(len(batch))

    def sum_weights(self, batch: Structures) -> np.ndarray:
        """The weight of that sum. Its error is taken to grow as the root of the atoms' number."""
        return np.maximum(batch.sizes, 1.0) ** (-1.0 if self.intensive else -0.5)
