"""A damaged or replaced file is an error, never a wrong result, and a sound one always opens."""

import os

import h5py
import numpy as np
import pytest

import fastacsf as fa

from ..samples import QM9, ROOT


@pytest.fixture
def path(tmp_path, acsf, qm9):
    fa.featurize(qm9[:40], tmp_path / "a.h5", acsf)
    return tmp_path / "a.h5"


@pytest.mark.parametrize("name", ["a.h5", "folder"])
@pytest.mark.parametrize("warm", [False, True])
def test_a_replaced_output_gives_the_old_data_or_an_error(tmp_path, acsf, qm9, name, warm):
    fa.featurize(qm9[:40], tmp_path / name, acsf)
    data, old = fa.open(tmp_path / name), acsf.compute(qm9[:40])
    if warm:
        data[3:5]
    fa.featurize(qm9[100:120], tmp_path / name, acsf, overwrite=True)
    for read, expected in [
        (lambda: data[3], old[3]),
        (lambda: data.properties["U0"], old.properties["U0"]),
        (lambda: data.ids, old.ids),
    ]:
        try:
            assert np.array_equal(read(), expected)
        except fa.InputError as error:
            assert "replaced or changed" in str(error)


@pytest.mark.parametrize("source", [None, ROOT / "tests/fixtures/format1.h5"], ids=["new", "old"])
def test_a_flipped_bit_in_the_descriptor(path, source):
    stored = bytearray((source or path).read_bytes())
    at = stored.index(b'"cutoff": ') + len('"cutoff": ')
    stored[at] ^= 1
    path.write_bytes(stored)
    with pytest.raises(fa.InputError, match="attributes do not match"):
        fa.verify(path)


def test_a_lost_label_is_noticed(path):
    with h5py.File(path, "r+") as file:
        del file["properties/U0"]
    with pytest.raises(fa.InputError, match="damaged"):
        fa.verify(path)


@pytest.mark.parametrize("sparse", [False, True])
def test_whatever_reads_all_rows_checks_them(tmp_path, acsf, sparse):
    fa.featurize(QM9, path := tmp_path / "a.h5", acsf, sparse=sparse)
    with h5py.File(path, "r+") as file:
        file["features/data" if sparse else "features"][1000:1100] = 0
    for read in (
        lambda: fa.open(path).pool(),
        lambda: fa.open(path).statistics(),
        lambda: fa.AverageKernel()(fa.open(path)),
        lambda: fa.write_kernel(fa.AverageKernel(), path, None, tmp_path / "k", shard="0/1"),
    ):
        with pytest.raises(fa.InputError, match="does not match its checksum"):
            read()


def test_damaged_sparse_indices_never_reach_compiled_code(tmp_path, acsf):
    fa.featurize(QM9, path := tmp_path / "a.h5", acsf, sparse=True)
    with h5py.File(path, "r+") as file:
        file["features/blocks"][file["features/block_offsets"][file["offsets"][7]]] = 10**9
    with pytest.raises(fa.InputError, match="indices of its sparse rows are damaged"):
        fa.open(path)[7]


def test_open_in_h5py_and_here_at_once(path):
    with h5py.File(path) as first, fa.open(path) as data:
        assert np.array_equal(data[:].values, first["features"])
    with fa.open(path) as data, h5py.File(path) as second:
        assert np.array_equal(data[:].values, second["features"])
        fa.verify(path)
        assert len(fa.read(path)) == 40


def test_closing_leaves_no_file_open(path):
    before = len(os.listdir("/dev/fd"))  # noqa: PTH208
    with fa.open(path) as data:
        data[3:5]
    assert len(os.listdir("/dev/fd")) <= before  # noqa: PTH208
