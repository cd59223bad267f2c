"""Each MPI rank reads its own files, whatever the format."""

import ase.io
import pytest
from ase.build import bulk

import fastacsf as fa

from ..samples import QM9, assert_same_output

OWN_PROGRAM = """
import sys, fastacsf as fa
from mpi4py import MPI
rank = MPI.COMM_WORLD.rank
for suffix in sys.argv[1:]:
    assert abs(fa.read(f"in/{rank}.{suffix}").cells[0, 0, 0] - 3.5 - 0.01 * rank) < 1e-6, suffix
"""
SUFFIXES = ("vasp", "cif", "traj", "db", "json", "pdb", "gro")


@pytest.fixture
def crystals(tmp_path):
    (tmp_path / "in").mkdir()
    for index in range(3):
        for suffix in SUFFIXES:
            crystal = bulk("C", "fcc", 3.5 + 0.01 * index, cubic=True)
            ase.io.write(tmp_path / f"in/{index}.{suffix}", crystal)


def test_the_executor_stores_each_files_own_structure(tmp_path, acsf, mpi, crystals):
    fa.featurize(tmp_path / "in", tmp_path / "single.h5", acsf)
    job = "featurize", "in", "-o", "out/", "--preset", "ani2x", "--part-atoms", 4
    mpi("-m", "fastacsf", *job, "--executor", "mpi")
    assert_same_output(tmp_path / "out", tmp_path / "single.h5")


def test_reading_inside_a_users_mpi_program(mpi, crystals):
    mpi("-c", OWN_PROGRAM, *SUFFIXES)


def test_ranks_that_cannot_see_each_other(cli, tmp_path):
    pytest.importorskip("mpi4py")
    job = "featurize", QM9, "-o", "out/", "--preset", "ani2x", "--executor", "mpi"
    launched = {"SLURM_STEP_NUM_TASKS": "4", "UCX_TLS": "self,sm"}
    assert "MPI sees only this one rank" in cli(*job, status=1, environment=launched).stderr
    assert not (tmp_path / "out").exists()
