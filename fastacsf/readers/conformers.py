"""Datasets that store conformers as arrays of one shape: ANI, SPICE, MD17 and rMD17."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import h5py
import numpy as np

from ..data.structures import Structures, as_label
from ..errors import InputError
from .items import Item, bad, is_per_atom, missing_label, numbered
from .options import Options
from .source import Source

_POSITIONS = ("coordinates", "conformations", "coords", "R")
_ELEMENTS = ("atomic_numbers", "species", "nuclear_charges", "z")
_ATOMS_AT_ONCE = 1 << 17


class Group(NamedTuple):
    """Conformers with one number of atoms. `arrays` are read only when they are sliced."""

    prefix: str
    arrays: Mapping[str, Any]
    positions: Any
    unit: str | None

    @property
    def size(self) -> tuple[int, int]:
        """The number of conformers, and of atoms in each."""
        return self.positions.shape[:2] if self.positions.ndim == 3 else (0, 0)


def _text(value: Any) -> str:
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


def _positions_name(arrays: Any) -> str | None:
    return next((name for name in _POSITIONS if name in arrays), None)


def hdf5_groups(source: Source, node: h5py.Group) -> Iterator[Group]:
    """Every group that holds positions, depth first and by name."""
    if (name := _positions_name(node)) and isinstance(positions := node[name], h5py.Dataset):
        unit = _text(positions.attrs.get("units", "")) or None
        yield Group(f"{source.name}:{node.name[1:]}/".replace(":/", ":"), node, positions, unit)
        return
    for child in sorted(node):
        if isinstance(member := node[child], h5py.Group):
            yield from hdf5_groups(source, member)


class _Members(dict[str, Any]):
    """The arrays of an .npz, each unpacked at most once. Pickled members are never loaded."""

    def __init__(self, archive: Any) -> None:
        super().__init__(dict.fromkeys(archive.files))
        self._archive = archive

    def __getitem__(self, name: str) -> np.ndarray:
        if self.get(name) is None:
            try:
                self[name] = self._archive[name]
            except ValueError as error:
                raise InputError(f"{name} cannot be read without unpickling it") from error
        return super().__getitem__(name)


def npz_groups(source: Source, archive: Any) -> Iterator[Group]:
    arrays = _Members(archive)
    if name := _positions_name(arrays):
        unit = _text(arrays["r_unit"].item()) if "r_unit" in arrays else None
        yield Group(f"{source.name}:", arrays, arrays[name], unit)


def _numbers(group: Group, rows: slice, options: Options) -> np.ndarray:
    name = next((name for name in _ELEMENTS if name in group.arrays), None)
    if name is None:
        raise InputError(f"there are no atomic numbers (looked for {', '.join(_ELEMENTS)})")
    stored = group.arrays[name]
    if stored.shape not in (group.size, group.size[1:]):
        raise InputError(f"{name} has shape {stored.shape}, but positions {group.positions.shape}")
    given = stored[rows] if stored.ndim == 2 else stored[:]
    if given.dtype.kind not in "iuf":
        distinct, inverse = np.unique(given, return_inverse=True)
        given = np.array([options.element(_text(symbol)) for symbol in distinct])[inverse]
    elif (given % 1).any():
        raise InputError(f"{name} holds numbers that are not whole")
    shape = (rows.stop - rows.start, group.size[1])
    return np.broadcast_to(given, shape).astype(np.int64, order="C").ravel()


def _label(group: Group, name: str, rows: slice) -> tuple[bool, np.ndarray]:
    """Whether a label is per atom, and its values with a row per atom or per structure."""
    stored, count = group.arrays[name], rows.stop - rows.start
    if not hasattr(stored, "shape"):
        raise InputError(f"{name} is not an array")
    if stored.dtype.kind not in "biuf":
        words = list(map(_text, np.ravel(stored[()])))
        # ANI-1 spells one SMILES out as an array of characters.
        each = len(words) == group.size[0] and max(map(len, words)) > 1
        return False, as_label(name, words[rows] if each else ["".join(words)] * count, count)
    if stored.shape[:1] == group.size[:1]:
        values = stored[rows]
    else:
        values = np.broadcast_to(stored[()], (count, *stored.shape))
    per_atom = is_per_atom(name, values.shape[1:], group.size[1])
    if per_atom:
        values = values.reshape(-1, *values.shape[2:])
    return per_atom, as_label(
        name, values[:, 0] if values.shape[1:] == (1,) else values, len(values)
    )


def _batch(group: Group, rows: slice, ids: np.ndarray, options: Options) -> Structures:
    scale, count = options.scale(group.unit), len(ids)
    if group.positions.shape[2] != 3:
        raise InputError(
            f"positions have shape {group.positions.shape}, not (conformers, atoms, 3)"
        )
    cells = np.zeros((count, 3, 3))
    if "cell" in group.arrays:
        cells += _label(group, "cell", rows)[1] * scale
    pbc = np.array(cells.any(axis=2))
    if "pbc" in group.arrays:
        stored = group.arrays["pbc"]
        pbc[:] = stored[rows] if stored.ndim == 2 else stored[()]
    labels: tuple[dict[str, np.ndarray], ...] = {}, {}
    for name in options.keep:
        per_atom, values = _label(group, name, rows)
        labels[per_atom][name] = values
    positions = np.multiply(group.positions[rows], scale, dtype=float, order="C").reshape(-1, 3)
    offsets = np.arange(count + 1) * group.size[1]
    numbers = _numbers(group, rows, options)
    return Structures.unchecked(numbers, positions, offsets, cells, pbc, ids, *labels)


def read_group(group: Group, start: int, stop: int, options: Options) -> Iterator[Item]:
    step = max(1, _ATOMS_AT_ONCE // max(group.size[1], 1))
    for first in range(start, stop, step):
        rows = slice(first, min(first + step, stop))
        ids = numbered(group.prefix, np.arange(rows.start, rows.stop))
        if absent := [name for name in options.keep if name not in group.arrays]:
            present = [name for name in group.arrays if name not in _POSITIONS + _ELEMENTS]
            yield from (missing_label(name, absent[0], present) for name in ids)
            continue
        try:
            batch = _batch(group, rows, ids, options)
        except InputError as error:
            yield from (bad(name, error) for name in ids)
        else:
            yield batch
