"""A file or a folder as one list of parts, of which only a few are open at a time."""

import logging
import math
import os
import threading
from collections import OrderedDict
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

import h5py
import numpy as np

from ..data.checksums import checksum
from ..data.structures import TEXT
from ..errors import InputError
from .direct import DirectRows
from .fields import ID_FIELDS
from .file import Attributes, Identity, Place, SealedFile, changed, reading
from .manifest import Run, check_complete, pending_run, read_runs

logger = logging.getLogger("fastacsf")

_MOST_OPEN = 4
_STRETCH_BYTES = 1 << 24


def stretches(shape: tuple[int, ...], dtype: np.dtype) -> list[slice]:
    """Slices that pass over a dataset in bounded memory. An empty dataset has one."""
    step = max(1, _STRETCH_BYTES // max(dtype.itemsize * math.prod(shape[1:]), 1))
    return [slice(start, start + step) for start in range(0, max(shape[0], 1), step)]


def open_stamped(place: Place, stamp: Attributes) -> SealedFile:
    file = SealedFile(place)
    if any(file.attributes.get(name) != value for name, value in stamp.items()):
        raise InputError(f"{place} belongs to another run or another place")
    return file


class Handles:
    """The files that were used last. Safe between threads, and after a fork or a pickle."""

    def __init__(self) -> None:
        self._start_afresh()

    def _start_afresh(self) -> None:
        self._open: OrderedDict[Place, SealedFile] = OrderedDict()
        self._process, self._lock = os.getpid(), threading.RLock()

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return Handles, ()

    @contextmanager
    def using(self, place: Place, stamp: Attributes) -> Iterator[SealedFile]:
        if self._process != os.getpid():
            self._start_afresh()
        with self._lock, reading(place):
            if place not in self._open:
                if len(self._open) >= _MOST_OPEN:
                    self._open.popitem(last=False)[1].close()
                self._open[place] = open_stamped(place, stamp)
            self._open.move_to_end(place)
            yield self._open[place]

    def close(self) -> None:
        self._start_afresh()  # each file closes with its last user


class StoredArray:
    """One dataset of a part. Whoever reads it in order has its checksum checked on the way."""

    def __init__(self, place: Place, identity: Identity, dataset: h5py.Dataset) -> None:
        self.shape, self.dtype = dataset.shape, TEXT if dataset.dtype.kind == "O" else dataset.dtype
        self.crc32 = int(dataset.attrs["crc32"])
        self.direct = DirectRows.of(place, identity, dataset)
        self._checked = 0, 0  # how many rows, and their checksum

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    @property
    def is_checked(self) -> bool:
        return self._checked[0] == self.shape[0]

    def is_sound(self, start: int, values: np.ndarray) -> bool:
        """Note that these rows were read. False if they end the dataset with a wrong checksum."""
        (checked, running), stop = self._checked, start + len(values)
        if start <= checked < stop:
            running = checksum(values[checked - start :], running)
            if stop == self.shape[0] and running != self.crc32:
                return False
            self._checked = stop, running
        return True


class StoredPart:
    """Tied to the file that it first opened: if that is replaced, reading is an error."""

    def __init__(self, place: Place, stamp: Attributes, handles: Handles) -> None:
        self.place, self._stamp, self._handles = place, stamp, handles
        with handles.using(place, stamp) as file:
            self._identity, self.attributes = file.identity, file.attributes
            self.count = int(file.attributes["count"])
        self.first_frame: int | None = None
        """Where its frames begin in their file, if it numbered them from the middle of one."""
        self._arrays: dict[str, StoredArray] = {}

    @contextmanager
    def _file(self) -> Iterator[SealedFile]:
        with self._handles.using(self.place, self._stamp) as file:
            if file.identity != self._identity:
                raise changed(self.place)
            yield file

    @cached_property
    def datasets(self) -> tuple[str, ...]:
        with self._file() as file:
            return file.datasets()

    def array(self, name: str) -> StoredArray:
        if name not in self._arrays:
            with self._file() as file:
                self._arrays[name] = StoredArray(self.place, file.identity, file.hdf5[name])
        return self._arrays[name]

    def read(self, name: str, rows: slice = slice(None)) -> np.ndarray:
        array = self.array(name)
        start, stop, _ = rows.indices(array.shape[0])
        if array.direct:
            with reading(self.place):
                values = array.direct.read(start, max(start, stop))
        else:
            with self._file() as file:
                dataset = file.hdf5[name]
                values = (dataset.astype(TEXT) if array.dtype == TEXT else dataset)[start:stop]
        if not array.is_sound(start, values):
            raise InputError(f"{self.place}: {name} does not match its checksum")
        return self._renumbered(values) if name in ID_FIELDS else values

    def stream(self, name: str) -> Iterator[np.ndarray]:
        """All of a dataset, a stretch at a time."""
        array = self.array(name)
        return (self.read(name, rows) for rows in stretches(array.shape, array.dtype))

    def check(self, name: str) -> None:
        if not self.array(name).is_checked:
            for _ in self.stream(name):
                pass

    def _renumbered(self, ids: np.ndarray) -> np.ndarray:
        """Ids of the form `source@byte:i` as `source:frame`."""
        if self.first_frame is None or not len(ids):
            return ids
        start = str(ids[0]).rpartition(":")[0]
        frames = np.strings.replace(ids, f"{start}:", "").astype(np.int64) + self.first_frame
        return np.strings.add(f"{start.rpartition('@')[0]}:", frames.astype(TEXT))


def _parts_of(run: Run, handles: Handles) -> list[StoredPart]:
    parts, frame = [], 0
    for index in range(len(run)):
        parts.append(part := StoredPart(run.part_path(index), run.stamp(index), handles))
        if "continues" in part.attributes:
            part.first_frame = frame
        frame = (part.first_frame or 0) + part.count + int(part.attributes.get("skipped", 0))
    return parts


class StoredOutput:
    """A complete file or folder. `runs` is empty for a file."""

    def __init__(
        self,
        path: str | os.PathLike[str] | Place,
        content: str | None = None,
        handles: Handles | None = None,
    ) -> None:
        self.path = Path(path).absolute() if isinstance(path, str | os.PathLike) else path
        self._handles, self.runs = handles or Handles(), list[Run]()
        if isinstance(self.path, Path) and self.path.is_dir():
            self.runs = read_runs(self.path)
            check_complete(self.runs)
            if pending_run(self.path):
                logger.warning("%s has an unfinished append, which is left out", path)
            self.parts_by_run = [_parts_of(run, self._handles) for run in self.runs]
        else:
            self.parts_by_run = [[StoredPart(self.path, {}, self._handles)]]
        self.parts = [part for parts in self.parts_by_run for part in parts]
        self.attributes = self.parts[0].attributes
        if content not in (None, self.attributes.get("content")):
            raise InputError(
                f"the content of {path} is {self.attributes.get('content')}, not {content}"
            )

    def close(self) -> None:
        self._handles.close()
