"""One file for a reader to open, compressed or not."""

import io
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Literal, NamedTuple, TypeAlias

from xopen import xopen

from .items import library_errors

Compression: TypeAlias = Literal["gz", "bz2", "xz", "zst"]

_COMPRESSION: dict[str, Compression] = {"gz": "gz", "bz2": "bz2", "xz": "xz", "zst": "zst"}
_COMPRESSED_TAR: dict[str, Compression] = {"tgz": "gz", "tbz2": "bz2", "txz": "xz"}
_SUFFIXES = _COMPRESSION | _COMPRESSED_TAR
_HEAD_BYTES = 1 << 14


@contextmanager
def _copied(name: str, opened: Callable[[], IO[bytes]]) -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / name
        with opened() as stream, path.open("wb") as copy:
            shutil.copyfileobj(stream, copy)
        yield path


class Source(NamedTuple):
    """A file, a folder that is read as one, or a member of an archive with its bytes."""

    name: str  # in ids and messages; a folder's ends in a slash
    path: Path
    member: IO[bytes] | None = None
    size: int = 0
    prefixes_ids: bool = False  # for our own files, whose ids are otherwise kept as they are

    @property
    def compression(self) -> Compression | None:
        return _SUFFIXES.get(self.name.rpartition(".")[2].lower())

    @property
    def is_folder(self) -> bool:
        return self.name.endswith("/")

    @property
    def rereadable(self) -> bool:
        """False for a pipe, and for a member of an archive."""
        return self.member is None and (bool(self.size) or self.path.is_file())

    @property
    def plain_name(self) -> str:
        """The file's own name, without a compression suffix."""
        name = self.name.rpartition("/")[2]
        stem, _, suffix = name.rpartition(".")
        if not self.compression:
            return name
        return f"{stem}.tar" if suffix.lower() in _COMPRESSED_TAR else stem

    def _open_raw(self) -> IO[bytes]:
        return self.member or self.path.open("rb")

    def open(self) -> IO[bytes]:
        if self.compression:
            return xopen(self.member or self.path, "rb", threads=0, format=self.compression)
        return self._open_raw()

    def open_text(self) -> IO[str]:
        return io.TextIOWrapper(self.open(), encoding="utf-8-sig", errors="replace")

    def head(self) -> bytes:
        """The first bytes, or none if they could not be read again."""
        if not self.rereadable:
            return b""
        with library_errors(self.name), self.open() as stream:
            return stream.read(_HEAD_BYTES).removeprefix(b"\xef\xbb\xbf")

    @contextmanager
    def on_disk(self) -> Iterator["Source"]:
        """The source itself, or a temporary copy if it can be read only once."""
        if self.rereadable:
            yield self
            return
        with _copied(self.name.rpartition("/")[2], self._open_raw) as path:
            yield self._replace(path=path, member=None, size=path.stat().st_size)

    @contextmanager
    def unpacked(self) -> Iterator[Path]:
        """A path for a library that must seek."""
        if not self.compression:
            yield self.path
            return
        with _copied(self.plain_name, self.open) as path:
            yield path
