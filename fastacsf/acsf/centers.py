"""The `centers=` argument: which atoms get a row."""

from collections.abc import Callable, Collection, Sequence, Sized
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from ..data import ragged
from ..data.elements import SYMBOLS, atomic_number
from ..data.structures import Structures
from ..errors import InputError

_Listed: TypeAlias = ArrayLike | Sequence[ArrayLike | None] | Collection[str] | None

Centers: TypeAlias = _Listed | Callable[[Structures], _Listed]
"""None for all atoms; chemical symbols; a list of indices (or None) for each structure; a mask or
indices over the atoms of the batch; or a function of the batch that returns any of those."""


def _indices(given: object) -> np.ndarray:
    indices = np.asarray(given)
    if indices.ndim != 1 or (indices.size and indices.dtype.kind not in "iu"):
        raise InputError(f"centers must be symbols or lists of atom indices, not {given!r}")
    return indices.astype(np.int64)


def _per_structure(structures: Structures, centers: Collection) -> tuple[np.ndarray, np.ndarray]:
    if len(centers) != len(structures):
        raise InputError(f"centers has {len(centers)} lists for {len(structures)} structures")
    sizes = structures.sizes
    lists = [
        np.arange(n) if c is None else _indices(c) for c, n in zip(centers, sizes, strict=True)
    ]
    counts = list(map(len, lists))
    local, owners = np.concatenate(lists), np.repeat(np.arange(len(lists)), counts)
    outside = (local < 0) | (local >= sizes[owners])
    if outside.any():
        centre, owner = local[outside][0], owners[outside][0]
        raise structures.error(owner, f"centre {centre} is not one of its {sizes[owner]} atoms")
    return local + structures.offsets[owners], ragged.offsets_from(counts)


def _of_elements(structures: Structures, symbols: Collection, species: Sequence[str]) -> np.ndarray:
    wanted = np.zeros(len(SYMBOLS), bool)
    for symbol in symbols:
        if not isinstance(symbol, str):
            raise InputError(f"centers must be all symbols or all indices, not {symbols!r}")
        if SYMBOLS[atomic_number(symbol)] not in species:
            raise InputError(f"centers has {symbol}, which is not in species {', '.join(species)}")
        wanted[atomic_number(symbol)] = True
    return np.flatnonzero(wanted[structures.numbers])


def _of_batch(centers: Collection, n_atoms: int) -> np.ndarray:
    flat = np.asarray(centers)
    if flat.dtype == bool and flat.shape == (n_atoms,):
        return np.flatnonzero(flat)
    atoms = _indices(centers)
    outside = (atoms < 0) | (atoms >= n_atoms)
    if outside.any():
        raise InputError(f"centre {atoms[outside][0]} is not one of the batch's {n_atoms} atoms")
    return atoms


def resolve_centers(
    structures: Structures, centers: Centers, species: Sequence[str] = SYMBOLS
) -> tuple[np.ndarray | None, np.ndarray]:
    """The atom of each row (None for every atom), and the offsets that cut rows by structure."""
    given = centers(structures) if callable(centers) else centers
    if given is None:
        return None, structures.offsets
    if isinstance(given, str):
        given = [given]
    if not isinstance(given, Sized) or getattr(given, "ndim", 1) == 0:
        raise InputError(f"centers must be symbols or lists of atom indices, not {given!r}")
    first = next(iter(given), 0)
    if isinstance(first, str):
        atoms = _of_elements(structures, given, species)
    elif first is None or np.ndim(first):
        return _per_structure(structures, given)
    else:
        atoms = _of_batch(given, len(structures.numbers))
    owners = ragged.owner_of(structures.offsets, atoms)
    if (owners[1:] < owners[:-1]).any():
        raise InputError("centers must follow the order of the structures")
    return atoms, np.searchsorted(owners, np.arange(len(structures) + 1))
