"""Data files, as `read_data` takes them and `write_data` writes them."""

import re
from collections.abc import Iterable, Iterator
from functools import partial

import numpy as np

from ...errors import InputError
from ..framewise import Build, Frame
from ..options import Options
from ..source import Source
from . import conventions

CONTENT = rb"(?m)^[ \t]*\d+[ \t]+atom types\b"

_UNITS = re.compile(r"\bunits\s*=\s*(\w+)")
_STYLES = {
    "atomic": "id type x y z",
    "charge": "id type q x y z",
    "full": "id mol type q x y z",
    "spin": "id type x y z spx spy spz sp",
    "sphere": "id type diameter density x y z",
    **dict.fromkeys(("bond", "angle", "molecular"), "id mol type x y z"),
}
_IMAGE_FLAGS = 3
_LABELS = {"id": "id", "mol-id": "mol", "charges": "q", "initial_charges": "q", "mmcharges": "q"}

Rows = list[list[str]]


def _sections(lines: Iterable[str]) -> tuple[dict[str, list[str]], dict[str, Rows], str]:
    """The header's numbers by keyword, the rows of each section, and the style of the atoms."""
    header: dict[str, list[str]] = {}
    sections: dict[str, Rows] = {}
    section, style = None, ""
    for line in lines:
        content, _, remark = line.partition("#")
        if not (words := content.split()):
            continue
        if words[0][0].isupper() and not any(word[0] in "-.0123456789" for word in words):
            section = sections.setdefault(" ".join(words), [])
            if words == ["Atoms"] and remark.split():
                style = remark.split()[0].partition("/")[0]
        elif section is not None:
            section.append(words)
        else:
            keyword = " ".join(word for word in words if word.isalpha())
            header[keyword] = [word for word in words if not word.isalpha()]
    return header, sections, style


def _cell(header: dict[str, list[str]]) -> np.ndarray:
    if "avec" in header:
        return np.array([header[key] for key in ("avec", "bvec", "cvec")], float)
    bounds = np.array([header.get(f"{axis}lo {axis}hi", (-0.5, 0.5)) for axis in "xyz"], float)
    cell = np.diag(bounds[:, 1] - bounds[:, 0])
    cell[1, 0], cell[2, 0], cell[2, 1] = np.array(header.get("xy xz yz", (0, 0, 0)), float)
    return cell


def _column_names(style: str, width: int) -> list[str]:
    def fits(name: str) -> bool:
        return width - len(_STYLES[name].split()) in (0, _IMAGE_FLAGS)

    if not style:
        style = next((name for name in ("atomic", "full") if fits(name)), "")
    if style not in _STYLES or not fits(style):
        raise InputError(
            f"its atoms' {width} columns do not fit atom_style {style or 'atomic or full'}; "
            f"name the style as in `Atoms # charge`, as one of {', '.join(_STYLES)}"
        )
    return _STYLES[style].split()


def _element(kind: str, sections: dict[str, Rows], options: Options) -> int:
    """By `types`, else by the type's label, else by its mass."""
    pairs = [row[:2] for row in sections.get("Atom Type Labels", [])]
    spellings = next((pair for pair in pairs if kind in pair), [kind])
    known = conventions.type_names(options)
    for name in spellings:
        if name in known:
            return known[name]
    for row in sections.get("Masses", []):
        if row[0] in spellings and not options.maps_type_ids:
            return conventions.element_of_mass(float(row[1]), options)
    raise conventions.unknown_type(spellings[-1], options)


def _frame(title: str, lines: Iterable[str], options: Options) -> Frame:
    header, sections, style = _sections(lines)
    units, rows = _UNITS.search(title), sections.get("Atoms", [])
    scale = conventions.scale_of(units[1] if units else None, options)
    if not rows or [str(len(rows))] != header.get("atoms") or len(set(map(len, rows))) > 1:
        stated = " ".join(header.get("atoms", ["0"]))
        raise InputError(f"the file is cut short or faulty: it should list {stated} atoms alike")
    names = _column_names(style, len(rows[0]))
    table = np.array(sorted(rows, key=lambda row: int(row[0])))
    columns, cell = dict(zip(names, table.T, strict=False)), _cell(header)
    positions = np.column_stack([columns[axis] for axis in "xyz"]).astype(float)
    if table.shape[1] > len(names):
        positions += table[:, len(names) :].astype(float) @ cell
    kinds = columns["type"].tolist()
    elements = {kind: _element(kind, sections, options) for kind in dict.fromkeys(kinds)}
    labels = {k: columns[name].astype(float) for k, name in _LABELS.items() if name in columns}
    is_numbered = all(map(str.isdecimal, elements))
    labels["type"] = columns["type"].astype(float) if is_numbered else columns["type"]
    numbers = [elements[kind] for kind in kinds]
    return Frame(numbers, positions * scale, cell * scale, (True, True, True), {}, labels)


def _checked_frame(title: str, lines: Iterable[str], options: Options) -> Frame:
    try:
        return _frame(title, lines, options)
    except InputError:
        raise
    except (ValueError, LookupError) as error:
        raise InputError(f"a number is missing or unreadable ({error})") from None


def builds(source: Source, options: Options) -> Iterator[Build]:
    with source.open_text() as stream:
        yield partial(_checked_frame, next(stream, ""), stream, options)
