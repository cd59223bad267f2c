"""The `centers=` argument: which atoms get a row."""

from typing import Any

import numpy as np

from ..data import ragged
from ..data.structures import Structures
from ..errors import InputError


def _indices(given: Any) -> np.ndarray:
    indices = np.asarray(given)
    if indices.ndim != 1 or (indices.size and indices.dtype.kind not in "iu"):
        raise InputError(f"centers must be lists of atom indices, not {given!r}")
    return indices.astype(np.int64)


def _per_structure(structures: Structures, centers: Any) -> tuple[np.ndarray, np.ndarray]:
    if len(centers) != len(structures):
        raise InputError(f"centers has {len(centers)} lists for {len(structures)} structures")
    sizes = structures.sizes
    lists = [
        np.arange(n) if c is None else _indices(c) for c, n in zip(centers, sizes, strict=True)
    ]
    counts = list(map(len, lists))
    local, owners = np.concatenate(lists), np.repeat(np.arange(len(lists)), counts)
    for bad in np.flatnonzero((local < 0) | (local >= sizes[owners])):
        reason = f"centre {local[bad]} is not one of its {sizes[owners[bad]]} atoms"
        raise structures.error(owners[bad], reason)
    return local + structures.offsets[owners], ragged.offsets_from(counts)


def resolve_centers(structures: Structures, centers: Any) -> tuple[np.ndarray | None, np.ndarray]:
    """The atom of each row (None for every atom), and the offsets that cut the rows by structure.

    `centers` is a list of indices (or None) for each structure, a mask over the batch's atoms, or
    indices into the batch's atoms.
    """
    if centers is None:
        return None, structures.offsets
    if not hasattr(centers, "__len__"):
        raise InputError(f"centers must be a list of atom indices, not {centers!r}")
    if len(centers) and (centers[0] is None or np.ndim(centers[0])):
        return _per_structure(structures, centers)
    n_atoms, flat = len(structures.numbers), np.asarray(centers)
    is_mask = flat.dtype == bool and len(flat) == n_atoms
    atoms = np.flatnonzero(flat) if is_mask else _indices(centers)
    for bad in atoms[(atoms < 0) | (atoms >= n_atoms)]:
        raise InputError(f"centre {bad} is not one of the batch's {n_atoms} atoms")
    owners = ragged.owner_of(structures.offsets, atoms)
    if (owners[1:] < owners[:-1]).any():
        raise InputError("centers must follow the order of the structures")
    return atoms, np.searchsorted(owners, np.arange(len(structures) + 1))
