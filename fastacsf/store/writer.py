"""Appends arrays to the datasets of one new HDF5 file, in bounded memory."""

import errno
import os
import resource
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

import h5py
import numpy as np

from ..data.checksums import checksum
from ..errors import InputError, require
from ..version import __version__
from .fields import field_of
from .file import Attributes, datasets_in, with_contents
from .sealing import Draft

_BULK_CHUNK, _COMPRESSED_CHUNK, _SMALL_CHUNK = 1 << 21, 1 << 18, 1 << 17
_TEXT_ROWS = 4096
_CACHED_BYTES = 1 << 25
_METADATA_BYTES = 1 << 18


class Compressor:
    """Makes the chunks of HDF5's Blosc filter ourselves, since HDF5 would use only one thread."""

    def __init__(self, threads: int) -> None:
        plugin = require("hdf5plugin", "compress")
        # Rows are mostly long runs of zeros, which shuffling the bytes would only break up.
        self.filter = plugin.Blosc("lz4", 1, plugin.Blosc.NOSHUFFLE)
        self._codec = require("numcodecs", "compress").Blosc("lz4", 1, shuffle=0)
        self._threads, self._pool = threads, ThreadPoolExecutor(threads)

    def encode(self, chunks: np.ndarray) -> Iterable[bytes]:
        shares = np.array_split(chunks, self._threads)
        done = self._pool.map(lambda share: list(map(self._codec.encode, share)), shares)
        return (chunk for share in done for chunk in share)


def _described(values: np.ndarray) -> str:
    return f"{'text' if values.dtype.kind == 'T' else 'numbers'} of shape {values.shape[1:]}"


