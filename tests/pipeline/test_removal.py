"""Nothing is removed before a job is known to start, and never what is not ours to remove."""

import os
import shutil
import time
from contextlib import ExitStack

import h5py
import pytest

import fastacsf as fa
from fastacsf.store import sealing
from fastacsf.store.manifest import is_manifest

from ..samples import QM9


def snapshot(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def folder(tmp_path, acsf):
    fa.featurize(QM9, tmp_path / "p", acsf, sparse=True, part_atoms=1500)
    return tmp_path / "p"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"keep": "u0"}, "no label 'u0'"),
        ({"keep": "u0", "skip_bad": True}, "all 200 structures"),
        ({"acsf": fa.ACSF.preset("ani2x", ["Au"])}, "not in species"),
        ({"inputs": "absent.xyz"}, "No such file"),
        ({"centers": ["Au"]}, "centre Au is not in species"),
        ({"part_atoms": 0.5}, "part_atoms must be"),
    ],
)
def test_a_job_that_cannot_start_removes_nothing(folder, acsf, change, message):
    before, job = snapshot(folder), {"inputs": QM9, "acsf": acsf} | change
    with pytest.raises(fa.InputError, match=message):
        fa.featurize(**job, output=folder, overwrite=True)
    assert snapshot(folder) == before
    with pytest.raises(fa.InputError, match=message):
        fa.featurize(**job, output=folder.with_name("new"))
    assert not folder.with_name("new").exists()  # so the corrected command is not "another run"


def test_an_input_is_never_replaced(folder, acsf, cli):
    acsf.save(folder.with_name("c.json"))
    before, part = snapshot(folder.parent), folder / "part-000001.h5"
    for replace in (
        lambda: fa.write_kernel(fa.AverageKernel(), part, None, folder, overwrite=True),
        lambda: fa.featurize(part, folder, acsf, overwrite=True),
        lambda: fa.featurize(QM9, part, acsf, overwrite=True),
        lambda: fa.merge(folder, part, overwrite=True),
        lambda: fa.merge(folder, folder / "manifest.json", overwrite=True),
    ):
        with pytest.raises(fa.InputError, match="belongs to the output|of the folder of parts"):
            replace()
    done = cli("featurize", QM9, "--config", "c.json", "-o", "c.json", "--overwrite", status=1)
    assert "outside the input" in done.stderr
    assert snapshot(folder.parent) == before


@pytest.mark.parametrize("overwrite", [False, True])
@pytest.mark.parametrize("name", ["manifest.json", "part-000000.h5", "theirs.h5", "notes.txt"])
def test_a_strangers_file_is_never_replaced(tmp_path, acsf, name, overwrite):
    if name.endswith(".h5"):
        h5py.File(tmp_path / name, "w").close()
    else:
        (tmp_path / name).write_text('{"name": "a web page"}')
    before = snapshot(tmp_path)
    output = tmp_path if name.startswith(("manifest", "part")) else tmp_path / name
    with pytest.raises(fa.InputError, match="not written by fastacsf|exists"):
        fa.featurize(QM9, output, acsf, overwrite=overwrite)
    assert snapshot(tmp_path) == before


def test_live_drafts_stay(folder, acsf):
    with sealing.sealed(folder / "part-000001.h5") as part, sealing.sealed(folder / "a.h5") as file:
        fa.featurize(QM9, folder, acsf, sparse=True, part_atoms=1500)
        fa.featurize(QM9, folder / "a.h5", acsf, pool="sum")
        with pytest.raises(fa.InputError, match="another job is still writing"):
            fa.featurize(QM9, folder, acsf, overwrite=True)
        assert part.path.exists() and file.path.exists()


def test_a_draft_outlives_a_clearing_just_before_its_lock(tmp_path, monkeypatch):
    flock = sealing.fcntl.flock

    def lock_late(*arguments):
        monkeypatch.undo()
        sealing.clear_dead_drafts(tmp_path)
        flock(*arguments)

    monkeypatch.setattr(sealing.fcntl, "flock", lock_late)
    with sealing.sealed(tmp_path / "a") as draft:
        draft.path.write_text("whole")
        assert sealing.clear_dead_drafts(tmp_path) == [draft.path]
    assert (tmp_path / "a").read_text() == "whole"


def test_a_draft_outlives_a_clearing_while_a_library_opens_it(tmp_path):
    with sealing.sealed(tmp_path / "a") as draft, ExitStack() as opened:

        def create(path):
            file = opened.enter_context(path.open("wb", buffering=0))
            assert sealing.clear_dead_drafts(tmp_path) == [draft.path] and path.exists()
            file.write(b"whole")
            return file.fileno()

        draft.hand_to(create)
        opened.close()
        assert sealing.clear_dead_drafts(tmp_path) == [draft.path]
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"whole"]


def test_a_manifest_that_another_shard_has_just_written_is_ours(tmp_path, acsf, monkeypatch):
    job, looks = {"inputs": QM9, "acsf": acsf, "part_atoms": 1500}, []
    fa.featurize(**job, output=tmp_path / "other", shard="0/2")

    def overtaken(folder):
        looks.append(is_manifest(folder))
        if len(looks) == 2:
            shutil.copytree(tmp_path / "other", folder)
        return looks[-1]

    monkeypatch.setattr("fastacsf.store.folder.is_manifest", overtaken)
    fa.featurize(**job, output=tmp_path / "out", shard="1/2")
    assert len(fa.open(tmp_path / "out")) == 200


def test_dead_drafts_go(folder, acsf):
    here, elsewhere, silent = (
        folder / f".part-00000{i}.h5.{node}-{'0' * 12}.draft"
        for i, node in enumerate([sealing._NODE, "0" * 8, "0" * 8])
    )
    for path in (here, elsewhere, silent):
        path.touch()
    os.utime(silent, (time.time() - 600,) * 2)
    assert fa.featurize(QM9, folder, acsf, sparse=True, part_atoms=1500).parts == 0
    assert list(folder.glob(".*")) == [elsewhere]


def test_advice_that_the_file_system_refuses(tmp_path, acsf, monkeypatch):
    def refuse(*_):
        raise OSError(22, "Invalid argument")

    monkeypatch.setattr(os, "posix_fadvise", refuse, raising=False)
    monkeypatch.setattr("fastacsf.store.writer._CACHED_BYTES", 1000)
    assert fa.featurize(QM9, tmp_path / "a.h5", acsf).structures == 200
