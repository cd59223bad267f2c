"""Index arithmetic for flat arrays that `offsets` cut into one piece per structure."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..errors import InputError


def offsets_from(counts: ArrayLike) -> np.ndarray:
    return np.concatenate([[0], np.cumsum(counts, dtype=np.int64)])


def checked_offsets(offsets: ArrayLike, rows: int) -> np.ndarray:
    cuts = np.array(offsets)
    if cuts.ndim != 1 or cuts.dtype.kind not in "iu" or not len(cuts):
        raise InputError("offsets must be a one-dimensional array of integers")
    if cuts[0] != 0 or cuts[-1] != rows or (cuts[1:] < cuts[:-1]).any():
        raise InputError(f"offsets must rise from 0 to the number of atoms, {rows}")
    return cuts.astype(np.int64, copy=False)


def owner_of(offsets: np.ndarray, rows: Any) -> Any:
    """The piece that each row lies in."""
    return np.searchsorted(offsets, rows, side="right") - 1


def checked_index(index: Any, length: int) -> int:
    if not -length <= index < length:
        raise IndexError(f"structure {index} is out of range: there are {length}")
    return int(index) % length


def selection(index: Any, length: int) -> slice | np.ndarray:
    """An index, slice, mask or list as a plain slice if possible, else as an index array."""
    if isinstance(index, int | np.integer):
        first = checked_index(index, length)
        return slice(first, first + 1)
    if isinstance(index, slice):
        chosen = range(length)[index]
        plain = slice(chosen.start, max(chosen.start, chosen.stop))
        return plain if chosen.step == 1 else np.array(chosen, np.int64)
    wanted = np.atleast_1d(index)
    if wanted.dtype == bool and wanted.shape == (length,):
        return np.flatnonzero(wanted)
    if wanted.ndim != 1 or (wanted.size and wanted.dtype.kind not in "iu"):
        raise IndexError("select structures with a slice, a mask over all of them, or integers")
    if not wanted.size:
        return slice(0, 0)
    checked_index(wanted.min(), length), checked_index(wanted.max(), length)
    return wanted.astype(np.int64) % length


def runs(chosen: slice | np.ndarray) -> list[tuple[int, int]]:
    """A `selection` as the start and stop of each run of consecutive indices."""
    if isinstance(chosen, slice) or not len(chosen):
        return [(getattr(chosen, "start", 0), getattr(chosen, "stop", 0))]
    pieces = np.split(chosen, np.flatnonzero(np.diff(chosen) != 1) + 1)
    return [(piece[0], piece[-1] + 1) for piece in pieces]


def rows_of(offsets: np.ndarray, chosen: slice | np.ndarray) -> tuple[Any, np.ndarray]:
    """The rows of a `selection` of pieces, and the offsets that cut those rows."""
    if isinstance(chosen, slice):
        cuts = offsets[chosen.start : chosen.stop + 1]
        return slice(cuts[0], cuts[-1]), cuts - cuts[0]
    counts = offsets[chosen + 1] - offsets[chosen]
    cuts = offsets_from(counts)
    return np.arange(cuts[-1]) + np.repeat(offsets[chosen] - cuts[:-1], counts), cuts


def spans(offsets: np.ndarray, rows: int, start: int = 0, stop: int | None = None) -> list[slice]:
    """Cut the pieces into consecutive slices of at most `rows` rows, or of one larger piece."""
    stop = len(offsets) - 1 if stop is None else stop
    result = []
    while start < stop:
        end = min(stop, max(start + 1, int(owner_of(offsets, offsets[start] + rows))))
        result.append(slice(start, end))
        start = end
    return result
