"""PDB files: a structure for each model, with one location for each atom."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from ...data.units import angstroms_per
from ...errors import InputError
from ..ambiguity import NeedsOptionError
from ..cells import cells_from
from ..framewise import Build, Frame
from ..options import AMBIGUOUS_NAMES, Options
from ..source import Source
from ..xyz.statements import check_holds_positions, ipi_units
from . import symmetry
from .names import element_of

# The columns of ATOM records, and of CRYST1
_NAME, _LOCATION, _RESIDUE, _PLACE = slice(12, 16), 16, slice(17, 21), slice(21, 27)
_POSITION = slice(30, 38), slice(38, 46), slice(46, 54)
_RESIDUE_NUMBER, _OCCUPANCY, _B_FACTOR = slice(22, 26), slice(54, 60), slice(60, 66)
_ELEMENT = slice(76, 78)
_CELL = slice(6, 15), slice(15, 24), slice(24, 33), slice(33, 40), slice(40, 47), slice(47, 54)
_SPACE_GROUP = slice(55, 66)
_NO_SYMMETRY = ("", "P1", "P11", "P111")  # the long name, or with a Z of 1 in the name's columns


class _Header(NamedTuple):
    """The records that hold until the next of their kind."""

    title: str = ""
    crystal: str = ""
    operators: tuple[str, ...] = ()


def _number(field: str) -> float:
    """For the fields that may be blank or overflow."""
    try:
        return float(field)
    except ValueError:
        return np.nan


def _likeliest_locations(lines: list[str]) -> list[str]:
    """Of an atom's alternate locations, the first with the highest occupancy."""
    alternates = [index for index, line in enumerate(lines) if line[_LOCATION] != " "]
    alternates.sort(key=lambda index: -np.nan_to_num(_number(lines[index][_OCCUPANCY])))
    residues: dict[str, str] = {}
    locations: dict[tuple[str, str], str] = {}
    dropped = set()
    for index in alternates:
        line = lines[index]
        residue, location = line[_RESIDUE], line[_LOCATION]
        is_other_residue = residues.setdefault(line[_PLACE], residue) != residue
        if (
            is_other_residue
            or locations.setdefault((line[_PLACE], line[_NAME]), location) != location
        ):
            dropped.add(index)
    return [line for index, line in enumerate(lines) if index not in dropped]


def _element(name: str, residue: str, stated: str, options: Options) -> int:
    # The entry that settles a bare CA elsewhere says nothing of one whose element is stated.
    is_settled = stated.strip().isalpha() and name.strip() in AMBIGUOUS_NAMES
    for known in () if is_settled else (name.strip(), stated.strip()):
        if known in options.types:
            return options.types[known]
    if stated.strip().isalpha():
        return options.element("H" if stated.strip() == "D" else stated.strip().capitalize())
    return element_of(name.strip(), residue.strip(), options, is_shifted=name[0].isalpha())


def _cell(crystal: str) -> np.ndarray:
    numbers = [float(crystal[field]) for field in _CELL] if crystal else [0]
    is_placeholder = not any(numbers[:3]) or numbers[:3] == [1, 1, 1]
    return np.zeros((3, 3)) if is_placeholder else cells_from([numbers])[0]


def _operations(header: _Header, cell: np.ndarray, options: Options) -> np.ndarray | None:
    """Those that must be applied to fill the cell."""
    name = header.crystal[_SPACE_GROUP].strip()
    choice = options.cell if isinstance(options.cell, str) else None
    if not cell.any() or name.replace(" ", "").upper() in _NO_SYMMETRY or choice == "none":
        return None
    if choice != "crystal":
        raise NeedsOptionError(
            f"its space group is {name}, so the listed atoms may not fill the cell. Give --cell "
            "crystal to expand them, or --cell none for a molecule (in Python, cell=...)"
        )
    if not header.operators:
        return symmetry.operations_named(name, cell)
    rows = np.array([line.split()[4:8] for line in header.operators], float)
    return symmetry.operations_stated(rows.reshape(-1, 3, 4), cell)


def _frame(header: _Header, records: list[str], options: Options) -> Frame:
    lines = _likeliest_locations(records)
    unit, cell_unit = ipi_units(header.title)
    scale = options.scale(unit or "angstrom")
    try:
        positions = (
            np.array([[line[field] for field in _POSITION] for line in lines], float) * scale
        )
        cell = _cell(header.crystal) * angstroms_per(cell_unit or "angstrom")
    except ValueError as error:
        raise InputError(f"a coordinate or the cell is faulty ({error})") from None
    atoms = [(line[_NAME], line[_RESIDUE], line[_ELEMENT]) for line in lines]
    elements = {atom: _element(*atom, options) for atom in dict.fromkeys(atoms)}
    numbers = np.array([elements[atom] for atom in atoms])
    if (operations := _operations(header, cell, options)) is not None:
        originals, positions = symmetry.expanded(numbers, positions, cell, operations)
        numbers, lines = numbers[originals], [lines[index] for index in originals]
    labels = {}
    if options.keep or options.on_labels:
        texts = {"atomtypes": _NAME, "residuenames": _RESIDUE}
        values = {"residuenumbers": _RESIDUE_NUMBER, "occupancy": _OCCUPANCY, "bfactor": _B_FACTOR}
        labels = {
            k: np.array([line[field].strip() for line in lines]) for k, field in texts.items()
        }
        labels |= {k: np.array([_number(line[f]) for line in lines]) for k, f in values.items()}
    return Frame(numbers, positions, cell, cell.any(axis=1), {}, labels)


def builds(source: Source, options: Options) -> Iterator[Build]:
    check_holds_positions(source)
    header, opened = _Header(), 0
    records: list[str] = []
    with source.open_text() as stream:
        for number, line in enumerate(stream, 1):
            if line.startswith(("ATOM", "HETATM")):
                if len(line.rstrip()) < _POSITION[2].stop:
                    raise InputError(f"line {number} is cut short")
                records.append(line)
            elif line.startswith("CRYST1"):
                header = header._replace(crystal=line)
            elif line.startswith("TITLE"):
                header = header._replace(title=line)
            elif line.startswith("REMARK 290   SMTRY"):
                header = header._replace(operators=(*header.operators, line))
            elif line.startswith("MODEL"):
                if opened:
                    break
                opened = number
            elif line.startswith("END"):
                if records:
                    yield partial(_frame, header, records, options)
                records, opened = [], 0
    if opened:
        raise InputError(f"the model at line {opened} is cut short: it has no ENDMDL")
    if records:
        yield partial(_frame, header, records, options)
