"""A job's input, and how it is cut into parts that can be read apart."""

import math
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property, partial
from itertools import chain, pairwise
from os import PathLike
from typing import Any, NamedTuple

import numpy as np
from zlib_ng.zlib_ng import crc32

from ..data.checksums import checksum
from ..data.ragged import spans
from ..data.structures import Structures, as_structures
from ..errors import InputError
from ..readers import arrays, xyz
from ..readers.finding import Inputs, find_sources, paths_of
from ..readers.formats import guarded, read_sources, reader_of
from ..readers.items import Item, missing_label
from ..readers.options import Options
from ..readers.source import Source
from ..readers.through_ase import from_images

_BYTES_PER_ATOM, _COMPRESSION_RATIO = 50, 3  # typical of text formats
_SAMPLE_BYTES = 1 << 18
_CHECKSUMMED_BYTES, _CHECKSUMMED_FILES = 1 << 28, 1000


class Part(NamedTuple):
    """Whole sources from `first` to `last`, or a range of one source.

    A range counts bytes, or structures that can be reached directly, or the items of a stream.
    """

    first: int
    last: int
    atoms: int  # an estimate
    unit: str = "sources"
    start: int = 0
    stop: int = 0

    @property
    def continues(self) -> bool:
        """Whether it numbers its frames from the middle of a file."""
        return self.unit == "bytes" and self.start > 0


def _is_plain_xyz(source: Source) -> bool:
    return reader_of(source) is xyz and not source.compression


def _length(item: Item) -> int:
    return len(item) if isinstance(item, Structures) else 1


class _Cursor:
    """Takes ranges out of a stream that can only be read forwards."""

    def __init__(self, items: Iterator[Item]) -> None:
        self._items, self.position = items, 0

    def take(self, start: int, stop: int) -> Iterator[Item]:
        while self.position < stop and (item := next(self._items, None)) is not None:
            first, self.position = self.position, self.position + _length(item)
            if isinstance(item, Structures):
                if self.position > stop:
                    self._items, self.position = chain([item[stop - first :]], self._items), stop
                yield item[max(start - first, 0) : stop - first]
            elif first >= start:
                yield item


