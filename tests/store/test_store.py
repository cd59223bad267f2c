import json
import os
import pickle
import shutil
import tracemalloc
import zlib

import h5py
import numpy as np
import pytest

import fastacsf as fa
from fastacsf.pipeline import recipe

from .. import samples
from ..samples import QM9, contents


@pytest.fixture(params=["out.h5", "out"])
def output(request, tmp_path):
    return tmp_path / request.param


def in_parts(output, atoms):
    return {} if output.suffix else {"part_atoms": atoms}


def test_plain_h5py_reads_the_documented_layout(tmp_path, acsf, qm9):
    fa.featurize(QM9, tmp_path / "out.h5", acsf, keep="U0")
    stored = contents(tmp_path / "out.h5")
    assert np.array_equal(stored["features"], acsf.compute(qm9).values)
    for name in ("offsets", "numbers", "positions", "cells", "pbc", "ids"):
        assert stored[name].tolist() == getattr(qm9, name).tolist()
    assert stored["offsets"].dtype == np.int64
    assert tuple(stored["columns"]) == acsf.columns
    assert np.array_equal(stored["properties/U0"], qm9.properties["U0"])
    with h5py.File(tmp_path / "out.h5") as file:
        assert (file.attrs["format_version"], file.attrs["version"]) == (1, fa.__version__)
        assert json.loads(file.attrs["descriptor"])["species"][-1] == "Cl"
        assert file["features"].attrs["crc32"] == zlib.crc32(stored["features"])


def test_random_access(output, acsf, qm9):
    fa.featurize(QM9, output, acsf, keep="U0", **in_parts(output, 300))
    expected = acsf.compute(qm9)
    with fa.open(output) as opened:
        data = pickle.loads(pickle.dumps(opened))
    assert (len(data), data.acsf, data.columns) == (200, acsf, acsf.columns)
    assert np.array_equal(data[-3], expected[197])
    for index in (slice(10, 150), slice(None, None, -7), [9, 10, 11, 3, 199, 3], slice(5, 5), []):
        for name in ("values", "offsets", "numbers"):
            assert np.array_equal(getattr(data[index], name), getattr(expected[index], name))
        assert data.structures(index).ids.tolist() == qm9[index].ids.tolist()
    assert np.array_equal(data.properties["U0"], qm9.properties["U0"])
    with pytest.raises(IndexError, match="there are 200"):
        data[200]


@pytest.mark.parametrize("how", ["sum", "mean"])
def test_pooling(output, acsf, qm9, how):
    fa.featurize(QM9, output, acsf, pool=how, **in_parts(output, 900))
    expected = np.array([getattr(np, how)(rows, axis=0, dtype=float) for rows in acsf.compute(qm9)])
    with fa.open(output) as data:
        samples.assert_close(data[:].values, expected, 1e-7)
        assert data[7].shape == (1, acsf.n_features)
        with pytest.raises(fa.InputError, match="already pooled"):
            data.pool("sum" if how == "mean" else "mean")


@pytest.mark.slow
@pytest.mark.parametrize("sparse", [False, True])
def test_derivatives_and_a_structure_larger_than_one_piece(output, monkeypatch, sparse):
    monkeypatch.setattr(recipe, "_LARGEST_PIECE", 50_000)
    monkeypatch.setattr(recipe, "_LARGEST_JACOBIAN_PIECE", 900_000)
    acsf, images = (
        fa.ACSF.qml(list("HCNO"), dtype="float64"),
        [samples.crystal(), samples.cloud(170), samples.molecule()],
    )
    fa.featurize(images, output, acsf, strain=True, sparse=sparse, **in_parts(output, 100))
    expected = acsf.jacobian(images, strain=True)
    fa.featurize(images, output.with_name("sums.h5"), acsf, pool="mean", sparse=sparse)
    samples.assert_close(fa.open(output.with_name("sums.h5")).values, acsf.compute(images).pool())
    with fa.open(output) as data:
        assert np.array_equal(data[:].values, acsf.compute(images).values)
        strain = data.jacobian().strain
        assert np.array_equal(strain.dense() if sparse else strain, expected.strain)
        assert np.array_equal(data.jacobian([2, 1]).dense(1), expected.dense(1))


