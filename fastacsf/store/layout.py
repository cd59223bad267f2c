"""The names in a file, and the checks that every reader of one makes first."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import h5py
import numpy as np
from zlib_ng.zlib_ng import crc32

from ..errors import InputError, MissingExtraError, require

FORMAT_VERSION = 1

STRUCTURE_LABELS, ATOM_LABELS = "properties", "atom_properties"

COUNTED = ("offsets", "jacobian/offsets")
"""Datasets that rise from 0. Writers are given their steps, so that files join by appending."""


def label_path(group: str, name: str) -> str:
    """A label's dataset. HDF5 would read a slash, or a lone dot, as part of a path."""
    escaped = name.replace("%", "%25").replace("/", "%2F")
    return f"{group}/{'%2E' if escaped == '.' else escaped}"


def label_names(file: h5py.File, group: str) -> list[str]:
    return [unquote(name) for name in file.get(group, ())]


def checksum(values: np.ndarray, running: int = 0) -> int:
    """CRC-32 of the values' bytes. Text counts as UTF-8 with a zero byte after each string."""
    if values.dtype.kind == "T":
        return crc32("\0".join([*values.ravel().tolist(), ""]).encode(), running)
    return crc32(np.ascontiguousarray(values).reshape(-1).view(np.uint8).data, running)


def read_rows(dataset: h5py.Dataset, rows: slice) -> np.ndarray:
    return (dataset.astype("T") if dataset.dtype.kind == "O" else dataset)[rows]


def datasets_in(file: h5py.File) -> list[str]:
    names: list[str] = []
    file.visititems(
        lambda name, node: names.append(name) if isinstance(node, h5py.Dataset) else None
    )
    return names


def row_blocks(dataset: h5py.Dataset, block_bytes: int = 1 << 24) -> Iterator[np.ndarray]:
    """All rows, a block at a time. An empty dataset gives one empty block."""
    step = max(1, block_bytes // max(64, dataset.dtype.itemsize * int(np.prod(dataset.shape[1:]))))
    for start in range(0, max(len(dataset), 1), step):
        yield read_rows(dataset, slice(start, start + step))


@contextmanager
def reading(path: object) -> Iterator[None]:
    """Turn what h5py raises on a damaged file into an error that names it."""
    try:
        yield
    except FileNotFoundError:
        raise InputError(f"{path}: no such file") from None
    except (OSError, KeyError, RuntimeError) as error:
        raise InputError(f"{path}: the file is cut short, damaged or not HDF5 ({error})") from None


def is_ours(path: Path) -> bool:
    if not (path.is_file() and h5py.is_hdf5(path)):
        return False
    with reading(path), h5py.File(path, locking=False) as file:
        return "format_version" in file.attrs


def open_file(path: Path | Any) -> h5py.File:
    """Open one of our files. It is sealed, so it needs no lock, and locks often fail on NFS."""
    with reading(path):
        file = h5py.File(path, locking=False, rdcc_nbytes=0)
        version = file.attrs.get("format_version")
        try:
            if version is None:
                raise InputError(f"{path}: this file was not written by fastacsf")
            if version > FORMAT_VERSION:
                raise InputError(f"{path}: format version {version} needs a newer fastacsf")
            if "compression" in file.attrs:
                require("hdf5plugin", "compress")
        except (InputError, MissingExtraError):
            with suppress(OSError):
                file.close()
            raise
    return file


def checked_blocks(file: h5py.File, name: str) -> Iterator[np.ndarray]:
    """All rows, a block at a time, with an error at the end if they miss their checksum."""
    with reading(file.filename):
        dataset, running = file[name], 0
        for block in row_blocks(dataset):
            running = checksum(block, running)
            yield block
        if running != dataset.attrs["crc32"]:
            raise InputError(f"{file.filename}: {name} does not match its checksum")
