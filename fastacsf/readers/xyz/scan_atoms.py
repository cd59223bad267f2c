"""The kernel that converts the atom lines of XYZ frames."""

import numpy as np

from ...runtime.jit import entry, jit
from ...simd.masks import lowest_bit
from ..scanning.decimals import POINT, next_point, parse_word
from ..scanning.text import (
    NEWLINE,
    SPACE,
    bytes_above,
    bytes_equal,
    line_end,
    packed_word,
    skip_blanks,
    word_end,
)
from .scan_comments import word_value
from .scan_frames import BAD_NAME, BAD_NUMBER, FEW_COLUMNS

# What a column of the atom lines is for. Other values are a column of the labels, or of x, y, z.
IGNORED, NAME = -1, -2
FIRST_LABEL = 3

NUMERIC = 0x100
"""Marks an entry of the name table that is a bare number, and so may be a type id."""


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
    return at, words ^ (words << 1), bytes_equal(text, at, POINT)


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
                    number = _look_up(packed_word(text, start, at), names[0], names[1])
                    numbers[row], problem = number & ~NUMERIC, BAD_NAME * (number < 0)
                    # Bit n stands for the number n. Bit 0 stands for any symbol or large number.
                    numeric |= 1 << (number - NUMERIC if NUMERIC <= number < NUMERIC + 62 else 0)
                if (problem or start == at) and not fault:
                    fault, frame.fault_at = FEW_COLUMNS if start == at else problem, start
            at = line_end(text, window) + 1
            row += np.uint64(1)
        frame.fault, frame.numeric_names = fault, numeric
