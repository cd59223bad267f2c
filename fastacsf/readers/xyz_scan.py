"""The kernels of the XYZ reader. They find and convert; `xyz_frames` words their faults."""

import math

import numpy as np

from ..runtime.jit import Record, entry, jit
from ..runtime.masks import lowest_bit
from ..runtime.text import (
    NEWLINE,
    SPACE,
    byte_at,
    bytes_above,
    bytes_equal,
    is_digit,
    line_end,
    packed_word,
    parse_number,
    parse_word,
    skip_blanks,
    word_end,
)

MAX_ATOMS = 500_000_000

# Faults
NOT_A_COUNT, IMPOSSIBLE_COUNT, CUT_SHORT, EXTRA_LINE, FEW_COLUMNS, BAD_NAME, BAD_NUMBER = range(
    1, 8
)

# What a column of the atom lines is for. Other values are a column of the labels, or of x, y, z.
IGNORED, NAME = -1, -2
FIRST_LABEL = 3

NUMERIC = 0x100
"""Marks an entry of the name table that is a bare number, and so may be a type id."""

FRAME = np.dtype(
    [
        (name, "i8")
        for name in (
            *("file", "start", "comment", "first_atom", "atoms_end", "end", "atoms"),
            *("fault", "fault_at", "numeric_names"),
        )
    ],
    align=True,
)

_HASH, _EQUALS, _COLON, _COMMA, _BACKSLASH, _PLUS, _MINUS, _POINT, _A = b"#=:,\\+-.A"
_QUOTES, _OPENING, _CLOSING = tuple(b"\"'"), tuple(b"[{"), tuple(b"]}")
_BYTE_ORDER_MARK, _GDB = (int.from_bytes(word, "little") for word in (b"\xef\xbb\xbf", b"gdb"))
_WORDS = {"t": 1, "true": 1, "f": 0, "false": 0, "nan": math.nan, "none": math.nan, "inf": math.inf}
_WORD_CODES = np.array([int.from_bytes(word.encode(), "little") for word in _WORDS])
_WORD_VALUES = np.array(list(_WORDS.values()))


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
    """The start of the next line that is neither blank nor a # comment."""
    while at < end:
        first = byte_at(text, _line_start(text, at))
        if first != NEWLINE and first != _HASH:
            break
        at = line_end(text, at) + 1
    return at


@jit
def _next_count_line(text: np.ndarray, at: int, end: int, most: int) -> int:
    while at < end and most and _count_on(text, _line_start(text, at)) < 0:
        at, most = line_end(text, at) + 1, most - 1
    return at


@jit
def _delimit(text: np.ndarray, at: int, end: int, frame: Record) -> None:
    """Find the lines of the frame whose count line is at `at`."""
    count = _count_on(text, _line_start(text, at))
    frame.start, frame.atoms, frame.fault, frame.fault_at = at, max(count, 0), 0, at
    frame.comment = at = line_end(text, at) + 1
    if count < 0 or count > MAX_ATOMS:
        frame.fault = NOT_A_COUNT if count < 0 else IMPOSSIBLE_COUNT
    else:
        frame.first_atom = at = line_end(text, at) + 1 if at < end else at
        while count and at < end:
            if not _A <= byte_at(text, at) < 128:  # a line that starts with a letter is an atom's
                word = _line_start(text, at)
                if byte_at(text, word) == NEWLINE or _count_on(text, word) >= 0:
                    break
            at, count = line_end(text, at) + 1, count - 1
        frame.atoms_end = at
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


@jit
def _token(text: np.ndarray, at: int, is_key: bool) -> tuple[int, int, int]:
    """The start and end of a key or value without its quotes, and the position after it."""
    first, end = byte_at(text, at), at + 1
    if first in _QUOTES:
        while byte_at(text, end) != first and byte_at(text, end) != NEWLINE:
            end += 1 + (byte_at(text, end) == _BACKSLASH and byte_at(text, end + 1) != NEWLINE)
        if byte_at(text, end) == first:
            return at + 1, end, end + 1
    elif first in _OPENING and not is_key:
        depth = 1
        while depth and byte_at(text, end) != NEWLINE:
            byte = byte_at(text, end)
            depth, end = depth + (byte in _OPENING) - (byte in _CLOSING), end + 1
        if not depth:
            return at, word_end(text, end), word_end(text, end)
    end = word_end(text, at)
    if is_key:
        end = min(end, at + lowest_bit(bytes_equal(text, at, _EQUALS)))
    return at, end, end


