import tracemalloc

import numpy as np
import pytest
from ase import Atoms

from .. import reference, samples
from ..families import FAMILIES
from ..samples import assert_close


@pytest.fixture(scope="module")
def smith():
    return FAMILIES["smith"]("float64")


@pytest.mark.parametrize("seed", range(16))
def test_random_cells_with_any_periodicity_and_atoms_outside(smith, seed):
    rng = np.random.default_rng(seed)
    pbc = [bool(seed >> axis & 1) for axis in range(3)]
    cell = np.diag(rng.uniform(2.5, 13, 3)) + rng.uniform(-0.8, 0.8, (3, 3))
    atoms = Atoms("HCNOHH", rng.uniform(-1, 2, (6, 3)) @ cell / 2, cell=cell, pbc=pbc)
    expected = reference.features(smith, atoms)
    atoms.cell = cell * np.array(pbc)[:, None]  # unused vectors may be zero
    assert_close(smith.compute(atoms).values, expected)


@pytest.mark.parametrize("pbc", [False, True, (True, False, True)])
def test_structures_of_many_bins(smith, pbc):
    atoms, centers = samples.cloud(1700, pbc=pbc), list(range(0, 1700, 97))
    assert_close(smith.compute(atoms).values[centers], reference.features(smith, atoms, centers))


@pytest.mark.parametrize("seed", range(8))
def test_a_badly_skewed_basis_of_the_same_lattice(smith, seed):
    rng, atoms = np.random.default_rng(seed), samples.crystal()
    atoms.pbc[2] = seed % 2
    expected = smith.compute(atoms).values
    for _ in range(7):
        i, j = rng.permutation(2 + seed % 2)[:2]
        atoms.cell[i] += rng.integers(-9, 10) * atoms.cell[j]
    assert_close(smith.compute(atoms).values, expected, 1e-6)  # the skewed input has fewer digits


def test_supercell(smith):
    atoms = samples.crystal()
    values = smith.compute(atoms * (2, 5, 4)).values
    assert_close(values, np.tile(smith.compute(atoms).values, (40, 1)))


@pytest.mark.parametrize("pbc", [False, True])
@pytest.mark.parametrize("gap", [1e4, 1e8])
def test_memory_follows_the_atoms_and_not_the_box(acsf, pbc, gap):
    fragment = samples.cloud(200)
    expected, both = acsf.compute(fragment).values, fragment + fragment
    both.positions[200:] += gap
    both.cell, both.pbc = [3 * gap] * 3, pbc
    acsf.compute(samples.crystal())
    tracemalloc.start()
    values = acsf.compute(both).values
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2 * values.nbytes
    assert_close(values, np.tile(expected, (2, 1)))
