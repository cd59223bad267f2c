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
from typing import BinaryIO, TypeAlias

from ..errors import InputError

_NODE = f"{zlib.crc32(socket.gethostname().encode()):08x}"
_NO_NODE = "0" * len(_NODE)
_DRAFT = re.compile(r"\.(?P<target>.+)\.((?P<node>[0-9a-f]{8})-)?[0-9a-f]{12}\.draft")
_TOUCH_SECONDS = 10
_SILENT_SECONDS = 150  # NFS may show a time that is a minute old

Create: TypeAlias = Callable[[Path], int]
"""Makes a file and gives a descriptor of it. A library that may lock the file must share that."""

_open_drafts: set["Draft"] = set()
os.register_at_fork(after_in_child=_open_drafts.clear)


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
                    path.unlink()
    return live


def _create_empty(path: Path) -> int:
    return os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666)


def _lock(draft: BinaryIO) -> None:
    with suppress(OSError):  # without locks, the touches alone show that it is live
        fcntl.flock(draft, fcntl.LOCK_EX)


def sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


class Draft:
    """Write to `path`, then `seal` to give it the name `target`. End with `discard` either way."""

    def __init__(
        self, target: Path, overwrite: bool = True, create: Create = _create_empty
    ) -> None:
        self.target, self.overwrite = target, overwrite
        tag = uuid.uuid4().hex[:12]
        # Until it is locked it would look dead, so it starts under a name that goes by its age.
        unlocked, self.path = (
            target.with_name(f".{target.name}.{node}-{tag}.draft") for node in (_NO_NODE, _NODE)
        )
        self._ended = threading.Event()
        _open_drafts.add(self)
        try:
            with self.writing():
                self._locked = os.fdopen(create(unlocked), "wb")
                _lock(self._locked)
                unlocked.rename(self.path)
            threading.Thread(target=self._keep_touching, daemon=True).start()
        except BaseException:
            self._ended.set()
            for path in (unlocked, self.path):
                with suppress(OSError):
                    path.unlink()
            raise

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
                os.posix_fadvise(self._locked.fileno(), start, 0, os.POSIX_FADV_DONTNEED)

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
        self.path.unlink(missing_ok=True)
        self._locked.close()
        _open_drafts.discard(self)


def discard_all_drafts() -> None:
    """For a process that is about to exit without unwinding."""
    for draft in list(_open_drafts):
        draft.path.unlink(missing_ok=True)


@contextmanager
def sealed(target: Path, overwrite: bool = True) -> Iterator[Draft]:
    draft = Draft(target, overwrite)
    try:
        yield draft
        draft.seal()
    finally:
        draft.discard()
