"""The kernel that sums each structure's rows."""

import numpy as np

from ..runtime.parallel import parallel, share_of
from ..runtime.scratch import frozen
from ..runtime.threads import resolve_threads

_CLAIM = 16
_VALUES_PER_THREAD = 1 << 18


@parallel
def _sum_rows(job: tuple[np.ndarray, ...], thread: int) -> None:
    values, offsets, sums, claimed = job
    for structure in share_of(len(sums), _CLAIM, claimed):
        total = sums[structure]
        for atom in range(offsets[structure], offsets[structure + 1]):
            row = values[atom]
            for column in range(len(total)):
                total[column] += row[column]


def add_rows(
    values: np.ndarray, offsets: np.ndarray, sums: np.ndarray, threads: int | None
) -> None:
    """Add each structure's rows to its row of float64 `sums`, always in the same order."""
    job = (frozen(values), frozen(offsets, np.int64), sums, np.zeros(1, np.int64))
    _sum_rows(job, resolve_threads(threads, values.size // _VALUES_PER_THREAD))


def finish(sums: np.ndarray, sizes: np.ndarray, how: str) -> np.ndarray:
    """The sums, or the means. An empty structure gets a row of zeros."""
    if how == "mean":
        sums /= np.maximum(sizes, 1)[:, None]
    return sums
