"""What programs say of the cell and the unit in an XYZ comment, other than by `Lattice`."""

import re
from typing import NamedTuple

import numpy as np

from ...data.units import angstroms_per, is_length_unit
from ...errors import InputError
from ..ambiguity import NeedsOptionError, needs_unit
from ..cells import cells_from
from ..items import bad
from ..options import Options
from ..source import Source

_CELL_KEY = (
    r"(?:(?:unit_?)?cell|box|lattice)(?:par|[_ ](?:vectors|parameters|params|size|lengths))?"
)
_ANGLES_KEY = "(?:cell|box|lattice)_angles"
GEOMETRY_KEY = rf"{_CELL_KEY}|{_ANGLES_KEY}|(?:length_?|cell_|box_|lattice_)?units?"

# No pattern backtracks over a run of characters, since a comment may be megabytes long.
_NUMBER = r"[-+]?(?:\d++\.?\d*+|\.\d++)(?:[eEdD][-+]?\d++)?"
_NUMBERS = rf"[\s:=\"']*+(?:_JSON)?(?P<numbers>(?:[\s,\[\]{{}}(]*+{_NUMBER}\b\.?)++)"
_CELL = re.compile(
    rf"(?<![\w/]){_CELL_KEY}(?P<form> ?[(\[{{][^\W\d]\w*+[)\]}}])?(?![\w.]){_NUMBERS}"
    r"(?: (?P<word>[^\W\d]{2,}+)(?!\s*+[=:{]|\w))?",
    re.IGNORECASE,
)
_ANGLES = re.compile(rf"(?<![\w/]){_ANGLES_KEY}{_NUMBERS}", re.IGNORECASE)
_KEYS = "a b c alpha beta gamma"
# In one case only, since `A B C alpha` are a molecule's rotational constants and polarizability.
_PARAMETERS = [
    re.compile(r"[\s,;]+".join(rf"\b{key}\s*[=:]\s*({_NUMBER})" for key in keys.split()))
    for keys in (_KEYS, _KEYS.upper())
]
_QUOTED = re.compile(r'(?<!\S)(?P<key>[^\s="]++)="(?:[^"\\]|\\.)*+"')
_OF_THE_GEOMETRY = re.compile(GEOMETRY_KEY, re.IGNORECASE)
_UNIT_VALUE = r"units?\s*[=:]\s*[\"']?([^\s\"',]+)"
_UNIT = re.compile(rf"(?<!\S)(length_?)?{_UNIT_VALUE}", re.IGNORECASE)
_CELL_UNIT = re.compile(rf"(?<!\S)(?:cell|box|lattice)_{_UNIT_VALUE}", re.IGNORECASE)
_BOHR_IN_WORDS = re.compile(r"(?<![^\s(\[])(in )?bohrs?(?![\w^*/])", re.IGNORECASE)
_POSITIONS_IN = re.compile(
    r"\b(?:coordinates|coords|positions|geometry) (?:in |[(\[])(a\.u\.|atomic units|\w++)", re.I
)
_PART_OF_A_CELL = re.compile(
    r"(?<![\w/])(?:(?:box\s*+[=:]\s*+\d++|(?:box|cell)\s*+[=:]\s*+\d++\.\d++)(?!\S)(?!\s++[-\d])"
    r"|(?:box|cell|lattice)[\s:]++a\s*+=\s*+[\d.]++)",
    re.IGNORECASE,
)
_IPI_UNIT = re.compile(r"\b(\w++)\{([\w/]++)\}(?!:)")
_IPI_POSITIONS = ("positions", "x_centroid")
_IPI_OTHERS = ("force", "velocit", "moment", "v_centroid", "p_centroid", "f_centroid", "kinetic")
_CP2K = re.compile(r"i\s*=\s*(\d{1,18}),\s*(time|E)\s*=")
_CP2K_OTHERS = re.compile(r"-(frc|vel)-(\d\d?|.*-1)([._-].*)?\.(xyz|pdb)$")


