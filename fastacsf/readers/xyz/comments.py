"""What the comment lines of XYZ frames say: the cell, the periodicity and the labels."""

import json
import math
import re
from contextlib import suppress

import numpy as np

from ...data.structures import TEXT
from ..items import bad
from ..labels import FROM_VOIGT, is_always_text, is_id, is_stress, missing_label, must_stay_text
from ..options import Layout, Options
from ..scanning.excerpt import Excerpt
from . import scan_comments

RESERVED = ("properties", "lattice", "pbc")

_QM9_NUMBERS = "id A B C mu alpha homo lumo gap r2 zpve U0 U H G Cv".split()  # noqa: SIM905
_QM9_LINES = {"smiles": 1, "inchi": 2}  # among the lines after the atoms
_ESCAPED = re.compile(r'\\(["\\])')
_JSON = "_JSON "  # how ASE marks nested lists, and how we mark text that looks like something else
_JSON_BYTES = np.frombuffer(_JSON.encode(), np.uint8)
_MOST_KEYS = 1000


def _decoded(value: str) -> str:
    text = _ESCAPED.sub(r"\1", value)
    if text.startswith(f'{_JSON}"'):
        with suppress(ValueError):
            return json.loads(text.removeprefix(_JSON)).encode(errors="replace").decode()
    return text


def _nested_shape(value: str, count: int) -> tuple[int, ...]:
    """The shape of `count` numbers, which is flat unless their brackets say otherwise."""
    if value.startswith("[["):
        with suppress(ValueError, RecursionError):
            shape = np.shape(json.loads(value))
            if math.prod(shape) == count:
                return shape
    return () if count == 1 else (count,)