class Files:
    def __init__(self, inputs: Inputs, options: Options) -> None:
        self.paths, self.sources, self.options = paths_of(inputs), find_sources(inputs), options

    def items(self) -> Iterator[Item]:
        return read_sources(self.sources, self.options)

    @cached_property
    def atoms_by_source(self) -> list[int]:
        """Exact for array files, and estimated for text."""
        return [self._estimate(source) for source in self.sources]

    @staticmethod
    def _estimate(source: Source) -> int:
        if source.size > _SAMPLE_BYTES and _is_plain_xyz(source):
            with source.open() as stream:
                return source.size * stream.read(_SAMPLE_BYTES).count(b"\n") // _SAMPLE_BYTES
        if reader_of(source) is arrays:
            try:
                return arrays.count(source)[1]
            except InputError:
                return 0  # reading it will report the fault
        return source.size * (_COMPRESSION_RATIO if source.compression else 1) // _BYTES_PER_ATOM

    @property
    def rereadable(self) -> bool:
        return all(source.rereadable for source in self.sources)

    def describe(self) -> dict[str, Any]:
        """What a resumed run must find unchanged."""
        # Copying resets a file's time, so small inputs go by their content. For large ones, that
        # would make every shard read everything.
        small = sum(source.size for source in self.sources) <= _CHECKSUMMED_BYTES
        by_content = small and len(self.sources) <= _CHECKSUMMED_FILES

        def stamp(source: Source) -> dict[str, int]:
            if by_content and source.path.is_file():
                return {"checksum": crc32(source.path.read_bytes())}
            return {"modification time": source.path.stat().st_mtime_ns}

        inputs = [{"name": s.name, "size": s.size, **stamp(s)} for s in self.sources]
        settings = {name: getattr(self.options, name) for name in ("keep", "length_unit", "types")}
        return {"number of inputs": len(inputs), "input": inputs, **settings}

    def plan(self, part_atoms: int) -> list[Part]:
        parts: list[Part] = []
        for index, atoms in enumerate(self.atoms_by_source):
            if parts and parts[-1].unit == "sources" and parts[-1].atoms + atoms <= part_atoms:
                parts[-1] = parts[-1]._replace(last=index + 1, atoms=parts[-1].atoms + atoms)
            elif atoms <= part_atoms:
                parts.append(Part(index, index + 1, atoms))
            else:
                parts += self._split(index, atoms, part_atoms)
        return parts

    def _split(self, index: int, atoms: int, part_atoms: int) -> Iterator[Part]:
        source = self.sources[index]
        if _is_plain_xyz(source):
            unit, length = "bytes", source.size
        elif reader_of(source) is arrays:
            unit, length = "structures", arrays.count(source)[0]
        else:
            unit, length, atoms = "items", 0, 0
            for item in read_sources([source], self.options):
                length, atoms = length + _length(item), atoms + len(getattr(item, "numbers", ()))
        count = max(1, min(math.ceil(atoms / part_atoms), length))
        for start, stop in pairwise(length * i // count for i in range(count + 1)):
            yield Part(index, index + 1, atoms // count, unit, start, stop)

    def read_parts(self, parts: Iterable[Part]) -> Iterator[Iterator[Item]]:
        """The items of each part. Parts come in order, and each is used up before the next."""
        cursors: dict[int, _Cursor] = {}
        for part in parts:
            source, options = self.sources[part.first], self.options
            if part.unit == "sources":
                yield read_sources(self.sources[part.first : part.last], options)
            elif part.unit == "bytes":
                yield xyz.read_bytes(source, part.start, part.stop, options)
            elif part.unit == "structures":
                read = partial(arrays.read, source, options, part.start, part.stop)
                yield guarded(source.name, read)
            else:
                if part.first not in cursors:
                    cursors = {part.first: _Cursor(read_sources([source], options))}
                yield cursors[part.first].take(part.start, part.stop)

    def full_id(self, name: str) -> str:
        """For a message: `source@byte:i` as `source:frame`, by counting the frames before."""
        start, _, frame = name.rpartition(":")
        file, _, byte = start.rpartition("@")
        source = next((source for source in self.sources if source.name == file), None)
        if source is None or not byte.isdecimal():
            return name
        head = source._replace(size=int(byte))
        before = sum(map(_length, xyz.read_bytes(head, 0, head.size, self.options)))
        return f"{source.name}:{before + int(frame)}"


class InMemory:
    """Structures that the caller already holds. It offers what `Files` does."""

    paths = ()
    rereadable = True

    def __init__(self, given: Any, keep: Sequence[str]) -> None:
        needs_labels = keep and not isinstance(given, Structures)
        batch = from_images(given, keep) if needs_labels else as_structures(given)
        for name in (name for name in keep if name not in batch.label_layout()):
            raise missing_label(batch.ids[0], name, batch.label_layout())
        arrays = batch.numbers, batch.positions, batch.offsets, batch.cells, batch.pbc, batch.ids
        self.structures = Structures.unchecked(*arrays, batch.properties, batch.atom_properties)
        self.atoms_by_source = [len(batch.numbers)]

    def items(self) -> Iterator[Item]:
        yield self.structures

    def describe(self) -> dict[str, Any]:
        held = self.structures
        names = "numbers", "positions", "offsets", "cells", "pbc", "ids"
        fields = {name: getattr(held, name) for name in names}
        fields |= {f"label {k}": v for k, v in (held.properties | held.atom_properties).items()}
        return {"input checksum": {name: checksum(values) for name, values in fields.items()}}

    def plan(self, part_atoms: int) -> list[Part]:
        offsets = self.structures.offsets
        cuts = spans(offsets, part_atoms) or [slice(0, 0)]
        return [
            Part(0, 1, int(np.ptp(offsets[[s.start, s.stop]])), "structures", s.start, s.stop)
            for s in cuts
        ]

    def read_parts(self, parts: Iterable[Part]) -> Iterator[Iterator[Item]]:
        return (iter([self.structures[part.start : part.stop]]) for part in parts)

    def full_id(self, name: str) -> str:
        return name


def open_inputs(inputs: Any, options: Options) -> Files | InMemory:
    if isinstance(inputs, str | PathLike):
        inputs = [inputs]
    elif isinstance(inputs, Iterable) and not hasattr(inputs, "positions"):
        inputs = list(inputs)
    if isinstance(inputs, list) and (not inputs or isinstance(inputs[0], str | PathLike)):
        return Files(inputs, options)
    return InMemory(inputs, options.keep)
