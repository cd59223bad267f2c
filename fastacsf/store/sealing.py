"""Files that appear whole or not at all: written under a draft name, synced, then renamed."""

import errno
import os
import re
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from weakref import WeakSet

from ..errors import InputError

_DRAFT = re.compile(r"\.(.+)\.[0-9a-f]{12}\.draft")
_live_drafts: "WeakSet[Draft]" = WeakSet()


def size_text(size: float) -> str:
    unit = min(max(len(str(int(size))) - 1, 0) // 3, 5)
    return f"{size / 1000**unit:.3g} {('bytes', 'kB', 'MB', 'GB', 'TB', 'PB')[unit]}"


def check_space(folder: Path, needed: float) -> None:
    if needed > (free := shutil.disk_usage(folder).free):
        reason = (
            f"Not enough space: the output needs {size_text(needed)}, and {size_text(free)} is free"
        )
        raise OSError(errno.ENOSPC, reason, str(folder))


def clear_drafts(folder: Path, names: set[str]) -> None:
    """Remove what killed runs left of the files with these names."""
    for entry in os.scandir(folder):
        if (match := _DRAFT.fullmatch(entry.name)) and match[1] in names:
            Path(entry.path).unlink(missing_ok=True)


def claim(path: Path, overwrite: bool) -> None:
    """Check, before any work is done, that a single output file may be written."""
    if path.is_dir():
        raise InputError(f"{path} is a folder")
    if path.exists() and not path.is_file():
        raise InputError(f"{path} is not a regular file")
    if path.exists() and not overwrite:
        raise InputError(f"{path} exists; replace it with --overwrite (in Python, overwrite=True)")
    path.parent.mkdir(parents=True, exist_ok=True)
    clear_drafts(path.parent, {path.name})


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


class Draft:
    """Write to `path`, then `seal` to give it the name `target`."""

    def __init__(self, target: Path, overwrite: bool = True) -> None:
        self.target, self.overwrite = target, overwrite
        self.path = target.with_name(f".{target.name}.{uuid.uuid4().hex[:12]}.draft")
        _live_drafts.add(self)

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Reword a failed write, which HDF5 reports at great length and under the draft's name."""
        try:
            yield
        except (OSError, RuntimeError) as error:
            stated = re.search(r"errno = (\d+)", str(error))
            code = int(stated[1]) if stated else getattr(error, "errno", None)
            reason = os.strerror(code) if code else f"Cannot write ({error})"
            raise OSError(code or errno.EIO, reason, str(self.target)) from None

    def seal(self) -> None:
        with self.writing():
            _sync(self.path)
            if not self.overwrite and self.target.exists():
                raise InputError(f"{self.target} was created by another program during this run")
            self.path.replace(self.target)
        with suppress(OSError):  # some network file systems cannot sync a folder
            _sync(self.target.parent)

    def discard(self) -> None:
        self.path.unlink(missing_ok=True)


def discard_all_drafts() -> None:
    """For a process that is about to exit without unwinding."""
    for draft in list(_live_drafts):
        draft.discard()


@contextmanager
def sealed(target: Path, overwrite: bool = True) -> Iterator[Draft]:
    draft = Draft(target, overwrite)
    try:
        yield draft
        draft.seal()
    finally:
        draft.discard()
