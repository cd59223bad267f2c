"""The formats that ASE parses, guarded where it would guess or stop without a word."""

import io
import re
from collections.abc import Iterable, Iterator
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from ..errors import InputError
from . import ase_calls
from .framewise import Build, Frame, item_of
from .items import Item, between
from .options import Options
from .source import Source

if TYPE_CHECKING:
    from ase import Atoms

_FULL_OCCUPANCY = 0.99
_AENET_ENERGY = re.compile(r"^#\s*total energy\s*=\s*(\S+)", re.MULTILINE)
_PERIODIC_TURBOMOLE = re.compile(r"^\s*\$periodic\s+[123]", re.MULTILINE)
_SYMMETRY = re.compile(r"^(SYMM\s|LATT\s+(?!-1\b))", re.MULTILINE)
_SHELX_ATOM = re.compile(r"^ *[A-Za-z]\w*[ \t]+\d+[ \t]+[-.\d]", re.MULTILINE)
_OUR_OWN = ("extxyz", "runnerdata", "lammps-dump-text", "lammps-dump-binary", "gromacs", "db")


def frame_of(atoms: "Atoms") -> Frame:
    """With the labels in its `info`, its `arrays` and its calculator."""
    from ase.outputs import all_outputs

    per_atom = {k: v for k, v in atoms.arrays.items() if k not in ("numbers", "positions")}
    labels = {
        name: value
        for name, value in atoms.info.items()
        if isinstance(value, str | float | int | list | tuple | np.ndarray | np.generic)
    }
    for name, value in getattr(atoms.calc, "results", {}).items():
        shape = getattr(all_outputs.get(name), "shapespec", ())
        if value is not None:
            (per_atom if shape[:1] == ("natoms",) else labels)[name] = value
    return Frame(atoms.numbers, atoms.positions, atoms.cell.array, atoms.pbc, labels, per_atom)


def _frame_in_file(atoms: "Atoms", options: Options) -> Frame:
    options.scale("angstrom")
    shares = [share for site in atoms.info.get("occupancy", {}).values() for share in site.values()]
    if any(isinstance(share, float) and share < _FULL_OCCUPANCY for share in shares):
        raise InputError("some sites are only partly occupied; make an ordered structure first")
    return frame_of(atoms)


def builds_of(images: Iterable["Atoms"], options: Options) -> Iterator[Build]:
    return (partial(_frame_in_file, atoms, options) for atoms in images)


def text_of(source: Source) -> str:
    with source.open_text() as stream:
        return stream.read()


def any_format(source: Source, options: Options) -> Iterator[Build]:
    with source.unpacked() as path:
        name = ase_calls.format_name(path)
        if name is None:
            raise InputError("the file is empty, or neither name nor content tells its format")
        if name in _OUR_OWN:  # ASE's readers of these would skip our checks
            raise InputError(f"it looks like {name}, but its start is faulty or its suffix unusual")
        if name == "turbomole" and _PERIODIC_TURBOMOLE.search(text_of(source)):
            raise InputError("it is periodic, and ASE would drop its cell; convert it to a POSCAR")
        yield from builds_of(ase_calls.read_images(path, name), options)


def cif(source: Source, options: Options) -> Iterator[Build]:
    with source.open() as stream:
        lines = [line for line in stream if line.strip()]  # ASE ends a loop at a blank line
    return builds_of(ase_calls.read_cif(io.BytesIO(b"".join(lines))), options)


def shelx(source: Source, options: Options) -> Iterator[Build]:
    *records, rest = re.split(r"^END\b.*\n?", text_of(source), flags=re.MULTILINE)
    for record in records:
        if _SYMMETRY.search(record):
            raise InputError("its LATT or SYMM lines imply more atoms; convert it to CIF")
        atoms = ase_calls.parse_shelx(record)
        if len(atoms) != len(_SHELX_ATOM.findall(record.partition("SFAC")[2])):
            raise InputError("an atom's line is faulty, or has a number with an exponent")
        yield from builds_of([atoms], options)
    if rest.strip():
        raise InputError("the file is cut short: its last structure has no END")


def xsf(source: Source, options: Options) -> Iterator[Build]:
    from ase.units import Hartree

    text = text_of(source)
    energy = _AENET_ENERGY.search(text)
    for atoms in ase_calls.read_images(io.StringIO(text), "xsf"):
        if atoms.calc is not None:
            atoms.calc.results["forces"] /= Hartree  # back to the file's own numbers
        if energy:
            atoms.info["energy"] = energy[1]
        yield from builds_of([atoms], options)


def count_trajectory(source: Source) -> int:
    with source.unpacked() as path, ase_calls.open_trajectory(path) as trajectory:
        return len(trajectory)


def read_trajectory(source: Source, options: Options, wanted: range) -> Iterator[Item]:
    with source.unpacked() as path, ase_calls.open_trajectory(path) as trajectory:
        for index in between(wanted, 0, len(trajectory)):
            build = partial(_frame_in_file, trajectory[index], options)
            yield item_of(f"{source.name}:{index}", build, options)
