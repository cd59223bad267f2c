"""Against the peers themselves, where they are installed."""

import pickle

import numpy as np
import pytest

import fastacsf as fa
from fastacsf import dscribe as ours

from .. import samples
from ..samples import assert_close

TABLES = {f"{name}_params": rows for name, rows in samples.BEHLER.items()}


@pytest.fixture
def pair():
    theirs = pytest.importorskip("dscribe.descriptors")
    return [module.ACSF(4.5, **TABLES, species=["O", "H", "C", "N"]) for module in (ours, theirs)]


@pytest.fixture(scope="module")
def rows(acsf, qm9):
    features = [x.astype(float) for x in acsf.compute(qm9[::40])]
    return [x / np.linalg.norm(x, axis=1, keepdims=True) for x in features]


def assert_same(mine, theirs, tolerance=1e-11):
    assert type(mine) is type(theirs)
    if isinstance(mine, list | tuple):
        for one, other in zip(mine, theirs, strict=True):
            assert_same(one, other, tolerance)
    else:
        assert mine.dtype == theirs.dtype
        assert_close(
            *(x.todense() if hasattr(x, "todense") else x for x in (mine, theirs)), tolerance
        )


@pytest.mark.parametrize("sparse", [False, True])
def test_drop_in_create(pair, sparse):
    water, methane = samples.named("H2O"), samples.named("CH4")
    for each in pair:
        each.sparse = sparse
    for arguments in [
        (water,),
        ([water],),
        ([water, water],),
        ([water, methane],),
        (methane, [2, 0]),
        ([water, methane], [[0], [1]]),
        ([water, methane], [[0, 2], None]),
        (samples.crystal(),),
    ]:
        assert_same(*(each.create(*arguments) for each in pair))


def test_drop_in_attributes(pair):
    mine = pair[0]
    theirs = type(pair[1])(4.5, **TABLES, species=[1], periodic=True)  # its setter has no effect
    for each in (mine, theirs):
        each.periodic, each.g2_params, each.species = True, [[0.3, 1]], [8, 7, 6, 1, 9]
    assert mine.get_number_of_features() == theirs.get_number_of_features()
    assert np.array_equal(mine.g4_params, theirs.g4_params)
    atoms = samples.crystal()
    assert_same(pickle.loads(pickle.dumps(mine)).create(atoms, n_jobs=-1), theirs.create(atoms))
    assert_same(mine.create_single(atoms, [1]), theirs.create_single(atoms, [1]))
    with pytest.raises(ValueError, match="cutoff"):
        mine.r_cut = -1
    mine.r_cut = 3.0
    fresh = ours.ACSF(
        3.0, **TABLES | {"g2_params": [[0.3, 1]]}, species=mine.species, periodic=True
    )
    assert_same(mine.create(atoms), fresh.create(atoms))
    with pytest.raises(ValueError, match="each of 2 systems"):
        mine.create([atoms, atoms], [[0]])


def test_drop_in_has_the_same_attributes_and_refusals(pair):
    for each in pair:
        assert (each.average, each._atomic_numbers.tolist()) == ("off", [1, 6, 7, 8])
        for keywords in ({"include": [-1]}, {"exclude": [-1]}, {"include": [3]}, {"include": []}):
            with pytest.raises(ValueError):
                each.derivatives(samples.named("H2O"), attach=True, **keywords)
        with pytest.raises(ValueError, match="symbols"):
            each.species = ["O", 4]


@pytest.mark.slow
def test_drop_in_derivatives(pair):
    water, methane = samples.named("H2O"), samples.named("CH4")
    for system, keywords in [
        (water, {}),
        ([water], {"include": [2, 0]}),
        ([water, water], {"exclude": [1], "return_descriptor": False}),
        ([water, methane], {"centers": [[0], [1]], "include": [[0], [3]]}),
        ([water, methane], {"centers": [[0], [1]]}),
    ]:
        assert_same(*(each.derivatives(system, attach=True, **keywords) for each in pair), 1e-6)


@pytest.mark.slow
@pytest.mark.parametrize(
    "metric", ["linear", "rbf", "laplacian", "poly", "cosine", "sigmoid", np.dot]
)
def test_drop_in_kernels(rows, metric):
    theirs = pytest.importorskip("dscribe.kernels")
    for name, keywords in [
        ("AverageKernel", {}),
        ("REMatchKernel", {"alpha": 1.0 if metric == "poly" else 0.1, "threshold": 1e-16}),
    ]:
        mine, peer = (
            getattr(m, name)(metric=metric, gamma=0.5, **keywords) for m in (ours, theirs)
        )
        assert_same(mine.create(rows), peer.create(rows), 1e-6)
        assert_same(mine.create(rows[:2], rows[2:]), peer.create(rows[:2], rows[2:]), 1e-6)
        local = peer.get_pairwise_matrix(*rows[:2])
        assert_same(mine.get_pairwise_matrix(*rows[:2]), local)
        assert mine.get_global_similarity(local) == pytest.approx(
            peer.get_global_similarity(local), abs=1e-6
        )


@pytest.mark.slow
@pytest.mark.parametrize("shape", [(18, 18), (17, 29), (200, 131), (5, 400)])
def test_against_pot(shape):
    ot = pytest.importorskip("ot")
    similarities = np.random.default_rng(0).random(shape)
    marginals = [np.full(size, 1 / size) for size in shape]
    assert fa.BestMatchKernel().match(similarities)[0] == pytest.approx(
        1 - ot.emd2(*marginals, 1 - similarities), abs=1e-9
    )
    plan = ot.sinkhorn(*marginals, 1 - similarities, 0.02, numItermax=100_000, stopThr=1e-12)
    np.testing.assert_allclose(fa.REMatchKernel(0.02).match(similarities)[1], plan, atol=1e-6)


def test_sum_kernel_is_qmllibs_local_kernel(acsf, qm9):
    kernels = pytest.importorskip("qmllib.kernels")
    features, sigma = acsf.compute(qm9[::30]), 2.0
    padded = features.padded()
    charges = [numbers[numbers >= 0] for numbers in padded.numbers]
    expected = kernels.get_local_symmetric_kernel(padded.values.astype(float), charges, sigma)
    kernel = fa.SumKernel(metric="rbf", gamma=1 / (2 * sigma**2), match_species=True)
    np.testing.assert_allclose(kernel(features), expected, rtol=1e-10)
