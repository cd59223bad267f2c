"""What the columns and names on the atom lines of an XYZ frame mean."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ...errors import InputError
from ..scanning.atoms import FIRST_LABEL, IGNORED, NAME

PLAIN = "species:S:1:pos:R:3"
QM9 = f"{PLAIN}:charges:R:1"

_MAX_COLUMNS = 1 << 20
_NAME_COLUMNS = ("species", "element", "symbols", "z", "numbers", "type")
_POSITION_COLUMNS = ("pos", "positions", "position")


class Columns(NamedTuple):
    roles: np.ndarray
    kept: dict[str, int | slice]  # where each kept label goes among the label columns
    n_labels: int
    labels: tuple[str, ...]  # all that the frame has
    named_by: str
    texts: dict[str, slice]  # the words of an atom's line that each kept text label takes
    stated_numbers: int | None  # the label column with atomic numbers, if there are also names


def _fields(properties: str) -> dict[str, tuple[str, int, int]]:
    """The kind, first column and width of each field of a `Properties` value."""
    parts, fields, total = properties.strip().split(":"), {}, 0
    for at in range(0, len(parts), 3):
        name, kind, width = (*parts[at : at + 3], "", "")[:3]
        if kind.upper() not in ("S", "R", "I", "L") or not (width.isdecimal() and len(width) < 7):
            raise InputError(f"Properties={properties[:200]} is not a list of name:type:width")
        fields[name], total = (kind.upper(), total, int(width)), total + int(width)
    if total > _MAX_COLUMNS:
        raise InputError(f"Properties declares more than {_MAX_COLUMNS} columns")
    return fields


@lru_cache(maxsize=256)
def columns_of(properties: str, keep: tuple[str, ...]) -> Columns:
    fields = _fields(properties)

    def find(choices: tuple[str, ...], width: int, what: str) -> str:
        for choice in choices:
            for name, field in fields.items():
                if name.lower() == choice and field[2] == width:
                    return name
        raise InputError(f"Properties={properties[:200]} has no column of {what}")

    named_by = find(_NAME_COLUMNS, 1, "species")
    placed_by = find(_POSITION_COLUMNS, 3, "positions")
    roles = np.full(max(first + width for _, first, width in fields.values()), IGNORED)
    roles[fields[named_by][1]] = NAME
    roles[fields[placed_by][1] :][:3] = range(3)
    labels = [name for name in fields if name not in (named_by, placed_by)]
    has_numbers = "Z" in labels and fields["Z"][::2] == ("I", 1)
    converted = dict.fromkeys([*keep, "Z"] if has_numbers else keep)
    kept: dict[str, int | slice] = {}
    texts, used = {}, 0
    for name in (name for name in converted if name in labels):
        kind, first, width = fields[name]
        if kind == "S":
            texts[name] = slice(first, first + width)
            continue
        roles[first : first + width] = range(FIRST_LABEL + used, FIRST_LABEL + used + width)
        kept[name], used = used if width == 1 else slice(used, used + width), used + width
    numbers = kept.get("Z") if has_numbers else None
    kept = {name: where for name, where in kept.items() if name in keep}
    stated_numbers = numbers if isinstance(numbers, int) else None
    return Columns(roles, kept, used, tuple(labels), named_by.lower(), texts, stated_numbers)
