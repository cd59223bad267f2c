"""A job's input, whether files or structures in memory, whole or in parts."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial
from os import PathLike
from pathlib import Path
from typing import Protocol

import numpy as np
from zlib_ng.zlib_ng import crc32

from ..data.checksums import checksum
from ..data.ragged import spans
from ..data.structures import Structures, StructuresLike, is_atoms, snapshots
from ..errors import StructureError
from ..readers import streams
from ..readers.arrays import deepmd
from ..readers.cells import CellFile
from ..readers.cutting import (
    Cursor,
    Part,
    adjoining,
    estimated_atoms,
    even_parts,
    frame_parts,
    scanner_of,
)
from ..readers.finding import Inputs, find_sources, paths_of
from ..readers.formats import format_of
from ..readers.items import Item, between, length_of, library_errors
from ..readers.memory import held
from ..readers.options import EVERY_FRAME, Options
from ..readers.source import Source

_CHECKSUMMED_BYTES, _CHECKSUMMED_FILES = 1 << 28, 1000


class Input(Protocol):
    """What a job needs of its structures, wherever they are."""

    @property
    def paths(self) -> Sequence[Path]:
        """The files and folders that are read."""

    @property
    def rereadable(self) -> bool:
        """False for a pipe."""

    @property
    def atoms_by_source(self) -> list[int]:
        """Exact for arrays, and estimated for text."""

    def items(self) -> Iterator[Item]:
        """Everything, in order."""

    def describe(self) -> dict[str, object]:
        """What a resumed run must find unchanged."""

    def plan(self, part_atoms: int) -> list[Part]:
        """Parts of about so many atoms, which together give what `items` does."""

    def read_parts(self, parts: Iterable[Part]) -> Iterator[Iterator[Item]]:
        """The items of each part. Parts come in order, and each is used up before the next."""

    def full_id(self, name: str) -> str:
        """For a message: `source@byte:i` as `source:frame`."""


class Files:
    """The `Input` of files and folders."""

    def __init__(self, inputs: Inputs, options: Options) -> None:
        self.paths, self.options = paths_of(inputs), options
        self.sources = find_sources(self.paths)
        self._wanted_by_source: dict[int, range] = {}
        streams.check_types_apply(self.sources, options)
        if isinstance(options.cell, CellFile):
            self.paths.append(options.cell.path)

    def __getstate__(self) -> dict[str, object]:
        streams.fix_layouts(self.sources, self.options)  # once, rather than in every worker
        return vars(self)

    def items(self) -> Iterator[Item]:
        return streams.read_input(self.sources, self.options)

    @cached_property
    def atoms_by_source(self) -> list[int]:
        step = self.options.frames.step if self.options.frames else 1
        return [estimated_atoms(source) // step for source in self.sources]

    @property
    def rereadable(self) -> bool:
        return all(source.rereadable for source in self.sources)

    def describe(self) -> dict[str, object]:
        # Copying resets a file's time, so small inputs go by their content. For large ones, that
        # would make every shard read everything.
        small = sum(source.size for source in self.sources) <= _CHECKSUMMED_BYTES
        by_content = small and len(self.sources) <= _CHECKSUMMED_FILES

        def stamp(source: Source) -> dict[str, int]:
            is_system = source.is_folder and deepmd.is_system(source.path)
            paths = deepmd.files_of(source.path) if is_system else [source.path]
            if by_content and paths[0].is_file():
                return {"checksum": sum(crc32(path.read_bytes()) for path in paths)}
            return {"modification time": max(path.stat().st_mtime_ns for path in paths)}

        inputs = [{"name": s.name, "size": s.size, **stamp(s)} for s in self.sources]
        return {"number of inputs": len(inputs), "input": inputs, **self.options.describe()}

    def plan(self, part_atoms: int) -> list[Part]:
        if self.options.frames:
            next((item for item in self.items() if length_of(item)), None)  # raises if none is
        parts: list[Part] = []
        for index, atoms in enumerate(self.atoms_by_source):
            if parts and parts[-1].unit == "sources" and parts[-1].atoms + atoms <= part_atoms:
                parts[-1] = parts[-1]._replace(last=index + 1, atoms=parts[-1].atoms + atoms)
                continue
            try:
                split = self._split(index, atoms, part_atoms) if atoms > part_atoms else []
            except StructureError:
                split = []  # reading it will report the fault
            parts += split or [Part(index, index + 1, atoms)]
        return parts

    def _split(self, index: int, atoms: int, part_atoms: int) -> list[Part]:
        source, options = self.sources[index], self.options
        count, scanner = format_of(source).count_frames, scanner_of(source)
        with library_errors(source.name):
            if scanner and (options.frames or isinstance(options.cell, CellFile)):
                return frame_parts(index, source, scanner, self._wanted(index), part_atoms)
            if scanner:
                return even_parts(index, "bytes", range(source.size), atoms, part_atoms)
            if count:
                frames = range(count(source))
                chosen = frames[options.frames or slice(None)]
                atoms = atoms * chosen.step * len(chosen) // max(len(frames), 1)
                return even_parts(index, "structures", chosen, atoms, part_atoms) if chosen else []
        length = atoms = 0
        for item in streams.read_source(source, replace(options, keep=())):
            length += length_of(item)
            atoms += len(item.numbers) if isinstance(item, Structures) else 0
        return even_parts(index, "items", range(length), atoms, part_atoms)

    def read_parts(self, parts: Iterable[Part]) -> Iterator[Iterator[Item]]:
        streams.fix_layouts(self.sources, self.options)
        for run in adjoining(parts):
            source, options = self.sources[run[0].first], self.options
            if run[0].unit == "items":
                cursor = Cursor(streams.read_source(source, options))
                yield from (cursor.take(part.start, part.stop) for part in run)
            elif run[0].unit == "structures":
                within = range(run[0].start, run[-1].stop)
                cursor = Cursor(streams.read_source(source, options, within))
                step = options.frames.step if options.frames else 1
                for part in run:
                    start, stop = ((end - within.start) // step for end in (part.start, part.stop))
                    yield cursor.take(start, stop)
            elif run[0].unit == "sources":
                yield streams.read_sources(self.sources[run[0].first : run[0].last], options)
            else:
                yield streams.guarded(source.name, partial(self._read_range, source, run[0]))

    def _read_range(self, source: Source, part: Part) -> Iterator[Item]:
        scanner, span = scanner_of(source), range(part.start, part.stop)
        assert scanner is not None
        if part.unit == "bytes":
            return scanner.read_bytes(source, self.options, span)
        wanted = between(self._wanted(part.first), part.frame, EVERY_FRAME.stop)
        return scanner.read_frames(source, self.options, span, wanted)

    def _wanted(self, index: int) -> range:
        """Kept, since a slice that starts at the end takes a pass over the file."""
        if index not in self._wanted_by_source:
            self._wanted_by_source[index] = streams.wanted_frames(self.sources[index], self.options)
        return self._wanted_by_source[index]

    def full_id(self, name: str) -> str:
        start, _, frame = name.rpartition(":")
        file, _, byte = start.rpartition("@")
        source = next((source for source in self.sources if source.name == file), None)
        if source is None or not byte.isdecimal() or not (scanner := scanner_of(source)):
            return name
        before = 0
        for starts, _ in scanner.frame_starts(source):
            before += int((starts < int(byte)).sum())
            if starts[-1] >= int(byte):
                break
        return f"{source.name}:{before + int(frame)}"


class InMemory:
    """The `Input` of structures that the caller already holds."""

    paths = ()
    rereadable = True

    def __init__(self, given: StructuresLike, options: Options) -> None:
        self.structures = held(given, options)
        self.atoms_by_source = [len(self.structures.numbers)]

    def items(self) -> Iterator[Item]:
        yield self.structures

    def describe(self) -> dict[str, object]:
        batch = self.structures
        names = "numbers", "positions", "offsets", "cells", "pbc", "ids"
        fields = {name: getattr(batch, name) for name in names}
        fields |= {f"label {k}": v for k, v in (batch.properties | batch.atom_properties).items()}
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


def open_inputs(inputs: Inputs | StructuresLike, options: Options) -> Files | InMemory:
    if isinstance(inputs, str | PathLike):
        return Files(inputs, options)
    if isinstance(inputs, Structures) or is_atoms(inputs) or not isinstance(inputs, Iterable):
        return InMemory(inputs, options)
    listed = list(snapshots(inputs))
    if not listed or isinstance(listed[0], str | PathLike):
        return Files(listed, options)  # type: ignore[arg-type]
    return InMemory(listed, options)
