"""Every way to hold rows gives what plain NumPy gives on the dense array."""

import pickle

import numpy as np
import pytest

import fastacsf as fa

from .. import samples
from ..families import FAMILIES

KINDS = ("dense", "sparse", "lazy", "stored", "stored sparse")


@pytest.fixture(scope="module")
def structures(qm9):
    some, labels = qm9[::4], {"U0": qm9.properties["U0"][::4]}
    arrays = some.numbers, some.positions, some.offsets
    charges = {"q": np.arange(len(some.numbers))}
    return fa.Structures(*arrays, ids=some.ids, properties=labels, atom_properties=charges)


def held(kind, acsf, structures, folder, centers=None):
    if kind == "lazy":
        return acsf.lazy(structures, centers)
    if not kind.startswith("stored"):
        return acsf.compute(structures, centers, sparse=kind == "sparse")
    fa.featurize(structures, folder, acsf, sparse="sparse" in kind, centers=centers, part_atoms=300)
    return fa.open(folder)


@pytest.fixture(params=KINDS)
def kind(request, monkeypatch):
    monkeypatch.setattr("fastacsf.data.rows._BATCH_BYTES", 1 << 20)
    return request.param


@pytest.fixture
def rows(kind, acsf, structures, tmp_path):
    return held(kind, acsf, structures, tmp_path / "out")


@pytest.fixture(scope="module")
def arrays(acsf, structures):
    """Each structure's rows and atomic numbers."""
    return [(acsf.compute(one).values, one.numbers) for one in structures]


def test_slices_and_joins_keep_their_identity(rows, acsf, structures, arrays):
    rows = pickle.loads(pickle.dumps(rows))
    for index in (slice(20, None), [9, 3, 3, -1], structures.sizes > 20, slice(4, 4)):
        some, expected = rows[index], structures[index]
        for each in (some, fa.Features.concatenate([some[:2], some[2:]]), some.dense()):
            assert each.acsf == acsf and each.ids.tolist() == expected.ids.tolist()
            assert np.array_equal(each.properties["U0"], expected.properties["U0"])
            assert np.array_equal(each.atom_properties["q"], expected.atom_properties["q"])
            assert np.array_equal(each.values, acsf.compute(expected).values)
    assert all(np.array_equal(x, y) for x, (y, _) in zip(rows, arrays, strict=True))
    assert np.array_equal(rows.to_scipy().toarray(), rows.values)
    assert np.array_equal(rows[structures.ids[7]], arrays[7][0])
    with pytest.raises(KeyError, match="no structure has the id 'x'"):
        rows["x"]


def test_rows_without_ids_remember_their_place(acsf):
    rows = acsf.compute([samples.molecule()] * 5)
    assert rows[2:][[2, 0]].ids.tolist() == ["4", "2"]
    assert fa.Features.concatenate([rows, rows]).ids[-1] == "9"
    other = fa.ACSF(acsf.species[::-1], acsf.terms).compute(samples.molecule())
    with pytest.raises(fa.InputError, match="different descriptors"):
        fa.Features.concatenate([rows, other])


@pytest.mark.parametrize("how", ["sum", "mean"])
def test_pooling(rows, acsf, arrays, how):
    def pooled(values):
        return getattr(np, how)(values, axis=0, dtype=float) if len(values) else np.zeros(1008)

    samples.assert_close(rows.pool(how), np.array([pooled(x) for x, _ in arrays]), 1e-7)
    apart = [[pooled(x[z == number]) for number in (1, 6, 7, 8, 16, 9, 17)] for x, z in arrays]
    by_element = rows.pool(how, by_element=True)
    samples.assert_close(by_element, np.reshape(apart, (len(arrays), -1)), 1e-7)
    assert np.array_equal(rows.pool(how, by_element=True, sparse=True).toarray(), by_element)


def test_statistics_and_rows_by_element(rows, arrays):
    values, numbers = map(np.concatenate, zip(*arrays, strict=True))
    statistics, carbon = rows.statistics(), values[numbers == 6]
    assert np.array_equal(rows.by_element()["C"], carbon) and rows.rows_of("S").shape == (0, 1008)
    for name in ("mean", "std", "min", "max"):
        expected = getattr(carbon.astype(float), name)(axis=0)
        np.testing.assert_allclose(getattr(statistics, name)["C"], expected, atol=1e-12)
    scaled, varies = rows.standardized(statistics).rows_of("C"), carbon.std(axis=0) > 0.01
    assert scaled[:, varies].std(axis=0) == pytest.approx(1, abs=1e-4)
    assert abs(scaled.mean(axis=0)).max() < 1e-5
    assert not scaled[:, carbon.max(axis=0) == 0].any()


