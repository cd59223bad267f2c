import numpy as np
import pytest

import fastacsf as fa
from fastacsf import check

from ..samples import ROOT, named


@pytest.fixture(scope="module")
def statistics(acsf, qm9):
    return acsf.lazy(qm9[::2]).statistics()


def naive_excess(statistics, rows):
    """For every value."""
    excess = []
    for row, number in zip(rows.values, rows.numbers, strict=True):
        symbol = {1: "H", 6: "C", 7: "N", 8: "O", 9: "F"}[number]
        low, high = statistics.min[symbol], statistics.max[symbol]
        beyond = np.maximum(low - row, row - high)
        width = np.maximum(high - low, 0.01 * min(high.max(), 1))
        excess.append(np.where(beyond > 1e-6 * np.maximum(high, 1), beyond / width, 0))
    return np.array(excess)


@pytest.mark.parametrize("kind", ["dense", "sparse", "lazy"])
def test_it_finds_what_a_naive_comparison_does(acsf, qm9, statistics, kind, monkeypatch):
    monkeypatch.setattr("fastacsf.data.rows._BATCH_BYTES", 1 << 20)
    alone = fa.Structures([9], [[0, 0, 0]])  # it lacks blocks that every fluorine had
    new = fa.Structures.concatenate([qm9[1::2].replace(properties={}), alone])
    rows = acsf.lazy(new) if kind == "lazy" else acsf.compute(new, sparse=kind == "sparse")
    assert len(rows.spans()) > 3
    excess, found = naive_excess(statistics, rows), check(statistics, rows, most_atoms=None)
    of_atoms, starts = excess.max(axis=1), rows.offsets[:-1]
    np.testing.assert_allclose(found.excess, np.maximum.reduceat(of_atoms, starts))
    np.testing.assert_array_equal(found.atoms_outside, np.add.reduceat(of_atoms > 0, starts))
    assert 0 < found.excess[-1] < np.inf
    assert 0 < found.atoms_outside.sum() < len(of_atoms)

    listed, outliers = np.zeros_like(excess), found.outliers
    places = starts[outliers["structure"]] + outliers["atom"], outliers["column"]
    listed[places] = outliers["excess"]
    np.testing.assert_allclose(listed, excess)
    np.testing.assert_array_equal(outliers["value"], rows.values[places])

    few = check(statistics, rows, most_atoms=5).outliers
    assert set(starts[few["structure"]] + few["atom"]) == set(np.argsort(-of_atoms)[:5])
    np.testing.assert_array_equal(few, outliers[: len(few)])
    assert found.most_novel(3).tolist() == np.argsort(-found.excess)[:3].tolist()


def test_the_training_set_is_inside(acsf, qm9):
    found = check(acsf.lazy(qm9), acsf.compute(qm9))
    assert len(found.outliers) == len(found.most_novel()) == 0


def test_a_new_element_is_the_most_novel(acsf, statistics):
    rows = acsf.compute([named("CH4"), named("CH3Cl")], centers=[[0], [1]])
    found = check(statistics, rows)
    assert (found.most_novel(1).tolist(), found.excess[1]) == ([1], np.inf)
    assert found.outliers[["structure", "atom", "element", "column"]][0].item() == (1, 1, "Cl", -1)


def test_statistics_come_back_from_a_file(acsf, statistics, tmp_path):
    statistics.save(tmp_path / "kept")
    loaded = fa.Statistics.load(tmp_path / "kept")
    np.testing.assert_equal(vars(loaded), vars(statistics))
    assert fa.ACSF.from_json(loaded.descriptor) == acsf
    plain = fa.Features(np.eye(2), [0, 2], [1, 1]).statistics()
    plain.save(tmp_path / "kept")
    np.testing.assert_equal(vars(fa.Statistics.load(tmp_path / "kept")), vars(plain))


def test_a_file_of_the_first_version_opens():
    loaded = fa.Statistics.load(ROOT / "tests/fixtures/statistics-1.npz")
    assert (loaded.count, loaded.max["H"].tolist(), loaded.std["H"][0]) == ({"H": 2}, [3, 4], 1)


def test_other_and_damaged_files_are_refused(statistics, tmp_path):
    path = tmp_path / "a.npz"
    statistics.save(path)
    whole = path.read_bytes()
    for content in (b"", whole[:-50], whole[:2000] + bytes(8) + whole[2008:]):
        path.write_bytes(content)
        with pytest.raises(fa.InputError, match=r"a.npz: not a file of statistics, or a damaged"):
            fa.Statistics.load(path)
    fa.Statistics(descriptor="{").save(path)
    with pytest.raises(fa.InputError, match="damaged"):
        fa.Statistics.load(path)
    np.savez(path, statistics_version=2)
    with pytest.raises(fa.InputError, match="needs a newer"):
        fa.Statistics.load(path)


def test_statistics_of_another_descriptor_are_refused(acsf, qm9, statistics):
    other = fa.ACSF(acsf.species[::-1], acsf.terms)
    for rows in (other.lazy(qm9), other.compute(qm9[:2])):
        with pytest.raises(fa.InputError, match="different descriptors"):
            rows.standardized(statistics)
        with pytest.raises(fa.InputError, match="different descriptors"):
            check(statistics, rows)
    statistics.check_descriptor(fa.ACSF.ani2x("float64"), 1008)
    with pytest.raises(fa.InputError, match="1008 columns, not 2"):
        check(statistics, fa.Features(np.eye(2), [0, 2], [1, 1]))
