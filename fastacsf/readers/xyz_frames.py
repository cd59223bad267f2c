"""Turns the frames that were found in a stretch of XYZ text into batches and errors."""

import re
from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import Any

import numpy as np

from ..errors import InputError, StructureError
from ..ragged import offsets_from
from ..structures import TEXT, Structures
from . import xyz_scan as scan
from .common import Item, NeedsOptionError, Options, bad, missing_label, type_ids_error
from .xyz_columns import PLAIN, QM9, Columns, columns_of

_RESERVED = ("properties", "lattice", "pbc")
_LINE, _WORD = re.compile(rb"[^\n]*"), re.compile(rb"[^\0- ]*")
_QM9_START = np.frombuffer(b"gdb ", np.uint8)
_QM9_NUMBERS = "id A B C mu alpha homo lumo gap r2 zpve U0 U H G Cv".split()  # noqa: SIM905
_QM9_LINES = {"smiles": 1, "inchi": 2}  # among the lines after the atoms


class Frames:
    """Consecutive frames that share their columns.

    `ids` names each frame, and `line_of(frame, position)` gives a line number for messages.
    """

    def __init__(
        self,
        text: np.ndarray,
        frames: np.ndarray,
        spans: np.ndarray,
        ids: np.ndarray,
        options: Options,
        line_of: Callable[[Any, int], int],
    ) -> None:
        self.text, self.frames, self.ids, self.options = text, frames, ids, options
        self.spans = dict(zip((*_RESERVED, *options.keep), spans, strict=True))
        self.line_of = line_of
        self.errors: dict[int, StructureError] = {}
        self.is_qm9 = bool(re.match(r"gdb \d+\s", self.line(frames[0]["comment"])))

    def line(self, at: int, pattern: re.Pattern[bytes] = _LINE) -> str:
        match = pattern.match(self.text.data, at)
        return match[0].decode(errors="replace").strip() if match else ""

    def string(self, start: int, end: int) -> str:
        return self.text[start:end].tobytes().decode(errors="replace").replace("\0", " ")

    def place(self, index: int, at: int) -> str:
        return f"line {self.line_of(self.frames[index], at)}"

    def reject(self, index: int, at: int, reason: object) -> None:
        if index not in self.errors:
            self.errors[index] = bad(self.ids[index], f"{self.place(index, at)}: {reason}")

    def items(self, names: tuple[np.ndarray, np.ndarray]) -> Iterator[Item]:
        if not self.frames[0]["fault"]:
            try:
                declared = self.string(*self.spans["properties"][0])
                columns = columns_of(declared or (QM9 if self.is_qm9 else PLAIN), self.options.keep)
            except InputError as error:
                for index, comment in enumerate(self.frames["comment"]):
                    self.reject(index, comment, error)
            else:
                batch = self._batch(columns, names)
        else:
            self._reject_faults()
        start = 0
        for index in (*sorted(self.errors), len(self.frames)):
            if start < index:
                yield batch[start:index]
            if index in self.errors:
                yield self.errors[index]
            start = index + 1

    def _batch(self, columns: Columns, names: tuple[np.ndarray, np.ndarray]) -> Structures:
        offsets, scale = offsets_from(self.frames["atoms"]), self.options.scale()
        numbers, positions = np.empty(offsets[-1], np.int64), np.empty((offsets[-1], 3))
        table = np.empty((offsets[-1], columns.n_labels))
        scan.parse_atoms(self.text, self.frames, columns.roles, names, (numbers, positions, table))
        self._reject_faults()
        self._refuse_type_ids(columns)
        cells = self._numbers("lattice", (9,), np.zeros((len(self.frames), 9))).reshape(-1, 3, 3)
        pbc = cells.any(axis=2) if self.spans["lattice"].any() else np.zeros((len(cells), 3))
        pbc = self._numbers("pbc", (3, 1), pbc) != 0
        if scale != 1:
            positions, cells = positions * scale, cells * scale
        per_atom = {name: table[:, where] for name, where in columns.kept.items()}
        others = [name for name in self.options.keep if name not in per_atom]
        labels = {name: self._label(name, columns) for name in others}
        return Structures.unchecked(
            numbers, positions, offsets, cells, pbc, self.ids, labels, per_atom
        )

    def _reject_faults(self) -> None:
        for index in np.flatnonzero(self.frames["fault"]).tolist():
            frame = self.frames[index]
            self.reject(index, frame["fault_at"], self._describe(index, frame))

    def _describe(self, index: int, frame: Any) -> str:
        at, count = frame["fault_at"], frame["atoms"]
        line, word = self.line(at)[:60], self.line(at, _WORD)[:60]
        if frame["fault"] == scan.BAD_NAME:
            try:
                self.options.element(word)
            except NeedsOptionError as error:
                raise NeedsOptionError(
                    f"{self.ids[index]}: {self.place(index, at)}: {error}"
                ) from None
            except InputError as error:
                return str(error)
        return {
            scan.NOT_A_COUNT: f"expected the number of atoms, but found {line!r}",
            scan.IMPOSSIBLE_COUNT: f"{line} atoms is more than the limit of {scan.MAX_ATOMS}",
            scan.CUT_SHORT: f"the frame is cut short: it should have a comment and {count} atoms",
            scan.EXTRA_LINE: f"expected a new frame after {count} atoms, but found {line!r}",
            scan.FEW_COLUMNS: "the atom's line has too few columns",
            scan.BAD_NAME: f"the atom name {word!r} is longer than seven bytes",
            scan.BAD_NUMBER: f"{word!r} is not a number"
            + " (the field overflowed when the file was written)" * ("**" in word)
            + " (use points for decimals, and spaces between columns)" * ("," in word),
        }[frame["fault"]]

    def _refuse_type_ids(self, columns: Columns) -> None:
        if columns.named_by in ("z", "numbers"):
            return
        seen = self.frames["numeric_names"]
        for index in np.flatnonzero((seen > 0) & (seen & 1 == 0)).tolist():
            counted_from_one = seen[index] > 2 and seen[index] & (seen[index] + 2) == 0
            comment = self.line(self.frames[index]["comment"])
            if counted_from_one or columns.named_by == "type" or comment.startswith("Atoms. Time"):
                place = self.place(index, self.frames[index]["first_atom"])
                raise type_ids_error(f"{self.ids[index]}: {place}")

    def _parse(self, spans: np.ndarray, width: int) -> tuple[np.ndarray, np.ndarray]:
        values, counts = np.zeros((len(spans), width)), np.empty(len(spans), np.int64)
        scan.parse_values(self.text, spans, values, counts)
        flags = spans[:, 0] < 0
        values[flags], counts[flags] = 1, 1
        return values, counts

    def _numbers(self, key: str, lengths: tuple[int, ...], default: np.ndarray) -> np.ndarray:
        """The numbers that a key holds, where a single one stands for all."""
        spans = self.spans[key]
        if not spans.any():
            return default
        values, counts = self._parse(spans, lengths[0])
        values[counts == 1] = values[counts == 1, :1]
        stated = spans[:, 0] != 0
        for index in np.flatnonzero(stated & ~np.isin(counts, lengths)).tolist():
            reason = (
                f"{key} should hold {lengths[0]} values, not {self.string(*spans[index])[:99]!r}"
            )
            self.reject(index, spans[index, 0], reason)
        return np.where(stated[:, None], values, default)

    def _label(self, name: str, columns: Columns) -> np.ndarray:
        spans, frames = self.spans[name], self.frames
        if self.is_qm9 and name in _QM9_LINES:
            ends = zip(frames["atoms_end"], frames["end"], strict=True)
            lines = [(self.string(*span) + "\n\n").split("\n")[_QM9_LINES[name]] for span in ends]
            return np.array([(line.split() or [""])[0] for line in lines], TEXT)
        if self.is_qm9 and name in _QM9_NUMBERS:
            self.spans["gdb"] = np.stack([frames["comment"] + 3, frames["first_atom"] - 1], axis=1)
            table = self._numbers("gdb", (len(_QM9_NUMBERS),), np.zeros(1))
            return table[:, _QM9_NUMBERS.index(name)]
        if name == "comment" and not spans.any():
            spans = np.stack([frames["comment"], frames["first_atom"] - 1], axis=1)
        else:
            for index in np.flatnonzero(spans[:, 0] == 0).tolist():
                present = self._labels_present(index, columns)
                self.errors.setdefault(index, missing_label(self.ids[index], name, present))
        _, counts = self._parse(spans, 1)
        stated = spans[:, 0] != 0
        # Text that happens to spell a number, as the SMILES `F` does, is still text.
        if not stated.any() or np.median(counts[stated]) < 1:
            return np.array([self.string(*span).strip() for span in spans.tolist()], TEXT)
        width = int(np.sort(counts[stated])[stated.sum() // 2])
        self.spans[name] = spans
        values = self._numbers(name, (width,), np.zeros((len(spans), width)))
        return values[:, 0] if width == 1 else values

    def _labels_present(self, index: int, columns: Columns) -> list[str]:
        if self.is_qm9:
            return [*_QM9_NUMBERS, *_QM9_LINES, *columns.labels]
        spans = np.empty((1000, 2), np.int64)
        found = scan.list_keys(self.text, self.frames[index]["comment"], spans)
        keys = [self.string(*span) for span in spans[:found]]
        return [*(k for k in keys if k.lower() not in _RESERVED), *columns.labels, "comment"]


def parse_frames(
    text: np.ndarray,
    frames: np.ndarray,
    ids: np.ndarray,
    options: Options,
    names: tuple[np.ndarray, np.ndarray],
    line_of: Callable[[Any, int], int],
) -> Iterator[Item]:
    words = [key.encode() for key in (*_RESERVED, *options.keep)]
    keys = np.array(words, f"S{max(map(len, words)) + 1}").view(np.uint8).reshape(len(words), -1)
    spans = np.zeros((len(words), len(frames), 2), np.int64)
    scan.find_values(text, frames, keys, len(_RESERVED), spans)
    starts = np.ones(len(frames), bool)
    scan.mark_changes(text, spans[0], starts)
    qm9 = (text[frames["comment"][:, None] + np.arange(4)] == _QM9_START).all(axis=1)
    broken = frames["fault"] != 0
    starts[1:] |= (qm9[1:] != qm9[:-1]) | (broken[1:] != broken[:-1])
    for run in (slice(*ends) for ends in pairwise([*np.flatnonzero(starts), len(frames)])):
        yield from Frames(text, frames[run], spans[:, run], ids[run], options, line_of).items(names)
