"""The loop that converts the atom lines of frames."""

from collections.abc import Mapping
from typing import TypeAlias

import numpy as np

from ...runtime.jit import entry, jit
from ...simd.masks import lowest_bit
from .decimals import POINT, is_digit, next_point, parse_word
from .records import BAD_NAME, BAD_NUMBER, FEW_COLUMNS
from .text import (
    NEWLINE,
    SPACE,
    byte_at,
    bytes_above,
    bytes_equal,
    line_end,
    packed_word,
    skip_blanks,
    word_end,
)
from .values import word_value

# What a column of the atom lines is for. Other values are a column of the labels, or of x, y, z.
IGNORED, NAME = -1, -2
FIRST_LABEL = 3

NUMERIC = 0x100
"""Marks an entry of the name table that is a bare number, and so may be a type id."""


NameTables: TypeAlias = tuple[np.ndarray, np.ndarray]
"""Atomic numbers by packed name: indexed directly up to two bytes, and listed beyond."""


def name_tables(numbers: Mapping[str, int]) -> NameTables:
    short, long = np.full(1 << 16, -1, np.int16), []
    for name, number in numbers.items():
        code = int.from_bytes(name.encode(), "little")
        if code < len(short):
            short[code] = number
        elif len(name.encode()) < 8:
            long.append((code, number))
    return short, np.array(long, np.int64).reshape(-1, 2)


@jit
def _look_up(code: int, short_names: np.ndarray, long_names: np.ndarray) -> int:
    if 0 <= code < len(short_names):
        return short_names[code]
    for index in range(len(long_names)):
        if long_names[index, 0] == code:
            return long_names[index, 1]
    return -1


@jit
def _element(text: np.ndarray, start: int, end: int, names: NameTables) -> int:
    """The entry for a name, or else for that name without the serial number at its end."""
    number = _look_up(packed_word(text, start, end), names[0], names[1])
    if number < 0:
        while end > start and is_digit(byte_at(text, end - 1)):
            end -= 1
        number = _look_up(packed_word(text, start, end), names[0], names[1])
    return number


@jit
def _words_from(text: np.ndarray, at: int) -> tuple[int, int, int]:
    """A window from `at` on: a bit wherever a word of the line starts or ends, and at points."""
    newlines = bytes_equal(text, at, NEWLINE)
    words = bytes_above(text, at, SPACE) & ((newlines & -newlines) - 1)
    return at, words ^ (words << 1), bytes_equal(text, at, POINT)


@entry
def parse_atoms(
    text: np.ndarray,
    frames: np.ndarray,
    roles: np.ndarray,
    names: NameTables,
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
                    at, point = word_end(text, start), next_point(text, start)
                    window, edges, points = _words_from(text, at)
                problem = 0
                if role >= 0:
                    value, valid = parse_word(text, start, point, at)
                    if role < FIRST_LABEL:
                        positions[row, np.uint64(role)] = value
                    else:
                        if not valid:
                            value, end = word_value(text, start, at)
                            valid = end == at
                        labels[row, np.uint64(role - FIRST_LABEL)] = value
                    problem = 0 if valid else BAD_NUMBER
                elif role == NAME:
                    number = _element(text, start, at, names)
                    numbers[row], problem = number & ~NUMERIC, BAD_NAME if number < 0 else 0
                    # Bit n stands for the number n. Bit 0 stands for any symbol or large number.
                    numeric |= 1 << (number - NUMERIC if NUMERIC <= number < NUMERIC + 62 else 0)
                if (problem or start == at) and not fault:
                    fault, frame.fault_at = FEW_COLUMNS if start == at else problem, start
            at = line_end(text, window) + 1
            row += np.uint64(1)
        frame.fault, frame.numeric_names = fault, numeric
