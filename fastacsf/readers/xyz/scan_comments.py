"""The kernels that find the `key=value` pairs of XYZ comment lines, and convert the values."""

import math

import numpy as np

from ...runtime.jit import entry, jit
from ...simd.masks import lowest_bit
from ..scanning.decimals import next_point, parse_number, parse_word
from ..scanning.text import NEWLINE, SPACE, byte_at, bytes_equal, packed_word, skip_blanks, word_end

_EQUALS, _COLON, _COMMA, _BACKSLASH, _PLUS, _MINUS = b"=:,\\+-"
_LOWER_CASE = 0x2020202020202020
_QUOTES, _OPENING, _CLOSING = tuple(b"\"'"), tuple(b"[{"), tuple(b"]}")
_WORDS = {"t": 1, "true": 1, "f": 0, "false": 0, "nan": math.nan, "none": math.nan, "inf": math.inf}
_WORD_CODES = np.array([int.from_bytes(word.encode(), "little") for word in _WORDS])
_WORD_VALUES = np.array(list(_WORDS.values()))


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
        if end == at:
            return key, key_end, -1, -1, at, False
        return key, key_end, at, end, skip_blanks(text, end), False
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
def word_value(text: np.ndarray, at: int, limit: int) -> tuple[float, int]:
    """Like `parse_number`, for the words that a label may hold instead: T, false, NaN, -inf."""
    negative = byte_at(text, at) == _MINUS
    start = end = at + (negative or byte_at(text, at) == _PLUS)
    while end < limit and not _separates(byte_at(text, end)):
        end += 1
    code = packed_word(text, start, end) | _LOWER_CASE >> 8 * (8 - min(max(end - start, 1), 8))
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
            value, valid = parse_word(text, at, next_point(text, at), after)
            if not valid:
                value, after = parse_number(text, at)
            if after < 0:
                value, after = word_value(text, at, end)
            if after < 0 or (after < end and not _separates(byte_at(text, after))):
                count = -1
                break
            if count < values.shape[1]:
                values[index, count] = value
            at, count = after, count + 1
        counts[index] = count