def test_padded_batches(rows, arrays):
    first, second = rows.padded_batches(2, order=[49, 0, 7])
    assert first.mask.sum(axis=1).tolist() == [len(arrays[49][1]), 5]
    assert np.array_equal(first.values[1, :5], arrays[0][0])
    assert not first.values[1, 5:].any() and (first.numbers[1, 5:] == -1).all()
    assert np.array_equal(second.values[0], arrays[7][0])


@pytest.mark.parametrize("centers", [["N", "O"], lambda batch: np.isin(batch.numbers, (7, 8))])
def test_chosen_centres_know_their_atoms(kind, acsf, structures, arrays, tmp_path, centers):
    rows = held(kind, acsf, structures, tmp_path / "out", centers)[::-1]
    for index, (values, numbers) in enumerate(reversed(arrays)):
        atoms, one = np.flatnonzero(np.isin(numbers, (7, 8))), rows[[index]]
        assert (one.centers.tolist(), one.numbers.tolist()) == (atoms.tolist(), [*numbers[atoms]])
        assert np.array_equal(one.values, values[atoms])


def test_held_out_rows_stay_of_a_usable_size(acsf, qm9):
    features = acsf.compute(qm9[[9 not in one.numbers for one in qm9]])
    assert abs(features[1::2].standardized(features[::2].statistics()).values).max() < 200


@pytest.mark.slow
def test_columns_that_depend_on_the_centre_are_pooled_apart(tmp_path):
    acsf, atoms = FAMILIES["mixed"]("float64"), samples.molecule()
    rows = acsf.compute(atoms)
    expected = np.concatenate([rows.rows_of(symbol).sum(axis=0) for symbol in acsf.species])
    samples.assert_close(rows.pool("sum")[0], expected)
    fa.featurize(atoms, tmp_path / "a.h5", acsf, pool="sum")
    with fa.open(tmp_path / "a.h5") as data:
        assert np.array_equal(data.pool("sum"), rows.pool("sum"))
        assert data.columns[acsf.n_features].startswith("sum over H: ")
    with pytest.raises(fa.InputError, match="pooled by element"):
        rows.pool("sum", by_element=False)


def test_an_empty_structure_pools_to_zeros():
    assert fa.Features([[2.0], [4.0]], [0, 0, 2]).pool().tolist() == [[0], [3]]


def test_a_lazy_error_names_the_structure_of_the_collection(acsf):
    rows = acsf.lazy(fa.Structures([1] * 4, [[0, 0, 0]] * 4, [0, 1, 2, 4]))
    with pytest.raises(fa.StructureError, match="structure 2: atom 0 coincides"):
        rows[1:][1]


def test_a_large_structure_pools_to_the_same_bits_on_any_threads():
    values = np.random.default_rng(0).normal(size=(9000, 70))
    rows = fa.Features(values, [0, 3, 3, 8000, 9000], np.arange(9000) % 2 + 6)
    pooled = rows.pool("mean", 1, by_element=True)
    assert np.array_equal(pooled, rows.pool("mean", 2, by_element=True))
    samples.assert_close(pooled[2, :70], values[4:8000:2].mean(axis=0))
    assert not pooled[1].any()


def test_assigned_values_must_fit_the_rows(acsf, qm9):
    rows = acsf.compute(qm9[:3])
    with pytest.raises(fa.InputError, match="offsets must rise"):
        rows.values = rows.values[1:]
    rows.values = rows.values[:, :5]
    assert rows.acsf is None and rows.pool().shape == (3, 5)


@pytest.mark.parametrize("sparse", [False, True])
def test_standardised_rows_do_not_pass_as_raw_ones(acsf, qm9, sparse):
    raw = acsf.compute(qm9[:5], sparse=sparse)
    scaled = raw.standardized()[1:]
    for mix in (fa.AverageKernel(), lambda *both: fa.Features.concatenate(both)):
        with pytest.raises(fa.InputError, match="standardised differently"):
            mix(scaled, raw)
    assert fa.Features.concatenate([scaled, scaled]).meaning == scaled.meaning