class Comments:
    """`spans[key, frame]` is where a value stands, for the reserved keys and then the kept ones."""

    def __init__(self, excerpt: Excerpt, spans: np.ndarray, options: Options) -> None:
        self._excerpt, self._options = excerpt, options
        self._declared, self._lattices, self._pbcs = spans[: len(RESERVED)]
        self._labels = dict(zip(options.keep, spans[len(RESERVED) :], strict=True))
        frames = excerpt.frames
        self._whole = np.stack([frames["comment"], frames["first_atom"] - 1], axis=1)
        self.properties = excerpt.string(*self._declared[0])
        self.is_qm9 = bool(re.match(r"gdb \d+\s", excerpt.line(self._whole[0, 0])))
        self.states_pbc = self._pbcs[:, 0] != 0

    def _parse(self, spans: np.ndarray, width: int) -> tuple[np.ndarray, np.ndarray]:
        values, counts = self._excerpt.numbers(spans, width)
        flags = spans[:, 0] < 0
        values[flags], counts[flags] = 1, 1
        return values, counts

    def _reject(self, index: int, key: str, wanted: str, span: np.ndarray) -> None:
        found = self._excerpt.string(*span)[:99]
        reason = f"{key} should hold {wanted}, not {found!r}"
        self._excerpt.reject(index, self._whole[index, 0], reason)

    def _numbers(self, key: str, spans: np.ndarray, width: int) -> np.ndarray:
        """Zeros where the key is absent."""
        if not spans.any():
            return np.zeros((len(spans), width))
        values, counts = self._parse(spans, width)
        if key == "pbc":
            values[counts == 1], counts[counts == 1] = values[counts == 1, :1], width
        elif is_stress(key) and width == 9:
            values[counts == 6], counts[counts == 6] = values[counts == 6][:, FROM_VOIGT], width
        for index in np.flatnonzero((spans[:, 0] != 0) & (counts != width)).tolist():
            self._reject(index, key, "a number" if width == 1 else f"{width} numbers", spans[index])
        return values

    def lattices(self) -> np.ndarray:
        return self._numbers("Lattice", self._lattices, 9).reshape(-1, 3, 3)

    def pbc(self, cells: np.ndarray) -> np.ndarray:
        stated = self._numbers("pbc", self._pbcs, 3) != 0
        return (
            np.where(self.states_pbc[:, None], stated, cells.any(axis=2)) if cells.any() else stated
        )

    def label(self, name: str, atom_labels: tuple[str, ...]) -> np.ndarray | None:
        """None if no frame has it."""
        excerpt, spans, layout = self._excerpt, self._labels[name], self._options.layouts.get(name)
        if self.is_qm9 and name in (*_QM9_LINES, *_QM9_NUMBERS):
            return self._qm9_label(name)
        if name == "comment":
            spans = np.where(spans[:, :1] == 0, self._whole, spans)
        elif not (layout.is_text if layout else is_always_text(name)):
            is_empty = (spans[:, :1] > 0) & (spans[:, :1] == spans[:, 1:])
            spans = np.where(is_empty, 0, spans)
        stated = spans[:, 0] != 0
        if self._options.missing == "error":
            for index in np.flatnonzero(~stated).tolist():
                error = missing_label(name, [*self.names(index), *atom_labels], self._options)
                excerpt.errors.setdefault(index, bad(excerpt.ids[index], error))
        if not stated.any():
            return None
        if layout is None or layout.per_atom:
            layout = self._layout_of(name, spans[stated][:1])
        if layout.is_text:
            return np.array([_decoded(excerpt.string(*span)) for span in spans.tolist()], TEXT)
        values = self._numbers(name, self._without_marks(spans), math.prod(layout.shape))
        if is_id(name) and not layout.shape:
            self._reject_text_ids(name, spans)
        values[~stated] = np.nan
        return values.reshape(len(spans), *layout.shape)

    def _without_marks(self, spans: np.ndarray) -> np.ndarray:
        text = self._excerpt.text
        candidates = np.flatnonzero((spans[:, 0] > 0) & (text[spans[:, 0]] == _JSON_BYTES[0]))
        starts = text[spans[candidates, :1] + np.arange(len(_JSON))]
        spans = spans.copy()
        spans[candidates[(starts == _JSON_BYTES).all(axis=1)], 0] += len(_JSON)
        return spans

    def _reject_text_ids(self, name: str, spans: np.ndarray) -> None:
        for index, span in enumerate(spans.tolist()):
            if span[0] > 0 and must_stay_text(name, self._excerpt.string(*span)):
                self._reject(index, name, "a whole number, as it did before", span)

    def _layout_of(self, name: str, span: np.ndarray) -> Layout:
        span, whole = self._without_marks(span), self._excerpt.string(*span[0])
        count = int(self._parse(span, 1)[1][0])
        if count < 1 and "***" in whole and re.fullmatch(r"[-+*.,\d]+", whole):
            count = 1  # a number that overflowed its field
        if count < 1 or must_stay_text(name, whole):
            return Layout(False, (), True)
        if is_stress(name) and count in (6, 9):
            return Layout(False, (9,), False)
        return Layout(False, _nested_shape(self._excerpt.string(*span[0]), count), False)

    def _qm9_label(self, name: str) -> np.ndarray:
        if name in _QM9_NUMBERS:
            after_gdb = self._whole + np.array([3, 0])
            return self._numbers("a QM9 comment", after_gdb, 16)[:, _QM9_NUMBERS.index(name)]
        ends = self._excerpt.frames[["atoms_end", "end"]].tolist()
        lines = [
            f"{self._excerpt.string(*span)}\n\n".split("\n")[_QM9_LINES[name]] for span in ends
        ]
        return np.array([(line.split() or [""])[0] for line in lines], TEXT)

    def names(self, index: int) -> list[str]:
        """The labels of one frame."""
        if self.is_qm9:
            return [*_QM9_NUMBERS, *_QM9_LINES]
        spans = np.empty((_MOST_KEYS, 2), np.int64)
        found = scan_comments.list_keys(self._excerpt.text, self._whole[index, 0], spans)
        keys = [self._excerpt.string(*span) for span in spans[:found]]
        labels = [key for key in keys if key.lower() not in RESERVED and not key[:1].isdigit()]
        return labels or ["comment"]
