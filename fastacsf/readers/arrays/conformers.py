"""Conformers that are stored as arrays with a row for each, whatever holds those arrays."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import partial
from typing import NamedTuple, Protocol

import numpy as np

from ...data.ragged import offsets_from
from ...data.structures import TEXT, Structures, as_label
from ...errors import InputError
from ..ambiguity import NeedsOptionError
from ..cells import cells_from
from ..items import Item, as_slice, bad, numbered
from ..labels import conformed, is_per_atom
from ..options import Options
from .runs import ATOMS_AT_ONCE, Run

POSITIONS = ("coordinates", "conformations", "coords", "R", "atXYZ", "positions", "pos", "coord")
ELEMENTS = (
    *("atomic_numbers", "species", "nuclear_charges", "z", "Z", "atNUM"),
    *("numbers", "symbols", "elements"),
)
UNITS = ("r_unit", "length_unit", "distance_unit")
BARE_UNITS = ("units", "unit")
CELLS = (
    *("cell", "cells", "lattice", "lattices", "Lattice", "box", "boxes"),
    *("unit_cell", "unitcell", "cell_vectors", "lattice_vectors", "box_vectors", "cell_lengths"),
)
_LENGTHS_AND_ANGLES = ("cell_lengths", "cell_angles")
_COUNTS = ("N", "natoms", "n_atoms", "num_atoms")


class Array(Protocol):
    """An array that is read only when it is sliced. `[()]` gives all of it."""

    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def dtype(self) -> np.dtype: ...
    def __getitem__(self, rows: slice | tuple[()], /) -> np.ndarray: ...


def first_of(names: tuple[str, ...], arrays: Mapping[str, Array]) -> str | None:
    return next((name for name in names if name in arrays), None)


def text_of(value: object) -> str:
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


def units_among(arrays: Mapping[str, Array]) -> tuple[str | None, str | None]:
    """A group's `unit` and `bare_unit`, where arrays hold them."""
    unit = bare_unit = None
    if name := first_of(UNITS, arrays):
        unit = text_of(np.asarray(arrays[name][()]).item())
    with suppress(InputError, ValueError):  # these names may as well hold something else
        if name := first_of(BARE_UNITS, arrays):
            bare_unit = text_of(np.asarray(arrays[name][()]).item())
    return unit, bare_unit


def _texts(values: np.ndarray) -> np.ndarray:
    return np.array(list(map(text_of, np.ravel(values))), TEXT).reshape(np.shape(values))


class Group(NamedTuple):
    """Conformers with one number of atoms, or padded to one."""

    prefix: str  # of their ids
    arrays: Mapping[str, Array]
    positions: Array
    unit: str | None
    bare_unit: str | None = None  # under a name that does not say what it is of

    @property
    def is_single(self) -> bool:
        """Whether it is one structure, whose arrays then have no axis of conformers."""
        return len(self.positions.shape) == 2

    @property
    def size(self) -> tuple[int, int]:
        """The number of conformers, and of atoms in each."""
        shape = self.positions.shape
        return (1, shape[0]) if self.is_single else (shape[0], shape[1])

    def take(self, name: str, rows: range, is_shared: bool) -> np.ndarray:
        """An array with a row for each of the conformers."""
        stored = self.arrays[name]
        if is_shared:
            return np.broadcast_to(stored[()], (len(rows), *stored.shape))
        return stored[as_slice(rows)]


def _real_atoms(group: Group, rows: range) -> np.ndarray | None:
    """A mask that drops the padding, if the group states how many atoms each conformer has."""
    name, (conformers, atoms) = first_of(_COUNTS, group.arrays), group.size
    if name is None or group.arrays[name].shape not in ((conformers,), (conformers, 1)):
        return None
    counts = group.take(name, rows, False).reshape(-1, 1)
    if not 0 <= counts.min() <= counts.max() <= atoms:
        raise InputError(f"{name} should count from 0 to {atoms} atoms")
    return np.arange(atoms) < counts


