"""Kernels and searches take every kind of rows alike."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist

import fastacsf as fa
from fastacsf.data.blocks import BlockMatrix
from fastacsf.data.catalog import Catalog
from fastacsf.data.features import SparseFeatures
from fastacsf.similarity.comparison import Comparison

KERNELS = [
    fa.REMatchKernel(),
    fa.AverageKernel(),
    fa.AverageKernel(metric="linear", match_species={("N", "O"): 0.5}),
    fa.AverageKernel(metric="laplacian", gamma=0.2),
]


@pytest.fixture(scope="module")
def containers(acsf, qm9, tmp_path_factory):
    structures, folder = qm9[::6], tmp_path_factory.mktemp("rows")
    fa.featurize(structures, folder / "sparse.h5", acsf, sparse=True)
    return [
        acsf.compute(structures),
        acsf.compute(structures, sparse=True),
        acsf.lazy(structures),
        fa.open(folder / "sparse.h5"),
    ]


@pytest.mark.slow
@pytest.mark.parametrize("kernel", KERNELS)
def test_every_container_gives_the_same_bits(containers, kernel):
    dense, *others = containers
    for rows in others:
        assert np.array_equal(kernel(rows), kernel(dense))
        assert np.array_equal(kernel(rows[3:9], dense), kernel(dense[3:9], dense))
        for search in (
            lambda X: fa.farthest_points(kernel, X, 8),
            lambda X: fa.nearest(kernel, X, k=2, shortlist=9),
            lambda X: fa.near_duplicates(kernel, X, threshold=0.9),
        ):
            np.testing.assert_equal(search(rows), search(dense))


def test_descriptors_are_checked_whatever_the_container(containers, qm9):
    acsf = containers[0].acsf
    other = fa.ACSF([*acsf.species[:-1], "Br"], acsf.terms).lazy(qm9[:3])
    for rows in containers:
        with pytest.raises(fa.InputError, match="different descriptors"):
            fa.near_duplicates(KERNELS[0], rows[:5], other, threshold=0.9)


def test_columns_that_depend_on_the_center_are_compared_by_element(containers, monkeypatch):
    rows = containers[0][:5]
    expected = fa.REMatchKernel(match_species=True)(rows)
    monkeypatch.setattr(type(rows), "depends_on_center", True)
    assert np.array_equal(fa.REMatchKernel()(rows), expected)
    with pytest.raises(fa.InputError, match="cannot compare the rows of H, C"):
        fa.REMatchKernel(match_species={("H", "C"): 0.5})(rows)


@pytest.fixture(scope="module")
def wide():
    """Twelve structures of 5 rows. Each uses 10 of 4,000 blocks, one of which all have."""
    rng, rows = np.random.default_rng(0), np.arange(61)
    own = [np.sort([0, *1 + rng.choice(3999, 9, replace=False)]) for _ in range(12)]
    blocks = np.repeat(own, 5, axis=0).ravel().astype(np.uint32)
    matrix = BlockMatrix(np.arange(4001) * 31, blocks, rows * 10, rng.random(60 * 310), rows * 310)
    return SparseFeatures(matrix, Catalog(rows[::5], rows[::5], rng.integers(6, 9, 60)))


@pytest.mark.slow
@pytest.mark.parametrize("kernel", KERNELS)
def test_memory_follows_the_blocks_in_use(wide, kernel):
    assert Comparison(kernel, wide, None, 1).left.batch(slice(0, 12)).prepared.nbytes < 60 * 25_000
    assert np.array_equal(kernel(wide), kernel(wide.dense()))
    used = wide.values[:, wide.values.any(axis=0)]
    narrow = fa.Features(used, wide.offsets, wide.numbers)
    np.testing.assert_allclose(kernel(wide), kernel(narrow), atol=1e-13)
    picks = [fa.farthest_points(kernel, rows, 2).distances for rows in (wide, narrow)]
    np.testing.assert_allclose(*picks)


def test_wide_rows_against_the_definition(wide):
    local = 1 - cdist(wide.values, wide.values, "cosine")
    expected = local.reshape(12, 5, 12, 5).mean(axis=(1, 3))
    np.testing.assert_allclose(fa.AverageKernel(normalize=False)(wide), expected, atol=1e-13)
    np.testing.assert_allclose(
        fa.AverageKernel().local_similarities(wide[0], wide[1]), local[:5, 5:10]
    )
