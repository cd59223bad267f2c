"""What every reader gives: a stream of batches, with an error in place of each bad structure."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from ..data.structures import TEXT, Structures
from ..errors import InputError, StructureError

Item: TypeAlias = Structures | StructureError


def length_of(item: Item) -> int:
    """How many frames an item stands for."""
    return len(item) if isinstance(item, Structures) else 1


def bad(name: str, reason: object) -> StructureError:
    return StructureError(0, name, str(reason))


def numbered(prefix: ArrayLike, indices: ArrayLike) -> np.ndarray:
    """The ids `prefix + index`, for one prefix or one each."""
    return np.strings.add(np.asarray(prefix, TEXT), np.asarray(indices).astype(TEXT))


def as_slice(frames: range) -> slice:
    return slice(frames.start, frames.stop, frames.step)


def between(frames: range, start: int, stop: int) -> range:
    """Those of the frames that lie from `start` up to `stop`."""
    first, end = (len(range(frames.start, limit, frames.step)) for limit in (start, stop))
    return frames[first:end]


@contextmanager
def library_errors(name: str) -> Iterator[None]:
    """Decompressors and other people's parsers raise all kinds of things on a damaged file."""
    try:
        yield
    except (InputError, ImportError, MemoryError):
        raise
    except (PermissionError, FileNotFoundError) as error:
        raise bad(name, error) from error
    except Exception as error:
        cause = f"{type(error).__name__}: {error}".removesuffix(": ")
        raise bad(name, f"the file is cut short, damaged or of another format ({cause})") from error
