"""GROMACS `.gro` files, with any number of frames and of decimals."""

from collections.abc import Iterator
from functools import partial
from itertools import islice

import numpy as np

from ...errors import InputError
from ..framewise import Build, Frame
from ..options import Options
from ..source import Source
from .names import element_of

_FIRST_NUMBER = 20  # the column after the residue, the name and their numbers
_BOX_ORDER = [0, 3, 4, 5, 1, 6, 7, 8, 2]  # the diagonal comes first


def _table(lines: list[str]) -> np.ndarray:
    """Positions, and velocities if there are any. Fields are as wide as their points are apart."""
    point = lines[0].index(".", _FIRST_NUMBER)
    width = lines[0].index(".", point + 1) - point
    shortest = min(len(line.rstrip()) for line in lines)
    fields = 6 if shortest >= _FIRST_NUMBER + 6 * width else 3
    if shortest < _FIRST_NUMBER + fields * width:
        raise ValueError("a line is cut short")
    starts = range(_FIRST_NUMBER, _FIRST_NUMBER + fields * width, width)
    return np.array([[line[at : at + width] for at in starts] for line in lines], float)


def _frame(lines: list[str], box_line: str, first_line: int, options: Options) -> Frame:
    try:
        table, box = _table(lines) if lines else np.zeros((0, 3)), np.array(box_line.split(), float)
        residue_numbers = [int(line[:5]) for line in lines]
    except ValueError as error:
        raise InputError(f"line {first_line}: the frame has a faulty line ({error})") from None
    if len(box) not in (0, 3, 9):  # ASE leaves the line empty for a molecule
        raise InputError(f"line {first_line + len(lines) + 2}: the box should be 3 or 9 numbers")
    cell = np.pad(box, (0, 9 - len(box)))[_BOX_ORDER].reshape(3, 3) * options.scale("nm")
    residues, names = (
        [line[5:10].strip() for line in lines],
        [line[10:15].strip() for line in lines],
    )
    atoms = list(zip(names, residues, strict=True))
    elements = {atom: element_of(*atom, options) for atom in dict.fromkeys(atoms)}
    labels = {"atomtypes": names, "residuenames": residues, "residuenumbers": residue_numbers}
    velocities = {"velocities": table[:, 3:]} if table.shape[1] > 3 else {}
    numbers, positions = [elements[atom] for atom in atoms], table[:, :3] * options.scale("nm")
    return Frame(numbers, positions, cell, cell.any(axis=1), {}, {**labels, **velocities})  # type: ignore[dict-item]


def builds(source: Source, options: Options) -> Iterator[Build]:
    first_line = 1
    with source.open_text() as stream:
        for title in stream:
            count = next(stream, "").strip()
            if not title.strip() and not count and not any(map(str.strip, stream)):
                return
            if not count.isdecimal() or len(count) > 9:
                reason = f"expected the number of atoms, but found {count[:60]!r}"
                raise InputError(f"line {first_line + 1}: {reason}")
            lines = list(islice(stream, int(count) + 1))
            if len(lines) <= int(count):
                reason = f"the frame is cut short: it should have {count} atoms and a box"
                raise InputError(f"line {first_line}: {reason}")
            yield partial(_frame, lines[:-1], lines[-1], first_line, options)
            first_line += len(lines) + 2
