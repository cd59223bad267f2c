"""Worker processes on this node, for a job that one process could not keep all its cores busy with.

Within a process, Python's lock and HDF5's each let one thread through at a time, and so does a
file that is being written. Parts share none of these.
"""

from collections.abc import Iterator
from concurrent.futures import Executor
from contextlib import contextmanager

FEWEST_THREADS = 8
"""Below this, one reader and one writer keep up with the threads that compute."""

WORKER_THREADS = 2
TASKS_PER_WORKER = 8  # enough to end together, and few enough that setting one up is negligible
_IDLE_SECONDS = 10  # after which the workers of a killed job leave


@contextmanager
def local_workers(count: int) -> Iterator[Executor]:
    """Unlike the standard library's, these neither fork threads nor run the user's script again."""
    from loky import ProcessPoolExecutor

    executor = ProcessPoolExecutor(count, timeout=_IDLE_SECONDS, env={"OMP_WAIT_POLICY": "passive"})
    try:
        yield executor
    finally:
        executor.shutdown(kill_workers=True)