@jit
def _numbers_end(text: np.ndarray, at: int) -> int:
    """The end of the run of numbers at `at`, which is `at` itself if there is none."""
    end = at
    while True:
        after = parse_number(text, skip_blanks(text, end))[1]
        if after < 0 or (byte_at(text, after) > SPACE and byte_at(text, after) != _COMMA):
            return end
        end = after


@jit
def _next_pair(text: np.ndarray, at: int) -> tuple[int, int, int, int, int, bool]:
    """The spans of a key and its value, the next key's position, and whether `=` joins them.

    Without `=`, the value is the numbers that follow, as in xtb's `energy: -1.6` and ORCA's
    `E -76.3`. If none follow, it is −1.
    """
    key, key_end, at = _token(text, at, True)
    at = skip_blanks(text, at)
    if byte_at(text, at) != _EQUALS:
        end = _numbers_end(text, at)
        key_end -= key_end > key and byte_at(text, key_end - 1) == _COLON
        return (
            (key, key_end, at, end, skip_blanks(text, end), False)
            if end > at
            else (key, key_end, -1, -1, at, False)
        )
    start = skip_blanks(text, at + 1)
    if start > at + 1 and byte_at(text, _token(text, start, True)[2]) == _EQUALS:
        return key, key_end, start, start, start, True  # an empty value, and then the next key
    value, value_end, at = _token(text, start, False)
    return key, key_end, value, value_end, skip_blanks(text, at), True


@entry
def list_keys(text: np.ndarray, at: int, spans: np.ndarray) -> int:
    """The spans of the keys that have a value in one comment line. Returns how many."""
    found, at = 0, skip_blanks(text, at)
    while byte_at(text, at) != NEWLINE and found < len(spans):
        spans[found, 0], spans[found, 1], value, _, at, _ = _next_pair(text, at)
        found += value >= 0
    return found


@jit
def _spells(text: np.ndarray, start: int, end: int, word: np.ndarray, case_bit: int) -> bool:
    if end - start >= len(word) or word[end - start] or (end > start and not word[end - start - 1]):
        return False
    same = 0
    while start + same < end and byte_at(text, start + same) | case_bit == word[same]:
        same += 1
    return start + same == end


@entry
def find_values(
    text: np.ndarray, frames: np.ndarray, keys: np.ndarray, reserved: int, spans: np.ndarray
) -> None:
    """Set `spans[key, frame]` to each key's value. An absent key stays 0, and a flag gives −1.

    The first `reserved` keys match in any case, but only as `key=value`.
    """
    for index in range(len(frames)):
        frame = frames[index]
        at, has_flags = skip_blanks(text, frame.comment), False
        while not frame.fault and byte_at(text, at) != NEWLINE:
            key, key_end, value, value_end, at, assigned = _next_pair(text, at)
            has_flags |= assigned
            for k in range(0 if assigned else reserved, len(keys)):
                if _spells(text, key, key_end, keys[k], SPACE * (k < reserved)):
                    spans[k, index, 0], spans[k, index, 1] = value, value_end
        for k in range(len(keys) if has_flags else reserved, len(keys)):
            if spans[k, index, 0] < 0:  # in free text, a word is only a word
                spans[k, index, 0], spans[k, index, 1] = 0, 0


@entry
def mark_changes(text: np.ndarray, spans: np.ndarray, changed: np.ndarray) -> None:
    """Flag each span whose bytes differ from those of the one before."""
    for index in range(1, len(spans)):
        start, before = spans[index, 0], spans[index - 1, 0]
        length = spans[index, 1] - start
        differs = length != spans[index - 1, 1] - before
        for i in range(0 if differs else length):
            differs |= byte_at(text, start + i) != byte_at(text, before + i)
        changed[index] = differs


@jit
def _separates(byte: int) -> bool:
    return byte <= SPACE or byte == _COMMA or byte in _OPENING or byte in _CLOSING


