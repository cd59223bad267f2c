"""Some frames of a text, with the means to quote from them and to mark them as bad."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import numpy as np

from ...data.ragged import Selection, offsets_from
from ...data.structures import Structures
from ...errors import InputError, StructureError
from ..ambiguity import NeedsOptionError
from ..items import Item, bad
from . import records
from .atoms import NameTables, parse_atoms
from .values import mark_changes, parse_values

_LINE, _WORD = re.compile(rb"[^\n]*"), re.compile(rb"[^\0- ]*")


@dataclass
class Excerpt:
    text: np.ndarray
    frames: np.ndarray
    ids: np.ndarray
    line_of: Callable[[int, int], int]  # from a frame's file and a position in the text
    errors: dict[int, StructureError] = field(default_factory=dict)

    def string(self, start: int, end: int) -> str:
        return self.text[start:end].tobytes().decode(errors="replace").replace("\0", " ").strip()

    def _matched(self, pattern: re.Pattern[bytes], at: int) -> str:
        match = pattern.match(self.text.data, at)
        return self.string(*match.span()) if match else ""

    def line(self, at: int) -> str:
        return self._matched(_LINE, at)

    def word(self, at: int) -> str:
        return self._matched(_WORD, at)

    def reject(self, index: int, at: int, reason: str | InputError) -> None:
        """Only a frame's first fault is kept. One that an option must settle is raised."""
        if index in self.errors:
            return
        line = self.line_of(self.frames[index]["file"], at)
        if isinstance(reason, NeedsOptionError):
            raise NeedsOptionError(f"{self.ids[index]}: line {line}: {reason}")
        self.errors[index] = bad(self.ids[index], f"line {line}: {reason}")

    def reject_faults(self, check_name: Callable[[str], object], hint: str = "") -> None:
        """Word the faults that the loops noted. `check_name` raises why a name is not known."""
        for index in np.flatnonzero(self.frames["fault"]).tolist():
            fault, at, count = self.frames[["fault", "fault_at", "atoms"]][index].tolist()
            line, word = self.line(at)[:60], self.word(at)[:60]
            try:
                if fault == records.BAD_NAME:
                    check_name(word)
            except InputError as error:
                self.reject(index, at, error)
            self.reject(index, at, _reason(fault, line, word, count) + hint)

    def kinds(self, spans: np.ndarray) -> np.ndarray:
        """A number for each frame, which is the same where the spans hold the same bytes."""
        spans, changes = np.ascontiguousarray(spans), np.ones(len(spans), bool)
        mark_changes(self.text, spans, changes)
        known: dict[bytes, int] = {}
        texts = (self.text[start:end].tobytes() for start, end in spans[changes].tolist())
        return np.array([known.setdefault(text, len(known)) for text in texts])[
            changes.cumsum() - 1
        ]

    def numbers(self, spans: np.ndarray, width: int) -> tuple[np.ndarray, np.ndarray]:
        """The first numbers in each span, and how many it holds in all, or −1 if it is text."""
        values, counts = np.zeros((len(spans), width)), np.empty(len(spans), np.int64)
        parse_values(self.text, np.ascontiguousarray(spans), values, counts)
        return values, counts

    def atoms(
        self, roles: np.ndarray, names: NameTables, n_labels: int
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """The offsets, atomic numbers, positions and label columns of all frames."""
        offsets = offsets_from(self.frames["atoms"])
        numbers, positions = np.empty(offsets[-1], np.int64), np.empty((offsets[-1], 3))
        table = np.empty((offsets[-1], n_labels))
        parse_atoms(self.text, self.frames, roles, names, (numbers, positions, table))
        return offsets, numbers, positions, table

    def items(
        self, kinds: np.ndarray, parse: Callable[["Excerpt", Selection], Structures | None]
    ) -> Iterator[Item]:
        """Parse the frames of each kind together, and give the results in the frames' order.

        `parse` may reject frames, whose place in its batch then holds no valid data.
        """
        batches: list[Structures] = []
        order: list[np.ndarray] = []
        errors: dict[int, StructureError] = {}
        for chosen in _groups(2 * kinds + (self.frames["fault"] != 0)):
            alike = Excerpt(self.text, self.frames[chosen], self.ids[chosen], self.line_of)
            batch, places = parse(alike, chosen), np.arange(len(self.frames))[chosen]
            errors |= {places[index]: error for index, error in alike.errors.items()}
            if batch is not None:
                good = np.delete(np.arange(len(places)), list(alike.errors))
                batches.append(batch[good] if alike.errors else batch)
                order.append(places[good])
        joined = Structures.concatenate(batches)
        if len(batches) > 1:
            joined = joined[np.concatenate(order).argsort()]
        start = 0
        for earlier, place in enumerate(sorted(errors)):
            if place - earlier > start:
                yield joined[start : place - earlier]
            yield errors[place]
            start = place - earlier
        yield joined[start:]


def _groups(kinds: np.ndarray) -> list[Selection]:
    if (kinds == kinds[0]).all():
        return [slice(None)]
    order = kinds.argsort(kind="stable")
    groups = np.split(order, np.flatnonzero(np.diff(kinds[order])) + 1)
    return sorted(groups, key=lambda group: group[0])  # type: ignore[index]


def _reason(fault: int, line: str, word: str, count: int) -> str:
    hint = ""
    if "\r" in line:
        hint = " (its lines end in a bare CR; save it with LF or CRLF)"
    elif "**" in word:
        hint = " (the field overflowed when the file was written)"
    elif "," in word or ";" in word:
        hint = " (use points for decimals, and spaces between columns)"
    reasons = {
        records.NOT_A_FRAME: f"expected a frame and its number of atoms, but found {line!r}",
        records.IMPOSSIBLE_COUNT: f"{line} atoms is more than the limit of {records.MAX_ATOMS}",
        records.CUT_SHORT: f"the frame is cut short: it should have a header and {count} atoms",
        records.EXTRA_LINE: f"expected a new frame after {count} atoms, but found {line!r}",
        records.FEW_COLUMNS: "the atom's line has too few columns",
        records.BAD_NAME: f"the atom name {word!r} is longer than seven bytes",
        records.BAD_NUMBER: f"{word!r} is not a number",
    }
    return reasons[fault] + hint
