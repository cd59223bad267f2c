"""The loops that compare spans of a text, and convert them to lists of numbers."""

import math

import numpy as np

from ...runtime.jit import entry, jit
from .decimals import POINT, is_digit, next_point, parse_number, parse_word
from .text import SPACE, byte_at, packed_word, word_end

OPENING, CLOSING = tuple(b"[{"), tuple(b"]}")

_COMMA, _PLUS, _MINUS, _D = b",+-d"
_EXACT_WHOLE = 2.0**53
_LOWER_CASE = 0x2020202020202020
_WORDS = {"t": 1, "true": 1, "f": 0, "false": 0, "nan": math.nan, "none": math.nan, "inf": math.inf}
_WORD_CODES = np.array([int.from_bytes(word.encode(), "little") for word in _WORDS])
_WORD_VALUES = np.array(list(_WORDS.values()))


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
    return byte <= SPACE or byte == _COMMA or byte in OPENING or byte in CLOSING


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


@jit
def _is_text_after_all(text: np.ndarray, at: int, end: int, value: float) -> bool:
    """True for 2d3, since Fortran would print a point, and for more digits than a float holds."""
    has_d, is_whole = False, True
    for place in range(at + 1, end):
        byte = byte_at(text, place)
        if byte == POINT:
            return False
        has_d, is_whole = has_d or byte | SPACE == _D, is_whole and is_digit(byte)
    return byte_at(text, at) != POINT and (has_d or (is_whole and abs(value) >= _EXACT_WHOLE))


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
            elif _is_text_after_all(text, at, after, value):
                after = -1
            if after < 0 or (after < end and not _separates(byte_at(text, after))):
                count = -1
                break
            if count < values.shape[1]:
                values[index, count] = value
            at, count = after, count + 1
        counts[index] = count
