"""For readers that work a structure at a time."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import islice
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from ..data.structures import TEXT, Structures, as_label
from ..errors import InputError
from .ambiguity import NeedsOptionError
from .items import Item, bad
from .labels import conformed, from_text, is_always_text
from .options import Options
from .source import Source


class Frame(NamedTuple):
    """One structure in ångström, with all labels that it offers."""

    numbers: ArrayLike
    positions: ArrayLike
    cell: ArrayLike = np.zeros((3, 3))
    pbc: ArrayLike = (False, False, False)
    properties: Mapping[str, ArrayLike] = {}
    atom_properties: Mapping[str, ArrayLike] = {}


Build: TypeAlias = Callable[[], Frame]
"""Converts one frame, or raises an `InputError`. It is not called for a frame that is left out."""

Reader: TypeAlias = Callable[[Source, Options, range], Iterator[Item]]
"""Gives the frames of a source that have these numbers, each as part of a batch or as an error."""


def _structure_label(name: str, value: ArrayLike, options: Options) -> np.ndarray | None:
    if isinstance(value, str):
        if not value.strip() and not is_always_text(name):
            return None
        value = from_text(name, value, options)
    values = as_label(name, [value], 1)  # type: ignore[arg-type]
    if values.size == 1:
        return values.reshape(1)
    return values if values.size else None


def _batch_of(name: str, frame: Frame, options: Options) -> Structures:
    numbers = np.array(frame.numbers, np.int64)
    per_structure, per_atom = {}, {}
    for label in options.keep:
        if label in frame.atom_properties:
            per_atom[label] = as_label(label, frame.atom_properties[label], len(numbers))
        elif label in frame.properties:
            values = _structure_label(label, frame.properties[label], options)
            if values is not None:
                per_structure[label] = values
    batch = Structures.unchecked(
        numbers,
        np.array(frame.positions, float, order="C").reshape(len(numbers), 3),
        np.array([0, len(numbers)]),
        np.array([frame.cell], float),
        np.array([frame.pbc], bool),
        np.array([name], TEXT),
        per_structure,
        per_atom,
    )
    return conformed(batch, [*frame.properties, *frame.atom_properties], options)


def item_of(name: str, build: Build, options: Options) -> Item:
    """The frame as a batch of one with its kept labels, or what is wrong with it."""
    try:
        return _batch_of(name, build(), options)
    except NeedsOptionError as error:
        raise NeedsOptionError(f"{name}: {error}") from None
    except InputError as error:
        return bad(name, error)


def refusal(reason: str) -> Build:
    def refuse() -> Frame:
        raise InputError(reason)

    return refuse


def framewise(builds_of: Callable[[Source, Options], Iterable[Build]]) -> Reader:
    """Makes a `Reader` of a function that gives a `Build` for each frame of a source."""

    def read(source: Source, options: Options, wanted: range) -> Iterator[Item]:
        builds = enumerate(builds_of(source, options))
        for index, build in islice(builds, wanted.start, wanted.stop, wanted.step):
            yield item_of(f"{source.name}:{index}", build, options)

    return read
