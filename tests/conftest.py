import os
import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest

import fastacsf as fa

from .samples import QM9, ROOT


@pytest.fixture(scope="session")
def qm9():
    return fa.read(QM9, keep="U0")


@pytest.fixture(scope="session")
def acsf():
    return fa.ACSF.ani2x()


@pytest.fixture
def python(tmp_path):
    """Runs a new interpreter in the test's own folder."""

    def run(*arguments, status=0, environment=(), launcher=(), **keywords):
        variables = {**os.environ, "PYTHONPATH": str(ROOT), **dict(environment)}
        command = [*launcher, sys.executable, *map(str, arguments)]
        done = subprocess.run(
            command,
            capture_output=True,
            errors="replace",  # mpiexec may cut a character in two
            cwd=tmp_path,
            env=variables,
            timeout=600,
            **keywords,
        )
        assert status is None or done.returncode == status, done.stdout + done.stderr
        return done

    return run


@pytest.fixture
def cli(python):
    def run(*arguments, **keywords):
        done = python("-m", "fastacsf", *arguments, **keywords)
        assert "Traceback" not in done.stderr
        return done

    return run


@pytest.fixture
def mpi(python):
    """Runs a new interpreter on each of three ranks."""
    pytest.importorskip("mpi4py")
    mpiexec = Path(sys.executable).with_name("mpiexec.gforker")
    if not mpiexec.exists():
        pytest.skip("needs the mpich wheel")
    return partial(python, launcher=(mpiexec, "-n", "3"), environment={"UCX_TLS": "self,sm"})
