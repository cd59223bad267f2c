"""`read` and `iread`: checked structures from any files, in batches of an even size."""

import logging
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from ..data.ragged import offsets_from, spans
from ..data.structures import Structures
from ..errors import InputError, StructureError
from .cells import CellLike
from .finding import Inputs, find_sources
from .items import Item
from .options import Frames, Keep, Options, Types
from .streams import check_types_apply, read_input

logger = logging.getLogger("fastacsf")

BATCH_ATOMS = 1 << 17
_GEOMETRY = ("numbers", "positions", "sizes", "cells", "pbc", "ids")
Check: TypeAlias = Callable[[Structures], object]
SkipBad: TypeAlias = bool | Callable[[StructureError], object]


def _sift(batch: Structures, check: Check) -> Iterator[Item]:
    """Split a batch, in order, into the runs that pass a check and the errors between them."""
    waiting: list[Item] = [batch]
    while waiting:
        item = waiting.pop()
        if isinstance(item, Structures):
            if not len(item):
                continue
            try:
                check(item)
            except StructureError as error:
                # Halving what is left keeps a batch with many faults from costing their square.
                middle = (error.index + 1 + len(item)) // 2
                waiting += [
                    item[middle:],
                    item[error.index + 1 : middle],
                    error,
                    item[: error.index],
                ]
                continue
        yield item


def _joined(items: Iterable[Item]) -> Iterator[Item]:
    """Join runs of small batches, so that they are checked together."""
    waiting: list[Structures] = []
    atoms = 0
    for item in items:
        if waiting and (not isinstance(item, Structures) or atoms >= BATCH_ATOMS // 8):
            yield Structures.concatenate(waiting)
            waiting, atoms = [], 0
        if not isinstance(item, Structures):
            yield item
        elif len(item):
            waiting.append(item)
            atoms += len(item.numbers) + len(item)
    if waiting:
        yield Structures.concatenate(waiting)


def checked(items: Iterable[Item], check: Check = Structures.check) -> Iterator[Item]:
    """Batches that pass the check, and an error for each other structure."""
    for item in _joined(items):
        if isinstance(item, Structures):
            yield from _sift(item, check)
        else:
            yield item


def _good(items: Iterable[Item], skip_bad: SkipBad) -> Iterator[Structures]:
    for item in items:
        if isinstance(item, Structures):
            yield item
        elif callable(skip_bad):
            skip_bad(item)
        elif skip_bad:
            logger.warning("skipped %s", item)
        else:
            raise item


def rebatched(batches: Iterable[Structures], atoms: int) -> Iterator[Structures]:
    """Batches of at most so many atoms, or of one larger structure."""
    for batch in batches:
        yield from (batch[span] for span in spans(batch.offsets, atoms))


def _extend(wholes: dict[str, np.ndarray], arrays: dict[str, np.ndarray]) -> None:
    for name, values in arrays.items():
        whole = wholes.setdefault(name, np.empty((0, *values.shape[1:]), values.dtype))
        start = len(whole)
        whole.resize((start + len(values), *values.shape[1:]), refcheck=False)
        whole[start:] = values


def gathered(batches: Iterable[Structures]) -> Structures:
    """Like `concatenate`, but the arrays grow in place, so that memory never holds them twice."""
    geometry: dict[str, np.ndarray] = {}
    per_structure: dict[str, np.ndarray] = {}
    per_atom: dict[str, np.ndarray] = {}
    for batch in batches:
        _extend(geometry, {name: getattr(batch, name) for name in _GEOMETRY})
        _extend(per_structure, batch.properties)
        _extend(per_atom, batch.atom_properties)
    if not geometry:
        return Structures.concatenate([])
    numbers, positions, sizes, *others = geometry.values()
    offsets = offsets_from(sizes)
    return Structures.unchecked(numbers, positions, offsets, *others, per_structure, per_atom)


def good_batches(
    inputs: Inputs, options: Options, skip_bad: SkipBad, check: Check = Structures.check
) -> Iterator[Structures]:
    sources = find_sources(inputs)
    check_types_apply(sources, options)
    return _good(checked(read_input(sources, options), check), skip_bad)


def iread(
    inputs: Inputs,
    keep: Keep = (),
    length_unit: str | None = None,
    types: Types | None = None,
    *,
    cell: CellLike | None = None,
    frames: Frames | None = None,
    missing: str = "error",
    skip_bad: SkipBad = False,
    batch_atoms: int = BATCH_ATOMS,
) -> Iterator[Structures]:
    """Stream batches of structures from files, folders and archives, in bounded memory.

    Parameters
    ----------
    inputs
        A path, or several.
    keep
        The names of the labels to carry along.
    length_unit
        The unit of files that do not state theirs, and of the numbers in `cell`.
    types
        The element of each atom name or type id.
    cell
        For files that state none: 3, 6 or 9 numbers, or a file with a cell for each frame. "none"
        makes every structure a molecule, and "crystal" expands a PDB's space group.
    frames
        A slice of the frames of each file, or its text.
    missing
        What a kept label gives where a structure lacks it: "error" or "nan".
    skip_bad
        Go on past a bad structure. True logs a warning for it, and a function is called with its
        error.
    batch_atoms
        The most atoms in a batch, unless one structure has more.
    """
    options = Options.of(keep, length_unit, types, cell=cell, frames=frames, missing=missing)
    if batch_atoms < 1:
        raise InputError(f"batch_atoms must be at least 1, not {batch_atoms}")
    return rebatched(good_batches(inputs, options, skip_bad), batch_atoms)


def read(
    inputs: Inputs,
    keep: Keep = (),
    length_unit: str | None = None,
    types: Types | None = None,
    *,
    cell: CellLike | None = None,
    frames: Frames | None = None,
    missing: str = "error",
    skip_bad: SkipBad = False,
) -> Structures:
    """All structures of the inputs as one batch. The arguments are those of `iread`."""
    batches = iread(
        inputs,
        keep,
        length_unit,
        types,
        cell=cell,
        frames=frames,
        missing=missing,
        skip_bad=skip_bad,
    )
    return gathered(batches)


def labels_in(
    inputs: Inputs,
    length_unit: str | None = None,
    types: Types | None = None,
    *,
    cell: CellLike | None = None,
    frames: Frames | None = None,
    missing: str = "error",
    skip_bad: SkipBad = True,
) -> tuple[str, ...]:
    """The labels that the first readable structure offers. The arguments are those of `iread`."""
    sources = find_sources(inputs)
    if not all(source.rereadable for source in sources):
        return ("(not listed for a pipe)",)
    options = Options.of((), length_unit, types, cell=cell, frames=frames, missing=missing)
    offers: list[Iterable[str]] = []
    for item in read_input(sources, replace(options, on_labels=offers.append)):
        if offers:
            return tuple(dict.fromkeys(offers[0]))
        if isinstance(item, StructureError) and not skip_bad:
            raise item
    raise InputError("the input holds no readable structure")
