"""Streams structures through the descriptor into sealed files.

One thread reads, the caller's computes on all cores, one writes, and one syncs finished files.
"""

import logging
from collections.abc import Iterable, Iterator
from itertools import cycle
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..data.structures import Structures
from ..errors import StructureError
from ..readers.front import checked, rebatched
from ..readers.items import Item
from ..store.fields import Arrays
from ..store.file import Attributes
from ..store.writer import Compressor, Writer
from .overlap import Behind, read_ahead
from .progress import Progress
from .recipe import Recipe
from .summary import Summary, nothing_left

logger = logging.getLogger("fastacsf")

_WRITES_BEHIND = 4
_WARNINGS = 10


class Output(NamedTuple):
    path: Path
    overwrite: bool
    attributes: Attributes
    items: Iterable[Item]


def good_items(items: Iterable[Item], recipe: Recipe, threads: int) -> Iterator[Item]:
    """Checked batches, and between them the errors of the structures that are to be skipped."""

    def check(batch: Structures) -> None:
        batch.check()
        if recipe.skip_bad:  # a fault must show before any of its batch is written
            recipe.walk(batch, threads).count_neighbors()

    for item in checked(items, check):
        if isinstance(item, StructureError) and not recipe.skip_bad:
            raise item
        yield item


def _events(
    outputs: Iterable[Output], recipe: Recipe, atoms: int, threads: int
) -> Iterator[Output | Item | None]:
    """For each output: itself, then its batches and skipped structures, then None."""
    for output in outputs:
        yield output
        for item in good_items(output.items, recipe, threads):
            yield from rebatched([item], atoms) if isinstance(item, Structures) else [item]
        yield None


class _Sink:
    """The writing thread's side: one file after another."""

    def __init__(self, recipe: Recipe, threads: int, sealing: Behind) -> None:
        self._header, self._attributes = recipe.header(), recipe.attributes()
        self._sealing = sealing
        self._compressor = Compressor(threads) if recipe.compress else None
        self.unsealed: list[Writer] = []

    def begin(self, output: Output) -> None:
        self._writer = Writer(output.path, output.overwrite, self._compressor)
        self.unsealed.append(self._writer)
        for arrays in self._header:
            self._writer.append(arrays)

    def append(self, arrays: Arrays) -> None:
        self._writer.append(arrays)

    def end(self, attributes: Attributes) -> None:
        self._writer.close({**self._attributes, **attributes})
        self._sealing.call(self._seal, self._writer)

    def _seal(self, writer: Writer) -> None:
        writer.draft.seal()
        self.unsealed.remove(writer)


def stream(outputs: Iterable[Output], recipe: Recipe, threads: int, progress: Progress) -> Summary:
    atoms = recipe.batch_atoms(threads)
    # A buffer comes round again only after its write has left the queue.
    dense_rows = 0 if recipe.computes_sparse else atoms
    shape = _WRITES_BEHIND + 1, dense_rows, recipe.acsf.n_features
    buffers = cycle(np.empty(shape, recipe.acsf.dtype))

    def spare_rows(count: int) -> np.ndarray | None:
        return next(buffers)[:count] if count <= atoms else None

    total, current, sealing = Summary(), Summary(), Behind(2)
    sink = _Sink(recipe, threads, sealing)
    try:
        with (
            sealing,
            Behind(_WRITES_BEHIND) as writing,
            read_ahead(_events(outputs, recipe, atoms, threads), 4) as events,
        ):
            for event in events:
                if isinstance(event, Output):
                    output, current = event, Summary(parts=1)
                    writing.call(sink.begin, output)
                elif isinstance(event, Structures):
                    for arrays in recipe.compute(event, threads, current, spare_rows):
                        writing.call(sink.append, arrays)
                    elements = frozenset(np.flatnonzero(np.bincount(event.numbers)).tolist())
                    current += Summary(len(event), len(event.numbers), elements=elements)
                    progress.advance(len(event.numbers))
                elif isinstance(event, StructureError):
                    if total.skipped + current.skipped < _WARNINGS:
                        logger.warning("skipped %s", event)
                    record = {"skipped/ids": event.name, "skipped/reasons": event.reason}
                    writing.call(sink.append, {k: np.array([v], "T") for k, v in record.items()})
                    current.skipped += 1
                else:
                    is_whole_job = "part" not in output.attributes
                    if is_whole_job and current.skipped and not current.structures:
                        raise nothing_left(current)
                    counts = {"count": current.structures, "skipped": current.skipped}
                    writing.call(sink.end, {**output.attributes, **counts})
                    total += current
    finally:
        for writer in sink.unsealed:
            writer.abandon()
    return total
