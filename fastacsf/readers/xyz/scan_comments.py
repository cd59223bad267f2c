"""The loops that find the `key=value` pairs of XYZ comment lines."""

import numpy as np

from ...runtime.jit import entry, jit
from ...simd.masks import lowest_bit
from ..scanning.decimals import is_digit, parse_number
from ..scanning.text import NEWLINE, SPACE, byte_at, bytes_equal, skip_blanks, word_end
from ..scanning.values import CLOSING, OPENING, word_value

_EQUALS, _COLON, _COMMA, _BACKSLASH, _BRACE, _STAR, _MINUS, _A, _Z = b"=:,\\{*-az"
_QUOTES = tuple(b"\"'")

# A comment with a key that starts like one of these may state a cell or a unit in its own way.
_TELLING = (
    *("cell", "cellpar", "unitcell", "box", "lattice", "gamma", "i"),
    *("unit", "units", "length", "bohr", "bohrs", "coordina", "coords", "position"),
)
_TELLING_CODES = np.array([int.from_bytes(word.encode(), "little") for word in _TELLING])
_TELLING_INITIALS = sum({1 << (ord(word[0]) & 31) for word in _TELLING})  # a bit for each letter
_CODE_LETTERS = 8  # as many as fit in an integer


@jit
def _token(text: np.ndarray, at: int, is_key: bool) -> tuple[int, int, int]:
    """The start and end of a key or value without its quotes, and the position after it."""
    first, end = byte_at(text, at), at + 1
    if first in _QUOTES:
        while byte_at(text, end) != first and byte_at(text, end) != NEWLINE:
            end += 1 + (byte_at(text, end) == _BACKSLASH and byte_at(text, end + 1) != NEWLINE)
        if byte_at(text, end) == first:
            return at + 1, end, end + 1
    elif first in OPENING and not is_key:
        depth = 1
        while depth and byte_at(text, end) != NEWLINE:
            byte = byte_at(text, end)
            depth, end = depth + (byte in OPENING) - (byte in CLOSING), end + 1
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
def _is_failed_number(text: np.ndarray, at: int) -> bool:
    """Whether a word stands where a number was meant: nan, ******** or -76.3eV."""
    if byte_at(text, _token(text, at, True)[2]) == _EQUALS:
        return False
    first = byte_at(text, at)
    if first == _STAR or is_digit(byte_at(text, at + (first == _MINUS))):
        return True
    value, end = word_value(text, at, word_end(text, at))
    return end >= 0 and not np.isfinite(value)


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
        has_colon = key_end > key and byte_at(text, key_end - 1) == _COLON
        key_end -= has_colon
        if end == at and _is_failed_number(text, at):
            end = word_end(text, at)
        elif end == at and has_colon:  # the word is its value, but it may also be the next key
            return key, key_end, at, word_end(text, at), at, False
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


@jit
def _is_telling(text: np.ndarray, key: int, key_end: int) -> bool:
    """Whether its first letters are a telling word, or it has i-PI's braces."""
    if key + lowest_bit(bytes_equal(text, key, _BRACE)) < key_end:
        return True
    start = key + (not _A <= byte_at(text, key) | SPACE <= _Z)  # as in (bohr)
    if not _TELLING_INITIALS >> (byte_at(text, start) & 31) & 1:
        return False
    code, length = 0, 0
    while length < _CODE_LETTERS and _A <= byte_at(text, start + length) | SPACE <= _Z:
        code, length = code | (byte_at(text, start + length) | SPACE) << 8 * length, length + 1
    found = False
    for index in range(len(_TELLING_CODES)):
        found |= code == _TELLING_CODES[index]
    return found


@entry
def find_values(
    text: np.ndarray,
    frames: np.ndarray,
    keys: np.ndarray,
    reserved: int,
    spans: np.ndarray,
    telling: np.ndarray,
) -> None:
    """Set `spans[key, frame]` to each key's value. An absent key stays 0, and a flag gives −1.

    The first `reserved` keys match in any case, but only as `key=value`. `telling` is set for
    the frames whose other keys may state a cell or a unit.
    """
    for index in range(len(frames)):
        frame = frames[index]
        at, has_flags = skip_blanks(text, frame.comment), False
        while not frame.fault and byte_at(text, at) != NEWLINE:
            key, key_end, value, value_end, at, assigned = _next_pair(text, at)
            has_flags, is_reserved = has_flags | assigned, False
            for k in range(0 if assigned else reserved, len(keys)):
                if _spells(text, key, key_end, keys[k], SPACE * (k < reserved)):
                    spans[k, index, 0], spans[k, index, 1] = value, value_end
                    is_reserved |= k < reserved
            if not is_reserved and _is_telling(text, key, key_end):
                telling[index] = True
        for k in range(len(keys) if has_flags else reserved, len(keys)):
            if spans[k, index, 0] < 0:  # in free text, a word is only a word
                spans[k, index, 0], spans[k, index, 1] = 0, 0
