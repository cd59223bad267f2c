"""The members of tar archives."""

import tarfile
from collections.abc import Iterator

from ..errors import InputError
from .finding import is_hidden, is_passed_over, printable
from .items import library_errors
from .source import Source


def is_archive(source: Source) -> bool:
    return source.plain_name.lower().endswith(".tar")


class _StrictHeader(tarfile.TarInfo):
    """`tarfile` takes a cut or damaged header for the end of the archive."""

    @classmethod
    def fromtarfile(cls, archive: tarfile.TarFile) -> "_StrictHeader":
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
            if header.isdir() or any(map(is_hidden, header.name.split("/"))):
                continue
            name = printable(f"{source.name}/{header.name.removeprefix('./')}")
            content = archive.extractfile(header) if header.isfile() else stream
            member = Source(name, source.path, content, header.size)
            if is_passed_over(member):
                continue
            if not header.isfile():
                raise InputError(f"{name} is a link; pack the archive with tar --dereference")
            if name.endswith(".raw"):
                raise InputError(f"{name} belongs to a DeePMD folder; unpack the archive first")
            yield member
        while stream.read(1 << 20):  # the decompressor checks its checksum at the very end
            pass
