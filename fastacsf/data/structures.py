"""`Structures`: a flat, validated batch of molecules and periodic cells."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from copy import deepcopy
from typing import TYPE_CHECKING, TypeAlias, TypeGuard, TypeVar, Union, cast

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from ..errors import InputError, StructureError, require
from . import ragged
from .elements import SYMBOLS

if TYPE_CHECKING:
    from ase import Atoms
    from rdkit.Chem import Mol

Given = TypeVar("Given")
StructuresLike: TypeAlias = Union["Structures", "Atoms", Iterable["Structures"], Iterable["Atoms"]]
Field: TypeAlias = np.ndarray | dict[str, np.ndarray] | None
"""The value of one of the eight attributes that make up `Structures`."""

MAX_COORDINATE = 1e12
"""In ångström. Out there a float64 no longer resolves a bond to three decimals."""

TEXT = np.dtypes.StringDType()
_FIELDS = (
    *("numbers", "positions", "offsets", "cells", "pbc", "given_ids"),
    *("properties", "atom_properties"),
)
_EXACT_WHOLE = 2.0**53
_KINDS = {"f": "numbers", "T": "text"}


def _array(name: str, value: ArrayLike, dtype: DTypeLike, shape: tuple[int, ...]) -> np.ndarray:
    """A private copy, so that later changes to the caller's array cannot undo the checks."""
    try:
        array = np.array(value, dtype, order="C")
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be an array of shape {shape}: {error}") from None
    if array.shape == shape:
        return array
    if array.size == 0 == shape[0]:
        return array.reshape(shape)
    raise InputError(f"{name} must have shape {shape}, not {array.shape}")


def _per_structure(
    name: str, value: ArrayLike, dtype: DTypeLike, shape: tuple[int, ...]
) -> np.ndarray:
    """Like `_array`, but one structure's value also serves for all of them."""
    if np.shape(value) == shape[1:] or (dtype is bool and np.ndim(value) == 0):
        value = np.broadcast_to(value, shape)
    return _array(name, value, dtype, shape)


def _snapshot(atoms: Atoms) -> Atoms:
    from ase.calculators.singlepoint import SinglePointCalculator

    copy = atoms.copy()
    if results := getattr(atoms.calc, "results", None):
        copy.calc = SinglePointCalculator(copy)
        copy.calc.results = deepcopy(results)
    return copy


def snapshots(items: Iterable[Given]) -> Iterable[Given]:
    """A stream may yield one `ase.Atoms` again and again, as it moves it."""
    if isinstance(items, Sequence | np.ndarray):
        return items
    return (cast(Given, _snapshot(item)) if is_atoms(item) else item for item in items)


def listed(given: StructuresLike) -> StructuresLike:
    """An iterable as a list, which can be gone through more than once."""
    if isinstance(given, Structures | Sequence) or is_atoms(given):
        return given
    return list(snapshots(given)) if isinstance(given, Iterable) else given  # type: ignore[return-value]


def is_atoms(given: object) -> TypeGuard[Atoms]:
    """Whether it is an `ase.Atoms`. ASE is slow to import, and only who has done so can own one."""
    return "ase" in sys.modules and isinstance(given, sys.modules["ase"].Atoms)


def as_label(name: str, values: ArrayLike, rows: int) -> np.ndarray:
    """A label's values as float64, or else as text."""
    try:
        given = np.asarray(values)
    except ValueError:
        raise InputError(f"the label {name} is not an array of one shape") from None
    if given.dtype.kind in "iu" and given.size and abs(given.astype(float)).max() > _EXACT_WHOLE:
        raise InputError(f"the label {name} has more digits than a float holds; store it as text")
    if given.dtype.kind == "c":
        raise InputError(f"the label {name} holds complex numbers")
    return _array(
        name, given, float if given.dtype.kind in "biuf" else TEXT, (rows, *given.shape[1:])
    )


