"""What a release stored opens whole in every later one."""

import shutil

import numpy as np
import pytest

import fastacsf as fa

from .. import samples

FIXTURES = samples.ROOT / "tests/fixtures"
INPUT = FIXTURES / "format1-unfinished.xyz"


@pytest.mark.slow
@pytest.mark.parametrize("name", ["format1.h5", "format1"])
def test_version_1(name, tmp_path):
    fa.verify(FIXTURES / name)
    fa.merge(FIXTURES / name, tmp_path / "merged.h5")
    for path in (FIXTURES / name, tmp_path / "merged.h5"):
        with fa.open(path) as data:
            samples.assert_close(data[:].values, data.acsf.compute(data.structures()).values)
            assert data.ids.tolist() == ["small.xyz:0", "small.xyz:2", "small.xyz:3"]
            assert data.properties["energy"].tolist() == [-1, -3, -4]
            assert [name for name, _ in data.skipped] == ["small.xyz:1"]
            assert data.jacobian(2).dense(0).shape == (2, 2, 3, data.n_features)


@pytest.mark.slow
def test_an_unfinished_version_1_folder_resumes_and_grows(tmp_path):
    folder = shutil.copytree(FIXTURES / "format1-unfinished", tmp_path / "out")
    (folder / f".part-000001.h5.{'0' * 12}.draft").touch()
    acsf = fa.open(folder / "part-000000.h5").acsf
    assert fa.featurize(INPUT, folder, acsf, keep="energy", part_atoms=2).parts == 2
    fa.featurize(structures := fa.read(INPUT, keep="energy"), folder, append=True)
    fa.verify(folder)
    assert not list(folder.glob(".*"))
    with fa.open(folder) as data:
        assert data.ids[:7].tolist() == structures.ids.tolist()
        samples.assert_close(data[:7].values, data[7:].values)


def test_a_folder_that_another_release_read_otherwise_does_not_resume(tmp_path, acsf, monkeypatch):
    (path := tmp_path / "a.xyz").write_text("2\nunits=bohr\nH 0 0 0\nH 2 0 0\n" * 400)
    with monkeypatch.context() as earlier:
        earlier.setattr("fastacsf.store.writer.__version__", "0.1.0")
        earlier.setattr("fastacsf.readers.options.Options.scale", lambda *_: 1.0)
        fa.featurize(path, tmp_path / "out", acsf, part_atoms=200, shard="0/2")
    with pytest.raises(fa.InputError, match="begun by fastacsf 0.1.0, which read a.xyz:0"):
        fa.featurize(path, tmp_path / "out", acsf, part_atoms=200)


def test_a_version_1_kernel():
    rows = fa.open(FIXTURES / "format2-appended")
    fa.verify(FIXTURES / "format1-kernel.h5")
    samples.assert_close(
        fa.load_kernel(FIXTURES / "format1-kernel.h5"), fa.AverageKernel()(rows), 1e-6
    )


@pytest.mark.slow
@pytest.mark.parametrize("name", ["sparse.h5", "centers.h5", "pooled.h5", "appended"])
def test_version_2(name):
    fa.verify(FIXTURES / f"format2-{name}")
    data, structures = fa.open(FIXTURES / f"format2-{name}"), fa.read(INPUT, keep="energy")
    expected = data.acsf.compute(structures, "O" if name in ("sparse.h5", "centers.h5") else None)
    values = expected.pool("sum", by_element=True) if data.pooled else expected.values
    samples.assert_close(data[:].values, values)
    assert data.ids.tolist() == structures.ids.tolist()
    assert np.array_equal(data.properties["energy"], structures.properties["energy"])
    if name == "sparse.h5":
        stored, again = data.jacobian(), data.acsf.jacobian(structures, "O", strain=True)
        samples.assert_close(stored.dense(6), again.dense(6))
        samples.assert_close(stored.strain.dense(), again.strain)


@pytest.mark.slow
def test_a_file_states_the_oldest_version_that_describes_it(tmp_path, acsf):
    for job, version in [
        ({"acsf": acsf, "pool": "sum"}, 1),
        ({"acsf": acsf, "centers": "C"}, 2),
        ({"acsf": acsf.select(range(16, 40))}, 2),
    ]:
        fa.featurize(samples.molecule(), tmp_path / "a.h5", **job, overwrite=True)
        assert fa.open(tmp_path / "a.h5").outputs[0].attributes["format_version"] == version
