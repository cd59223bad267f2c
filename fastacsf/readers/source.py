"""One file for a reader to open, compressed or not."""

from pathlib import Path
from typing import IO, Any, NamedTuple

from xopen import xopen

_COMPRESSION: dict[str, Any] = {
    **{suffix: suffix for suffix in ("gz", "bz2", "xz", "zst")},
    **{"tgz": "gz", "tbz2": "bz2", "txz": "xz"},
}


class Source(NamedTuple):
    """A file, or a member of an archive, which then comes with its bytes."""

    name: str  # in ids and messages
    path: Path
    member: IO[bytes] | None = None
    size: int = 0

    @property
    def compression(self) -> Any:
        return _COMPRESSION.get(self.name.rpartition(".")[2].lower())

    @property
    def rereadable(self) -> bool:
        """False for a pipe."""
        return bool(self.size) or self.path.is_file()

    @property
    def plain_name(self) -> str:
        """The file's own name, without a compression suffix."""
        name = self.name.rpartition("/")[2]
        stem, _, suffix = name.rpartition(".")
        return stem + ".tar" * (suffix.lower() != self.compression) if self.compression else name

    def open(self) -> IO[bytes]:
        if self.compression:
            return xopen(self.member or self.path, "rb", threads=0, format=self.compression)
        return self.member or self.path.open("rb")