class _Appender:
    """One growing dataset. Whole chunks go straight to the file; HDF5's chunk cache, which
    crashes on a full disk, is never involved."""

    def __init__(
        self, file: h5py.File, name: str, like: np.ndarray, compressor: Compressor | None
    ) -> None:
        self._file, self._name, self._text = file, name, like.dtype.kind == "T"
        self._field = field_of(name)
        self._compressor = compressor if self._field.bulk else None
        bulk_chunk = _COMPRESSED_CHUNK if compressor else _BULK_CHUNK
        size = bulk_chunk if self._field.bulk else _SMALL_CHUNK
        row_bytes = like.dtype.itemsize * int(np.prod(like.shape[1:]))
        rows = _TEXT_ROWS if self._text else max(1, size // max(row_bytes, 1))
        self._carry, self._held = np.empty((rows, *like.shape[1:]), like.dtype), 0
        self._dataset: h5py.Dataset = None
        self._ready: list[tuple[tuple[int, ...], bytes | np.ndarray]] = []
        self._rows = self._checksum = self._last_offset = 0
        if self._field.cuts:
            self._add(np.zeros(1, like.dtype))

    def append(self, values: np.ndarray) -> None:
        held = self._carry
        if (values.dtype.kind, values.shape[1:]) != (held.dtype.kind, held.shape[1:]):
            raise InputError(
                f"{self._name} holds {_described(held)} for some structures and "
                f"{_described(values)} for others, so they cannot share a file"
            )
        if self._field.cuts:
            shift = self._last_offset - values[0]
            values, self._last_offset = values[1:] + shift, values[-1] + shift
        self._add(values.astype(held.dtype, copy=False))

    def _add(self, values: np.ndarray) -> None:
        self._checksum = checksum(values, self._checksum)
        step = len(self._carry)
        while len(values):
            if self._held or len(values) < step:
                taken = min(step - self._held, len(values))
                self._carry[self._held : self._held + taken] = values[:taken]
                self._held = (self._held + taken) % step
                if not self._held:
                    self._write(self._carry, step)
            else:
                taken = len(values) // step * step
                self._write(np.ascontiguousarray(values[:taken]), taken)
            values = values[taken:]

    def _create(self, **layout: object) -> h5py.Dataset:
        dtype = h5py.string_dtype() if self._text else self._carry.dtype
        return self._file.create_dataset(self._name, dtype=dtype, **layout)

    def _write(self, values: np.ndarray, rows: int) -> None:
        """Write whole chunks, of which the first `rows` rows count."""
        step, *row = self._carry.shape
        if self._dataset is None:
            options = self._compressor.filter if self._compressor else {}
            self._dataset = self._create(
                shape=(0, *row), maxshape=(None, *row), chunks=(step, *row), **options
            )
        start, self._rows = self._rows, self._rows + rows
        self._dataset.resize(self._rows, axis=0)
        if self._text:
            self._dataset[start:] = values[:rows]
            return
        chunks = values.reshape(len(values) // step, -1).view(np.uint8)
        corners = [(start + i * step, *[0] * len(row)) for i in range(len(chunks))]
        if self._compressor:
            encoding = self._compressor.encode(chunks)
            self._flush()  # the earlier chunks go to disk while these are being compressed
            self._ready = list(zip(corners, encoding, strict=True))
        else:
            self._ready = list(zip(corners, chunks, strict=True))
            self._flush()

    def _flush(self) -> None:
        for corner, chunk in self._ready:
            self._dataset.id.write_direct_chunk(corner, chunk)
        self._ready = []

    @property
    def unwritten_bytes(self) -> int:
        """At most. A string takes an entry of the file's heap too."""
        rows = self._held if self._dataset is None else len(self._carry)
        heap = np.strings.str_len(self._carry[: self._held]).sum() if self._text else 0
        return self._carry[:rows].nbytes * (3 if self._text else 1) + int(heap)

    def finish(self) -> None:
        if self._dataset is None and not (self._compressor and self._held):
            rest = self._carry[: self._held]
            self._dataset = self._create(shape=rest.shape)
            if rest.size:
                self._dataset[...] = rest
        elif self._held:
            self._carry[self._held :] = "" if self._text else 0
            self._write(self._carry, self._held)
        self._flush()
        self._dataset.attrs["crc32"] = np.uint32(self._checksum)


class Writer:
    """A file under construction. A dataset's first array fixes its dtype and width."""

    def __init__(self, target: Path, overwrite: bool, compressor: Compressor | None) -> None:
        self._compressor, self._released = compressor, 0
        self._appenders: dict[str, _Appender] = {}
        self.draft = Draft(target, overwrite)
        try:
            with self.draft.writing():
                self.draft.hand_to(self._create)
        except BaseException:
            self.draft.discard()
            raise

    def _create(self, path: Path) -> int:
        # HDF5_USE_FILE_LOCKING overrules this setting, so the draft locks HDF5's own descriptor.
        self.file = h5py.File(path, "w", locking=False, rdcc_nbytes=0)
        return self.file.id.get_vfd_handle()

    def append(self, arrays: Mapping[str, np.ndarray]) -> None:
        with self.draft.writing():
            for name, values in arrays.items():
                if name not in self._appenders:
                    self._appenders[name] = _Appender(self.file, name, values, self._compressor)
                self._appenders[name].append(values)
            self._release_cache()

    def _release_cache(self) -> None:
        """Otherwise the whole output counts against the job's memory, and the last sync is long."""
        size = os.fstat(self.file.id.get_vfd_handle()).st_size
        if size > self._released + _CACHED_BYTES:
            self.draft.release_cache(max(self._released - 8 * _CACHED_BYTES, 0))
            self._released = size

    def _check_size_limit(self) -> None:
        """HDF5 crashes if its last flush meets `ulimit -f`, which binds any file it is given."""
        limit, _ = resource.getrlimit(resource.RLIMIT_FSIZE)
        unwritten = sum(appender.unwritten_bytes for appender in self._appenders.values())
        if 0 <= limit < self.file.id.get_filesize() + unwritten + _METADATA_BYTES:
            raise OSError(errno.EFBIG, os.strerror(errno.EFBIG))

    def close(self, attributes: Attributes) -> None:
        with self.draft.writing():
            self._check_size_limit()
            for appender in self._appenders.values():
                appender.finish()
            names = datasets_in(self.file)
            own = {"format_version": 1, **attributes, "version": __version__}
            if self._compressor:
                own["compression"] = "blosc"
            self.file.attrs.update(with_contents(own, names))
            self.file.flush()
            self.file.close()

    def abandon(self) -> None:
        """Remove the draft if it is still there."""
        if self.file:
            with suppress(OSError, RuntimeError):
                # HDF5 crashes at exit if it could not flush a file, as on a full disk. It gets a
                # throwaway one in memory to flush to.
                if hasattr(os, "memfd_create"):
                    with os.fdopen(os.memfd_create("discarded"), "wb") as sink:
                        os.dup2(sink.fileno(), self.file.id.get_vfd_handle())
                self.file.close()
        self.draft.discard()


@contextmanager
def writing(
    path: Path,
    attributes: Attributes,
    overwrite: bool = True,
    compressor: Compressor | None = None,
) -> Iterator[Writer]:
    """A writer whose file gets its name only if the block ends without an error."""
    writer = Writer(path, overwrite, compressor)
    try:
        yield writer
        writer.close(attributes)
        writer.draft.seal()
    except BaseException:
        writer.abandon()
        raise
