"""The loop that finds the frames of an XYZ text."""

import numpy as np

from ...runtime.jit import Record, entry, jit
from ..scanning.decimals import is_digit
from ..scanning.records import CUT_SHORT, EXTRA_LINE, IMPOSSIBLE_COUNT, MAX_ATOMS, NOT_A_FRAME
from ..scanning.text import NEWLINE, byte_at, line_end, packed_word, skip_blanks, word_end

_HASH, _GREATER, _A, _T = b"#>AT"
_BYTE_ORDER_MARK, _GDB, _TV, _TV_IN_CAPITALS, _VEC = (
    int.from_bytes(word, "little") for word in (b"\xef\xbb\xbf", b"gdb", b"Tv", b"TV", b"VEC")
)


@jit
def _line_start(text: np.ndarray, at: int) -> int:
    """The first word of a line. Joining files leaves byte-order marks in the middle too."""
    return skip_blanks(text, at + 3 * (packed_word(text, at, at + 3) == _BYTE_ORDER_MARK))


@jit
def _count_on(text: np.ndarray, at: int) -> int:
    """The number on a line that holds nothing else, or −1."""
    count, digit = 0, at
    while is_digit(byte_at(text, digit)):
        count = min(count * 10 + (byte_at(text, digit) & 0xF), MAX_ATOMS + 1)
        digit += 1
    return count if digit > at and byte_at(text, skip_blanks(text, digit)) == NEWLINE else -1


@jit
def _next_content(text: np.ndarray, at: int, end: int) -> int:
    """The start of the next line that is not blank, a # comment or ORCA's > between frames."""
    while at < end:
        first = byte_at(text, _line_start(text, at))
        if first not in (NEWLINE, _HASH, _GREATER):
            break
        at = line_end(text, at) + 1
    return at


@jit
def _next_count_line(text: np.ndarray, at: int, end: int, most: int) -> int:
    while at < end and most and _count_on(text, _line_start(text, at)) < 0:
        at, most = line_end(text, at) + 1, most - 1
    return at


@jit
def _is_vector(text: np.ndarray, word: int) -> bool:
    """Whether a line gives a cell vector: Gaussian's Tv, or VEC1 to VEC3."""
    if byte_at(text, word) < _T:
        return False
    name = packed_word(text, word, word_end(text, word))
    return name in (_TV, _TV_IN_CAPITALS) or packed_word(text, word, word + 3) == _VEC


@jit
def _delimit(text: np.ndarray, at: int, end: int, frame: Record) -> None:
    """Find the lines of the frame whose count line is at `at`."""
    count = _count_on(text, _line_start(text, at))
    frame.start, frame.atoms, frame.fault, frame.fault_at = at, max(count, 0), 0, at
    frame.vectors = 0
    frame.comment = at = line_end(text, at) + 1
    if count < 0 or count > MAX_ATOMS:
        frame.fault = NOT_A_FRAME if count < 0 else IMPOSSIBLE_COUNT
    else:
        frame.first_atom = at = line_end(text, at) + 1 if at < end else at
        while count and at < end:
            if (
                not _A <= byte_at(text, at) < _T
            ):  # a line that starts with one of these is an atom's
                word = _line_start(text, at)
                if byte_at(text, word) == NEWLINE or _count_on(text, word) >= 0:
                    break
                if _is_vector(text, word):
                    break
            at, count = line_end(text, at) + 1, count - 1
        frame.atoms_end, vectors = at, 0
        while vectors < 3 and at < end and _is_vector(text, _line_start(text, at)):
            at, vectors, frame.vectors = line_end(text, at) + 1, vectors + 1, frame.atoms_end
        if count == vectors:  # some programs count the vectors as atoms
            frame.atoms, count = frame.atoms - vectors, 0
        if count:
            frame.fault, frame.fault_at = CUT_SHORT, at
        else:
            if packed_word(text, frame.comment, word_end(text, frame.comment)) == _GDB:
                at = _next_count_line(text, at, end, 3)  # QM9: frequencies, SMILES and InChI
            at = _next_content(text, at, end)
            if at < end and _count_on(text, _line_start(text, at)) < 0:
                frame.fault, frame.fault_at = EXTRA_LINE, at
    frame.end = _next_count_line(text, at, end, -1) if frame.fault else at


@entry
def find_frames(text: np.ndarray, file_ends: np.ndarray, at: int, frames: np.ndarray) -> int:
    """Delimit frames from `at` on, until the text or `frames` is used up. Returns how many."""
    found = 0
    for file in range(len(file_ends)):
        at = _next_content(text, at, file_ends[file])
        while found < len(frames) and at < file_ends[file]:
            frame = frames[found]
            frame.file = file
            _delimit(text, at, file_ends[file], frame)
            at, found = frame.end, found + 1
    return found
