"""Index arithmetic for flat arrays that `offsets` cut into one piece per structure."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from ..errors import InputError
from ..runtime.jit import entry
from ..runtime.scratch import frozen

Index: TypeAlias = slice | ArrayLike
"""How a user picks pieces: an integer, a slice, a mask or a list of integers."""

Selection: TypeAlias = slice | np.ndarray
"""A checked `Index`: a slice with both ends and no step, or indices from 0."""


def offsets_from(counts: ArrayLike) -> np.ndarray:
    return np.concatenate([[0], np.cumsum(counts, dtype=np.int64)])


def joined(each: Sequence[np.ndarray]) -> np.ndarray:
    """The offsets of several arrays, once those lie end to end."""
    return offsets_from(np.concatenate([np.diff(offsets) for offsets in each]))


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


def checked_index(index: int | np.integer, length: int) -> int:
    if not -length <= index < length:
        raise IndexError(f"structure {index} is out of range: there are {length}")
    return int(index) % length


def selection(index: Index, length: int) -> Selection:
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
    for extreme in (wanted.min(), wanted.max()):
        checked_index(extreme, length)
    return wanted.astype(np.int64) % length


def indices(chosen: Selection) -> np.ndarray:
    return np.arange(chosen.start, chosen.stop) if isinstance(chosen, slice) else chosen


def places(offsets: np.ndarray) -> np.ndarray:
    """Each row's index within its own piece."""
    return np.arange(offsets[-1]) - np.repeat(offsets[:-1], np.diff(offsets))


def runs(chosen: Selection) -> list[tuple[int, int]]:
    """A `selection` as the start and stop of each run of consecutive indices."""
    if isinstance(chosen, slice):
        return [(chosen.start, chosen.stop)]
    if not len(chosen):
        return [(0, 0)]
    breaks = np.diff(chosen) != 1
    starts, lasts = chosen[np.append(True, breaks)], chosen[np.append(breaks, True)]
    return list(zip(starts.tolist(), (lasts + 1).tolist(), strict=True))


def rows_of(offsets: np.ndarray, chosen: Selection) -> tuple[Selection, np.ndarray]:
    """The rows of a `selection` of pieces, and the offsets that cut those rows."""
    if isinstance(chosen, slice):
        cuts = offsets[chosen.start : chosen.stop + 1]
        return slice(cuts[0], cuts[-1]), cuts - cuts[0]
    counts = offsets[chosen + 1] - offsets[chosen]
    cuts = offsets_from(counts)
    return np.arange(cuts[-1]) + np.repeat(offsets[chosen] - cuts[:-1], counts), cuts


@entry
def _copy_pieces(source: np.ndarray, starts: np.ndarray, cuts: np.ndarray, out: np.ndarray) -> None:
    for piece in range(len(starts)):
        target, rest = out[cuts[piece] : cuts[piece + 1]], source[starts[piece] :]
        for at in range(len(target)):
            target[at] = rest[at]


def take(flat: np.ndarray, offsets: np.ndarray, chosen: Selection) -> tuple[np.ndarray, np.ndarray]:
    """Like indexing numbers by `rows_of`, but with no index for each of them."""
    if isinstance(chosen, slice):
        span, cuts = rows_of(offsets, chosen)
        return flat[span], cuts
    cuts = offsets_from(offsets[chosen + 1] - offsets[chosen])
    out, size = np.empty(cuts[-1], flat.dtype), flat.itemsize
    source = frozen(flat, flat.dtype).view(np.uint8)
    _copy_pieces(source, offsets[chosen] * size, cuts * size, out.view(np.uint8))
    return out, cuts


def spans(offsets: np.ndarray, rows: int, start: int = 0, stop: int | None = None) -> list[slice]:
    """Cut the pieces into consecutive slices of at most `rows` rows, or of one larger piece."""
    stop = len(offsets) - 1 if stop is None else stop
    result = []
    while start < stop:
        end = min(stop, max(start + 1, int(owner_of(offsets, offsets[start] + rows))))
        result.append(slice(start, end))
        start = end
    return result
