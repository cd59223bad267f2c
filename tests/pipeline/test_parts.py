"""Resumed, sharded and distributed runs all give the bits of a single run."""

import gzip
import os
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import fastacsf as fa
from fastacsf.pipeline import comparing
from fastacsf.readers.scanning import scanner

from ..samples import QM9, ROOT, assert_same_output

JOB = ("featurize", QM9, "--preset", "ani2x", "--keep", "U0", "--part-atoms", "700")


@pytest.fixture
def single(tmp_path, acsf):
    fa.featurize(QM9, tmp_path / "single.h5", acsf, keep="U0")
    return tmp_path / "single.h5"


@pytest.mark.parametrize("kind", ["plain", "compressed", "arrays", "many"])
def test_shards_in_any_order(tmp_path, acsf, single, qm9, kind):
    inputs = {
        "plain": QM9,
        "compressed": tmp_path / "a.xyz.gz",
        "arrays": single,
        "many": tmp_path / "many",
    }[kind]
    (tmp_path / "a.xyz.gz").write_bytes(gzip.compress(QM9.read_bytes()))
    (tmp_path / "many").mkdir()
    for index in range(60):
        (tmp_path / f"many/{index}.xyz").write_text(f"1\nU0={index}\nH 0 0 0\n" * 50)
    fa.featurize(inputs, tmp_path / "whole.h5", acsf, keep="U0")
    for shard in (2, 0, 1):
        with pytest.raises(fa.InputError, match=r"incomplete|no such file"):
            fa.open(tmp_path / "out")
        assert fa.featurize(
            inputs, tmp_path / "out", acsf, keep="U0", part_atoms=300, shard=(shard, 3)
        ).parts
    assert_same_output(tmp_path / "out", tmp_path / "whole.h5")


def test_the_last_shard_reads_only_its_share(tmp_path, acsf, monkeypatch):
    scanned, frames_in = [], scanner.frames_in

    def watched(text, ends, find):
        scanned.append(ends[-1])
        return frames_in(text, ends, find)

    monkeypatch.setattr(scanner, "frames_in", watched)
    fa.featurize(QM9, tmp_path / "out", acsf, part_atoms=100, shard="9/10")
    assert 0 < sum(scanned) < QM9.stat().st_size / 8


def test_an_error_in_a_later_part_names_the_frame_of_the_file(tmp_path, acsf):
    (tmp_path / "a.xyz").write_text(QM9.read_text() + "1\n\nU 0 0 0\n")
    with pytest.raises(fa.StructureError, match="a.xyz:200: atom 0 is U"):
        fa.featurize(tmp_path / "a.xyz", tmp_path / "out", acsf, part_atoms=700)
    assert len(list((tmp_path / "out").glob("part-*"))) == 5


def test_shards_that_start_together(tmp_path, single, cli):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda i: cli(*JOB, "-o", "out/", "--shard", f"{i}/4"), range(4)))
    assert_same_output(tmp_path / "out", single)


def test_a_change_is_refused_and_named(tmp_path, acsf):
    shutil.copy(QM9, source := tmp_path / "a.xyz")
    job = {"inputs": source, "output": tmp_path / "out", "acsf": acsf, "part_atoms": 900}
    fa.featurize(**job, shard="0/2")
    for change, message in [
        ({"acsf": fa.ACSF.ani2x("float64")}, 'descriptor dtype was "float32" and is now "float64"'),
        ({"keep": "U0"}, "keep was"),
        ({"pool": "sum"}, "pool was null"),
        ({"inputs": [source, source]}, "number of inputs was 1"),
    ]:
        with pytest.raises(fa.InputError, match=message):
            fa.featurize(**job | change)
    source.touch()
    assert fa.featurize(**job, shard="0/2").parts == 0
    source.write_text(QM9.read_text().replace("gdb=1 ", "gdb=2 "))
    with pytest.raises(fa.InputError, match="input a.xyz checksum was"):
        fa.featurize(**job)
    assert fa.featurize(**job, overwrite=True).structures == 200


