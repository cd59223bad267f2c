"""The ways in which Numba fails on a cluster."""

import hashlib
import importlib.util
import os
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from fastacsf.runtime import cache, threads
from fastacsf.runtime.cache import cache_folder
from fastacsf.runtime.jit import entry

from ..samples import ROOT

# Pooling has the smallest loop, so it stands for all in the tests that must compile afresh.
POOL = """
import logging, fastacsf as fa
logging.basicConfig(level="INFO")
print(fa.Features([[1.0], [2.0]], [0, 2]).pool("sum")[0, 0])
"""


@pytest.mark.slow
def test_an_edit_to_any_source_file_outdates_the_cache(tmp_path, python):
    shutil.copytree(ROOT / "fastacsf", tmp_path / "fastacsf")
    own = {"FASTACSF_CACHE_DIR": "cache"}
    assert python("-c", POOL, environment=own).stderr.count("compiling") == 1
    assert "compiling" not in python("-c", POOL, environment=own).stderr
    callee = tmp_path / "fastacsf/runtime/parallel.py"
    callee.write_text(callee.read_text().replace("yield index", "yield index; yield index"))
    assert float(python("-c", POOL, environment=own).stdout) == 6


def test_loading_from_the_cache_imports_no_compiler(python):
    script = POOL + "\nimport sys; print('numba.np.arraymath' in sys.modules)"
    own = {"FASTACSF_CACHE_DIR": "cache"}
    runs = [python("-c", script, environment=own).stdout.split()[-1] for _ in range(2)]
    assert runs == ["True", "False"]


@pytest.mark.slow
def test_a_damaged_unwritable_or_contended_cache(tmp_path, python):
    own = {"FASTACSF_CACHE_DIR": "cache"}
    with ThreadPoolExecutor(3) as pool:
        assert {
            run.stdout for run in pool.map(lambda _: python("-c", POOL, environment=own), range(3))
        } == {"3.0\n"}
    for stored in (tmp_path / "cache").iterdir():
        os.truncate(stored, 500)
    assert python("-c", POOL, environment=own).stdout == "3.0\n"
    # No folder can be made under a file, even by root.
    nowhere = {
        "FASTACSF_CACHE_DIR": "",
        "NUMBA_CACHE_DIR": "",
        "XDG_CACHE_HOME": "",
        "HOME": str(stored),
    }
    done = python("-c", POOL, environment=nowhere)
    assert (done.stdout, "not caching" in done.stderr) == ("3.0\n", True)


def double(values):
    values[0] *= 2


def test_an_entry_that_fails_to_load_is_compiled_again(tmp_path, monkeypatch):
    monkeypatch.setenv("FASTACSF_CACHE_DIR", str(tmp_path))
    entry(double)(values := np.ones(1))
    (stored,) = tmp_path.iterdir()
    stored.write_bytes(hashlib.sha256(b"no code").digest() + b"no code")
    entry(double)(values)
    assert values[0] == 4
    assert stored.stat().st_size > 1000


def test_only_our_own_unused_entries_are_pruned(tmp_path, monkeypatch):
    monkeypatch.setenv("FASTACSF_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(double, "__qualname__", "double")
    monkeypatch.setattr(double, "__module__", "fastacsf.errors")
    entry(double)(np.ones(1))
    (used,) = tmp_path.iterdir()
    others = [tmp_path / name for name in (f"fastacsf.a-{0:032}", f".{0:032}", f"notes-{0:032}")]
    for path in (used, *others):
        path.touch()
        os.utime(path, (0, 0))
    entry(double)(np.ones(1))
    cache._prune(tmp_path)
    assert set(tmp_path.iterdir()) == {used, others[2]}


def test_the_first_threaded_call_leaves_the_threads_of_torch_alone(python):
    if importlib.util.find_spec("torch") is None:
        pytest.skip("needs torch")
    script = """
import torch, fastacsf as fa
from tests.samples import cloud
torch.set_num_threads(7)
assert torch.get_num_threads() == 7
fa.ACSF.ani2x().compute(cloud(100), threads=2)
print(torch.get_num_threads())
"""
    assert python("-c", script).stdout == "7\n"


def test_warmup_leaves_nothing_to_compile(cli):
    cli("warmup", "--preset", "ani2x", "--kind", "rematch")
    assert any(cache_folder().glob("*compute_values*"))
    done = cli(
        "featurize",
        ROOT / "examples/qm9_sample.xyz",
        "-o",
        "a.h5",
        "--preset",
        "ani2x",
        "--keep",
        "U0",
    )
    assert "compiling" not in done.stderr + cli("kernel", "a.h5", "-o", "k.npy").stderr


@pytest.mark.parametrize("layer", ["default", "workqueue"])
def test_after_a_fork_and_from_several_threads(python, layer):
    script = """
import multiprocessing, concurrent.futures, fastacsf as fa
from tests.samples import QM9
acsf, structures = fa.ACSF.ani2x(), fa.read(QM9)[:60]
def work(_):
    return fa.REMatchKernel()(acsf.compute(structures, threads=2), threads=2).tobytes()
expected = work(0)
with multiprocessing.get_context("fork").Pool(2) as pool:
    assert pool.map_async(work, range(4)).get(200) == [expected] * 4
with concurrent.futures.ThreadPoolExecutor(4) as pool:
    others = pool.map(work, range(12))
    assert [work(0), *others] == [expected] * 13
"""
    python("-c", script, environment={"NUMBA_THREADING_LAYER": layer})


@pytest.mark.parametrize("variable", ["SLURM_CPUS_PER_TASK", "OMP_NUM_THREADS"])
def test_the_default_thread_count_obeys_the_job(monkeypatch, variable):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    monkeypatch.setattr(threads, "cgroup_quota", lambda: 16)
    for name in threads._VARIABLES:
        monkeypatch.delenv(name, raising=False)
    assert threads.default_threads() == (16, "cgroup quota")
    monkeypatch.setenv(variable, "6")
    assert threads.default_threads() == (6, variable)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(3))
    assert threads.default_threads() == (3, "CPU affinity")


