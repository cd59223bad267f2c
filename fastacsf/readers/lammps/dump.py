"""Text dumps of the styles `atom` and `custom`."""

import re
from collections.abc import Iterator
from functools import lru_cache, partial
from typing import IO, NamedTuple

import numpy as np

from ...data.ragged import Selection
from ...data.structures import Structures
from ...errors import InputError
from ..ambiguity import NeedsOptionError, asking_about
from ..cells import with_cell
from ..items import Item, bad
from ..labels import conformed
from ..options import Options
from ..scanning.atoms import FIRST_LABEL, IGNORED, NAME, name_tables
from ..scanning.excerpt import Excerpt
from ..scanning.scanner import MAX_LINE_BYTES, Scanner
from ..source import Source
from . import conventions
from .scan_dump import ITEMS, NEEDS_SORTING, PLACED, find_frames, find_items, place_by_id

CONTENT = rb"\A\s*ITEM: (UNITS|TIME)"

_UNITS, _TIME, _TIMESTEP, _BOX = range(len(ITEMS))
_STATED_UNITS = re.compile(rb"\A\s*ITEM: UNITS\s+(\w+)")
_POSITIONS = ("x y z", "xu yu zu", "xs ys zs", "xsu ysu zsu")
_BOX_WIDTHS = {"abc": 4, "xy": 3}  # numbers on each line of a general and of a tilted box
_NAMES = ("element", "typelabel", "type")
_ALIASES = {
    **{"forces": "fx fy fz", "velocities": "vx vy vz", "masses": "mass"},
    **{"charges": "q", "initial_charges": "q"},
}


class _Columns(NamedTuple):
    roles: np.ndarray
    converted: dict[str, int]  # where each converted column goes among the label columns
    labels: dict[str, list[str]]  # the columns of each label that the frame has
    named_by: str
    is_scaled: bool


def _naming_column(names: list[str], maps_type_ids: bool, has_types: bool) -> str:
    if maps_type_ids and "type" in names:
        return "type"
    order = (*_NAMES, "mass") if has_types else ("element", "typelabel", "mass", "type")
    for name in order:
        if name in names:
            return name
    raise InputError("the dump has no element, type or mass column; dump one of them")


@lru_cache(maxsize=64)
def _columns_of(header: str, keep: tuple[str, ...], maps_ids: bool, has_types: bool) -> _Columns:
    names = header.split()[2:]
    placed_by = next((each.split() for each in _POSITIONS if set(each.split()) <= set(names)), None)
    if placed_by is None:
        raise InputError(f"the dump has no positions (looked for {', '.join(_POSITIONS)})")
    named_by = _naming_column(names, maps_ids, has_types)
    roles = np.full(len(names), IGNORED)
    roles[[names.index(name) for name in placed_by]] = range(3)
    if named_by != "mass":
        roles[names.index(named_by)] = NAME
    free = [
        n for n, role in zip(names, roles, strict=True) if role == IGNORED and n not in _NAMES[:2]
    ]
    labels = {name: [name] for name in free}
    labels |= {k: each.split() for k, each in _ALIASES.items() if set(each.split()) <= set(free)}
    needed = [*keep, "id", "mass"] if named_by == "mass" else [*keep, "id"]
    columns = dict.fromkeys(column for name in needed for column in labels.get(name, ()))
    converted = {column: place for place, column in enumerate(columns)}
    for column, place in converted.items():
        roles[names.index(column)] = FIRST_LABEL + place
    if named_by == "type":
        labels["type"] = ["type"]
    return _Columns(roles, converted, labels, named_by, placed_by[0].startswith("xs"))