@pytest.mark.parametrize("piece_bytes", [50_000, 3_000_000])
def test_pooled_bits_do_not_depend_on_the_pieces(tmp_path, monkeypatch, piece_bytes):
    monkeypatch.setattr(recipe, "_LARGEST_PIECE", piece_bytes)
    acsf = fa.ACSF.smith(list("HCNO"), dtype="float64")
    images = [samples.cloud(size) for size in (100, 700, 200, 1500)]
    fa.featurize(images, tmp_path / "sums.h5", acsf, pool="sum")
    assert np.array_equal(fa.open(tmp_path / "sums.h5").values, acsf.compute(images).pool("sum"))


def test_compression(tmp_path, acsf, qm9):
    pytest.importorskip("hdf5plugin"), pytest.importorskip("numcodecs")
    fa.featurize(QM9, tmp_path / "small.h5", acsf, compress=True)
    values = acsf.compute(qm9).values
    assert (tmp_path / "small.h5").stat().st_size < values.nbytes / 4
    assert np.array_equal(contents(tmp_path / "small.h5")["features"], values)
    fa.verify(tmp_path / "small.h5")


def test_labels_keep_any_name_and_text(output, acsf):
    labels = {"a/b": [1.5], ".": ["é\n'\""], "%2F": [[1, 2]]}
    fa.featurize(fa.Structures([1], [[0, 0, 0]], properties=labels), output, acsf)
    with fa.open(output) as data:
        assert {name: values.tolist() for name, values in data.properties.items()} == labels


def test_an_existing_file_or_an_input_is_never_lost(tmp_path, acsf):
    fa.featurize(QM9, path := tmp_path / "out.h5", acsf, pool="sum")
    before = path.read_bytes()
    (tmp_path / "bad.xyz").write_text(QM9.read_text() + "1\n\nU 0 0 0\n")
    for inputs, overwrite, message in [
        (QM9, False, "exists"),
        (tmp_path / "bad.xyz", True, "bad.xyz:200: atom 0 is U"),
        (path, True, "outside the input"),
    ]:
        with pytest.raises(fa.InputError, match=message):
            fa.featurize(inputs, path, acsf, overwrite=overwrite)
    assert path.read_bytes() == before
    assert sorted(path.name for path in tmp_path.iterdir()) == ["bad.xyz", "out.h5"]


def test_skipped_structures_are_recorded(output, acsf, tmp_path):
    frames = ["1\n\nH 0 0 0\n", "1\n\nU 0 0 0\n", "2\n\nH 0 0 0\nH 0 0 0\n", "1\n\nH * 0 0\n"]
    (tmp_path / "a.xyz").write_text("".join(frames) * 5)
    summary = fa.featurize(tmp_path / "a.xyz", output, acsf, skip_bad=True, **in_parts(output, 1))
    with fa.open(output) as data:
        assert data.ids.tolist() == [f"a.xyz:{i}" for i in range(0, 20, 4)]
        assert [name for name, _ in data.skipped] == [f"a.xyz:{i}" for i in range(20) if i % 4]
        assert data.skipped[-2][1] == "atom 0 coincides with atom 1"
        assert data.skipped[-1][1].startswith("line 65: ")
    assert (summary.structures, summary.skipped) == (5, 15)


def test_memory_does_not_grow_with_the_input(tmp_path, acsf):
    peaks = []
    for copies in (1, 180, 540):
        (tmp_path / "a.xyz").write_bytes(QM9.read_bytes() * copies)
        tracemalloc.start()
        fa.featurize(tmp_path / "a.xyz", tmp_path / f"{copies}.h5", acsf, pool="sum", threads=2)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    # The queues hold up to 30 MB, as the threads' timing has it. The further atoms alone are 42 MB.
    assert peaks[2] < min(peaks[1] + 35e6, 130e6)


