"""NumPy archives in the layouts of MD17, rMD17, sGDML and PhysNet."""

import io
import struct
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import IO

from ..source import Source
from .conformers import (
    POSITIONS,
    Array,
    Group,
    first_of,
    run_of,
    units_among,
    unknown_layout,
)
from .npy import Npy
from .runs import Run, Runs

_LOCAL_HEADER = struct.Struct("<26xHH")  # ends in the lengths of the name and of the extra field


class _StoredMember(io.RawIOBase):
    """An uncompressed member. `zipfile` checks its checksum, but seeks only by reading."""

    def __init__(self, checked: IO[bytes], file: IO[bytes], info: zipfile.ZipInfo) -> None:
        file.seek(info.header_offset)
        lengths = _LOCAL_HEADER.unpack(file.read(_LOCAL_HEADER.size))
        self._checked, self._file, self._size = checked, file, info.file_size
        self._start, self._position = file.tell() + sum(lengths), 0

    def tell(self) -> int:
        return self._position

    def seek(self, position: int, whence: int = io.SEEK_SET) -> int:
        self._position = position
        return position

    def read(self, size: int = -1) -> bytes:
        if self._position == self._checked.tell():
            content = self._checked.read(size)
        else:
            self._file.seek(self._start + self._position)
            content = self._file.read(max(min(size, self._size - self._position), 0))
        self._position += len(content)
        return content


class _Members(Mapping[str, Array]):
    def __init__(self, path: Path, opened: ExitStack) -> None:
        self._archive = opened.enter_context(zipfile.ZipFile(path))
        self._file, self._opened = opened.enter_context(path.open("rb")), opened
        self._infos = {i.filename.removesuffix(".npy"): i for i in self._archive.infolist()}
        self._arrays: dict[str, Npy] = {}

    def __contains__(self, name: object) -> bool:
        return name in self._infos

    def __getitem__(self, name: str) -> Npy:
        if name not in self._arrays:
            info = self._infos[name]
            stream = self._opened.enter_context(self._archive.open(info))
            if info.compress_type == zipfile.ZIP_STORED:
                stream = _StoredMember(stream, self._file, info)  # type: ignore[assignment]
            self._arrays[name] = Npy(name, stream)
        return self._arrays[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._infos)

    def __len__(self) -> int:
        return len(self._infos)


def _runs(source: Source) -> Iterator[Run]:
    with source.unpacked() as path, ExitStack() as opened:
        arrays = _Members(path, opened)
        name = first_of(POSITIONS, arrays)
        if name is None:
            raise unknown_layout()
        yield run_of(Group(f"{source.name}:", arrays, arrays[name], *units_among(arrays)))


RUNS = Runs(_runs)
