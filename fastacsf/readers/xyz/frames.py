"""Turns the frames that were found in a stretch of XYZ text into batches and errors."""

import re
from collections.abc import Iterator
from functools import partial

import numpy as np

from ...data.elements import SYMBOLS
from ...data.ragged import Selection
from ...data.structures import TEXT, Structures
from ...errors import InputError
from ..ambiguity import NeedsOptionError, type_ids_error
from ..cells import has_cell, with_cell
from ..items import Item, bad
from ..labels import conformed
from ..options import Options
from ..scanning.atoms import NUMERIC, name_tables
from ..scanning.excerpt import Excerpt
from . import scan_comments
from .columns import PLAIN, QM9, Columns, columns_of
from .comments import RESERVED, Comments
from .statements import stated_in

TINKER = rb"\A[ \t]*\d+.*\n(.*\n)?[ \t]*1[ \t]+[A-Za-z]\S*([ \t]+-?\d+\.?\d*){3}[ \t]+\d+\s"

_QM9_START = np.frombuffer(b"gdb ", np.uint8)
_NO_STEP = -1


class FrameParser:
    """One for each stream of XYZ text."""

    def __init__(self, options: Options) -> None:
        self._options, names = options, options.known_names()
        bare = [name for name in names if name.isdecimal() and name not in options.types]
        self._names = name_tables(names | {name: names[name] | NUMERIC for name in bare})
        words = [key.encode() for key in (*RESERVED, *options.keep)]
        padded = np.array(words, f"S{max(map(len, words)) + 1}")
        self._keys = padded.view(np.uint8).reshape(len(words), -1)

    def __call__(self, excerpt: Excerpt) -> Iterator[Item]:
        text, frames = excerpt.text, excerpt.frames
        spans = np.zeros((len(self._keys), len(frames), 2), np.int64)
        telling = np.zeros(len(frames), bool)
        scan_comments.find_values(text, frames, self._keys, len(RESERVED), spans, telling)
        is_qm9 = (text[frames["comment"][:, None] + np.arange(4)] == _QM9_START).all(axis=1)
        kinds = 2 * excerpt.kinds(spans[0]) + is_qm9
        return excerpt.items(kinds, partial(self._batch, spans, telling))

    def _batch(
        self, spans: np.ndarray, telling: np.ndarray, excerpt: Excerpt, chosen: Selection
    ) -> Structures | None:
        """Frames that share their columns."""
        frames, options = excerpt.frames, self._options
        if frames[0]["fault"]:
            self._reject_faults(excerpt)
            return None
        comments = Comments(excerpt, np.ascontiguousarray(spans[:, chosen]), options)
        try:
            columns = columns_of(
                comments.properties or (QM9 if comments.is_qm9 else PLAIN), options.keep
            )
        except InputError as error:
            for index, comment in enumerate(frames["comment"]):
                excerpt.reject(index, comment, error)
            return None
        offsets, numbers, positions, table = excerpt.atoms(
            columns.roles, self._names, columns.n_labels
        )
        self._reject_faults(excerpt)
        _refuse_type_ids(excerpt, columns)
        if columns.stated_numbers is not None:
            _fill_in_dummies(numbers, table[:, columns.stated_numbers])
        scales, cells, steps = self._geometry(excerpt, comments, telling[chosen])
        if (scales != 1).any():
            positions *= np.repeat(scales, frames["atoms"])[:, None]
        per_atom = {name: table[:, where] for name, where in columns.kept.items()}
        per_atom |= {name: _words(excerpt, where) for name, where in columns.texts.items()}
        found = {n: comments.label(n, columns.labels) for n in options.keep if n not in per_atom}
        labels = {name: values for name, values in found.items() if values is not None}
        batch = Structures.unchecked(
            numbers, positions, offsets, cells, comments.pbc(cells), excerpt.ids, labels, per_atom
        )
        needs_names = options.on_labels or len(labels) < len(found)
        try:
            batch = conformed(
                batch, [*comments.names(0), *columns.labels] if needs_names else [], options
            )
        except InputError as error:
            excerpt.errors = {
                i: bad(name, error) for i, name in enumerate(excerpt.ids)
            } | excerpt.errors
            return None
        return with_cell(batch, options.cell, frames["number"], steps)

    def _reject_faults(self, excerpt: Excerpt) -> None:
        start = excerpt.frames[0]["start"]
        is_tinker = excerpt.frames[0]["fault"] and re.match(TINKER, excerpt.text[start:][:999].data)
        hint = "; this is Tinker's XYZ, so convert it with Open Babel" if is_tinker else ""
        excerpt.reject_faults(self._options.element, hint)

    def _geometry(
        self, excerpt: Excerpt, comments: Comments, telling: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
        """Each frame's ångström per unit and its cell, and the steps if CP2K wrote them all."""
        frames, options = excerpt.frames, self._options
        scales, steps = np.full(len(frames), options.scale()), np.full(len(frames), _NO_STEP)
        cells, cell_scales = comments.lattices(), scales.copy()
        for index in np.flatnonzero(frames["vectors"]).tolist():
            cells[index] = _vectors(excerpt, index)
        stated = has_cell(cells)
        for index in np.flatnonzero(telling).tolist():
            at = int(frames["comment"][index])
            try:
                scales[index], cell_scales[index], cell, step = stated_in(excerpt.line(at), options)
            except InputError as error:
                excerpt.reject(index, at, error)
                continue
            if cell is not None and not stated[index]:
                cells[index], stated[index] = cell, True
            if step is not None:
                steps[index] = step
                if options.cell is None and not stated[index] and not comments.states_pbc[index]:
                    excerpt.reject(index, at, _cp2k_cell_error())
        cells *= cell_scales[:, None, None]
        return scales, cells, None if (steps == _NO_STEP).any() else steps


def _cp2k_cell_error() -> NeedsOptionError:
    return NeedsOptionError(
        "CP2K leaves the cell out of its XYZ files. Give --cell with 3, 6 or 9 numbers or the "
        "run's .cell file, or --cell none for a molecule (in Python, cell=...)"
    )


def _vectors(excerpt: Excerpt, index: int) -> np.ndarray:
    """The cell from the rows after a frame's atoms. Fewer than three leave it a slab or a wire."""
    start, end = excerpt.frames[["vectors", "end"]][index].tolist()
    lines = (line.split() for line in excerpt.string(start, end).split("\n")[:3])
    rows = [words[1:4] for words in lines if words and words[0].upper().startswith(("TV", "VEC"))]
    cell = np.zeros((3, 3))
    try:
        cell[: len(rows)] = np.array(rows, float).reshape(len(rows), 3)
    except ValueError:
        excerpt.reject(index, start, "a cell vector should hold 3 numbers")
    return cell


def _words(excerpt: Excerpt, where: slice) -> np.ndarray:
    """A label of text columns."""
    width, rows = where.stop - where.start, []
    for start, end, atoms in excerpt.frames[["first_atom", "atoms_end", "atoms"]].tolist():
        lines = excerpt.text[start:end].tobytes().split(b"\n")[:atoms]
        for line in lines:
            words = [word.decode(errors="replace") for word in line.split()[where]]
            rows.append(words if len(words) == width else [""] * width)
    values = np.array(rows, TEXT).reshape(-1, width)
    return values[:, 0] if width == 1 else values


def _fill_in_dummies(numbers: np.ndarray, stated: np.ndarray) -> None:
    """With both names and atomic numbers, the name counts unless it is only an X."""
    is_dummy = (numbers == 0) & (stated >= 0) & (stated < len(SYMBOLS))
    numbers[is_dummy] = stated[is_dummy]


def _refuse_type_ids(excerpt: Excerpt, columns: Columns) -> None:
    if columns.named_by in ("z", "numbers"):
        return
    seen = excerpt.frames["numeric_names"]
    for index in np.flatnonzero((seen > 0) & (seen & 1 == 0)).tolist():
        frame = excerpt.frames[index]
        counted_from_one = seen[index] > 2 and seen[index] & (seen[index] + 2) == 0
        by_lammps = excerpt.line(frame["comment"]).startswith("Atoms. Timestep")
        if counted_from_one or by_lammps or columns.named_by == "type":
            excerpt.reject(index, frame["first_atom"], type_ids_error())
