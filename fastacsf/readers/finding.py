"""From the user's paths to the files that get read, in a stable order."""

import logging
import os
import stat
import tarfile
from collections.abc import Iterable, Iterator
from os import PathLike
from pathlib import Path
from typing import Any, TypeAlias

from ..errors import InputError
from ..store.manifest import MANIFEST
from .items import library_errors
from .source import Source

Inputs: TypeAlias = str | PathLike[str] | Iterable[str | PathLike[str]]

logger = logging.getLogger("fastacsf")

_PAPERWORK = (".md", ".rst", ".txt", ".pdf", ".png", ".jpg", ".html", ".csv", ".py", ".sh")


def _is_data(name: str) -> bool:
    """Whether a file in a folder or archive should be read. Only paperwork is passed over."""
    *folders, base = name.lower().split("/")
    hidden = any(part.startswith((".", "__macosx")) and part != "." for part in (*folders, base))
    if hidden or base.startswith(("readme", "license", "licence")) or base.endswith(_PAPERWORK):
        logger.log(logging.DEBUG if hidden else logging.INFO, "passing over %s", name)
        return False
    return True


def _walk(folder: Path, name: str, above: tuple[Path, ...]) -> Iterator[Source]:
    if (folder / MANIFEST).exists():  # a folder of our own parts is one source
        size = sum(entry.stat().st_size for entry in os.scandir(folder))
        yield Source(_printable(f"{name}/"), folder, size=size)
        return
    if folder.resolve() in above:
        raise InputError(f"{folder} is a link to a folder that holds it")
    for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
        inner = f"{name}/{entry.name}"
        if not _is_data(entry.name):
            continue
        if entry.is_dir():
            yield from _walk(folder / entry.name, inner, (*above, folder.resolve()))
        else:
            yield Source(_printable(inner), folder / entry.name, size=entry.stat().st_size)


def _printable(name: str) -> str:
    return name.encode(errors="backslashreplace").decode()


def paths_of(inputs: Inputs) -> list[Path]:
    given = [inputs] if isinstance(inputs, str | PathLike) else list(inputs)
    if not given or not all(isinstance(path, str | PathLike) for path in given):
        raise InputError("inputs must be a path or a list of paths")
    return [Path(os.path.abspath(path)) for path in given]  # noqa: PTH100 (keeps link names)


def find_sources(inputs: Inputs) -> list[Source]:
    """The inputs in the order given, and each folder's files by name.

    A source is named by its path from the folder that all inputs share, so that ids do not depend
    on the working directory.
    """
    paths, sources = paths_of(inputs), []
    root = os.path.commonpath([path.parent for path in paths])
    for path in paths:
        name = path.relative_to(root).as_posix()
        try:
            status = path.stat()
            if not stat.S_ISDIR(status.st_mode):
                sources.append(Source(_printable(name), path, size=status.st_size))
            elif found := list(_walk(path, name, ())):
                sources += found
            else:
                raise InputError(f"{path}: the folder holds no structure file")
        except OSError as error:
            raise InputError(f"{error.filename}: {error.strerror}") from None
    return sources


def is_archive(source: Source) -> bool:
    return source.plain_name.lower().endswith(".tar")


class _StrictHeader(tarfile.TarInfo):
    """`tarfile` takes a cut or damaged header for the end of the archive."""

    @classmethod
    def fromtarfile(cls, archive: Any) -> Any:
        try:
            return super().fromtarfile(archive)
        except tarfile.HeaderError as error:
            if isinstance(error, tarfile.EOFHeaderError):  # type: ignore[attr-defined]
                raise
            raise tarfile.ReadError(f"{error} at byte {archive.offset}") from None


def members(source: Source) -> Iterator[Source]:
    """The files of a tar archive in its own order. Each must be read before the next is taken."""
    with (
        library_errors(source.name),
        source.open() as stream,
        tarfile.open(fileobj=stream, mode="r|", tarinfo=_StrictHeader) as archive,
    ):
        while (header := archive.next()) is not None:
            archive.members.clear()  # type: ignore[attr-defined]
            name = _printable(f"{source.name}/{header.name.removeprefix('./')}")
            if header.isdir() or not _is_data(header.name):
                continue
            if not header.isfile():
                raise InputError(f"{name} is a link; pack the archive with tar --dereference")
            yield Source(name, source.path, archive.extractfile(header), header.size)
        while stream.read(1 << 20):  # the decompressor checks its checksum at the very end
            pass
