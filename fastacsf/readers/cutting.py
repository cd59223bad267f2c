"""How files are cut into parts that can be read apart."""

import math
from collections.abc import Iterable, Iterator
from itertools import chain, pairwise
from typing import NamedTuple

from ..data.structures import Structures
from ..errors import InputError
from .formats import XYZ, format_of
from .items import Item, between, length_of
from .scanning.scanner import Scanner
from .source import Source

_BYTES_PER_ATOM, _COMPRESSION_RATIO = 50, 3  # typical of text formats
_SAMPLE_BYTES = 1 << 18


class Part(NamedTuple):
    """Whole sources from `first` to `last`, or a range of one source.

    By its `unit`, a range counts:
    "structures", which can be reached directly;
    "bytes", and holds the frames that begin in them;
    "frames": also bytes, but they begin with the frame whose number in the file is `frame`;
    "items", of a stream that can only be read from its start.
    """

    first: int
    last: int
    atoms: int  # an estimate
    unit: str = "sources"
    start: int = 0
    stop: int = 0
    frame: int = 0

    @property
    def continues(self) -> bool:
        """Whether it numbers its frames from the middle of a file."""
        return self.unit == "bytes" and self.start > 0


class Cursor:
    """Takes ranges out of a stream that can only be read forwards."""

    def __init__(self, items: Iterator[Item]) -> None:
        self._items, self.position = items, 0

    def take(self, start: int, stop: int) -> Iterator[Item]:
        while self.position < stop and (item := next(self._items, None)) is not None:
            first, self.position = self.position, self.position + length_of(item)
            if isinstance(item, Structures):
                if self.position > stop:
                    self._items, self.position = chain([item[stop - first :]], self._items), stop
                yield item[max(start - first, 0) : stop - first]
            elif first >= start:
                yield item


def scanner_of(source: Source) -> Scanner | None:
    """For a file that can be read from any byte on."""
    return None if source.compression else format_of(source).scanner


def estimated_atoms(source: Source) -> int:
    chosen = format_of(source)
    if chosen is XYZ and source.size > _SAMPLE_BYTES and not source.compression:
        with source.open() as stream:
            return source.size * stream.read(_SAMPLE_BYTES).count(b"\n") // _SAMPLE_BYTES
    if chosen.count_atoms and source.rereadable:
        try:
            return chosen.count_atoms(source)
        except InputError:
            return 0  # reading it will report the fault
    return source.size * (_COMPRESSION_RATIO if source.compression else 1) // _BYTES_PER_ATOM


def even_parts(index: int, unit: str, places: range, atoms: int, part_atoms: int) -> list[Part]:
    """Cuts a source between `places`, which are its bytes, its chosen structures or its items."""
    count = max(1, min(math.ceil(atoms / part_atoms), len(places)))
    cuts = (places.start + places.step * (len(places) * i // count) for i in range(count + 1))
    return [Part(index, index + 1, atoms // count, unit, *ends) for ends in pairwise(cuts)]


def frame_parts(
    index: int, source: Source, scanner: Scanner, wanted: range, part_atoms: int
) -> list[Part]:
    """Takes one pass that only delimits the frames, to learn their numbers."""
    parts: list[Part] = []
    first = 0
    for starts, sizes in scanner.frame_starts(source):
        for frame in between(wanted, first, first + len(starts)):
            start, atoms = int(starts[frame - first]), int(sizes[frame - first])
            if parts and parts[-1].atoms + atoms <= part_atoms:
                parts[-1] = parts[-1]._replace(atoms=parts[-1].atoms + atoms)
                continue
            if parts:
                parts[-1] = parts[-1]._replace(stop=start)
            parts.append(Part(index, index + 1, atoms, "frames", start, source.size, frame))
        first += len(starts)
        if first >= wanted.stop:
            break
    return parts


def adjoining(parts: Iterable[Part]) -> Iterator[list[Part]]:
    """Runs of parts that one reader serves best, since it then opens and seeks only once."""
    run: list[Part] = []
    for part in parts:
        is_same_source = bool(run) and (run[-1].first, run[-1].unit) == (part.first, part.unit)
        follows = is_same_source and part.unit == "structures" and run[-1].stop == part.start
        if run and not follows and not (is_same_source and part.unit == "items"):
            yield run
            run = []
        run.append(part)
    if run:
        yield run