class Statement(NamedTuple):
    scale: float  # ångström per unit of the positions
    cell_scale: float  # the same for the cell, however that is stated
    cell: np.ndarray | None
    cp2k_step: int | None


def holds_no_positions(source: Source) -> bool:
    """CP2K's forces and velocities differ from its positions only by their file's name."""
    return bool(_CP2K_OTHERS.search(source.plain_name))


def check_holds_positions(source: Source) -> None:
    if holds_no_positions(source):
        reason = "by its name it holds CP2K's forces or velocities; read the -pos- file instead"
        raise bad(source.name, reason)


def ipi_units(comment: str) -> tuple[str | None, str | None]:
    """The units of the positions and of the cell, as in `positions{angstrom}`."""
    units = dict(_IPI_UNIT.findall(comment))
    if others := [name for name in units if name.startswith(_IPI_OTHERS)]:
        raise InputError(f"it holds i-PI's {others[0]}, not positions")
    return next((units[name] for name in _IPI_POSITIONS if name in units), None), units.get("cell")


def _unit(comment: str, options: Options) -> str | None:
    for of_length, unit in _UNIT.findall(comment):
        if of_length or options.length_among(unit):
            return unit
    if (phrase := _POSITIONS_IN.search(comment)) and is_length_unit(phrase[1].replace(" ", "_")):
        return phrase[1].replace(" ", "_")
    # Among labels, a bare `bohr` may be the unit of any of them.
    mentions = _BOHR_IN_WORDS.findall(comment)
    if options.length_unit is None and (any(mentions) or (mentions and "=" not in comment)):
        raise needs_unit("its comment speaks of bohr")
    return None


def _numbers_in(text: str) -> list[str]:
    return re.findall(_NUMBER, text.lower().replace("d", "e"))


def _cell(comment: str) -> tuple[np.ndarray | None, str]:
    """The cell, and its unit or the form that i-PI names in brackets."""
    for match in _CELL.finditer(comment):
        numbers, form = _numbers_in(match["numbers"]), (match["form"] or "").strip()[1:-1]
        if len(numbers) == 3 and (angles := _ANGLES.search(comment)):
            numbers += _numbers_in(angles["numbers"])
        if len(numbers) in (3, 6, 9):
            cell = cells_from([numbers])[0]
            if not form and is_length_unit(match["word"] or ""):
                form = match["word"]
            return cell.T if form == "H" else cell, form  # there, the vectors are columns
    for pattern in _PARAMETERS:
        if parameters := pattern.search(comment):
            return cells_from([_numbers_in(" ".join(parameters.groups()))])[0], ""
    return None, ""


def _without_quoted_labels(comment: str) -> str:
    """A label's text may quote another file's comment, which says nothing of this one."""
    return _QUOTED.sub(lambda m: m[0] if _OF_THE_GEOMETRY.fullmatch(m["key"]) else "=", comment)


def stated_in(comment: str, options: Options) -> Statement:
    comment = _without_quoted_labels(comment)
    unit, cell_unit = ipi_units(comment)
    cell, form = _cell(comment)
    if (
        cell is None
        and options.cell is None
        and "Lattice" not in comment
        and (length := _PART_OF_A_CELL.search(comment))
    ):
        raise NeedsOptionError(
            f"{length[0]!r} may state a cell, but not all of it. Give --cell with 3, 6 or 9 "
            "numbers, or --cell none for a molecule (in Python, cell=...)"
        )
    if is_length_unit(form):
        cell_unit = form
    elif form:
        if unit is None and options.length_unit is None:
            raise needs_unit("i-PI's comment names no unit for the positions")
        cell_unit = cell_unit or (unit and "bohr")  # i-PI's own default
    elif labelled := _CELL_UNIT.search(comment):
        cell_unit = labelled[1]
    scale = options.scale(unit or _unit(comment, options))
    cell_scale = angstroms_per(cell_unit) if cell_unit else scale
    step = _CP2K.match(comment)
    return Statement(scale, cell_scale, cell, int(step[1]) if step else None)
