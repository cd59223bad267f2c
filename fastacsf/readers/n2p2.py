"""The `input.data` of n2p2 and RuNNer."""

import re
from collections.abc import Iterator
from functools import partial
from itertools import chain

import numpy as np

from ..errors import InputError
from .ambiguity import needs_unit
from .framewise import Build, Frame, refusal
from .options import Options
from .source import Source

CONTENT = rb"\A(\s*#.*\n)*\s*begin\b.*\n\s*(atom|lattice|comment|energy|charge)\s"

Line = tuple[int, list[str]]

_PLAIN_COLUMNS = ("position(3)", "element", "charges", "energies", "forces(3)")
_FIRST_COLUMNS = (["position(3)", "element"], ["position(3)", "elements"])
_FIELD = re.compile(r"(?P<name>\w+)(\((?P<width>[1-9]\d?)\))?")
_POSITION, _ELEMENT = [1, 2, 3], 4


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


def _label_columns(begin: Line) -> dict[str, list[int]]:
    """The words of an atom's line that hold each label. RuNNer 2 may list them after `begin`."""
    number, (_, *declared) = begin
    if "position(3)" not in declared:
        declared = list(_PLAIN_COLUMNS)
    fields = [_FIELD.fullmatch(word) for word in declared[2:]]
    if declared[:2] not in _FIRST_COLUMNS or None in fields:
        example = " ".join(_PLAIN_COLUMNS)
        raise InputError(f"line {number}: `begin` should list the columns as in `{example}`")
    columns, start = {}, _ELEMENT + 1
    for field in filter(None, fields):
        stop = start + int(field["width"] or 1)
        columns[field["name"]], start = list(range(start, stop)), stop
    return columns


def _frame(lines: list[Line], options: Options) -> Frame:
    first, (keyword, *_) = lines[0]
    if keyword != "begin":
        raise InputError(f"line {first}: expected `begin`")
    by_keyword: dict[str, list[Line]] = {k: [] for k in ("atom", "lattice", "energy", "charge")}
    for number, words in lines[1:-1]:
        if words[0] in by_keyword:
            by_keyword[words[0]].append((number, words))
        elif words[0] not in ("comment", "c"):
            raise InputError(f"line {number}: unknown keyword {words[0][:40]!r}")
    atoms, lattice = by_keyword.pop("atom"), by_keyword.pop("lattice")
    if len(lattice) not in (0, 3):
        raise InputError(f"line {lattice[0][0]}: expected three lattice lines, not {len(lattice)}")
    columns = _label_columns(lines[0])
    numeric = [*_POSITION, *chain.from_iterable(columns.values())]
    table = np.zeros((len(atoms), max(numeric) + 1))
    table[:, numeric] = _floats(atoms, numeric).reshape(-1, len(numeric))
    names = ["".join(words[_ELEMENT : _ELEMENT + 1]) for _, words in atoms]
    elements = {name: options.element(name) for name in dict.fromkeys(names)}
    cell = _floats(lattice, [1, 2, 3]) * options.scale() if lattice else np.zeros((3, 3))
    labels = {name: _floats(found, [1])[-1, 0] for name, found in by_keyword.items() if found}
    per_atom = {name: table[:, at if len(at) > 1 else at[0]] for name, at in columns.items()}
    numbers, positions = [elements[name] for name in names], table[:, _POSITION] * options.scale()
    return Frame(numbers, positions, cell, np.full(3, bool(lattice)), labels, per_atom)


def builds(source: Source, options: Options) -> Iterator[Build]:
    lines: list[Line] = []
    with source.open_text() as stream:
        for number, line in enumerate(stream, 1):
            if not (words := line.partition("#")[0].split()):
                continue
            if options.length_unit is None:
                raise needs_unit("n2p2 files do not state their length unit")
            if words[0] == "begin" and lines:
                yield refusal(f"line {number}: the frame has no `end`")
                lines = []
            lines.append((number, words))
            if words[0] == "end":
                yield partial(_frame, lines, options)
                lines = []
    if lines:
        yield refusal(f"line {lines[-1][0]}: the frame is cut short")
