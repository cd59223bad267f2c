"""Every other format, through ASE, guarded where ASE would guess or stop without a word."""

import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import InputError
from ..structures import Structures
from . import n2p2, xyz
from .common import Frame, Item, Options, Source, item_of, type_ids_error

_OUR_OWN = {"extxyz": lambda source, options: xyz.read([source], options), "runnerdata": n2p2.read}
_UNITLESS = ("lammps-dump-text", "lammps-data")


@contextmanager
def _as_plain_file(source: Source) -> Iterator[Path]:
    if source.member is None and not source.compression:
        yield source.path
        return
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / source.plain_name
        with source.open() as stream, path.open("wb") as copy:
            shutil.copyfileobj(stream, copy)
        yield path


def _format_of(path: Path) -> str:
    from ase.io.formats import UnknownFileTypeError, filetype, ioformats

    try:
        name = filetype(str(path.absolute()))
    except UnknownFileTypeError:
        name = None
    if name not in ioformats:
        raise InputError("the file is empty, or its format is not known from its name or content")
    return name


def _check_dump(path: Path) -> set[str]:
    """The columns of a LAMMPS dump, whose frames must be whole."""
    frames, owed, columns = 0, 0, set()
    with path.open(errors="replace") as lines:
        for number, line in (numbered := enumerate(lines, 1)):  # noqa: B007
            if not line.startswith("ITEM:"):
                owed -= bool(line.strip())
            elif line.startswith("ITEM: TIMESTEP"):
                if frames and owed:
                    break
                frames, owed = frames + 1, -1
            elif line.startswith("ITEM: NUMBER OF ATOMS"):
                atoms = int(next(numbered)[1])
            elif line.startswith("ITEM: ATOMS"):
                owed, columns = atoms, set(line.split()[2:])
    if owed:
        raise InputError(f"frame {frames - 1}, before line {number}, is cut short")
    return columns


def _lammps_images(path: Path, name: str, source: Source, options: Options) -> Iterator[Any]:
    import ase.io

    if name == "lammps-dump-text":
        columns = _check_dump(path)
        if not columns & {"element", "type", "mass"}:
            raise InputError("the dump has no element, type or mass column; dump one of them")
        named = bool(columns & {"element", "mass"})
    elif name == "lammps-data":
        named = False
    else:
        raise InputError("binary LAMMPS dumps do not name their columns; convert it to text")
    for atoms in ase.io.iread(path, format=name, do_not_split_by_at_sign=True):
        if "type" in atoms.arrays and (options.types or not named):
            if not options.types:
                raise type_ids_error(source.name)
            atoms.numbers = [options.element(str(kind)) for kind in atoms.arrays["type"]]
        yield atoms


def _database_images(path: Path) -> Iterator[Any]:
    import ase.db

    for row in ase.db.connect(path, type="db", use_lock_file=False).select():
        atoms = row.toatoms()
        atoms.info = {**row.key_value_pairs, **row.data}
        yield atoms


def _pdb_images(path: Path, options: Options) -> Iterator[Any]:
    import ase.io

    with path.open(errors="replace") as lines:
        records = (line for line in lines if line.startswith(("ATOM", "HETATM")))
        unnamed = [(i, line[12:16]) for i, line in enumerate(records) if not line[76:78].strip()]
    names, passed = dict(unnamed), 0
    for atoms in ase.io.iread(path, format="proteindatabank", do_not_split_by_at_sign=True):
        for index in (i for i in range(len(atoms)) if passed + i in names):
            # With no element column, the symbol is right-aligned in the name's first two places.
            name = names[passed + index]
            if name.strip() in options.types or not name[0].isalpha():
                atoms.numbers[index] = options.types.get(name.strip()) or options.element(name[1])
            else:
                hydrogen = name[0] == "H" and name[3] != " "
                atoms.numbers[index] = 1 if hydrogen else options.element(name[:2].strip())
        passed += len(atoms)
        if np.allclose(atoms.cell.lengths(), 1):  # the placeholder for "no crystal"
            atoms.cell, atoms.pbc = np.zeros((3, 3)), False
        yield atoms


def _images(path: Path, name: str, source: Source, options: Options) -> Iterator[Any]:
    import ase.io

    if name.startswith("lammps"):
        return _lammps_images(path, name, source, options)
    if name == "db":
        return _database_images(path)
    if name == "proteindatabank":
        return _pdb_images(path, options)
    return ase.io.iread(path, format=name, do_not_split_by_at_sign=True)


def _frame(atoms: Any, scale: float) -> Frame:
    from ase.outputs import all_outputs

    shares = [share for site in atoms.info.get("occupancy", {}).values() for share in site.values()]
    if any(isinstance(share, float) and share < 0.99 for share in shares):
        raise InputError("some sites are only partly occupied; make an ordered structure first")
    per_atom = {k: v for k, v in atoms.arrays.items() if k not in ("numbers", "positions")}
    labels: dict[str, Any] = {
        k: v
        for k, v in atoms.info.items()
        if isinstance(v, str | float | int | list | np.ndarray | np.generic)
    }
    for name, value in getattr(atoms.calc, "results", {}).items():
        shape = getattr(all_outputs.get(name), "shapespec", ())
        (per_atom if shape[:1] == ("natoms",) else labels)[name] = value
    for name in ("forces", "charges"):  # databases keep these among a row's other data
        if np.shape(labels.get(name, 0))[:1] == (len(atoms),):
            per_atom[name] = labels.pop(name)
    cell = atoms.cell.array * scale
    return Frame(atoms.numbers, atoms.positions * scale, cell, atoms.pbc, labels, per_atom)


def from_images(images: Any, keep: Sequence[str]) -> Structures:
    """One `ase.Atoms` or several, with the labels in their `info`, `arrays` or calculator."""
    batches = []
    for index, atoms in enumerate([images] if hasattr(images, "positions") else images):
        item = item_of(str(index), partial(_frame, atoms, 1.0), Options(tuple(keep)))
        if not isinstance(item, Structures):
            raise item
        batches.append(item)
    return Structures.concatenate(batches)


def read(source: Source, options: Options) -> Iterator[Item]:
    with _as_plain_file(source) as path:
        name = _format_of(path)
        if name in _OUR_OWN:  # known by its content only
            yield from _OUR_OWN[name](source._replace(path=path, member=None), options)
            return
        scale = options.scale() if name in _UNITLESS else 1.0
        for index, atoms in enumerate(_images(path, name, source, options)):
            yield item_of(f"{source.name}:{index}", partial(_frame, atoms, scale), options)
