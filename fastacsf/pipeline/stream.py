"""Streams structures through the descriptor into sealed files.

One thread reads, the caller's computes on all cores, one writes, and one syncs finished files.
"""

import logging
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import cycle
from typing import Any, NamedTuple

import numpy as np

from ..data.structures import Structures
from ..errors import InputError, StructureError
from ..readers.front import checked, rebatched
from ..readers.items import Item
from ..store.sealing import Draft
from ..store.writer import Compressor, Writer
from .overlap import Behind, read_ahead
from .progress import Progress
from .recipe import Recipe

logger = logging.getLogger("fastacsf")

_WRITES_BEHIND = 4
_BATCH_BYTES, _MOST_BATCH_ATOMS = 1 << 24, 1 << 17
_WARNINGS = 10


@dataclass
class Summary:
    """What one call did. `parts` counts the files that it wrote."""

    structures: int = 0
    atoms: int = 0
    skipped: int = 0
    parts: int = 0

    def __add__(self, other: "Summary") -> "Summary":
        return Summary(**{name: value + getattr(other, name) for name, value in vars(self).items()})


def nothing_left(summary: Summary) -> InputError:
    return InputError(f"all {summary.skipped:,} structures were skipped as bad")


class Output(NamedTuple):
    draft: Draft
    attributes: dict[str, Any]
    items: Iterable[Item]


def _events(outputs: Iterable[Output], recipe: Recipe, atoms: int, threads: int) -> Iterator[Any]:
    """For each output: itself, then its batches and skipped structures, then None."""

    def check(batch: Structures) -> None:
        batch.check()
        if recipe.skip_bad:  # a fault must show before any of its batch is written
            recipe.acsf.engine.walk(batch, None, threads).count_neighbors()

    for output in outputs:
        yield output
        for item in checked(output.items, check):
            if isinstance(item, Structures):
                yield from rebatched([item], atoms)
            elif recipe.skip_bad:
                yield item
            else:
                raise item
        yield None


class _Sink:
    """The writing thread's side: one file after another."""

    def __init__(self, recipe: Recipe, threads: int, sealing: Behind) -> None:
        self._header, self._attributes = recipe.header(), recipe.attributes()
        self._sealing = sealing
        self._compressor = Compressor(threads) if recipe.compress else None
        self.unsealed: list[Writer] = []

    def begin(self, draft: Draft) -> None:
        self._writer = Writer(draft, self._compressor)
        self.unsealed.append(self._writer)
        self._writer.append(self._header)

    def append(self, arrays: dict[str, np.ndarray]) -> None:
        self._writer.append(arrays)

    def end(self, attributes: dict[str, Any]) -> None:
        self._writer.close(self._attributes | attributes)
        self._sealing.call(self._seal, self._writer)

    def _seal(self, writer: Writer) -> None:
        writer.draft.seal()
        self.unsealed.remove(writer)


def stream(outputs: Iterable[Output], recipe: Recipe, threads: int, progress: Progress) -> Summary:
    batch_bytes = _BATCH_BYTES * min(max(threads // 8, 1), 6)
    atoms = min(max(batch_bytes // recipe.row_bytes, 1), _MOST_BATCH_ATOMS)
    # A buffer comes round again only after its write has left the queue.
    buffers = 1 if recipe.pool else _WRITES_BEHIND + 1
    space = cycle(np.empty((buffers, atoms, recipe.acsf.n_features), recipe.acsf.dtype))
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
                    writing.call(sink.begin, output.draft)
                elif isinstance(event, Structures):
                    for arrays in recipe.compute(event, space, threads):
                        writing.call(sink.append, arrays)
                    current += Summary(len(event), len(event.numbers))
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
                    writing.call(sink.end, output.attributes | counts)
                    total += current
    finally:
        for writer in sink.unsealed:
            writer.abandon()
    return total
