"""Files that appear whole or not at all: written under a draft name, synced, then renamed.

A draft's owner may be killed, so others must tell a dead draft from a live one. On the owner's
node a lock tells them. Locks often do not reach other nodes, so the owner also keeps touching it.
"""

import errno
import fcntl
import os
import re
import socket
import threading
import time
import uuid
import zlib
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from ..errors import InputError

_NODE = f"{zlib.crc32(socket.gethostname().encode()):08x}"
_DRAFT = re.compile(r"\.(?P<target>.+)\.((?P<node>[0-9a-f]{8})-)?[0-9a-f]{12}\.draft")
_TOUCH_SECONDS = 10
_SILENT_SECONDS = 150  # NFS may show a time that is a minute old

_open_drafts: set["Draft"] = set()
os.register_at_fork(after_in_child=_open_drafts.clear)


def _replacement_of(draft: Path) -> Path:
    return draft.with_suffix(".new")


def _remove(draft: Path) -> None:
    """The draft goes last, since only through it is its replacement found."""
    _replacement_of(draft).unlink(missing_ok=True)
    draft.unlink(missing_ok=True)


def _is_live(draft: BinaryIO, node: str | None) -> bool:
    if node is None:  # an earlier release left it
        return False
    if node == _NODE:
        try:
            fcntl.flock(draft, fcntl.LOCK_SH | fcntl.LOCK_NB)
            return False
        except BlockingIOError:
            return True
        except OSError:
            pass  # the file system has no locks
    return time.time() - os.fstat(draft.fileno()).st_mtime < _SILENT_SECONDS


def clear_dead_drafts(folder: Path, names: Collection[str] | None = None) -> list[Path]:
    """Remove what killed jobs left of the files with these names, or any. Returns the live ones."""
    live = []
    for path in folder.glob(".*.draft"):
        if (match := _DRAFT.fullmatch(path.name)) and (names is None or match["target"] in names):
            with suppress(FileNotFoundError), path.open("rb") as draft:
                if _is_live(draft, match["node"]):
                    live.append(path)
                else:
                    _remove(path)
    return live


def _locked(file: BinaryIO) -> BinaryIO:
    with suppress(OSError):  # without locks, the touches alone show that it is live
        fcntl.flock(file, fcntl.LOCK_EX)
    return file


def sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


class Draft:
    """Write to `path`, then `seal` to give it the name `target`. End with `discard` either way."""

    def __init__(self, target: Path, overwrite: bool = True) -> None:
        self.target, self.overwrite = target, overwrite
        self._ended = threading.Event()
        with self.writing():
            self._locks = [self._create()]
        threading.Thread(target=self._keep_touching, daemon=True).start()

    def _create(self) -> BinaryIO:
        """Until it is locked, a new draft looks dead, and another job may clear it away.

        That job holds the lock as it does so, so a draft that outlasts our locking will stay.
        """
        while True:
            name = f".{self.target.name}.{_NODE}-{uuid.uuid4().hex[:12]}.draft"
            self.path = self.target.with_name(name)
            _open_drafts.add(self)
            file = _locked(self.path.open("xb"))
            if self.path.exists():
                return file
            file.close()

    def hand_to(self, create: Callable[[Path], int]) -> None:
        """For a library that may lock its file, which would collide with our lock.

        `create` makes a file and gives its descriptor. We lock that too, and it becomes the draft.
        """
        replacement = _replacement_of(self.path)
        self._locks.append(_locked(os.fdopen(os.dup(create(replacement)), "wb")))
        replacement.replace(self.path)

    def _keep_touching(self) -> None:
        while not self._ended.wait(_TOUCH_SECONDS):
            with suppress(OSError):
                os.utime(self.path)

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

    def release_cache(self, start: int = 0) -> None:
        """Start the disk on what was written, and give back the page cache that it has finished."""
        if hasattr(os, "posix_fadvise"):
            with suppress(OSError):  # it is only advice, which some file systems refuse
                os.posix_fadvise(self._locks[-1].fileno(), start, 0, os.POSIX_FADV_DONTNEED)

    def seal(self, keep_cached: bool = True) -> None:
        self._ended.set()
        with self.writing():
            sync(self.path)
            if not keep_cached:
                self.release_cache()
            if not self.overwrite and self.target.exists():
                raise InputError(f"{self.target} was created by another program during this run")
            self.path.replace(self.target)
        self.discard()
        with suppress(OSError):  # some network file systems cannot sync a folder
            sync(self.target.parent)

    def discard(self) -> None:
        self._ended.set()
        _remove(self.path)
        for file in self._locks:
            file.close()
        _open_drafts.discard(self)


def discard_all_drafts() -> None:
    """For a process that is about to exit without unwinding."""
    for draft in list(_open_drafts):
        _remove(draft.path)


@contextmanager
def sealed(target: Path, overwrite: bool = True) -> Iterator[Draft]:
    draft = Draft(target, overwrite)
    try:
        yield draft
        draft.seal()
    finally:
        draft.discard()
