"""Any collection of rows through a `DataLoader`."""

import numpy as np
import pytest

import fastacsf as fa

from .. import samples

torch = pytest.importorskip("torch")
front = pytest.importorskip("fastacsf.torch")


def load(data, workers=0):
    options = {"num_workers": workers, "collate_fn": front.collate}
    return torch.utils.data.DataLoader(data, 32, shuffle=True, **options)


def assert_loads(data, expected, workers=0):
    seen = []
    for batch in load(data, workers):
        chosen = batch["index"].numpy()
        wanted = expected[chosen]
        assert np.array_equal(batch["features"], wanted.values)
        assert np.array_equal(batch["numbers"], wanted.numbers)
        assert np.array_equal(batch["offsets"], wanted.offsets)
        assert np.array_equal(
            batch["structure"], np.arange(len(chosen)).repeat(np.diff(wanted.offsets))
        )
        assert np.array_equal(batch["U0"], wanted.properties["U0"])
        seen += chosen.tolist()
    assert sorted(seen) == list(range(len(expected)))


@pytest.mark.parametrize("workers", [0, 2])
def test_data_loader(tmp_path, acsf, qm9, workers):
    fa.featurize(qm9, tmp_path / "out", acsf, part_atoms=500)
    data = front.FeatureDataset(tmp_path / "out")
    assert data[0]["features"].shape == (5, 1008)
    assert_loads(data, acsf.compute(qm9), workers)


@pytest.mark.parametrize("centers", [None, ["N", "O"]])
@pytest.mark.parametrize("kind", ["dense", "sparse", "lazy", "stored"])
def test_any_rows_are_a_dataset(tmp_path, acsf, qm9, kind, centers):
    if kind == "stored":
        fa.featurize(qm9, rows := tmp_path / "a.h5", acsf, centers=centers, sparse=True)
    elif kind == "lazy":
        rows = acsf.lazy(qm9, centers)
    else:
        rows = acsf.compute(qm9, centers, sparse=kind == "sparse")
    data = front.FeatureDataset(rows)
    assert_loads(data, acsf.compute(qm9, centers))
    indices = [7, -1, 7, 0]
    torch.testing.assert_close(data.__getitems__(indices), [data[index] for index in indices])
    with pytest.raises(IndexError):
        data.__getitems__([200])


def test_lazy_rows_are_computed_a_batch_at_a_time(acsf, qm9, calls):
    data = front.FeatureDataset(samples.QM9, ["U0"], acsf)
    assert len(list(load(data))) == calls["compute"] == 7
    assert_loads(data, acsf.compute(qm9), workers=2)


def test_samples_are_the_loaders_own_and_a_subclass_has_its_say(acsf):
    class Shifted(front.FeatureDataset):
        def __getitem__(self, index):
            sample = super().__getitem__(index)
            sample["U0"] -= 1
            sample["features"] *= 0
            return sample

    rows = acsf.compute(fa.read(samples.QM9, "U0")[:3])
    energies, values = rows.properties["U0"].copy(), rows.values.copy()
    (batch,) = load(Shifted(rows))
    assert np.array_equal(batch["U0"], energies[batch["index"]] - 1)
    assert np.array_equal(rows.properties["U0"], energies) and np.array_equal(rows.values, values)


def test_a_dataset_of_rows_with_no_elements_or_of_no_rows(qm9):
    (batch,) = load(front.FeatureDataset(fa.Features(np.ones((4, 2)), [0, 2, 4])))
    assert batch["offsets"].tolist() == [0, 2, 4]
    with pytest.raises(fa.InputError, match="give a descriptor"):
        front.FeatureDataset(qm9)
