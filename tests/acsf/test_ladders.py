"""G4 with whole ζ among many neighbours, where it is summed one target at a time."""

import numpy as np
import pytest

import fastacsf as fa

from .. import reference, samples
from ..samples import assert_close

pytestmark = pytest.mark.slow

CENTERS = [0, 5, 11]


def g4(cutoff=5.5, **keywords):
    return fa.BehlerAngular(cutoff, **{"eta": 0.02, "zeta": 2, "lambdas": 1} | keywords)


TERMS = {
    "grid": [
        g4(eta=[0.005, 0.05] * 4, zeta=[1, 1, 2, 4, 4, 16, 16, 16], lambdas=[1, 1, -1, -1] * 2)
    ],
    "odd and repeated": [g4(zeta=[15, 3, 3, 6, 7], lambdas=[-1, 0.5, 0.5, -1, 0], scale=-2)],
    "by pair": [
        g4(eta=[0.2, 0.01], center="H", neighbors=("H", "O")),
        g4(eta=0.07, zeta=[4, 1], center="H", neighbors=("O", "O")),
        g4(5.0, lambdas=-1, center="O", neighbors=("H", "H")),
    ],
    "weights": [g4(zeta=[1, 5], weights={"H": (1, -0.5), "O": (0, 2), "N": (3, 1)})],
    "more than one group": [g4(eta=np.linspace(0, 0.3, 35), lambdas=np.linspace(-1, 1, 35))],
}


def liquid():
    """One nitrogen makes spans of a single arm, beside the long ones."""
    atoms = samples.cloud(64, elements="HO", spacing=1.7, pbc=True)
    atoms.symbols[3] = "N"
    return atoms


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("name", TERMS)
def test_matches_the_reference(name, dtype):
    acsf, atoms = fa.ACSF(["H", "O", "N"], TERMS[name], dtype), liquid()
    values = acsf.compute(atoms, CENTERS).values
    assert_close(values, reference.features(acsf, atoms, CENTERS))


def test_straight_triples_of_a_perfect_crystal():
    atoms = samples.cloud(1, elements="H", spacing=1.3, pbc=True)
    atoms.rotate(37, (1, 2, 3), rotate_cell=True)
    acsf = fa.ACSF(["H"], [g4(zeta=16, lambdas=-1, scale=1000)])
    assert_close(acsf.compute(atoms).values, reference.features(acsf, atoms))


def test_same_bits_whatever_the_batch_threads_or_form():
    acsf = fa.ACSF(["H", "O", "N"], TERMS["grid"])
    images = [liquid(), samples.cloud(8, elements="HO"), samples.cloud(200, elements="HON")]
    together = acsf.compute(images, threads=3)
    assert np.array_equal(acsf.compute(images, sparse=True).values, together.values)
    for atoms, values in zip(images, together, strict=True):
        assert np.array_equal(acsf.compute(atoms, [4, 0], threads=1).values, values[[4, 0]])
