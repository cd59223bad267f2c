"""What every reader gives: a stream of batches, with an error in place of each bad structure."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from ..data.structures import TEXT, Structures, as_label
from ..errors import InputError, StructureError
from .options import NeedsOptionError, Options

_PER_ATOM_WORDS = ("force", "gradient", "charges", "mbis", "hirshfeld")
_PER_STRUCTURE_WORDS = ("dipole", "quadrupole", "stress", "virial", "cell", "indices", "energ")


class MissingLabelError(StructureError):
    present: tuple[str, ...] = ()


Item: TypeAlias = Structures | StructureError
"""Readers give batches, and in their place in the order, an error for each bad structure."""


def is_per_atom(name: str, shape: tuple[int, ...], atoms: int) -> bool:
    """For formats that do not say. With three atoms, only its name tells a dipole from charges."""
    name = name.lower()
    of_atoms = any(word in name for word in _PER_ATOM_WORDS)
    of_structure = name == "e" or any(word in name for word in _PER_STRUCTURE_WORDS)
    return shape[:1] == (atoms,) and (of_atoms or not of_structure)


def bad(name: str, reason: object) -> StructureError:
    return StructureError(0, name, str(reason))


def missing_label(name: str, label: str, present: Iterable[str]) -> MissingLabelError:
    labels = tuple(dict.fromkeys(present))
    error = MissingLabelError(0, name, f"no label {label!r}; it has: {', '.join(labels) or 'none'}")
    error.present = labels
    return error


def numbered(prefix: Any, indices: np.ndarray) -> np.ndarray:
    """The ids `prefix + index`, for one prefix or one each."""
    return np.strings.add(np.asarray(prefix, TEXT), indices.astype(TEXT))


@contextmanager
def library_errors(name: str) -> Iterator[None]:
    """Decompressors and other people's parsers raise all kinds of things on a damaged file."""
    try:
        yield
    except (InputError, ImportError, MemoryError):
        raise
    except Exception as error:
        cause = f"{type(error).__name__}: {error}".removesuffix(": ")
        raise bad(name, f"the file is cut short, damaged or of another format ({cause})") from error


class Frame(NamedTuple):
    """One structure, from a reader that works a structure at a time."""

    numbers: Any
    positions: Any
    cell: Any = np.zeros((3, 3))
    pbc: Any = (False, False, False)
    properties: Mapping[str, Any] = {}
    atom_properties: Mapping[str, Any] = {}


def item_of(name: str, build: Callable[[], Frame], options: Options) -> Item:
    """The frame as a batch of one with its kept labels, or what is wrong with it."""
    try:
        frame = build()
        per_structure, per_atom = {}, {}
        for label in options.keep:
            if label in frame.atom_properties:
                per_atom[label] = as_label(label, frame.atom_properties[label], len(frame.numbers))
            elif label in frame.properties:
                per_structure[label] = as_label(label, [_plain(frame.properties[label])], 1)
            else:
                return missing_label(name, label, [*frame.properties, *frame.atom_properties])
    except NeedsOptionError as error:
        raise NeedsOptionError(f"{name}: {error}") from None
    except InputError as error:
        return bad(name, error)
    return Structures.unchecked(
        np.array(frame.numbers, np.int64),
        np.array(frame.positions, float, order="C").reshape(-1, 3),
        np.array([0, len(frame.numbers)]),
        np.array([frame.cell], float),
        np.array([frame.pbc], bool),
        np.array([name], TEXT),
        per_structure,
        per_atom,
    )


def _plain(value: Any) -> Any:
    """A lone number as such, also if it comes as text or in a list of one."""
    try:
        return float(np.reshape(value, ()))
    except (TypeError, ValueError):
        return value
