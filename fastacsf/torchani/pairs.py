"""The pairs within a cutoff, in TorchANI's form, from this package's neighbour walk."""

import numpy as np
import torch
from torch import Tensor

from ..data.ragged import offsets_from
from ..data.structures import Structures
from ..neighbors.search import Walk
from ..neighbors.walk import Search, begin_walk, neighbor_atom, next_center, walker_record
from ..runtime.parallel import parallel

_IMAGE_RANKS = np.array([1e8, 1e4, 1.0])  # order whole-number shifts by their first non-zero entry


@parallel
def _list_arms(
    job: tuple[Search, np.ndarray, np.ndarray, np.ndarray, np.ndarray], thread: int
) -> None:
    search, walkers, offsets, atoms, arms = job
    walker = walkers[thread]
    begin_walk(walker, thread)
    while next_center(search, walker):
        neighbors, start = walker.neighbors, offsets[walker.row]
        for n in range(neighbors.count):
            atoms[start + n] = neighbor_atom(walker, n)
            for axis in range(3):
                arms[start + n, axis] = neighbors.r[n] * neighbors.direction[axis, n]


def _half_list(structures: Structures, cutoff: float) -> tuple[np.ndarray, np.ndarray]:
    """Each pair once, and the whole cell vectors to add to its first atom less its second."""
    alike, threads = np.zeros(len(structures.numbers), np.uint8), torch.get_num_threads()
    walk = Walk(structures, alike, 1, cutoff, None, structures.offsets, threads)
    counts = walk.count_neighbors()
    offsets = offsets_from(counts)
    second, arms = np.empty(offsets[-1], np.int64), np.empty((offsets[-1], 3), np.float32)
    walk.run(_list_arms, walker_record(np.dtype(np.float32)), offsets, second, arms)
    first = np.arange(len(counts)).repeat(counts)
    half = np.flatnonzero(first <= second)
    pairs = np.stack([first[half], second[half]])
    if not structures.pbc.any():
        return pairs, np.zeros((len(half), 3))

    dual = np.linalg.pinv(structures.cells[0] * structures.pbc[0, :, None])
    fractions = structures.positions @ dual
    apart = fractions.take(pairs[1], axis=0) - fractions.take(pairs[0], axis=0)
    shifts = np.rint(apart - arms.take(half, axis=0) @ dual)
    # An atom meets each of its own images from both sides.
    once = (pairs[0] != pairs[1]) | (shifts @ _IMAGE_RANKS > 0)
    return pairs.compress(once, axis=1), shifts.compress(once, axis=0)


@torch.library.custom_op("fastacsf::pairs", mutates_args=())
def find_pairs(
    cutoff: float, species: Tensor, coords: Tensor, cell: Tensor | None, pbc: Tensor | None
) -> tuple[Tensor, Tensor]:
    """Indices (2, pairs) over the padded atoms, and shifts (pairs, 3) in cell vectors."""
    is_real = species.numpy(force=True) != -1
    real, offsets = np.flatnonzero(is_real), offsets_from(is_real.sum(axis=1))
    positions = coords.to("cpu", torch.float64).numpy(force=True)[is_real]
    vectors, periodic = (None if given is None else given.tolist() for given in (cell, pbc))
    structures = Structures(np.zeros_like(real), positions, offsets, vectors, periodic)
    pairs, shifts = _half_list(structures, cutoff)
    return torch.from_numpy(real[pairs]).to(coords.device), torch.from_numpy(shifts).to(coords)


@find_pairs.register_fake
def _empty_pairs(
    cutoff: float, species: Tensor, coords: Tensor, cell: Tensor | None, pbc: Tensor | None
) -> tuple[Tensor, Tensor]:
    count = torch.library.get_ctx().new_dynamic_size()
    return coords.new_empty(2, count, dtype=torch.int64), coords.new_empty(count, 3)
