"""Turns the frames that were found in a stretch of XYZ text into batches and errors."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ...data.ragged import offsets_from
from ...data.structures import Structures
from ...errors import InputError, StructureError
from ..ambiguity import NeedsOptionError, asking_about, type_ids_error
from ..items import Item, bad
from ..options import Options
from . import scan_atoms, scan_comments, scan_frames
from .columns import PLAIN, QM9, Columns, columns_of, name_tables
from .comments import RESERVED, Comments
from .excerpt import Excerpt

_QM9_START = np.frombuffer(b"gdb ", np.uint8)


class FrameParser:
    """One for each stream of XYZ text."""

    def __init__(self, options: Options) -> None:
        self._options, self._names = options, name_tables(options)
        self._label_widths: dict[str, int] = {}
        words = [key.encode() for key in (*RESERVED, *options.keep)]
        padded = np.array(words, f"S{max(map(len, words)) + 1}")
        self._keys = padded.view(np.uint8).reshape(len(words), -1)

    def parse(
        self,
        text: np.ndarray,
        frames: np.ndarray,
        ids: np.ndarray,
        line_of: Callable[[Any, int], int],
    ) -> Iterator[Item]:
        spans = np.zeros((len(self._keys), len(frames), 2), np.int64)
        scan_comments.find_values(text, frames, self._keys, len(RESERVED), spans)
        batches: list[tuple[np.ndarray, Structures]] = []
        errors: dict[int, StructureError] = {}
        for chosen in _alike(text, frames, spans[0]):
            excerpt = Excerpt(text, frames[chosen], ids[chosen], line_of)
            batch = self._batch(excerpt, np.ascontiguousarray(spans[:, chosen]))
            places = np.arange(len(frames))[chosen]
            errors |= {places[index]: error for index, error in excerpt.errors.items()}
            if batch is not None and excerpt.errors:
                good = np.delete(np.arange(len(places)), list(excerpt.errors))
                batch, places = batch[good], places[good]
            if batch and batches and batch.label_layout() != batches[0][1].label_layout():
                reason = f"its labels are {batch.label_layout()}, unlike those of other frames"
                errors |= {place: bad(ids[place], reason) for place in places}
            elif batch:
                batches.append((places, batch))
        joined = Structures.concatenate(batch for _, batch in batches)
        if len(batches) > 1:
            joined = joined[np.concatenate([places for places, _ in batches]).argsort()]
        start = 0
        for earlier, place in enumerate(sorted(errors)):
            yield from (joined[start : place - earlier], errors[place])
            start = place - earlier
        yield joined[start:]

    def _batch(self, excerpt: Excerpt, spans: np.ndarray) -> Structures | None:
        """Frames that share their columns. Those that `excerpt` lists as bad hold no valid data."""
        frames, options = excerpt.frames, self._options
        if frames[0]["fault"]:
            self._reject_faults(excerpt)
            return None
        comments = Comments(excerpt, spans, options.keep, self._label_widths)
        try:
            columns = columns_of(
                comments.properties or (QM9 if comments.is_qm9 else PLAIN), options.keep
            )
        except InputError as error:
            for index, comment in enumerate(frames["comment"]):
                excerpt.reject(index, comment, error)
            return None
        offsets = offsets_from(frames["atoms"])
        numbers, positions = np.empty(offsets[-1], np.int64), np.empty((offsets[-1], 3))
        table = np.empty((offsets[-1], columns.n_labels))
        scan_atoms.parse_atoms(
            excerpt.text, frames, columns.roles, self._names, (numbers, positions, table)
        )
        self._reject_faults(excerpt)
        _refuse_type_ids(excerpt, columns)
        cells, pbc = comments.cells_and_pbc()
        if (scale := options.scale()) != 1:
            positions, cells = positions * scale, cells * scale
        per_atom = {name: table[:, where] for name, where in columns.kept.items()}
        labels = {n: comments.label(n, columns.labels) for n in options.keep if n not in per_atom}
        return Structures.unchecked(
            numbers, positions, offsets, cells, pbc, excerpt.ids, labels, per_atom
        )

    def _reject_faults(self, excerpt: Excerpt) -> None:
        for index in np.flatnonzero(excerpt.frames["fault"]).tolist():
            fault, at, count = excerpt.frames[["fault", "fault_at", "atoms"]][index].tolist()
            line, word = excerpt.line(at)[:60], excerpt.word(at)[:60]
            try:
                if fault == scan_frames.BAD_NAME:
                    self._options.element(word)
            except NeedsOptionError as error:
                raise NeedsOptionError(f"{excerpt.place(index, at)}: {error}") from None
            except InputError as error:
                excerpt.reject(index, at, error)
            excerpt.reject(index, at, _reason(fault, line, word, count))


def _alike(text: np.ndarray, frames: np.ndarray, properties: np.ndarray) -> list[Any]:
    """The groups of frames that can be parsed together, each as a slice or as indices."""
    changes = np.ones(len(frames), bool)
    scan_comments.mark_changes(text, properties, changes)
    known: dict[bytes, int] = {}
    kinds = [
        known.setdefault(text[a:b].tobytes(), len(known)) for a, b in properties[changes].tolist()
    ]
    qm9 = (text[frames["comment"][:, None] + np.arange(4)] == _QM9_START).all(axis=1)
    kind = 4 * np.array(kinds)[changes.cumsum() - 1] + 2 * qm9 + (frames["fault"] != 0)
    if (kind == kind[0]).all():
        return [slice(None)]
    order = kind.argsort(kind="stable")
    return sorted(np.split(order, np.flatnonzero(np.diff(kind[order])) + 1), key=min)


def _reason(fault: int, line: str, word: str, count: int) -> str:
    hint = " (the field overflowed when the file was written)" * ("**" in word)
    hint += " (use points for decimals, and spaces between columns)" * ("," in word or ";" in word)
    endings = " (its lines end in a bare CR; save it with LF or CRLF)" * ("\r" in line)
    limit, content = scan_frames.MAX_ATOMS, f"a comment and {count} atoms"
    return {
        scan_frames.NOT_A_COUNT: f"expected the number of atoms, but found {line!r}{endings}",
        scan_frames.IMPOSSIBLE_COUNT: f"{line} atoms is more than the limit of {limit}",
        scan_frames.CUT_SHORT: f"the frame is cut short: it should have {content}",
        scan_frames.EXTRA_LINE: f"expected a new frame after {count} atoms, but found {line!r}",
        scan_frames.FEW_COLUMNS: "the atom's line has too few columns",
        scan_frames.BAD_NAME: f"the atom name {word!r} is longer than seven bytes",
        scan_frames.BAD_NUMBER: f"{word!r} is not a number{hint}",
    }[fault]


def _refuse_type_ids(excerpt: Excerpt, columns: Columns) -> None:
    if columns.named_by in ("z", "numbers"):
        return
    seen = excerpt.frames["numeric_names"]
    for index in np.flatnonzero((seen > 0) & (seen & 1 == 0)).tolist():
        frame = excerpt.frames[index]
        counted_from_one = seen[index] > 2 and seen[index] & (seen[index] + 2) == 0
        by_lammps = excerpt.line(frame["comment"]).startswith("Atoms. Timestep")
        if counted_from_one or by_lammps or columns.named_by == "type":
            with asking_about(excerpt.place(index, frame["first_atom"])):
                raise type_ids_error()
