"""LAMMPS dumps and data files. ASE parses them, but it would take type ids for elements."""

import io
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ..data.elements import SYMBOLS
from ..errors import InputError
from .ambiguity import type_ids_error
from .ase_calls import read_image
from .options import Options

_MASS_TOLERANCE = 0.015  # tells 14.007 from the 14.027 of a united-atom CH2


def is_data_file(path: Path) -> bool:
    """These have no suffix of their own."""
    with path.open("rb") as file:
        head = b" ".join(file.read(4096).split())
    return b" atom types" in head and b" xlo xhi" in head


def _with_types(atoms: Any, named: bool, options: Options) -> Any:
    maps_ids = options.types and (not named or any(map(str.isdecimal, options.types)))
    if maps_ids and "type" in atoms.arrays:
        atoms.numbers = [options.element(str(kind)) for kind in atoms.arrays["type"]]
    elif not named:
        raise type_ids_error()
    return atoms


def data_images(path: Path, options: Options) -> Iterator[Any]:
    yield _with_types(read_image(path, "lammps-data"), False, options)


def _frames(path: Path) -> Iterator[tuple[int, list[str]]]:
    """Each frame's first line number, and its lines."""
    frame: list[str] = []
    first, in_atoms = 1, False
    with path.open(errors="replace") as lines:
        for number, line in enumerate(lines, 1):
            if line.startswith("ITEM:"):
                if in_atoms:
                    yield first, frame
                    first, frame = number, []
                in_atoms = line.startswith("ITEM: ATOMS")
            if line.strip():
                frame.append(line)
    yield first, frame


def _image(frame: list[str], options: Options) -> Any:
    from ase.data import atomic_masses

    items = {
        " ".join(line.split()[1:2]): i for i, line in enumerate(frame) if line.startswith("ITEM:")
    }
    start = items.get("ATOMS", len(frame) - 1) + 1
    columns, rows = frame[start - 1].split()[2:], [line.split() for line in frame[start:]]
    whole = "ATOMS" in items and len(rows) == int(frame[items["NUMBER"] + 1])
    if not whole or any(len(row) != len(columns) for row in rows):
        raise InputError("the frame is cut short")
    if not {"element", "type", "mass"} & set(columns):
        raise InputError("the dump has no element, type or mass column; dump one of them")
    if named := "element" in columns:
        for row in rows:
            row[columns.index("element")] = SYMBOLS[options.element(row[columns.index("element")])]
    elif "mass" in columns:
        masses = {float(row[columns.index("mass")]) for row in rows}
        named = all(abs(atomic_masses[1:] - mass).min() < _MASS_TOLERANCE for mass in masses)
    text = "".join([*frame[items["TIMESTEP"] : start], *(" ".join(row) + "\n" for row in rows)])
    atoms = read_image(io.StringIO(text), "lammps-dump-text")
    if atoms.calc is not None:
        atoms.calc.results.pop("energy", None)  # ASE puts a zero there
    return _with_types(atoms, named, options)


def dump_images(path: Path, options: Options) -> Iterator[Any]:
    for first, frame in _frames(path):
        try:
            yield _image(frame, options)
        except InputError as error:
            raise type(error)(f"line {first}: {error}") from None
