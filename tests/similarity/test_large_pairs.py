"""Large pairs take Anderson's steps, which must reach what a plain iteration reaches."""

import numpy as np
import pytest

import fastacsf as fa

from .. import reference, samples


@pytest.fixture(scope="module")
def similarities(acsf):
    first, second = acsf.compute([samples.cloud(90, 1), samples.cloud(67, 2, "HHO")])
    return fa.AverageKernel().local_similarities(first, second)


@pytest.mark.slow
@pytest.mark.parametrize("alpha", [1, 0.1, 0.01])
def test_against_an_independent_solver(similarities, alpha):
    value, coupling = fa.REMatchKernel(alpha).match(similarities)
    assert value == pytest.approx(reference.rematch(similarities, alpha), abs=1e-6)
    assert coupling.sum(axis=0) == pytest.approx(1 / 67, rel=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(4))
def test_small_alpha_and_ties_stay_within_the_bounds(seed):
    rng = np.random.default_rng(seed)
    similarities = rng.random((60 + seed, 70)).round(seed + 1) ** 3
    best = fa.BestMatchKernel().match(similarities)[0]
    for alpha in (1e-2, 1e-3, 1e-5):
        gap = best - fa.REMatchKernel(alpha).match(similarities)[0]
        assert -1e-6 <= gap <= alpha * np.log(70) + 1e-6


def test_few_steps_suffice(acsf):
    rows = acsf.compute([samples.cloud(200, seed, "HHO", pbc=True) for seed in range(3)])
    matrix = fa.REMatchKernel(0.1, max_iterations=15)(rows, threads=1)
    assert np.array_equal(matrix, fa.REMatchKernel(0.1)(rows, threads=2))
