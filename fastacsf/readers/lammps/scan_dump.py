"""The loops that find the frames of a LAMMPS text dump and their items, and order their atoms."""

import numpy as np

from ...runtime.jit import Record, entry, jit
from ..scanning.decimals import is_digit
from ..scanning.records import CUT_SHORT, EXTRA_LINE, IMPOSSIBLE_COUNT, MAX_ATOMS, NOT_A_FRAME
from ..scanning.text import NEWLINE, byte_at, line_end, packed_word, skip_blanks, word_end

ITEMS = ("UNITS", "TIME", "TIMESTE", "BOX")
"""Those that `find_items` looks for, each by its first seven letters."""

IN_ORDER, PLACED, NEEDS_SORTING = range(3)

_ITEM, _BYTE_ORDER_MARK, _NUMBER, _ATOMS = (
    int.from_bytes(word, "little") for word in (b"ITEM:", b"\xef\xbb\xbf", b"NUMBER", b"ATOMS")
)
_ITEM_CODES = np.array([int.from_bytes(name.encode(), "little") for name in ITEMS])


@jit
def _is_item(text: np.ndarray, at: int) -> bool:
    return packed_word(text, at, at + 5) == _ITEM


@jit
def _item_name(text: np.ndarray, at: int) -> int:
    start = skip_blanks(text, at + 5)
    return packed_word(text, start, min(word_end(text, start), start + 7))


@jit
def _next_item(text: np.ndarray, at: int, end: int) -> int:
    while at < end and not _is_item(text, at):
        at = line_end(text, at) + 1
    return at


@jit
def _next_content(text: np.ndarray, at: int, end: int) -> int:
    while at < end and byte_at(text, skip_blanks(text, at)) == NEWLINE:
        at = line_end(text, at) + 1
    return at


@jit
def _count_at(text: np.ndarray, at: int) -> int:
    count = 0 if is_digit(byte_at(text, at)) else -1
    while is_digit(byte_at(text, at)):
        count, at = min(count * 10 + (byte_at(text, at) & 0xF), MAX_ATOMS + 1), at + 1
    return count


@jit
def _delimit(text: np.ndarray, at: int, end: int, frame: Record) -> None:
    """A frame runs from its first item to the last line under its ATOMS."""
    frame.start, frame.comment, frame.first_atom, frame.fault_at = at, at, at, at
    frame.atoms, frame.fault, frame.vectors = 0, 0, 0
    if not _is_item(text, at):
        frame.fault, frame.end = NOT_A_FRAME, _next_item(text, at, end)
        return
    count, first = -1, _item_name(text, at)
    while at < end and _item_name(text, at) != _ATOMS:
        name, value = _item_name(text, at), line_end(text, at) + 1
        if name == first and at > frame.start:  # a restarted run began anew in mid-header
            break
        if name == _NUMBER:
            count, frame.fault_at = _count_at(text, skip_blanks(text, value)), value
        at = _next_item(text, value, end)
    frame.atoms = max(count, 0)
    if at >= end or _item_name(text, at) != _ATOMS:
        frame.fault, frame.fault_at, frame.end = CUT_SHORT, at, at
        return
    frame.comment, frame.first_atom = at, line_end(text, at) + 1
    at = frame.first_atom
    if count < 0 or count > MAX_ATOMS:
        frame.fault = CUT_SHORT if count < 0 else IMPOSSIBLE_COUNT
    else:
        while count and at < end and byte_at(text, at) != NEWLINE and not _is_item(text, at):
            at, count = line_end(text, at) + 1, count - 1
        frame.atoms_end, at = at, _next_content(text, at, end)
        if count or (at < end and not _is_item(text, at)):
            frame.fault, frame.fault_at = CUT_SHORT if count else EXTRA_LINE, at
    frame.end = _next_item(text, at, end)


@entry
def find_frames(text: np.ndarray, file_ends: np.ndarray, at: int, frames: np.ndarray) -> int:
    """Delimit the frames of one file from `at` on. Returns how many."""
    found, end = 0, file_ends[0]
    at = _next_content(text, at + 3 * (packed_word(text, at, at + 3) == _BYTE_ORDER_MARK), end)
    while found < len(frames) and at < end:
        frames[found].file = 0
        _delimit(text, at, end, frames[found])
        at, found = frames[found].end, found + 1
    return found


@entry
def find_items(text: np.ndarray, frames: np.ndarray, places: np.ndarray) -> None:
    """Set `places[item, frame]` to where an item's line starts, and its values start and end."""
    for index in range(len(frames)):
        at, header_end = frames[index].start, frames[index].comment
        while at < header_end:
            name, values = _item_name(text, at), line_end(text, at) + 1
            end = _next_item(text, values, header_end)
            for item in range(len(_ITEM_CODES)):
                if name == _ITEM_CODES[item]:
                    place = places[item, index]
                    place[0], place[1], place[2] = at, values, end
            at = end


@entry
def place_by_id(ids: np.ndarray, offsets: np.ndarray, order: np.ndarray) -> int:
    """Where each frame's ids count from 1, they give the atoms' `order` with no sorting."""
    rises, counts = True, True
    for frame in range(len(offsets) - 1):
        own, places = ids[offsets[frame] : offsets[frame + 1]], order[offsets[frame] :]
        for atom in range(len(own)):
            places[atom] = -1
        for atom in range(len(own)):
            rises &= atom == 0 or own[atom] >= own[atom - 1]
            if 1 <= own[atom] <= len(own) and places[int(own[atom]) - 1] < 0:
                places[int(own[atom]) - 1] = offsets[frame] + atom
            else:
                counts = False
    if rises:
        return IN_ORDER
    return PLACED if counts else NEEDS_SORTING
