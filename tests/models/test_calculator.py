import numpy as np
import pytest
from ase import units
from ase.calculators.calculator import PropertyNotImplementedError
from ase.calculators.emt import EMT
from ase.filters import FrechetCellFilter
from ase.md.verlet import VelocityVerlet
from ase.optimize import BFGS

import fastacsf as fa

from .conftest import alloy, water

pytestmark = pytest.mark.slow


def relaxed(atoms, calculator, wrap=lambda atoms: atoms):
    atoms.calc = calculator
    assert BFGS(wrap(atoms), logfile=None, maxstep=0.05).run(fmax=2e-3, steps=200)
    return atoms


def test_a_molecule_relaxes_to_the_bonds_of_its_labels(water_model):
    ours, theirs = relaxed(water(0), water_model.calculator()), relaxed(water(0), EMT())
    bonds = [atoms.get_distances(0, [1, 2]) for atoms in (ours, theirs)]
    np.testing.assert_allclose(*bonds, atol=0.01)
    with pytest.raises(PropertyNotImplementedError):
        ours.get_stress()


def test_a_cell_relaxes_to_the_volume_of_its_labels(alloy_model):
    ours = relaxed(alloy(500), alloy_model.calculator(), FrechetCellFilter)
    theirs = relaxed(alloy(500), EMT(), FrechetCellFilter)
    assert abs(theirs.get_volume() / alloy(500).get_volume() - 1) > 0.02
    assert ours.get_volume() == pytest.approx(theirs.get_volume(), rel=3e-3)


def test_dynamics_conserves_the_energy(alloy_model):
    atoms, totals, kinetic = alloy(501), [], []
    atoms.calc = alloy_model.calculator()
    for _ in VelocityVerlet(atoms, 2 * units.fs).irun(150):
        totals.append(atoms.get_total_energy())
        kinetic.append(atoms.get_kinetic_energy())
    assert np.ptp(totals) < 5e-3 * np.ptp(kinetic)


def test_units(fixed_model):
    atoms, in_ev = alloy(0), 0.0433641
    atoms.calc, result = fixed_model.calculator("kcal/mol"), fixed_model.predict(atoms)
    for found, expected in (
        (atoms.get_potential_energy(), result.energy[0]),
        (atoms.get_forces(), result.forces),
        (atoms.get_stress(voigt=False), result.stress[0]),
        (atoms.calc.get_property("uncertainty", atoms), result.uncertainty[0]),
    ):
        np.testing.assert_allclose(found, in_ev * expected, rtol=1e-5, atol=1e-12)
    with pytest.raises(fa.InputError, match="not an energy unit"):
        fixed_model.calculator("kcal")
