"""Tables of numbers and words as lines of text. Every number reads back with the same bits."""

import math
from collections.abc import Sequence
from fractions import Fraction
from functools import cache
from itertools import chain, pairwise
from typing import NamedTuple

import numpy as np

from ..data.ragged import offsets_from
from ..runtime.jit import entry, jit

_LOWEST_EXPONENT = -1073  # of `frexp`
_SHORT_DECIMALS, _SHORT_SCALE, _SHORT_LIMIT = 10, 1e10, 1e5  # fifteen digits, which are exact
_LONGEST_NUMBER = 32
_SPLITTER = 2.0**27 + 1
_ZERO, _PLUS, _MINUS, _POINT, _E = b"0+-.e"
_NAN, _INF = (np.frombuffer(word, np.uint8) for word in (b"nan", b"inf"))
_TENS = np.array([10**k for k in range(19)], np.int64)
_PAIRS = np.array([list(f"{n:02}".encode()) for n in range(100)], np.uint8)


@cache
def _scales() -> np.ndarray:
    """For each binary exponent e: a power k, and 2^e × 10^k as the sum of two floats.

    That product lies from 2e16 to 2e17, so it makes 17 or 18 digits of a mantissa.
    """
    rows = []
    for exponent in range(_LOWEST_EXPONENT, 1025):
        power = 16 - math.floor((exponent - 1) * math.log10(2))
        exact = Fraction(2) ** exponent * Fraction(10) ** power
        rows.append((power, float(exact), float(exact - Fraction(float(exact)))))
    return np.array(rows)


@jit
def _halves(value: float) -> tuple[float, float]:
    """Two floats of 26 bits, whose products are exact (Dekker, Numer. Math. 18, 224, 1971)."""
    spread = _SPLITTER * value
    high = spread - (spread - value)
    return high, value - high


@jit
def _decimal(value: float, scales: np.ndarray) -> tuple[int, int]:
    """Digits and a power of ten. A number that was read with few decimals gets those back."""
    whole = np.rint(value * _SHORT_SCALE)
    if value < _SHORT_LIMIT and whole / _SHORT_SCALE == value:
        return int(whole), -_SHORT_DECIMALS
    mantissa, exponent = math.frexp(value)
    row = exponent - _LOWEST_EXPONENT
    product = mantissa * scales[row, 1]
    (a, b), (c, d) = _halves(mantissa), _halves(scales[row, 1])
    rest = a * c - product + a * d + b * c + b * d + mantissa * scales[row, 2]
    return int(product) + int(np.rint(rest)), -int(scales[row, 0])


@jit
def _put_bytes(out: np.ndarray, at: int, source: np.ndarray, start: int, stop: int) -> int:
    for index in range(stop - start):
        out[np.uint64(at + index)] = source[np.uint64(start + index)]
    return at + stop - start


@jit
def _put_digits(out: np.ndarray, at: int, whole: int, count: int) -> int:
    """Exactly `count` digits, two at a time from the right."""
    rest, end = np.uint64(whole), at + count
    while end - at >= 2:
        rest, pair, end = rest // np.uint64(100), rest % np.uint64(100), end - 2
        out[np.uint64(end)], out[np.uint64(end + 1)] = _PAIRS[pair, 0], _PAIRS[pair, 1]
    if end > at:
        out[np.uint64(at)] = _PAIRS[rest, 1]
    return at + count


@jit
def _digits_in(whole: int) -> int:
    count = 1
    while count < len(_TENS) and whole >= _TENS[count]:
        count += 1
    return count


@jit
def _put_exponent(out: np.ndarray, at: int, exponent: int) -> int:
    if exponent == 0:
        return at
    out[at], out[at + 1] = _E, _MINUS if exponent < 0 else _PLUS
    return _put_digits(out, at + 2, abs(exponent), _digits_in(abs(exponent)))


