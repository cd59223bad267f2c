"""Extended XYZ, with ids and all labels."""

import json
import math
import re

import numpy as np

from ..data.elements import SYMBOLS
from ..data.structures import TEXT, Structures
from ..errors import InputError
from ..readers.labels import is_id
from ..readers.xyz.statements import GEOMETRY_KEY
from .spelling import Lines, Words, interleaved, spelt

# A reader would take these keys and columns for the geometry.
_RESERVED = re.compile(rf"(?i:pbc|properties|species|pos|{GEOMETRY_KEY})|Z")
_LIKE_NUMBERS = re.compile(r"(?:true|false|nan|none|inf|[-+\d\s.,\[\]{}*^deft])*+", re.IGNORECASE)
_FLAGS = [" ".join("FT"[bits >> axis & 1] for axis in range(3)) for bits in range(8)]

Template = list[str | np.ndarray | Words]


def _keys(labels: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Each name as one word that cannot pass for the format's own."""
    words = [re.sub(r"""[\s="'\\:{}]""", "_", name) for name in labels]
    keys = [f"label_{word}" if _RESERVED.fullmatch(word) else word for word in words]
    if len(set(keys)) < len(keys):
        raise InputError(f"two of the labels {', '.join(labels)} would be written under one name")
    return dict(zip(keys, labels.values(), strict=True))


def _quotable(text: str) -> str:
    """Text that would read back as something else goes as JSON, which ASE also decodes."""
    is_plain = text.isprintable() and text == text.strip() and not text.startswith("_JSON")
    if not is_plain or _LIKE_NUMBERS.fullmatch(text):
        text = f"_JSON {json.dumps(text)}"
    return text.replace("\\", "\\\\").replace('"', '\\"')


def _value(name: str, values: np.ndarray) -> Template:
    if is_id(name) and values.dtype != TEXT and values.ndim == 1:  # 1.0 would read back as text
        return [Words.each([repr(value).removesuffix(".0") for value in values.tolist()])]
    if values.dtype == TEXT:
        texts = values.tolist() if values.ndim == 1 else map(json.dumps, values.tolist())
        return ['"', Words.each(list(map(_quotable, texts))), '"']
    if values.ndim > 2:
        return ['"_JSON ', Words.each(list(map(json.dumps, values.tolist()))), '"']
    return [values] if values.ndim == 1 else ['"', values, '"']


def _column(name: str, values: np.ndarray) -> np.ndarray | Words:
    if values.dtype != TEXT:
        return values
    words = values.ravel().tolist()
    if not all(word.isprintable() and word and " " not in word for word in words):
        raise InputError(f"the label {name} of the atoms has text that is not one word each")
    return Words.each([" ".join(row) for row in values.reshape(len(values), -1).tolist()])


def _headers(batch: Structures, columns: dict[str, np.ndarray]) -> Lines:
    declared = "".join(
        f":{name}:{'S' if values.dtype == TEXT else 'R'}:{math.prod(values.shape[1:])}"
        for name, values in columns.items()
    )
    sizes, chosen = np.unique(batch.sizes, return_inverse=True)
    template: Template = [Words(list(map(str, sizes)), chosen), "\n"]
    if batch.cells.any():
        template += ['Lattice="', batch.cells, '" ']
    template += [f'Properties=species:S:1:pos:R:3{declared} pbc="']
    template += [Words(_FLAGS, batch.pbc @ np.array([1, 2, 4])), '"']
    ids = {} if batch.given_ids is None else {"source_id": batch.given_ids}
    for name, values in (ids | _keys(batch.properties)).items():
        template += [f" {name}=", *_value(name, values)]
    return spelt([*template, "\n"])


def as_xyz(batch: Structures) -> bytes:
    columns = _keys(batch.atom_properties)
    template: Template = [Words(SYMBOLS, batch.numbers), " ", batch.positions]
    for name, values in columns.items():
        template += [" ", _column(name, values)]
    atoms = spelt([*template, "\n"])
    return interleaved(_headers(batch, columns), Lines(atoms.text, atoms.ends[batch.offsets]))