# Forks a child for each n, which dies just before its nth system call that changes a file.
KILLER = """
import fcntl, os, sys, threading, h5py, fastacsf as fa
from fastacsf.store import writer
from tests.samples import QM9, assert_same_output, contents
from pathlib import Path

acsf, inputs = fa.ACSF.ani2x(), fa.read(QM9, keep="U0")[:40]
writer._BULK_CHUNK = 500_000
fa.featurize(inputs, "single.h5", acsf)

def job(output):
    if output.suffix:
        return fa.featurize(inputs, output, acsf)
    new = inputs[20:] if output.name == "appended" else inputs
    fa.featurize(new, output, acsf, part_atoms=300, append=output.name == "appended")

def die_before_call(n):
    calls = iter(range(10**9))
    def counted(function):
        def call(*arguments, **keywords):
            if next(calls) == n:
                os._exit(9)
            return function(*arguments, **keywords)
        return call
    for owner, name in [
        (os, "replace"), (os, "fsync"), (Path, "write_text"), (writer._Appender, "_write"),
        (writer._Appender, "finish"), (h5py.File, "flush"), (h5py.File, "close"),
        (fcntl, "flock"),
    ]:
        setattr(owner, name, counted(getattr(owner, name)))

for n in range(1000):
    output = Path(f"{n}/{sys.argv[1]}")
    if output.name == "appended":
        fa.featurize(inputs[:20], output, acsf)
    if not os.fork():
        die_before_call(n)
        job(output)
        os._exit(0)
    status = os.waitstatus_to_exitcode(os.wait()[1])
    assert status in (0, 9)
    if output.name == "appended":
        assert len(fa.open(output)) in (20, 40)
    if not output.is_file():
        job(output)
    assert not list(Path(str(n)).rglob(".*")), "a draft is left"
    assert_same_output(output, Path("single.h5"))
    if status == 0:
        break
print(n)
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("output", "steps"),
    [("out", 50), ("out.h5", 15), ("appended", 30)],
)
def test_a_kill_before_each_write_or_rename(python, output, steps):
    assert steps < int(python("-c", KILLER, output).stdout) < 999


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_stops_the_run_and_keeps_finished_parts(tmp_path, cli, number):
    (tmp_path / "a.xyz").write_bytes(QM9.read_bytes() * 40)
    job = [
        "featurize",
        "a.xyz",
        "-o",
        "out/",
        "--preset",
        "ani2x",
        "--pool",
        "sum",
        "--part-atoms",
        "400",
    ]
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    process = subprocess.Popen(
        [sys.executable, "-m", "fastacsf", *job],
        cwd=tmp_path,
        env=environment,
        stderr=subprocess.PIPE,
    )
    while not (tmp_path / "out/part-000003.h5").exists():
        assert process.poll() is None
        time.sleep(0.005)
    process.send_signal(number)
    assert b"finished parts are kept" in process.communicate(timeout=60)[1]
    assert process.returncode == 128 + number
    assert not list(tmp_path.glob("out/.*"))
    kept = {part: part.stat().st_mtime_ns for part in tmp_path.glob("out/part-*")}
    assert "are missing" in cli("verify", "out", status=1).stderr
    cli(*job)
    assert all(part.stat().st_mtime_ns == stamp for part, stamp in kept.items())
    assert len(fa.open(tmp_path / "out")) == 8000


@pytest.mark.slow
@pytest.mark.parametrize("limit", [500, 3_000_000, 14_700_000, 14_870_000])
@pytest.mark.parametrize("output", ["out.h5", "out/"])
def test_a_failed_write_is_a_clean_error(tmp_path, cli, single, limit, output):
    import resource

    def fill_at_the_limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))

    done = cli(*JOB[:-2], "-o", output, status=1, preexec_fn=fill_at_the_limit)
    assert done.stderr.splitlines()[-1].endswith("File too large")
    assert not [*tmp_path.rglob(".*"), *tmp_path.rglob("part-*"), *tmp_path.glob("out.h5")]


@pytest.mark.parametrize("size", ["40k", "3m", "3350k"])
def test_a_disk_that_really_fills(tmp_path, size):
    pytest.importorskip("hdf5plugin"), pytest.importorskip("numcodecs")
    script = f'mount -t tmpfs -o size={size} none "$0" && "$@"'
    on_small_disk = ["unshare", "-rm", "sh", "-c", script, tmp_path]
    if not shutil.which("unshare") or subprocess.run([*on_small_disk, "true"]).returncode:
        pytest.skip("needs a private mount")
    job = [sys.executable, "-m", "fastacsf", *JOB[:-2], "--compress", "-o", tmp_path / "out.h5"]
    done = subprocess.run([*on_small_disk, *job], capture_output=True, text=True, cwd=ROOT)
    assert done.returncode == 1
    assert done.stderr.endswith("out.h5: No space left on device\n")


@pytest.mark.parametrize("output", ["out.h5", "out"])
def test_too_little_space_is_found_before_the_run(tmp_path, acsf, single, monkeypatch, output):
    usage = shutil.disk_usage(tmp_path)._replace(free=10_000)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    with pytest.raises(OSError, match=r"needs 14.\d MB, and 10 kB is free"):
        fa.featurize(QM9, tmp_path / output, acsf)
    with pytest.raises(OSError, match="needs 320 kB"):
        fa.write_kernel(fa.AverageKernel(), single, None, tmp_path / f"k{output}")


def test_a_folder_resumes_with_its_own_part_size(tmp_path, acsf):
    first = fa.featurize(QM9, tmp_path / "out", acsf, pool="sum", part_atoms=700, shard="0/2")
    assert (first.parts, fa.featurize(QM9, tmp_path / "out", acsf, pool="sum").parts) == (3, 3)


def test_any_executor(tmp_path, acsf, single):
    with ThreadPoolExecutor(3) as executor:
        done = fa.featurize(
            QM9, tmp_path / "out", acsf, keep="U0", part_atoms=700, executor=executor
        )
    assert (done.structures, done.parts) == (200, 6)
    assert_same_output(tmp_path / "out", single)


@pytest.mark.slow
def test_many_threads_make_parts_in_worker_processes(tmp_path, acsf, single, monkeypatch, caplog):
    monkeypatch.setattr(sys.modules["fastacsf.pipeline.featurize"], "_ATOMS_WORTH_WORKERS", 0)
    caplog.set_level("INFO")
    job = {"acsf": acsf, "keep": "U0", "part_atoms": 700, "threads": 8}
    assert fa.featurize(QM9, tmp_path / "out", **job).structures == 200
    assert "in 4 processes" in caplog.text
    assert_same_output(tmp_path / "out", single)
    (tmp_path / "a.xyz").write_text(QM9.read_text() + "1\nU0=1\nU 0 0 0\n")
    with pytest.raises(fa.StructureError, match="a.xyz:200: atom 0 is U"):
        fa.featurize(tmp_path / "a.xyz", tmp_path / "bad", **job, centers=lambda b: b.numbers > 1)
    assert not list(tmp_path.glob("bad/.*"))


@pytest.mark.slow
def test_dask(tmp_path, single, cli):
    distributed = pytest.importorskip("distributed")
    cli(*JOB, "-o", "local/", "--executor", "dask")
    assert_same_output(tmp_path / "local", single)
    where = {"host": "127.0.0.1", "dashboard_address": None, "processes": False, "protocol": "tcp"}
    with distributed.LocalCluster(n_workers=2, **where) as cluster:
        cli("kernel", single, "-o", "k/", "--scheduler", cluster.scheduler_address)
    assert np.array_equal(fa.load_kernel(tmp_path / "k"), fa.REMatchKernel()(fa.open(single)))


@pytest.mark.parametrize("launcher", [(), ("-m", "mpi4py.futures")])
def test_mpi(tmp_path, single, mpi, launcher):
    mpi(*launcher, "-m", "fastacsf", *JOB, "-o", "out/", "--executor", "mpi")
    assert_same_output(tmp_path / "out", single)


@pytest.mark.parametrize("rectangular", [False, True])
def test_kernel_files_and_shards(tmp_path, acsf, single, qm9, monkeypatch, rectangular):
    fa.featurize(qm9[:70], tmp_path / "other.h5", acsf)
    kernel, other = fa.REMatchKernel(), tmp_path / "other.h5" if rectangular else None
    expected = kernel(fa.open(single), other and fa.open(other))
    monkeypatch.setattr(comparing, "_SMALLEST_BAND", 60)
    monkeypatch.setattr("fastacsf.similarity.side.BATCH_STRUCTURES", 45)
    for name in ("k.h5", "k.npy"):
        fa.write_kernel(kernel, single, other, tmp_path / name)
    for shard in (1, 2, 0):
        fa.write_kernel(kernel, single, other, tmp_path / "k", shard=(shard, 3))
    fa.verify(tmp_path / "k"), fa.verify(tmp_path / "k.h5")
    assert_same_output(tmp_path / "k", tmp_path / "k.h5")
    for matrix in (
        np.load(tmp_path / "k.npy"),
        fa.load_kernel(tmp_path / "k.h5"),
        fa.load_kernel(tmp_path / "k"),
    ):
        assert np.array_equal(matrix, expected)
    with pytest.raises(fa.InputError, match="alpha was 0.1 and is now 0.2"):
        fa.write_kernel(fa.REMatchKernel(0.2), single, other, tmp_path / "k")


def test_ids_are_whole_when_the_first_part_is_empty(tmp_path, acsf):
    (tmp_path / "a.xyz").write_text("# a long header\n" * 40 + "1\n\nH 0 0 0\n" * 20)
    fa.featurize(tmp_path / "a.xyz", tmp_path / "out", acsf, part_atoms=2)
    assert fa.open(tmp_path / "out").ids.tolist() == [f"a.xyz:{i}" for i in range(20)]
