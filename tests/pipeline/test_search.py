"""Exact searches as jobs, against the same searches in memory."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import fastacsf as fa
from fastacsf.pipeline import comparing
from fastacsf.pipeline.search import search_in_parts
from fastacsf.similarity.sources import Environments

KERNEL = fa.BestMatchKernel()
SEARCHES = [(fa.nearest, {"k": 20}), (fa.near_duplicates, {"threshold": 0.95})]


class Pickling(ThreadPoolExecutor):
    def submit(self, task, *arguments):
        return super().submit(pickle.loads(pickle.dumps(task)), *arguments)


@pytest.fixture
def rows(acsf, qm9, monkeypatch):
    monkeypatch.setattr(comparing, "_SMALLEST_BAND", 16)
    return acsf.lazy(qm9[[*range(0, 200, 5), 5, 10, 5]])


@pytest.mark.parametrize(("search", "wanted"), SEARCHES)
@pytest.mark.parametrize("symmetric", [True, False])
def test_shards_resume_and_gather(rows, tmp_path, search, wanted, symmetric):
    job = KERNEL, rows, None if symmetric else rows[:25], tmp_path / "parts"
    assert search_in_parts(*job, shard="0/2", **wanted) is None
    made = {path: path.stat().st_mtime_ns for path in job[3].glob("part-*")}
    with Pickling(1) as executor:
        found = search_in_parts(*job, executor=executor, **wanted)
    assert len(made) == 3 and all(path.stat().st_mtime_ns == made[path] for path in made)
    assert len(found.indices)
    np.testing.assert_equal(found, search(*job[:3], **wanted))
    fa.verify(job[3])


def test_atoms_in_parts(rows, tmp_path):
    oxygens = Environments(rows, "O")
    found = search_in_parts(KERNEL, oxygens, None, tmp_path / "parts", threshold=0.999)
    assert np.array_equal(found.atoms, fa.near_duplicates(KERNEL, oxygens, threshold=0.999).atoms)


def test_a_folder_belongs_to_one_search(rows, tmp_path):
    search_in_parts(KERNEL, rows, None, tmp_path / "parts", k=2)
    for X, k in ((rows, 3), (rows[::-1], 2)):
        with pytest.raises(fa.InputError, match="belongs to another run"):
            search_in_parts(KERNEL, X, None, tmp_path / "parts", k=k)
    with pytest.raises(fa.InputError, match="must be resumable"):
        search_in_parts(KERNEL, list(rows), None, tmp_path / "other")


def test_a_kernel_folder_from_lazy_rows(rows, tmp_path):
    kernel = fa.BestMatchKernel(match_species={("N", "O"): 0.5})
    for shard in ("0/2", "1/2"):
        fa.write_kernel(kernel, rows, None, tmp_path / "kernel", shard=shard)
    assert np.array_equal(fa.load_kernel(tmp_path / "kernel"), kernel(rows))
