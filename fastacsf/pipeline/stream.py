"""Streams structures through the descriptor into sealed files.

One thread reads, one writes, and one syncs finished files. Between them, the job's threads compute
either one batch together or a batch each.
"""

import logging
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import cycle
from pathlib import Path
from typing import NamedTuple, TypeAlias

import numpy as np

from ..data.structures import Structures
from ..errors import StructureError
from ..readers.front import checked
from ..readers.items import Item
from ..store.fields import Arrays
from ..store.file import Attributes
from ..store.writer import Compressor, Writer
from .overlap import Behind, in_order, read_ahead
from .progress import Progress
from .recipe import Recipe
from .summary import Summary, nothing_left

logger = logging.getLogger("fastacsf")

_READS_AHEAD, _QUEUED, _WRITES_BEHIND = 8, 3, 4  # events
_WARNINGS = 10


class Output(NamedTuple):
    path: Path
    overwrite: bool
    attributes: Attributes
    items: Iterable[Item]


class _Computed(NamedTuple):
    pieces: Iterable[Arrays]
    summary: Summary  # complete once the pieces have been taken


_Read: TypeAlias = Output | Item | None
_Ready: TypeAlias = Output | _Computed | StructureError | None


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


def _events(outputs: Iterable[Output], recipe: Recipe, threads: int) -> Iterator[_Read]:
    """For each output: itself, then its batches and skipped structures, then None."""
    for output in outputs:
        yield output
        for item in good_items(output.items, recipe, threads):
            yield from recipe.batches(item, threads) if isinstance(item, Structures) else [item]
        yield None


def _computing(
    events: Iterable[_Read], recipe: Recipe, threads: int, pool: ThreadPoolExecutor
) -> Iterator[_Ready | Future[_Ready]]:
    """The events, with each batch either given to the pool or left for the caller to iterate."""
    atoms, seen = recipe.batch_atoms(threads), 0
    # A buffer comes round again only after its write has left the queue.
    shape = _WRITES_BEHIND + 1, 0 if recipe.computes_sparse else atoms, recipe.acsf.n_features
    buffers = cycle(np.empty(shape, recipe.acsf.dtype))

    def spare_rows(count: int) -> np.ndarray | None:
        return next(buffers)[:count] if count <= atoms else None

    def together(batch: Structures, threads: int) -> _Computed:
        elements = frozenset(np.flatnonzero(np.bincount(batch.numbers)).tolist())
        summary = Summary(len(batch), len(batch.numbers), elements=elements)
        return _Computed(recipe.compute(batch, threads, summary, spare_rows), summary)

    def alone(batch: Structures) -> _Ready:
        pieces, summary = together(batch, 1)
        return _Computed(list(pieces), summary)

    # With a batch each, threads share the steps around the loop too. That takes results which
    # are small enough to hold, and a job that is long enough to keep them all busy.
    may_split = threads > 1 and recipe.computes_sparse and not recipe.derivatives
    for event in events:
        if not isinstance(event, Structures):
            yield event
            continue
        seen += len(event.numbers)
        is_split = may_split and len(event.numbers) <= atoms and seen > threads * atoms
        yield pool.submit(alone, event) if is_split else together(event, threads)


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
        writer.draft.seal(keep_cached=False)
        self.unsealed.remove(writer)


def stream(outputs: Iterable[Output], recipe: Recipe, threads: int, progress: Progress) -> Summary:
    total, current, sealing = Summary(), Summary(), Behind(2)
    sink = _Sink(recipe, threads, sealing)
    try:
        with (
            sealing,
            Behind(_WRITES_BEHIND) as writing,
            read_ahead(_events(outputs, recipe, threads), _READS_AHEAD) as events,
            ThreadPoolExecutor(threads) as pool,
        ):
            for event in in_order(_computing(events, recipe, threads, pool), threads + _QUEUED):
                if isinstance(event, Output):
                    output, current = event, Summary(parts=1)
                    writing.call(sink.begin, output)
                elif isinstance(event, _Computed):
                    for arrays in event.pieces:
                        writing.call(sink.append, arrays)
                    current += event.summary
                    progress.advance(event.summary.atoms)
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
