"""PDB and GROMACS files. ASE parses them, but it guesses elements and loses models silently."""

import io
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from ..data.elements import SYMBOLS
from ..errors import InputError
from .ambiguity import needs_types
from .ase_calls import read_image
from .options import Options


def _element(name: str, residue: str, options: Options) -> int:
    """The element of an atom name such as CA, 1HB, Cl1 or OW."""
    letters = "".join(filter(str.isalpha, name))
    if name in options.types:
        return options.types[name]
    is_ion = letters.upper() == "".join(filter(str.isalpha, residue)).upper()
    is_plain = is_ion or letters in SYMBOLS or letters in ("CL", "BR")
    if is_plain and letters.capitalize() in SYMBOLS:
        return SYMBOLS.index(letters.capitalize())
    # An ion or ligand named like CAL or SOD is not known by its first letter.
    if letters[:1] in tuple("HCNOPSF") and not is_ion and letters not in ("FE", "SI", "SE"):
        return SYMBOLS.index(letters[0])
    raise needs_types(f"the atom name {name!r} is ambiguous", f"{name}=C")


def _with_element(line: str, options: Options) -> str:
    name, line = line[12:16], line.rstrip("\n").ljust(80)
    if stated := line[76:78].strip():
        number = options.types.get(stated) or options.element(stated.capitalize())
    elif name[:2].isalpha() and not name[2:].strip() and name[:2] != line[17:20].strip():
        number = options.element(name[:2])  # two-letter symbols start a column further left
    else:
        number = _element(name.strip(), line[17:20], options)
    return f"{line[:76]}{SYMBOLS[number]:>2}{line[78:]}\n"


def _model(cell: str, lines: list[str]) -> Any:
    atoms = read_image(io.StringIO("".join([cell, *lines, "END\n"])), "proteindatabank")
    if np.allclose(atoms.cell.lengths(), 1):  # the placeholder for "no crystal"
        atoms.cell, atoms.pbc = np.zeros((3, 3)), False
    return atoms


def pdb_images(path: Path, options: Options) -> Iterator[Any]:
    """One for each model. A cell holds until the next one is given."""
    cell, atoms, opened = "", [], 0
    with path.open(encoding="utf-8-sig", errors="replace") as lines:
        for number, line in enumerate(lines, 1):
            if line.startswith("CRYST1"):
                cell = line
            elif line.startswith(("ATOM", "HETATM")):
                if len(line.rstrip()) < 54:
                    raise InputError(f"line {number} is cut short")
                atoms.append(_with_element(line, options))
            elif line.startswith("MODEL"):
                if opened:
                    break
                opened = number
            elif line.startswith("END"):
                if atoms:
                    yield _model(cell, atoms)
                atoms, opened = [], 0
    if opened:
        raise InputError(f"the model at line {opened} is cut short: it has no ENDMDL")
    if atoms:
        yield _model(cell, atoms)


def gro_images(path: Path, options: Options) -> Iterator[Any]:
    atoms = read_image(path, "gromacs")
    names = zip(
        atoms.arrays["atomtypes"].tolist(), atoms.arrays["residuenames"].tolist(), strict=True
    )
    atoms.numbers = [_element(name, residue, options) for name, residue in names]
    yield atoms
