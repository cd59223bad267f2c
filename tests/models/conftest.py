"""Small sets labelled by ASE's EMT, and models of them. All share one compiled descriptor."""

import numpy as np
import pytest
from ase.build import bulk, molecule
from ase.calculators.emt import EMT

import fastacsf as fa
from fastacsf.readers.memory import held
from fastacsf.readers.options import Options

LABELS = {"energy": "energy", "forces": "forces", "stress": "stress"}
FIXED = {"basis": 60, "gamma": 0.05, "regularization": 1e-6}
METALS = fa.ACSF.smith(["Cu", "Au", "Ni"], dtype="float64")
ORGANIC = fa.ACSF.smith(["H", "C", "N", "O", "F"], dtype="float64")


def with_emt(images, names):
    for atoms in images:
        atoms.calc = EMT()
        for name in names:
            atoms.calc.get_property(name, atoms)
    return held(images, Options.of(names))


def alloy(seed):
    rng, atoms = np.random.default_rng(seed), bulk("Cu", a=3.8, cubic=True)
    atoms.symbols = rng.permutation(["Cu", "Au", *rng.choice(["Cu", "Au"], 2)])
    strain = np.eye(3) * rng.uniform(0.96, 1.05) + rng.normal(0, 0.015, (3, 3))
    atoms.set_cell(atoms.cell @ strain, scale_atoms=True)
    atoms.rattle(0.06, seed)
    return atoms


def water(seed):
    atoms = molecule("H2O")
    atoms.rattle(0.08, seed)
    return atoms


@pytest.fixture(scope="session")
def alloys():
    return with_emt([alloy(seed) for seed in range(100)], list(LABELS))


@pytest.fixture(scope="session")
def alloy_model(alloys):
    return fa.fit(METALS, alloys[:80], **LABELS, basis=150)


@pytest.fixture(scope="session")
def fixed_model(alloys):
    return fa.fit(METALS, alloys[:30], **LABELS, **FIXED)


@pytest.fixture(scope="session")
def water_model():
    waters = with_emt([water(seed) for seed in range(80)], ["energy", "forces"])
    return fa.fit(ORGANIC, waters, "energy", "forces", basis=150)


def assert_same_model(first, second, structures, tolerance=1e-6):
    ours, theirs = first.predict(structures), second.predict(structures)
    for name in (*LABELS, "uncertainty"):
        expected = getattr(theirs, name)
        assert abs(getattr(ours, name) - expected).max() <= tolerance * abs(expected).max(), name
