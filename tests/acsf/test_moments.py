"""aenet's descriptor, and the sums by moments that it shares with G5."""

import itertools

import numpy as np
import pytest
from ase import Atoms

import fastacsf as fa
from fastacsf.acsf.plan.moments import Moments

from .. import reference, samples
from ..families import SPECIES, WEIGHTS
from ..samples import assert_close

CENTERS = [0, 5, 11]
ZETAS, LAMBDAS = [1, 2, 4, 16, 7], [1, -1, 1, -1, 0.5]


def g5(**keywords):
    settings = {"eta": [0.01, 0.01, 0.2, 0.2, 0.05], "zeta": ZETAS, "lambdas": LAMBDAS} | keywords
    return fa.BehlerAngular(6.0, wide=True, **settings)


def chebyshev(order, dtype):
    return fa.ACSF.chebyshev(SPECIES, radial_N=6, angular_Rc=6, angular_N=order, dtype=dtype)


DESCRIPTORS = {
    "chebyshev": lambda dtype: chebyshev(4, dtype),
    "order 16": lambda dtype: chebyshev(16, dtype),
    "order 32": lambda dtype: chebyshev(32, dtype),
    "g5": lambda dtype: fa.ACSF(SPECIES, [g5(shifts=1.5, scale=-3)], dtype),
    "weights": lambda dtype: fa.ACSF(SPECIES, [g5(weights=WEIGHTS), g5(weighted=True)], dtype),
    "one pair": lambda dtype: fa.ACSF(SPECIES, [g5(zeta=2, neighbors=("H", "O"))], dtype),
}


def on_triples(acsf, atoms):
    """With no group allowed its moments, and the same compiled code."""
    other = fa.ACSF(acsf.species, acsf.terms, acsf.dtype)
    other.engine.plan.triple_stages[0].shortcut.groups["degree"] = -1
    return other.compute(atoms, CENTERS).values


@pytest.mark.slow
@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("name", DESCRIPTORS)
def test_dense_systems_take_moments_and_match_the_reference(name, dtype):
    acsf, atoms = DESCRIPTORS[name](dtype), samples.cloud(27, pbc=True)
    values, expected = acsf.compute(atoms, CENTERS).values, reference.features(acsf, atoms, CENTERS)
    assert_close(values, expected)
    assert_close(on_triples(acsf, atoms), expected)
    assert not np.array_equal(values, on_triples(acsf, atoms)) or dtype != acsf.engine.working_dtype


@pytest.mark.slow
@pytest.mark.parametrize("name", ["chebyshev", "g5"])
def test_same_bits_whatever_the_batch_threads_or_form(name):
    acsf = DESCRIPTORS[name]("float32")
    lone_nitrogen = samples.cloud(150, elements="HO")
    lone_nitrogen.symbols[3] = "N"
    images = [samples.cloud(27, pbc=True), samples.molecule(), lone_nitrogen]
    together = acsf.compute(images, threads=3)
    assert np.array_equal(acsf.compute(images, sparse=True).values, together.values)
    for atoms, values in zip(images, together, strict=True):
        assert np.array_equal(acsf.compute(atoms, [4, 0], threads=1).values, values[[4, 0]])


@pytest.mark.slow
@pytest.mark.parametrize("scale", [1, 30, 1e3, 1e6])
@pytest.mark.parametrize("near", [[[0.3, 0.4, 0.5]], [[0.3, 0.4, 0.5], [-0.3, -0.4, -0.5]]])
def test_a_few_arms_that_outweigh_the_rest(near, scale):
    """Their pairings with themselves are far larger than any column."""
    far = samples.cloud(216, elements="H").positions - 4
    atoms = Atoms(positions=[[0, 0, 0], *near, *far[np.linalg.norm(far, axis=1) > 3]])
    acsf = fa.ACSF([0], [g5(eta=1.5, zeta=4, lambdas=1, scale=scale)])
    assert_close(acsf.compute(atoms, [0]).values, reference.features(acsf, atoms, [0]))


@pytest.mark.slow
@pytest.mark.parametrize("zeta", [[20, 32], [1, 32]])
def test_whole_powers_too_high_to_multiply(zeta):
    acsf = fa.ACSF(["H"], [g5(eta=0.02, zeta=zeta, lambdas=[-0.8, 0.8])], "float64")
    atoms = samples.cloud(27, elements="H", spacing=1.3, pbc=True)
    values = acsf.compute(atoms, CENTERS).values
    assert_close(values, reference.features(acsf, atoms, CENTERS))
    assert not np.array_equal(values, on_triples(acsf, atoms))


@pytest.mark.parametrize(
    "term", [g5(zeta=2.5), g5(zeta=33), g5(weights=0), fa.BehlerAngular(6, 0.1, 2, 1, shifts=1)]
)
def test_other_terms_have_no_moments(term):
    assert not isinstance(fa.ACSF(["H"], [term]).engine.plan.triple_stages[0].shortcut, Moments)


@pytest.mark.slow
@pytest.mark.parametrize("spins", [[0], [-1, 1], [-1, 0, 1], [-2, -1, 1, 2], [-2, -1, 0, 1, 2]])
def test_aenets_columns_and_weights(spins):
    species = ["O", "H", "N", "C", "S"][: len(spins)]
    atoms = samples.cloud(8, elements=species)
    spin = [spins[species.index(symbol)] for symbol in atoms.symbols[1:]]
    arms = atoms.positions[1:] - atoms.positions[0]
    r = np.linalg.norm(arms, axis=1)

    def fc(distance, cutoff):
        return (np.cos(np.pi * min(distance / cutoff, 1)) + 1) / 2

    def polynomials(x, order):
        return np.cos(np.arange(order + 1) * np.arccos(x))

    radial, angular = np.zeros((2, 7)), np.zeros((2, 5))
    for j in range(len(r)):
        radial += np.outer([1, spin[j]], polynomials(2 * r[j] / 5 - 1, 6) * fc(r[j], 5))
    for j, k in itertools.combinations(range(len(r)), 2):
        summand = polynomials(arms[j] @ arms[k] / (r[j] * r[k]), 4) * fc(r[j], 3) * fc(r[k], 3)
        angular += np.outer([1, spin[j] * spin[k]], summand)
    expected = np.hstack([radial, angular])[: min(len(species), 2)].reshape(1, -1)

    keywords = {"radial_Rc": 5, "radial_N": 6, "angular_Rc": 3, "angular_N": 4, "dtype": "float64"}
    acsf = fa.ACSF.preset("chebyshev", species, **keywords)
    assert_close(acsf.compute(atoms, [0]).values, expected)


@pytest.mark.slow
def test_the_highest_orders_that_stay_in_float32():
    acsf = fa.ACSF.chebyshev(["H"], radial_N=16, angular_Rc=8, angular_N=16)
    assert acsf.engine.working_dtype == "float32"
    rng = np.random.default_rng(0)
    images = [Atoms("H3", rng.normal(size=(3, 3)) * size) for size in np.linspace(0.2, 2, 60)]
    expected = np.vstack([reference.features(acsf, atoms) for atoms in images])
    assert_close(acsf.compute(images).values, expected)


@pytest.mark.parametrize("order", [-1, 2.5, "3", 1001])
def test_bad_orders(order):
    with pytest.raises(fa.InputError, match="angular part: order must be a whole number"):
        fa.ACSF.chebyshev(["H"], angular_N=order)
