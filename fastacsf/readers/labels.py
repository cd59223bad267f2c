"""The rules that give a kept label one type and shape, whatever the format."""

import math
import re
from collections.abc import Collection, Iterable

import numpy as np

from ..data.structures import TEXT, Structures
from ..errors import InputError
from .options import Layout, Options

FROM_VOIGT = [0, 5, 4, 5, 1, 3, 4, 3, 2]
"""Where the nine components of a stress stand among xx, yy, zz, yz, xz, xy."""

_PER_ATOM_WORDS = ("force", "gradient", "charges", "mbis", "hirshfeld", "atom_", "atomic_")
_PER_STRUCTURE_WORDS = (
    "dipole",
    "quadrupole",
    "stress",
    "virial",
    "cell",
    "indices",
    "energ",
    "polariz",
)
# Those of PhysNet, QM7-X and DeePMD that may have as many numbers as there are atoms
_PER_STRUCTURE_NAMES = ("e", "d", "vdip", "vtq", "viq", "veq", "mtpol", "smit", "fparam")
_ALWAYS_TEXT = ("smiles", "formula", "name")  # the SMILES `F` would otherwise be a flag
_ID = re.compile(r"(^|_)id$", re.IGNORECASE)
_EXACT_WHOLE = re.compile(r"[-+]?\d{1,15}")
_LONG_WHOLE = re.compile(r"[-+]?\d{16,}")


def is_per_atom(name: str, shape: tuple[int, ...], atoms: int, options: Options) -> bool:
    """For formats that do not say. With three atoms, only its name tells a dipole from charges."""
    if shape[:1] != (atoms,):
        return False
    if layout := options.layouts.get(name):
        return layout.per_atom
    name = name.lower()
    if any(word in name for word in _PER_ATOM_WORDS):
        return True
    return name not in _PER_STRUCTURE_NAMES and not any(w in name for w in _PER_STRUCTURE_WORDS)


def is_stress(name: str) -> bool:
    return name.lower().endswith("stress")


def is_id(name: str) -> bool:
    return bool(_ID.search(name))


def is_always_text(name: str) -> bool:
    return name.lower() in _ALWAYS_TEXT


def must_stay_text(name: str, word: str) -> bool:
    """An id such as 2e3, or a number of twenty digits, would not survive as a float."""
    if is_id(name):
        return not _EXACT_WHOLE.fullmatch(word)
    return is_always_text(name) or bool(_LONG_WHOLE.fullmatch(word))


def from_text(name: str, text: str, options: Options) -> str | float:
    """The value of a label that a format stores as text, whatever it is."""
    layout = options.layouts.get(name)
    if (layout and layout.is_text) or must_stay_text(name, text.strip()) or "_" in text:
        return text
    try:
        return float(text)
    except ValueError:
        return text


def missing_label(label: str, present: Iterable[str], options: Options) -> InputError:
    names = ", ".join(dict.fromkeys(present)) or "none"
    if options.missing == "nan":
        remedy = "some structure must have each label, and from a pipe, the first must"
    else:
        remedy = 'to keep such structures, give --missing nan (in Python, missing="nan")'
    return InputError(f"no label {label!r}; it has: {names}; {remedy}")


def _in_standard_shape(name: str, values: np.ndarray) -> np.ndarray:
    """A structure's stress or virial as nine numbers, row by row."""
    if is_stress(name) and values.shape[1:] == (6,):
        return values[:, FROM_VOIGT]
    if name.lower().endswith(("stress", "virial")) and values.shape[1:] == (3, 3):
        return values.reshape(-1, 9)
    return values


def _blank(layout: Layout, batch: Structures) -> np.ndarray:
    shape = (len(batch.numbers) if layout.per_atom else len(batch), *layout.shape)
    return np.full(shape, "", TEXT) if layout.is_text else np.full(shape, np.nan)


def conformed(batch: Structures, present: Collection[str], options: Options) -> Structures:
    """A batch that holds some of the kept labels, with all of them in their fixed layouts.

    `present` names all labels that its structures offer.
    """
    if options.on_labels:
        options.on_labels(present)
    if not options.keep:
        return batch
    found = {n: (False, _in_standard_shape(n, values)) for n, values in batch.properties.items()}
    found |= {name: (True, values) for name, values in batch.atom_properties.items()}
    layouts = {
        name: Layout(per_atom, values.shape[1:], values.dtype == TEXT)
        for name, (per_atom, values) in found.items()
    }
    for name, layout in layouts.items():
        options.layouts.setdefault(name, layout)
    per_structure: dict[str, np.ndarray] = {}
    per_atom: dict[str, np.ndarray] = {}
    for name in options.keep:
        fixed = options.layouts.get(name)
        if fixed is None or (name not in found and options.missing == "error"):
            raise missing_label(name, present, options)
        if layouts.get(name, fixed) != fixed:
            raise InputError(f"its {name} holds {layouts[name]}, but earlier ones hold {fixed}")
        labels = per_atom if fixed.per_atom else per_structure
        labels[name] = found[name][1] if name in found else _blank(fixed, batch)
    return batch.replace(properties=per_structure, atom_properties=per_atom)


def label_matrix(batch: Structures, name: str, per_atom: bool, *widths: int) -> np.ndarray:
    """A label's numbers, with a row of one of these widths for each atom or structure."""
    values = (batch.atom_properties if per_atom else batch.properties).get(name)
    if values is None or values.dtype.kind != "f" or math.prod(values.shape[1:]) not in widths:
        wanted = f"{' or '.join(map(str, widths))} per {'atom' if per_atom else 'structure'}"
        found = batch.label_layout().get(name, "nothing")
        raise InputError(f"the label {name!r} holds {found}, but must hold {wanted}")
    return values.reshape(len(values), math.prod(values.shape[1:]))
