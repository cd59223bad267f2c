"""A file or a folder as one list of parts, of which only a few are open at a time."""

import os
import threading
from collections import OrderedDict
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from ..errors import InputError
from .direct import DirectRows
from .folder import Folder
from .layout import open_file, read_rows, reading

_MOST_OPEN = 4
_ID_DATASETS = ("ids", "skipped/ids")


class Parts:
    """Safe to share between threads, and to use after a fork or a pickle."""

    def __init__(self, path: Any, content: str | None = None) -> None:
        self.path = Path(path).absolute() if isinstance(path, str | os.PathLike) else path
        self.folder, self._names = None, [self.path]
        if isinstance(self.path, Path) and self.path.is_dir():
            self.folder = Folder.open(self.path)
            self.folder.check_complete()
            self._names = list(map(self.folder.part_path, range(len(self))))
        self._direct: dict[tuple[int, str], DirectRows | None] = {}
        self._forget_handles()
        self.attributes = dict(self.file(0).attrs)
        if content not in (None, self.attributes.get("content")):
            self.close()
            raise InputError(f"{path} holds a {self.attributes.get('content')}, not {content}")
        # A part that began in the middle of a file numbered its frames from there.
        self._first_frames: dict[int, int] = {}
        self.counts, frame = [], 0
        for index in range(len(self)):
            with reading(self.name(index)):
                attributes = self.file(index).attrs
                if "continues" in attributes:
                    self._first_frames[index] = frame
                else:
                    frame = 0
                self.counts.append(int(attributes["count"]))
                frame += self.counts[-1] + int(attributes.get("skipped", 0))

    def _forget_handles(self) -> None:
        self._open: OrderedDict[int, h5py.File] = OrderedDict()
        self._process, self._lock = os.getpid(), threading.RLock()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_open": None, "_lock": None, "_process": None}

    def __len__(self) -> int:
        return 1 if self.folder is None else len(self.folder)

    def name(self, index: int) -> Any:
        return self._names[index]

    def _own_lock(self) -> Any:
        if self._process != os.getpid():
            self._forget_handles()
        return self._lock

    def file(self, index: int) -> h5py.File:
        """Valid until another part is used."""
        with self._own_lock():
            if index not in self._open:
                if len(self._open) >= _MOST_OPEN:
                    self._open.popitem(last=False)[1].close()
                file = self.folder.open_part(index) if self.folder else open_file(self.path)
                self._open[index] = file
            self._open.move_to_end(index)
            return self._open[index]

    def read(self, index: int, name: str, rows: slice = slice(None)) -> np.ndarray:
        with reading(self._names[index]):
            if (index, name) not in self._direct:
                with self._own_lock():
                    dataset = self.file(index)[name]
                    self._direct[index, name] = DirectRows.of(self._names[index], dataset)
            if direct := self._direct[index, name]:
                return direct.read(rows)
            with self._own_lock():
                return self.renumbered(index, name, read_rows(self.file(index)[name], rows))

    def renumbered(self, index: int, name: str, values: np.ndarray) -> np.ndarray:
        """Ids of the form `source@byte:i` as `source:frame`. Other values stay as they are."""
        if name not in _ID_DATASETS or index not in self._first_frames or not len(values):
            return values
        start = str(values[0]).rpartition(":")[0]
        frames = np.strings.replace(values, f"{start}:", "").astype(np.int64)
        frames += self._first_frames[index]
        return np.strings.add(f"{start.rpartition('@')[0]}:", frames.astype("T"))

    def close(self) -> None:
        with self._own_lock():
            while self._open:
                self._open.popitem()[1].close()
