"""Every other format, through ASE, guarded where ASE would guess or stop without a word."""

import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ..data.structures import Structures
from ..errors import InputError
from . import biomolecules, lammps, n2p2, xyz
from .ase_calls import database_rows, read_images
from .items import Frame, Item, is_per_atom, item_of
from .options import NeedsOptionError, Options
from .source import Source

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

    if lammps.is_data_file(path):
        return "lammps-data"
    try:
        name = filetype(str(path.absolute()))
    except UnknownFileTypeError:
        name = None
    if name not in ioformats:
        raise InputError("the file is empty, or its format is not known from its name or content")
    return name


def _database_images(path: Path, options: Options) -> Iterator[Any]:
    kind = "json" if path.suffix.lower() == ".json" else "db"
    for row in database_rows(path, kind):
        atoms = row.toatoms()
        for name, value in {**row.key_value_pairs, **row.data}.items():
            per_atom = is_per_atom(name, getattr(value, "shape", ()), len(atoms))
            (atoms.arrays if per_atom and name not in atoms.arrays else atoms.info)[name] = value
        yield atoms


_GUARDED = {
    "db": _database_images,
    "json": _database_images,
    "gromacs": biomolecules.gro_images,
    "proteindatabank": biomolecules.pdb_images,
    "lammps-data": lammps.data_images,
    "lammps-dump-text": lammps.dump_images,
}


def _images(path: Path, name: str, options: Options) -> Iterator[Any]:
    if name == "lammps-dump-binary":
        raise InputError("binary LAMMPS dumps do not name their columns; convert it to text")
    if name in _GUARDED:
        return _GUARDED[name](path, options)
    return read_images(path, name)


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
        try:
            for index, atoms in enumerate(_images(path, name, options)):
                yield item_of(f"{source.name}:{index}", partial(_frame, atoms, scale), options)
        except NeedsOptionError as error:
            raise NeedsOptionError(f"{source.name}: {error}") from None
