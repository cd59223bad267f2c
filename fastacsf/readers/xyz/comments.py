"""What the comment lines of XYZ frames say: the cell, the periodicity and the labels."""

import re
from collections.abc import Sequence

import numpy as np

from ...data.structures import TEXT
from ..items import missing_label
from . import scan_comments
from .excerpt import Excerpt

RESERVED = ("properties", "lattice", "pbc")

_ALWAYS_TEXT = ("smiles", "formula", "name")  # the SMILES `F` would otherwise be a flag
_QM9_NUMBERS = "id A B C mu alpha homo lumo gap r2 zpve U0 U H G Cv".split()  # noqa: SIM905
_QM9_LINES = {"smiles": 1, "inchi": 2}  # among the lines after the atoms
_ESCAPED = re.compile(r'\\(["\\])')


class Comments:
    """`spans[key, frame]` is where a value stands, for the reserved keys and then those in `keep`.

    `widths` remembers how many numbers each label had in the first frame, with 0 for text.
    """

    def __init__(
        self, excerpt: Excerpt, spans: np.ndarray, keep: Sequence[str], widths: dict[str, int]
    ) -> None:
        self._excerpt, self._widths = excerpt, widths
        self._declared, self._lattices, self._pbcs = spans[: len(RESERVED)]
        self._labels = dict(zip(keep, spans[len(RESERVED) :], strict=True))
        self._whole = np.stack(
            [excerpt.frames["comment"], excerpt.frames["first_atom"] - 1], axis=1
        )
        self.properties = excerpt.string(*self._declared[0])
        self.is_qm9 = bool(re.match(r"gdb \d+\s", excerpt.line(self._whole[0, 0])))

    def _parse(self, spans: np.ndarray, width: int) -> tuple[np.ndarray, np.ndarray]:
        values, counts = np.zeros((len(spans), width)), np.empty(len(spans), np.int64)
        scan_comments.parse_values(self._excerpt.text, spans, values, counts)
        flags = spans[:, 0] < 0
        values[flags], counts[flags] = 1, 1
        return values, counts

    def _numbers(
        self, key: str, spans: np.ndarray, width: int, one_for_all: bool = False
    ) -> np.ndarray:
        """Zeros where the key is absent."""
        if not spans.any():
            return np.zeros((len(spans), width))
        values, counts = self._parse(spans, width)
        if one_for_all:
            single = counts == 1
            values[single], counts[single] = values[single, :1], width
        for index in np.flatnonzero((spans[:, 0] != 0) & (counts != width)).tolist():
            found = self._excerpt.string(*spans[index])[:99]
            reason = f"{key} should hold {width} number{'s' * (width > 1)}, not {found!r}"
            self._excerpt.reject(index, self._whole[index, 0], reason)
        return values

    def cells_and_pbc(self) -> tuple[np.ndarray, np.ndarray]:
        cells = self._numbers("Lattice", self._lattices, 9).reshape(-1, 3, 3)
        stated = self._numbers("pbc", self._pbcs, 3, one_for_all=True) != 0
        if not self._lattices.any():
            return cells, stated
        return cells, np.where(self._pbcs[:, :1] != 0, stated, cells.any(axis=2))

    def label(self, name: str, atom_labels: Sequence[str]) -> np.ndarray:
        excerpt, spans = self._excerpt, self._labels[name]
        if self.is_qm9 and name in (*_QM9_LINES, *_QM9_NUMBERS):
            return self._qm9_label(name)
        if name == "comment":
            spans = np.where(spans[:, :1] == 0, self._whole, spans)
        stated = spans[:, 0] != 0
        for index in np.flatnonzero(~stated).tolist():
            present = [*self._names_in(index), *atom_labels]
            excerpt.errors.setdefault(index, missing_label(excerpt.ids[index], name, present))
        if name not in self._widths and stated.any():
            self._widths[name] = self._width_of(name.lower(), spans[stated][:1])
        if width := self._widths.get(name, 0):
            return self._numbers(name, spans, width)[:, 0 if width == 1 else slice(None)]
        return np.array(
            [_ESCAPED.sub(r"\1", excerpt.string(*span)) for span in spans.tolist()], TEXT
        )

    def _width_of(self, name: str, span: np.ndarray) -> int:
        word = self._excerpt.string(*span[0])
        # An id such as 2d3, or one of twenty digits, would not survive as a float.
        is_text_id = re.search(r"(^|_)id$", name) and not re.fullmatch(r"\d{1,15}", word)
        if is_text_id or name in _ALWAYS_TEXT:
            return 0
        return max(int(self._parse(span, 1)[1][0]), int("***" in word))

    def _qm9_label(self, name: str) -> np.ndarray:
        if name in _QM9_NUMBERS:
            after_gdb = self._whole + np.array([3, 0])
            return self._numbers("a QM9 comment", after_gdb, 16)[:, _QM9_NUMBERS.index(name)]
        ends = self._excerpt.frames[["atoms_end", "end"]].tolist()
        lines = [
            f"{self._excerpt.string(*span)}\n\n".split("\n")[_QM9_LINES[name]] for span in ends
        ]
        return np.array([(line.split() or [""])[0] for line in lines], TEXT)

    def _names_in(self, index: int) -> list[str]:
        if self.is_qm9:
            return [*_QM9_NUMBERS, *_QM9_LINES]
        spans = np.empty((1000, 2), np.int64)
        found = scan_comments.list_keys(self._excerpt.text, self._whole[index, 0], spans)
        keys = [self._excerpt.string(*span) for span in spans[:found]]
        return [key for key in keys if key.lower() not in RESERVED and not key[:1].isdigit()] or [
            "comment"
        ]
