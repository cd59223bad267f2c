"""Writes structures as extended XYZ, with their ids, their labels and all their digits."""

import re
from pathlib import Path

import numpy as np

from ..data.elements import SYMBOLS
from ..data.structures import Structures
from ..store.sealing import sealed

_RESERVED = ("lattice", "pbc", "properties", "species", "pos", "source_id")


def _key(name: str) -> str:
    """A label's name as one word that cannot pass for the format's own."""
    word = re.sub(r"""[\s="'\\:]""", "_", name)
    return f"label_{word}" if word.lower() in _RESERVED else word


def _words(values: np.ndarray) -> str:
    return " ".join(map(str, np.ravel(values).tolist()))


def _quoted(values: np.ndarray) -> str:
    return '"' + re.sub(r'(["\\])', r"\\\1", re.sub(r"\s", " ", _words(values))) + '"'


def _frame(one: Structures) -> str:
    columns = {_key(n): v for n, v in one.atom_properties.items() if v.dtype.kind == "f"}
    declared = "".join(f":{name}:R:{int(np.prod(v.shape[1:]))}" for name, v in columns.items())
    fields = {"Lattice": one.cells} if one.cells.any() else {}
    fields |= {"pbc": np.where(one.pbc, "T", "F"), "source_id": one.ids}
    fields |= {_key(name): values for name, values in one.properties.items()}
    comment = " ".join(f"{name}={_quoted(values)}" for name, values in fields.items())
    lines = [str(len(one.numbers)), f"Properties=species:S:1:pos:R:3{declared} {comment}"]
    for atom, number in enumerate(one.numbers):
        lines.append(
            " ".join(
                [SYMBOLS[number], *(_words(v[atom]) for v in (one.positions, *columns.values()))]
            )
        )
    return "\n".join(lines) + "\n"


def write_xyz(structures: Structures, path: Path) -> None:
    with sealed(path) as draft, draft.writing(), draft.path.open("w", encoding="utf-8") as file:
        file.writelines(map(_frame, structures))
