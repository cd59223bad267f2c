"""The `input.data` of n2p2 and RuNNer."""

import io
from collections.abc import Iterator
from functools import partial

import numpy as np

from ..errors import InputError
from .items import Frame, Item, bad, item_of
from .options import NeedsOptionError, Options
from .source import Source

Line = tuple[int, list[str]]


def _floats(lines: list[Line], columns: list[int]) -> np.ndarray:
    try:
        return np.array([[words[c] for c in columns] for _, words in lines], float)
    except (ValueError, IndexError):
        pass  # only now is it worth going line by line
    rows = []
    for number, words in lines:
        try:
            rows.append([float(words[c].lower().replace("d", "e")) for c in columns])
        except (ValueError, IndexError):
            reason = f"a number is missing or unreadable in {' '.join(words)[:120]!r}"
            raise InputError(f"line {number}: {reason}") from None
    return np.array(rows)


def _frame(lines: list[Line], options: Options) -> Frame:
    by_keyword: dict[str, list[Line]] = {k: [] for k in ("atom", "lattice", "energy", "charge")}
    for number, words in lines:
        if words[0] in by_keyword:
            by_keyword[words[0]].append((number, words))
        elif words[0] not in ("begin", "comment"):
            raise InputError(f"line {number}: unknown keyword {words[0][:40]!r}")
    atoms, lattice = by_keyword.pop("atom"), by_keyword.pop("lattice")
    if len(lattice) not in (0, 3):
        raise InputError(f"line {lattice[0][0]}: expected three lattice lines, not {len(lattice)}")
    table = _floats(atoms, [1, 2, 3, 5, 6, 7, 8, 9]).reshape(-1, 8)
    names = [words[4] for _, words in atoms]
    numbers = {name: options.element(name) for name in set(names)}
    cell = _floats(lattice, [1, 2, 3]) * options.scale() if lattice else np.zeros((3, 3))
    labels = {name: _floats(found, [1])[-1, 0] for name, found in by_keyword.items() if found}
    per_atom = {"charges": table[:, 3], "energies": table[:, 4], "forces": table[:, 5:]}
    positions = table[:, :3] * options.scale()
    return Frame(
        [numbers[n] for n in names], positions, cell, [bool(lattice)] * 3, labels, per_atom
    )


def read(source: Source, options: Options) -> Iterator[Item]:
    lines: list[Line] = []
    index = 0
    with io.TextIOWrapper(source.open(), encoding="utf-8-sig", errors="replace") as stream:
        for number, line in enumerate(stream, 1):
            if not (words := line.partition("#")[0].split()):
                continue
            if options.length_unit is None:
                raise NeedsOptionError(
                    f"{source.name}: n2p2 files do not state their length unit; give --length-unit "
                    "bohr or --length-unit angstrom (in Python, length_unit=...)"
                )
            if words[0] == "begin" and lines:
                yield bad(f"{source.name}:{index}", f"line {number}: the frame has no `end`")
                lines, index = [], index + 1
            lines.append((number, words))
            if words[0] == "end":
                name = f"{source.name}:{index}"
                if lines[0][1][0] == "begin":
                    yield item_of(name, partial(_frame, lines[:-1], options), options)
                else:
                    yield bad(name, f"line {lines[0][0]}: expected `begin`")
                lines, index = [], index + 1
    if lines:
        yield bad(f"{source.name}:{index}", f"line {lines[-1][0]}: the frame is cut short")