@pytest.mark.parametrize(
    ("listing", "files", "cores"),
    [
        ("0::/job/step", {"job/cpu.max": "250000 100000", "job/step/cpu.max": "max 100000"}, 3),
        (
            "3:cpu,cpuacct:/a",
            {
                "cpu,cpuacct/a/cpu.cfs_quota_us": "200000",
                "cpu,cpuacct/a/cpu.cfs_period_us": "100000",
            },
            2,
        ),
        (
            "3:cpuacct,cpu:/",
            {"cpu,cpuacct/cpu.cfs_quota_us": "400000", "cpu,cpuacct/cpu.cfs_period_us": "100000"},
            4,
        ),
        ("3:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, None),
    ],
)
def test_cgroup_quotas(tmp_path, listing, files, cores):
    for name, text in {
        "proc/self/cgroup": listing,
        **{f"sys/fs/cgroup/{k}": v for k, v in files.items()},
    }.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert threads.cgroup_quota(tmp_path) == cores


def test_bounds_checking_sees_vector_loads(python):
    script = """
import numpy as np
from tests.simd.test_maths import entry, evaluate
entry(evaluate)(np.ones(17), np.empty((7, 64)))
"""
    done = python(
        "-c", script, status=1, environment={"NUMBA_BOUNDSCHECK": "1", "FASTACSF_CACHE_DIR": "."}
    )
    assert "IndexError" in done.stderr


@pytest.mark.slow
@pytest.mark.parametrize(
    ("environment", "chosen"),
    [
        ({"NUMBA_BOUNDSCHECK": "1"}, "test_xyz"),
        ({"NUMBA_BOUNDSCHECK": "1"}, "test_neighbors and not memory or spans_several_chunks"),
        ({"NUMBA_BOUNDSCHECK": "1"}, "exact_for_any_sizes or bounds_and_symmetry and 0.003"),
        (
            {"NUMBA_CPU_NAME": "generic"},
            "reference and (smith or behler and float64) or round_as_python or one_row and REMatch",
        ),
    ],
    ids=["checked reader", "checked engine", "checked solvers", "generic processor"],
)
def test_under_other_compiler_settings(python, environment, chosen):
    options = "-q", "-p", "no:cacheprovider", "-m", "", "-k", chosen
    done = python("-m", "pytest", ROOT / "tests", *options, environment=environment)
    assert " passed" in done.stdout


def test_nothing_is_compiled_or_imported_before_it_is_used(python):
    script = """
import sys, fastacsf as fa
opened = []  # a loop is looked for in the cache before it is compiled
sys.addaudithook(lambda event, arguments: event == "open" and opened.append(str(arguments[0])))
fa.ACSF.ani2x().compute(fa.Structures([1], [[0, 0, 0]]))
assert any("compute_values" in path for path in opened)
assert not any("compute_pulls" in path for path in opened)
print(*{"ase", "torch", "sklearn", "matplotlib", "rdkit", "distributed"} & set(sys.modules))
"""
    assert python("-c", script).stdout.strip() == ""
