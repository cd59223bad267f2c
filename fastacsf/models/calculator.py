"""A model as an ASE calculator."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from ase import Atoms, units
from ase.calculators.calculator import Calculator, all_changes
from ase.stress import full_3x3_to_voigt_6_stress

from ..errors import InputError

if TYPE_CHECKING:
    from .model import Model

_ELECTRONVOLTS = {
    "ev": 1.0,
    "mev": 1e-3,
    **dict.fromkeys(("hartree", "ha"), units.Hartree),
    **dict.fromkeys(("rydberg", "ry"), units.Rydberg),
    "kcal/mol": units.kcal / units.mol,
    "kj/mol": units.kJ / units.mol,
}


class ModelCalculator(Calculator):
    """`get_property("uncertainty", atoms)` gives the energy's uncertainty, in eV."""

    implemented_properties = ("energy", "free_energy", "forces", "stress", "uncertainty")

    def __init__(self, model: "Model", energy_unit: str, threads: int | None) -> None:
        super().__init__()
        if (scale := _ELECTRONVOLTS.get(str(energy_unit).lower())) is None:
            raise InputError(
                f"{energy_unit!r} is not an energy unit: use eV, meV, hartree, rydberg, kcal/mol "
                "or kJ/mol"
            )
        self.model, self._scale, self._threads = model, scale, threads

    def set(self, **settings: object) -> None:
        """ASE would store any setting, and nothing would read it."""
        if settings:
            raise InputError(f"{min(settings)} cannot be set; call model.calculator(...) anew")

    def calculate(
        self,
        atoms: Atoms | None = None,
        properties: Sequence[str] = ("energy",),
        system_changes: Sequence[str] = all_changes,
    ) -> None:
        super().calculate(atoms, properties, system_changes)
        predicted, scale = self.model.predict(self.atoms, self._threads), self._scale
        energy = scale * float(predicted.energy[0])
        self.results = {"energy": energy, "free_energy": energy, "forces": scale * predicted.forces}
        if np.isfinite(predicted.stress).all():
            self.results["stress"] = scale * full_3x3_to_voigt_6_stress(predicted.stress[0])
        if "uncertainty" in properties:
            self.results["uncertainty"] = scale * float(predicted.uncertainty[0])