def _of_atoms(values: np.ndarray, real: np.ndarray | None) -> np.ndarray:
    """From a row for each conformer to a row for each atom."""
    return values.reshape(-1, *values.shape[2:]) if real is None else values[real]


def _numbers(group: Group, rows: range, real: np.ndarray | None, options: Options) -> np.ndarray:
    name = first_of(ELEMENTS, group.arrays)
    if name is None:
        raise InputError(f"there are no atomic numbers (looked for {', '.join(ELEMENTS)})")
    shape = group.arrays[name].shape
    if shape not in (group.size, group.size[1:]):
        raise InputError(f"{name} has shape {shape}, but positions {group.positions.shape}")
    given = group.take(name, rows, len(shape) == 1)
    repeats = len(rows) if len(shape) == 1 and real is None else 1
    given = given[0] if repeats > 1 else _of_atoms(given, real)
    if given.dtype.kind not in "iuf":
        return np.tile(options.elements(_texts(given)), repeats)
    if given.dtype.kind == "f" and (given % 1).any():
        raise InputError(f"{name} holds numbers that are not whole")
    numbers = given.astype(np.int64)
    if options.types or not numbers.all():
        numbers = options.elements(numbers)
    return np.tile(numbers, repeats)


def _has_angles(group: Group, name: str) -> bool:
    """Whether an array holds the lengths that go with the group's angles."""
    arrays = group.arrays
    return "cell_angles" in arrays and arrays["cell_angles"].shape == arrays[name].shape


def _cell_numbers(group: Group, name: str, rows: range) -> np.ndarray:
    shape = group.arrays[name].shape
    is_shared = len(shape) == 1 or shape in ((3, 3), (1, 3, 3))
    if name in _LENGTHS_AND_ANGLES or _has_angles(group, name):
        is_shared = len(shape) == 1  # so 3 × 3 of them are those of three conformers
    elif shape == (3, 3) and group.size[0] == 3 and (group.arrays[name][()] > 0).all():
        raise InputError(
            f"{name} may be one cell, or the lengths of three; give it the shape (1, 3, 3), or "
            "name it cell_lengths"
        )
    if not is_shared and shape[:1] != group.size[:1]:
        raise InputError(f"{name} has shape {shape}, but there are {group.size[0]} conformers")
    return group.take(name, rows, is_shared).reshape(len(rows), -1)


def _cells(group: Group, rows: range) -> np.ndarray:
    name = first_of(CELLS, group.arrays)
    if name is None or 0 in group.arrays[name].shape:
        return np.zeros((len(rows), 3, 3))
    is_lengths = name in _LENGTHS_AND_ANGLES or _has_angles(group, name)
    names = (name, "cell_angles") if is_lengths else (name,)
    numbers = [_cell_numbers(group, each, rows) for each in names if each in group.arrays]
    cells = cells_from(np.hstack(numbers))
    is_sgdml = name == "lattice" and "R" in group.arrays and "z" in group.arrays
    return cells.transpose(0, 2, 1).copy() if is_sgdml else cells  # its vectors are columns


def _pbc(group: Group, rows: range, cells: np.ndarray) -> np.ndarray:
    if "pbc" not in group.arrays:
        return np.array(cells.any(axis=2))
    flags = group.take("pbc", rows, group.arrays["pbc"].shape in ((), (1,), (3,)))
    return np.broadcast_to(flags.reshape(len(rows), -1), (len(rows), 3)).astype(bool, order="C")


