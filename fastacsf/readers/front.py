"""`read` and `iread`: checked structures from any files, in batches of an even size."""

import logging
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from ..data.ragged import joined, spans
from ..data.structures import Structures
from ..errors import InputError, StructureError
from .cells import CellLike
from .finding import Inputs, find_sources
from .items import Item
from .options import Frames, Keep, Options, Types
from .streams import check_types_apply, read_input

logger = logging.getLogger("fastacsf")

BATCH_ATOMS = 1 << 17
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


def _gathered(batches: list[Structures]) -> Structures:
    """Joins batches and empties their list as it goes, so that memory never holds them twice."""
    if len(batches) <= 1:
        return Structures.concatenate(batches)
    offsets = joined([batch.offsets for batch in batches])
    atom, structure = offsets[-1], len(offsets) - 1

    def room(arrays: dict[str, np.ndarray], rows: int) -> dict[str, np.ndarray]:
        return {name: np.empty((rows, *a.shape[1:]), a.dtype) for name, a in arrays.items()}

    def fields(batch: Structures) -> list[dict[str, np.ndarray]]:
        per_atom = {"numbers": batch.numbers, "positions": batch.positions}
        per_structure = {"cells": batch.cells, "pbc": batch.pbc, "given_ids": batch.ids}
        return [per_atom, batch.atom_properties, per_structure, batch.properties]

    ends, template = [atom, atom, structure, structure], batches[-1][[]]
    wholes = [room(arrays, rows) for arrays, rows in zip(fields(template), ends, strict=True)]
    while batches:  # from the last, which lies where the allocator can give memory back
        batch = batches.pop()
        counts = [len(batch.numbers), len(batch.numbers), len(batch), len(batch)]
        ends = [end - count for end, count in zip(ends, counts, strict=True)]
        for whole, arrays, start in zip(wholes, fields(batch), ends, strict=True):
            for name, values in arrays.items():
                whole[name][start : start + len(values)] = values
    labels = {"atom_properties": wholes[1], "properties": wholes[3]}
    return template.replace(offsets=offsets, **wholes[0], **wholes[2], **labels)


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

    Args:
        inputs: A path, or several.
        keep: The names of the labels to carry along.
        length_unit: The unit of files that do not state theirs, and of the numbers in `cell`.
        types: The element of each atom name or type id.
        cell: For files that state none: 3, 6 or 9 numbers, or a file with a cell for each frame.
            "none" makes every structure a molecule, and "crystal" expands a PDB's space group.
        frames: A slice of the frames of each file, or its text.
        missing: What a kept label gives where a structure lacks it: "error" or "nan".
        skip_bad: Go on past a bad structure. True logs a warning for it, and a function is
            called with its error.
        batch_atoms: The most atoms in a batch, unless one structure has more.
    """
    options = Options.of(keep, length_unit, types, cell=cell, frames=frames, missing=missing)
    if batch_atoms < 1:
        raise InputError(f"batch_atoms must be at least 1, not {batch_atoms}")
    sources = find_sources(inputs)
    check_types_apply(sources, options)
    return rebatched(_good(checked(read_input(sources, options)), skip_bad), batch_atoms)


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
    return _gathered(list(batches))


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