def flip_a_feature_bit(path):
    with h5py.File(path, "r+") as file:
        file["features"][3, 5] += 1e-3


@pytest.mark.parametrize(
    ("damage", "opens"),
    [
        (os.remove, False),
        (lambda part: os.truncate(part, part.stat().st_size - 1000), False),
        (lambda part: shutil.copy(part.with_name("part-000000.h5"), part), False),
        (flip_a_feature_bit, True),
    ],
)
def test_a_damaged_part_is_an_error_and_can_be_remade(tmp_path, acsf, damage, opens):
    folder = tmp_path / "out"
    fa.featurize(QM9, folder, acsf, part_atoms=1000)
    damage(part := folder / "part-000002.h5")
    if not opens:
        with pytest.raises(fa.InputError, match="part-000002.h5"):
            fa.open(folder)
    with pytest.raises(fa.InputError, match="part-000002.h5"):
        fa.merge(folder, tmp_path / "merged.h5")
    with pytest.raises(fa.InputError, match="(?s)part-000002.h5.*rerun shards 1 of 2"):
        fa.verify(folder, shards=2)
    if opens:
        part.unlink()
    assert fa.featurize(QM9, folder, acsf, part_atoms=1000).parts == 1
    fa.verify(folder)


def test_verify_a_single_file(tmp_path, acsf):
    fa.featurize(QM9, path := tmp_path / "out.h5", acsf)
    fa.verify(path)
    flip_a_feature_bit(path)
    with pytest.raises(fa.InputError, match="features does not match its checksum"):
        fa.verify(path)


def test_a_moved_folder_of_many_parts_under_a_low_file_limit(tmp_path, acsf, qm9, python):
    fa.featurize(QM9, tmp_path / "out", acsf, pool="sum", part_atoms=12)
    (tmp_path / "out").rename(tmp_path / "moved")
    script = """
import resource, numpy as np, fastacsf as fa
resource.setrlimit(resource.RLIMIT_NOFILE, (24, 24))
data = fa.open("moved")
np.save("rows", [data[i * 37 % 200][0] for i in range(200)])
print(data.n_parts)
"""
    assert int(python("-c", script).stdout) > 300
    assert np.array_equal(
        np.load(tmp_path / "rows.npy"), acsf.compute(qm9).pool("sum")[np.arange(200) * 37 % 200]
    )


def test_files_need_no_lock(tmp_path, acsf):
    import fcntl

    fa.featurize(QM9, path := tmp_path / "out.h5", acsf, pool="sum")
    with path.open("r+b") as holder:
        fcntl.flock(holder, fcntl.LOCK_EX)
        assert len(fa.open(path)) == 200


@pytest.mark.parametrize("setting", ["TRUE", "BEST_EFFORT"])
def test_a_site_that_asks_hdf5_for_locks_can_write(tmp_path, cli, setting):
    site = {"HDF5_USE_FILE_LOCKING": setting}
    cli("featurize", QM9, "-o", "out.h5", "--preset", "ani2x", environment=site)
    assert len(fa.open(tmp_path / "out.h5")) == 200


def test_foreign_and_future_files(tmp_path, acsf):
    h5py.File(tmp_path / "other.h5", "w").close()
    fa.featurize(samples.molecule(), tmp_path / "future.h5", acsf)
    with h5py.File(tmp_path / "future.h5", "r+") as file:
        file.attrs["format_version"] = 99
    for name, message in [
        ("other.h5", "not written by"),
        ("future.h5", "newer"),
        (".", "no manifest"),
    ]:
        with pytest.raises(fa.InputError, match=message):
            fa.open(tmp_path / name)