def _cells(excerpt: Excerpt, places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """From frames whose BOX BOUNDS lines are the same."""
    words = excerpt.line(places[0, 0]).split()[3:]
    width = next((width for word, width in _BOX_WIDTHS.items() if word in words), 2)
    values, counts = excerpt.numbers(places[:, 1:], 3 * width)
    for index in np.flatnonzero(counts != 3 * width).tolist():
        excerpt.reject(
            index, excerpt.frames[index]["start"], f"the box should be {3 * width} numbers"
        )
    rows = values.reshape(-1, 3, width)
    flags = [word for word in words if re.fullmatch("[pfsm]{2}", word)]
    pbc = np.tile(
        [flag == "pp" for flag in flags] if len(flags) == 3 else [True] * 3, (len(rows), 1)
    )
    if width == 4:
        return rows[:, :, :3].copy(), pbc
    cells = (rows[:, :, 1] - rows[:, :, 0])[:, :, None] * np.eye(3)
    if width == 3:  # the bounds are those of the upright box around the tilted one
        xy, xz, yz = rows[:, :, 2].T
        cells[:, 0, 0] -= abs(xy) + abs(xz)
        cells[:, 1, 1] -= abs(yz)
        cells[:, 1, 0], cells[:, 2, 0], cells[:, 2, 1] = xy, xz, yz
    return cells, pbc


def _order_by_id(ids: np.ndarray, offsets: np.ndarray) -> np.ndarray | None:
    """None if the atoms are in order."""
    ids, order = np.ascontiguousarray(ids), np.empty(len(ids), np.int64)
    outcome = place_by_id(ids, offsets, order)
    if outcome == NEEDS_SORTING:
        return np.lexsort((ids, np.repeat(np.arange(len(offsets) - 1), np.diff(offsets))))
    return order if outcome == PLACED else None


class _Parser:
    def __init__(self, source: Source, options: Options) -> None:
        stated = _STATED_UNITS.match(source.head())  # only the first frame has it
        self._options, self._style = options, stated[1].decode() if stated else None
        with asking_about(source.name):
            self._scale = conventions.scale_of(self._style, options)
        symbols = {n: z for n, z in options.known_names().items() if not n.isdecimal()}
        self._elements = name_tables(symbols | dict(options.types))
        self._types = name_tables(conventions.type_names(options))

    def __call__(self, excerpt: Excerpt) -> Iterator[Item]:
        frames = excerpt.frames
        places = np.zeros((len(ITEMS), len(frames), 3), np.int64)
        find_items(excerpt.text, frames, places)
        headers = excerpt.kinds(np.stack([frames["comment"], frames["first_atom"]], axis=1))
        kinds = headers * len(frames) + excerpt.kinds(places[_BOX, :, :2])
        return excerpt.items(kinds, partial(self._batch, places))

    def _check_name(self, named_by: str, name: str) -> None:
        if named_by != "element" or name.isdecimal():
            raise conventions.unknown_type(name, self._options)
        self._options.element(name)

    def _batch(self, places: np.ndarray, excerpt: Excerpt, chosen: Selection) -> Structures | None:
        frames, options, places = excerpt.frames, self._options, places[:, chosen]
        if frames[0]["fault"]:
            excerpt.reject_faults(options.element)
            return None
        for index in np.flatnonzero(places[_UNITS, :, 1]).tolist():
            if excerpt.string(*places[_UNITS, index, 1:]) != self._style:
                error = NeedsOptionError("its units differ from the first frame's; split the file")
                excerpt.reject(index, frames[index]["start"], error)
        try:
            header = excerpt.line(frames[0]["comment"])
            columns = _columns_of(header, options.keep, options.maps_type_ids, bool(options.types))
            return self._converted(excerpt, places, columns)
        except NeedsOptionError:
            raise
        except InputError as error:
            excerpt.errors = {
                i: bad(name, error) for i, name in enumerate(excerpt.ids)
            } | excerpt.errors
            return None

    def _converted(self, excerpt: Excerpt, places: np.ndarray, columns: _Columns) -> Structures:
        options, converted = self._options, columns.converted
        names = self._elements if columns.named_by == "element" else self._types
        offsets, numbers, positions, table = excerpt.atoms(columns.roles, names, len(converted))
        excerpt.reject_faults(partial(self._check_name, columns.named_by))
        if columns.named_by == "type" and "type" in options.keep:
            table, converted = _with_type_column(excerpt, columns, table), converted | {"type": -1}
        if columns.named_by == "mass":
            numbers = self._from_masses(excerpt, table[:, converted["mass"]])
        order = _order_by_id(table[:, converted["id"]], offsets) if "id" in converted else None
        if order is not None:
            numbers, positions = numbers.take(order), positions.take(order, axis=0)
            table = table.take(order, axis=0) if options.keep else table
        cells, pbc = _cells(excerpt, places[_BOX])
        if columns.is_scaled:
            for cell, start, stop in zip(cells, offsets, offsets[1:], strict=False):
                positions[start:stop] = np.einsum("ai,ij->aj", positions[start:stop], cell)
        if self._scale != 1:
            positions, cells = positions * self._scale, cells * self._scale
        per_atom = {}
        for name in (name for name in options.keep if name in columns.labels):
            values = table[:, [converted[column] for column in columns.labels[name]]]
            per_atom[name] = values[:, 0] if values.shape[1] == 1 else values
        times = {"timestep": places[_TIMESTEP, :, 1:], "time": places[_TIME, :, 1:]}
        times = {name: spans for name, spans in times.items() if spans.any()}
        labels = {n: _scalars(excerpt, spans) for n, spans in times.items() if n in options.keep}
        batch = Structures.unchecked(
            numbers, positions, offsets, cells, pbc, excerpt.ids, labels, per_atom
        )
        batch = conformed(batch, [*times, *columns.labels], options)
        return with_cell(batch, options.cell, excerpt.frames["number"])

    def _from_masses(self, excerpt: Excerpt, masses: np.ndarray) -> np.ndarray:
        is_good = np.repeat(excerpt.frames["fault"] == 0, excerpt.frames["atoms"])
        distinct, inverse = np.unique(masses[is_good], return_inverse=True)
        numbers = np.zeros(len(masses), np.int64)
        elements = [conventions.element_of_mass(mass, self._options) for mass in distinct]
        numbers[is_good] = np.array(elements, np.int64)[inverse]
        return numbers


def _scalars(excerpt: Excerpt, spans: np.ndarray) -> np.ndarray:
    values, counts = excerpt.numbers(spans, 1)
    return np.where(counts == 1, values[:, 0], np.nan)


def _with_type_column(excerpt: Excerpt, columns: _Columns, table: np.ndarray) -> np.ndarray:
    """A second pass, for when the column that names the elements is also kept as a label."""
    roles = np.where(columns.roles == NAME, FIRST_LABEL, IGNORED)
    types = excerpt.atoms(roles, name_tables({}), 1)[3]
    excerpt.reject_faults(str)
    return np.hstack([table, types])


def _seek_frame(stream: IO[bytes]) -> int | None:
    after_atoms = False
    while line := stream.readline(MAX_LINE_BYTES):
        if line.startswith(b"ITEM:"):
            if after_atoms:
                return stream.tell() - len(line)
            after_atoms = line.split()[1:2] == [b"ATOMS"]
    return None


SCANNER = Scanner(find_frames, _Parser, _seek_frame)