class Structures:
    """Structures stored end to end: structure `i` owns atoms `offsets[i]:offsets[i + 1]`.

    Lengths are in ångström, and the rows of a cell are its vectors. Without `offsets` the atoms
    form one structure. Without `pbc`, a structure is periodic along each non-zero cell vector.
    `properties` and `atom_properties` are labels with a row per structure and per atom.
    The arrays are copied and read-only.
    """

    numbers: np.ndarray
    positions: np.ndarray
    offsets: np.ndarray
    cells: np.ndarray
    pbc: np.ndarray
    properties: dict[str, np.ndarray]
    atom_properties: dict[str, np.ndarray]
    given_ids: np.ndarray | None

    def __init__(
        self,
        numbers: ArrayLike,
        positions: ArrayLike,
        offsets: ArrayLike | None = None,
        cells: ArrayLike | None = None,
        pbc: ArrayLike | None = None,
        ids: ArrayLike | None = None,
        properties: Mapping[str, ArrayLike] | None = None,
        atom_properties: Mapping[str, ArrayLike] | None = None,
    ) -> None:
        given = np.asarray(numbers)
        whole = given.dtype.kind in "iu" or (given.dtype.kind == "f" and not (given % 1).any())
        if given.ndim != 1 or not whole:
            raise InputError("numbers must be a one-dimensional array of atomic numbers")
        atoms = len(given)
        cuts = np.array([0, atoms]) if offsets is None else ragged.checked_offsets(offsets, atoms)
        count = len(cuts) - 1
        shape = (count, 3, 3)
        boxes = np.zeros(shape) if cells is None else _per_structure("cells", cells, float, shape)
        self._adopt(
            given.astype(np.int64),
            _array("positions", positions, float, (atoms, 3)),
            cuts,
            boxes,
            np.asarray(boxes.any(axis=2))
            if pbc is None
            else _per_structure("pbc", pbc, bool, (count, 3)),
            None if ids is None else _array("ids", ids, TEXT, (count,)),
            {name: as_label(name, each, count) for name, each in (properties or {}).items()},
            {name: as_label(name, each, atoms) for name, each in (atom_properties or {}).items()},
        )
        self.check()

    def _adopt(self, *fields: Field) -> None:
        vars(self).update(zip(_FIELDS, fields, strict=True))
        for array in (self.numbers, self.positions, self.offsets, self.cells, self.pbc):
            array.setflags(write=False)

    @classmethod
    def unchecked(cls, *fields: Field) -> Structures:
        """Wrap all eight constructor arguments as they are, for code that made them itself."""
        structures = cls.__new__(cls)
        structures._adopt(*fields)
        return structures

    def replace(self, **changes: Field) -> Structures:
        """The batch with some of its attributes changed. Like `unchecked`, it checks nothing."""
        return Structures.unchecked(*(changes.get(name, getattr(self, name)) for name in _FIELDS))

    def __reduce__(self) -> tuple[Callable[..., Structures], tuple[Field, ...]]:
        return Structures.unchecked, tuple(getattr(self, name) for name in _FIELDS)

    @classmethod
    def from_ase(cls, images: Atoms | Iterable[Atoms], periodic: bool = True) -> Structures:
        """The geometry of one `ase.Atoms` or of several. `periodic=False` ignores their `pbc`."""
        try:
            if is_atoms(images):
                numbers, positions = images.numbers.astype(np.int64), images.positions.copy()
                offsets = np.array([0, len(numbers)])
                cells, pbc = images.cell.array[None].copy(), images.pbc[None]
            else:
                images = list(snapshots(images))
                if not images:
                    return cls([], [], [0])
                each = [image.numbers for image in images]
                numbers = np.concatenate(each, dtype=np.int64)
                offsets = ragged.offsets_from(list(map(len, each)))
                positions = np.concatenate([image.positions for image in images])
                cells = np.array([image.cell.array for image in images])
                pbc = np.array([image.pbc for image in images])
        except (AttributeError, TypeError):
            raise InputError(
                "expected Structures, an ase.Atoms or a list of ase.Atoms; use read() for a file"
            ) from None
        positions = np.ascontiguousarray(positions, float)
        structures = cls.unchecked(numbers, positions, offsets, cells, pbc & periodic, None, {}, {})
        structures.check()
        return structures

    @classmethod
    def from_rdkit(cls, molecules: Mol | Iterable[Mol]) -> Structures:
        """Every conformer of one RDKit molecule or of several, with ids `molecule/conformer`."""
        kind = require("rdkit.Chem", "sdf").Mol
        numbers: list[int] = []
        positions, ids = [np.zeros((0, 3))], []
        for index, molecule in enumerate([molecules] if isinstance(molecules, kind) else molecules):
            if not isinstance(molecule, kind):
                raise InputError(f"molecule {index} is {molecule!r}, not an RDKit molecule")
            conformers = molecule.GetConformers()
            if not conformers or not all(conformer.Is3D() for conformer in conformers):
                raise InputError(
                    f"molecule {index} has no 3D conformer, or a 2D one; embed it first"
                )
            numbers += [atom.GetAtomicNum() for atom in molecule.GetAtoms()] * len(conformers)
            positions += [conformer.GetPositions() for conformer in conformers]
            ids += [f"{index}/{conformer.GetId()}" for conformer in conformers]
        offsets = ragged.offsets_from([len(each) for each in positions[1:]])
        return cls(numbers, np.concatenate(positions), offsets, ids=ids)

    @classmethod
    def concatenate(cls, batches: Iterable[Structures]) -> Structures:
        """Join batches that carry the same labels."""
        parts = list(batches)
        if len(parts) <= 1:
            return parts[0] if parts else cls([], [], [0])

        layout = parts[0].label_layout()
        for part in parts:
            if part.label_layout() != layout:
                raise InputError(f"cannot join the labels {part.label_layout()} to {layout}")

        def join(field: str) -> np.ndarray:
            return np.concatenate([getattr(part, field) for part in parts])

        def join_labels(kind: str) -> dict[str, np.ndarray]:
            labels = [getattr(part, kind) for part in parts]
            return {name: np.concatenate([each[name] for each in labels]) for name in labels[0]}

        return cls.unchecked(
            join("numbers"),
            join("positions"),
            ragged.offsets_from(join("sizes")),
            join("cells"),
            join("pbc"),
            None if all(part.given_ids is None for part in parts) else join("ids"),
            join_labels("properties"),
            join_labels("atom_properties"),
        )

    def to_ase(self) -> list[Atoms]:
        """One `ase.Atoms` per structure, with its id and labels in `info` and `arrays`."""
        from ase import Atoms

        images = []
        for one in self:
            info = {"id": str(one.ids[0])} | {name: v[0] for name, v in one.properties.items()}
            image = Atoms(one.numbers, one.positions, cell=one.cells[0], pbc=one.pbc[0], info=info)
            for name, values in one.atom_properties.items():
                image.arrays[name] = np.array(values.tolist())
            images.append(image)
        return images

    @property
    def ids(self) -> np.ndarray:
        """Each structure's source and its name or index there. By default, its index."""
        return np.arange(len(self)).astype(TEXT) if self.given_ids is None else self.given_ids

    @property
    def sizes(self) -> np.ndarray:
        """The number of atoms in each structure."""
        return self.offsets[1:] - self.offsets[:-1]

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __iter__(self) -> Iterator[Structures]:
        return (self[index] for index in range(len(self)))

    def __getitem__(self, index: ragged.Index) -> Structures:
        """The batch of the structures chosen by an integer, slice, mask or list."""
        chosen = ragged.selection(index, len(self))
        atoms, offsets = ragged.rows_of(self.offsets, chosen)
        return Structures.unchecked(
            self.numbers[atoms],
            self.positions[atoms],
            offsets,
            self.cells[chosen],
            self.pbc[chosen],
            None if self.given_ids is None else self.given_ids[chosen],
            {name: values[chosen] for name, values in self.properties.items()},
            {name: values[atoms] for name, values in self.atom_properties.items()},
        )

    def __repr__(self) -> str:
        return f"<Structures: {len(self)} structures, {len(self.numbers)} atoms>"

    def label_layout(self) -> dict[str, str]:
        """What each label holds, in words."""
        return {
            name: f"{_KINDS[values.dtype.kind]} {values.shape[1:]} per {owner}"
            for owner, labels in (("structure", self.properties), ("atom", self.atom_properties))
            for name, values in labels.items()
        }

    def error(self, index: int, reason: str) -> StructureError:
        return StructureError(
            int(index), str(index if self.given_ids is None else self.given_ids[index]), reason
        )

    def atom_error(self, atom: int, reason: str) -> StructureError:
        """An error that names an atom of the batch by its structure and its place there."""
        index = ragged.owner_of(self.offsets, atom)
        return self.error(index, f"atom {atom - self.offsets[index]} {reason}")

    def check(self) -> None:
        """Raise a `StructureError` for an impossible element, coordinate or periodic cell."""
        if len(self.numbers):
            unsigned = self.numbers.view(np.uint64)
            if unsigned.max() >= len(SYMBOLS):
                atom = int((unsigned >= len(SYMBOLS)).argmax())
                reason = f"has atomic number {self.numbers[atom]}, which is not from 0 to 118"
                raise self.atom_error(atom, reason)
            if not -MAX_COORDINATE < self.positions.min() <= self.positions.max() < MAX_COORDINATE:
                atom = int((abs(self.positions) < MAX_COORDINATE).all(axis=1).argmin())
                reason = f"has a coordinate that is not finite or is beyond {MAX_COORDINATE:g} Å"
                raise self.atom_error(atom, f"{reason}: {self.positions[atom].tolist()}")
        if self.pbc.any():
            self._check_cells()

    def _check_cells(self) -> None:
        vectors = np.where(self.pbc[:, :, None], self.cells, 0.0)
        largest = abs(vectors).max(axis=(1, 2))
        if not largest.max() < MAX_COORDINATE:
            raise self.error(int((largest < MAX_COORDINATE).argmin()), "the cell is not finite")
        # The determinant clears most cells, and is much cheaper than the rank.
        unsure = self.pbc.any(axis=1) & (abs(np.linalg.det(vectors)) <= 1e-6 * largest**3)
        if unsure.any():
            rank = np.linalg.matrix_rank(vectors[unsure], rtol=1e-13)
            for index in np.flatnonzero(unsure)[rank < self.pbc[unsure].sum(axis=1)]:
                raise self.error(
                    index,
                    f"the cell {self.cells[index].tolist()} is singular along its periodic axes "
                    f"(pbc = {self.pbc[index].tolist()})",
                )


def as_structures(structures: StructuresLike) -> Structures:
    """`Structures` as they are, or converted from one `ase.Atoms` or a list of them."""
    if isinstance(structures, Structures):
        return structures
    structures = listed(structures)
    if (
        isinstance(structures, list | tuple)
        and structures
        and isinstance(structures[0], Structures)
    ):
        return Structures.concatenate(map(as_structures, structures))
    return Structures.from_ase(structures)