def _label(group: Group, name: str, rows: range, options: Options) -> tuple[bool, np.ndarray]:
    """Whether a label is per atom, and its values with a row for each conformer."""
    stored, (conformers, atoms) = group.arrays[name], group.size
    is_text = stored.dtype.kind not in "biuf"
    if is_text and name == "smiles" and stored.dtype.itemsize in (1, 4):
        spelt = "".join(np.ravel(_texts(stored[()])))  # ANI-1 has an element for each character
        return False, np.full(len(rows), spelt, TEXT)
    is_shared = group.is_single or stored.shape[:1] != (conformers,)
    shape = stored.shape if is_shared else stored.shape[1:]
    per_atom = is_per_atom(name, shape, atoms, options)
    can_be_shared = group.is_single or per_atom or shape in ((), (1,)) or name in (*CELLS, "pbc")
    if is_shared and not can_be_shared:
        raise InputError(
            f"{name} has shape {shape}, which fits neither {conformers} conformers "
            f"nor {atoms} atoms"
        )
    values = group.take(name, rows, is_shared)
    return per_atom, _texts(values) if is_text else values


def _label_names(group: Group) -> list[str]:
    geometry = first_of(POSITIONS, group.arrays), first_of(ELEMENTS, group.arrays)
    return [name for name in group.arrays if name not in geometry]


def _batch(group: Group, rows: range, ids: np.ndarray, options: Options) -> Structures:
    unit = group.unit or options.length_among(group.bare_unit)
    scale, real = options.scale(unit), _real_atoms(group, rows)
    given = group.positions[()][None] if group.is_single else group.positions[as_slice(rows)]
    positions = np.multiply(_of_atoms(given, real), scale, dtype=float, order="C")
    offsets = offsets_from(np.full(len(rows), group.size[1]) if real is None else real.sum(axis=1))
    cells = _cells(group, rows) * scale
    per_structure: dict[str, np.ndarray] = {}
    per_atom: dict[str, np.ndarray] = {}
    empty = []
    for name in options.keep:
        if name in group.arrays and 0 in group.arrays[name].shape:
            empty.append(name)
        elif name in group.arrays:
            is_of_atoms, values = _label(group, name, rows, options)
            values = _of_atoms(values, real) if is_of_atoms else values
            values = values[:, 0] if values.shape[1:] == (1,) else values
            (per_atom if is_of_atoms else per_structure)[name] = as_label(name, values, len(values))
    numbers, pbc = _numbers(group, rows, real, options), _pbc(group, rows, cells)
    batch = Structures.unchecked(
        numbers, positions, offsets, cells, pbc, ids, per_structure, per_atom
    )
    needs_names = options.on_labels or len(per_structure) + len(per_atom) < len(options.keep)
    present = [name for name in _label_names(group) if name not in empty] if needs_names else []
    return conformed(batch, present, options)


def _read(group: Group, wanted: range, options: Options) -> Iterator[Item]:
    step = max(1, ATOMS_AT_ONCE // max(group.size[1], 1))
    for first in range(0, len(wanted), step):
        rows = wanted[first : first + step]
        ids = numbered(group.prefix, np.arange(rows.start, rows.stop, rows.step))
        try:
            yield _batch(group, rows, ids, options)
        except NeedsOptionError:
            raise
        except InputError as error:
            yield from (bad(name, error) for name in ids)


def run_of(group: Group) -> Run:
    shape, place = group.positions.shape, group.prefix[:-1]
    if shape[:1] == (0,):
        return Run(0, 0, partial(_read, group))
    if len(shape) not in (2, 3) or shape[-1] != 3:
        raise bad(place, f"positions have shape {shape}, not (conformers, atoms, 3)")
    if group.is_single:
        for name in (*_COUNTS, "batch", "ptr", "offsets"):
            if name in group.arrays and np.prod(group.arrays[name].shape) > 1:
                reason = f"its {name} suggests structures that lie end to end"
                raise bad(place, f"{reason}; store positions as (conformers, atoms, 3)")
    conformers, atoms = group.size
    return Run(conformers, conformers * atoms, partial(_read, group))


def unknown_layout() -> InputError:
    return InputError(f"it holds no positions (looked for arrays named {', '.join(POSITIONS)})")
