"""The scheduling options, and the Dask or MPI executor that they describe."""

import logging
import os
from collections.abc import Iterator
from concurrent.futures import Executor
from contextlib import contextmanager
from pathlib import Path

import click

from ..errors import InputError, require
from ..runtime.threads import resolve_threads
from .options import Given, group, overwrite, refuse, take, threads

_LAUNCHED_TASKS = ("SLURM_STEP_NUM_TASKS", "SLURM_NTASKS", "OMPI_COMM_WORLD_SIZE", "PMI_SIZE")

scheduling = group(
    threads,
    click.option(
        "--shard", metavar="I/N", help="Make only share I of N of a folder, counting from 0."
    ),
    click.option(
        "--executor", type=click.Choice(["dask", "mpi"]), help="Make a folder's parts there."
    ),
    click.option(
        "--scheduler",
        metavar="ADDRESS",
        help="A Dask scheduler or its file. By default, a local cluster.",
    ),
    overwrite,
)


def _check_ranks_meet() -> None:
    """Ranks that each see a world of one would each make every part."""
    name = next((name for name in _LAUNCHED_TASKS if name in os.environ), None)
    if name and os.environ[name] != "1" and require("mpi4py.MPI", "mpi").COMM_WORLD.size == 1:
        raise InputError(
            f"{name} is {os.environ[name]}, but MPI sees only this one rank, so the launcher and "
            "mpi4py's MPI library do not share a process manager (PMI). Start the ranks with that "
            "library's mpiexec, or with the matching one of `srun --mpi=list`"
        )


@contextmanager
def _on_mpi() -> Iterator[Executor]:
    _check_ranks_meet()
    with require("mpi4py.futures", "mpi").MPICommExecutor() as executor:
        if executor is not None:
            yield executor
            return
    raise click.exceptions.Exit  # a worker rank, whose work is done


@contextmanager
def _on_dask(scheduler: str | None, threads: int | None) -> Iterator[Executor]:
    where: dict[str, object]
    if scheduler is None:
        where = {
            "host": "127.0.0.1",
            "dashboard_address": None,
            "n_workers": max(1, resolve_threads(None) // resolve_threads(threads or 1)),
            "threads_per_worker": 1,
            "silence_logs": logging.CRITICAL,
        }
    else:
        where = {"scheduler_file" if Path(scheduler).is_file() else "address": scheduler}
    with require("distributed", "dask").Client(**where) as client:
        yield client.get_executor(pure=False)


@contextmanager
def take_executor(options: Given) -> Iterator[Executor | None]:
    kind, scheduler = take(options, "executor", "scheduler").values()
    if kind is None and scheduler is None:
        yield None
        return
    if kind == "mpi":
        refuse(["scheduler"], "with --executor mpi")
    with _on_mpi() if kind == "mpi" else _on_dask(scheduler, options["threads"]) as executor:
        yield executor
