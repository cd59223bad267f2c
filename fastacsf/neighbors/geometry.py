"""The distances and angles that a sample of centres sees, for histograms."""

import numpy as np

from ..data.ragged import offsets_from
from ..runtime.parallel import parallel
from .search import Walk
from .walk import Search, begin_walk, next_center, walker_record

_MOST_ANGLES = 3_000_000


@parallel
def _list_neighbors(job: tuple[Search, np.ndarray, np.ndarray, np.ndarray], thread: int) -> None:
    search, walkers, offsets, table = job
    walker = walkers[thread]
    begin_walk(walker, thread)
    while next_center(search, walker):
        for n in range(walker.neighbors.count):
            entry = table[offsets[walker.row] + n]
            entry[3] = walker.neighbors.r[n]
            for axis in range(3):
                entry[axis] = walker.neighbors.direction[axis, n]


def distances_and_angles(walk: Walk, angular_cutoff: float) -> tuple[np.ndarray, np.ndarray]:
    """The distance of every neighbour, and the angles between those within `angular_cutoff`."""
    offsets = offsets_from(walk.count_neighbors())
    table = np.empty((offsets[-1], 4))
    walk.run(_list_neighbors, walker_record(np.dtype(np.float32)), offsets, table)
    cosines, count = [np.empty(0)], 0
    for row in np.random.default_rng(0).permutation(walk.n_rows):
        own = table[offsets[row] : offsets[row + 1]]
        arms = own[own[:, 3] < angular_cutoff, :3]
        cosines.append((arms @ arms.T)[np.tri(len(arms), k=-1, dtype=bool)])
        if (count := count + len(cosines[-1])) > _MOST_ANGLES:
            break
    return table[:, 3], np.arccos(np.concatenate(cosines).clip(-1, 1))