@jit
def _put_number(out: np.ndarray, at: int, value: float, scales: np.ndarray) -> int:
    if math.isnan(value):
        return _put_bytes(out, at, _NAN, 0, len(_NAN))
    if math.copysign(1.0, value) < 0:
        out[at], at = _MINUS, at + 1
    if math.isinf(value):
        return _put_bytes(out, at, _INF, 0, len(_INF))
    digits, power = _decimal(abs(value), scales)
    decimals = -power
    if not 0 < decimals < len(_TENS):  # then it takes an exponent
        decimals = _digits_in(digits) - 1
    before, after = divmod(digits, _TENS[decimals])
    at = _put_digits(out, at, before, _digits_in(before))
    out[at] = _POINT
    at = _put_digits(out, at + 1, after, decimals)
    while out[at - 1] == _ZERO and out[at - 2] != _POINT:
        at -= 1
    return _put_exponent(out, at, power + decimals)


@entry
def _put_lines(
    table: np.ndarray,
    is_word: np.ndarray,
    pool: np.ndarray,
    cuts: np.ndarray,
    scales: np.ndarray,
    out: np.ndarray,
    ends: np.ndarray,
) -> None:
    """The pool's piece c goes before column c, and the next after the last. Then come the words."""
    at, width = 0, table.shape[1]
    for row in range(len(table)):
        for column in range(width):
            at = _put_bytes(out, at, pool, cuts[column], cuts[column + 1])
            if is_word[column]:
                piece = int(table[row, column])
                at = _put_bytes(out, at, pool, cuts[piece], cuts[piece + 1])
            else:
                at = _put_number(out, at, table[row, column], scales)
        at = _put_bytes(out, at, pool, cuts[width], cuts[width + 1])
        ends[row + 1] = at


class Words(NamedTuple):
    """A column that takes each row's text from a list."""

    choices: Sequence[str]
    chosen: np.ndarray

    @classmethod
    def each(cls, texts: Sequence[str]) -> "Words":
        return cls(texts, np.arange(len(texts)))


class Lines(NamedTuple):
    """Row i has the bytes `text[ends[i] : ends[i + 1]]`."""

    text: memoryview
    ends: np.ndarray


def spelt(template: Sequence[str | np.ndarray | Words]) -> Lines:
    """A line for each row of the arrays and `Words`, with the strings between them as they are."""
    between, word_columns = [""], {}
    columns: list[np.ndarray] = []
    for field in template:
        if isinstance(field, str):
            between[-1] += field
        elif isinstance(field, Words):
            word_columns[len(columns)] = field
            columns.append(field.chosen)
            between.append("")
        else:
            numbers = field.reshape(len(field), math.prod(field.shape[1:]))
            columns += list(numbers.T)
            between += [*[" "] * (numbers.shape[1] - 1), ""]
    table = np.column_stack(columns).astype(float, order="C")
    pieces = [text.encode() for text in between]
    size = len(table) * (sum(map(len, pieces)) + _LONGEST_NUMBER * len(columns))
    is_word = np.zeros(len(columns), bool)
    for column, words in word_columns.items():
        encoded = [word.encode() for word in words.choices]
        size += int(np.array(list(map(len, encoded)), np.int64)[words.chosen].sum())
        table[:, column] += len(pieces)
        is_word[column] = True
        pieces += encoded
    pool, cuts = np.frombuffer(b"".join(pieces), np.uint8), offsets_from(list(map(len, pieces)))
    out, ends = np.empty(size, np.uint8), np.zeros(len(table) + 1, np.int64)
    _put_lines(table, is_word, pool, cuts, _scales(), out, ends)
    return Lines(out.data, ends)


def interleaved(*each: Lines) -> bytes:
    """The first row of each, then the second of each, and so on."""
    rows = [
        [lines.text[start:end] for start, end in pairwise(lines.ends.tolist())] for lines in each
    ]
    return b"".join(chain.from_iterable(zip(*rows, strict=True)))