@jit
def _word_value(text: np.ndarray, at: int, limit: int) -> tuple[float, int]:
    """Like `parse_number`, for the words that a label may hold instead: T, false, NaN, -inf."""
    negative = byte_at(text, at) == _MINUS
    start = end = at + (negative or byte_at(text, at) == _PLUS)
    while end < limit and not _separates(byte_at(text, end)):
        end += 1
    code = packed_word(text, start, end) | (
        0x2020202020202020 >> 8 * (8 - min(max(end - start, 1), 8))
    )
    for word in range(len(_WORD_CODES)):
        if code == _WORD_CODES[word]:
            return -_WORD_VALUES[word] if negative else _WORD_VALUES[word], end
    return math.nan, -1


@entry
def parse_values(
    text: np.ndarray, spans: np.ndarray, values: np.ndarray, counts: np.ndarray
) -> None:
    """Read each span as a list of numbers. `counts` says how many there are, or −1 for text."""
    for index in range(len(spans)):
        at, end, count = spans[index, 0], spans[index, 1], 0
        while at < end:
            if _separates(byte_at(text, at)):
                at += 1
                continue
            after = min(word_end(text, at), end)
            value, valid = parse_word(
                text, at, at + lowest_bit(bytes_equal(text, at, _POINT)), after
            )
            if not valid:
                value, after = parse_number(text, at)
            if after < 0:
                value, after = _word_value(text, at, end)
            if after < 0 or (after < end and not _separates(byte_at(text, after))):
                count = -1
                break
            if count < values.shape[1]:
                values[index, count] = value
            at, count = after, count + 1
        counts[index] = count


@jit
def _look_up(code: int, short_names: np.ndarray, long_names: np.ndarray) -> int:
    if 0 <= code < len(short_names):
        return short_names[code]
    for index in range(len(long_names)):
        if long_names[index, 0] == code:
            return long_names[index, 1]
    return -1


@jit
def _words_from(text: np.ndarray, at: int) -> tuple[int, int, int]:
    """A window from `at` on: a bit wherever a word of the line starts or ends, and at points."""
    newlines = bytes_equal(text, at, NEWLINE)
    words = bytes_above(text, at, SPACE) & ((newlines & -newlines) - 1)
    return at, words ^ (words << 1), bytes_equal(text, at, _POINT)


@entry
def parse_atoms(
    text: np.ndarray,
    frames: np.ndarray,
    roles: np.ndarray,
    names: tuple[np.ndarray, np.ndarray],
    out: tuple[np.ndarray, np.ndarray, np.ndarray],
) -> None:
    """Read the atom lines of frames that share their columns into (numbers, positions, labels)."""
    numbers, positions, labels = out
    row = np.uint64(0)
    for index in range(len(frames)):
        frame = frames[index]
        at, fault, numeric = frame.first_atom, 0, 0
        for _ in range(frame.atoms):
            window, edges, points = _words_from(text, at)
            for role in roles:
                if edges & (edges - 1):  # the next word lies whole inside the window
                    start, edges = window + lowest_bit(edges), edges & (edges - 1)
                    at, edges = window + lowest_bit(edges), edges & (edges - 1)
                    point = start + lowest_bit(points >> (start - window))
                else:
                    start = skip_blanks(text, at)
                    at, point = (
                        word_end(text, start),
                        start + lowest_bit(bytes_equal(text, start, _POINT)),
                    )
                    window, edges, points = _words_from(text, at)
                problem = 0
                if role >= 0:
                    value, valid = parse_word(text, start, point, at)
                    if role < FIRST_LABEL:
                        positions[row, np.uint64(role)] = value
                    else:
                        if not valid:
                            value, end = _word_value(text, start, at)
                            valid = end == at
                        labels[row, np.uint64(role - FIRST_LABEL)] = value
                    problem = 0 if valid else BAD_NUMBER
                elif role == NAME:
                    number = _look_up(packed_word(text, start, at), names[0], names[1])
                    numbers[row], problem = number & ~NUMERIC, BAD_NAME * (number < 0)
                    # Bit n stands for the number n. Bit 0 stands for any symbol or large number.
                    numeric |= 1 << (number - NUMERIC if NUMERIC <= number < NUMERIC + 62 else 0)
                if (problem or start == at) and not fault:
                    fault, frame.fault_at = FEW_COLUMNS if start == at else problem, start
            at = line_end(text, window) + 1
            row += np.uint64(1)
        frame.fault, frame.numeric_names = fault, numeric
