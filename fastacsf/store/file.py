"""Opening one of our HDF5 files, and the checks that every reader of one makes first."""

import json
import os
import weakref
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any, TypeAlias

import h5py
import numpy as np

from ..data.checksums import checksum
from ..errors import InputError, require

FORMAT_VERSION = 2
"""The newest that this release reads. A file states the oldest version that describes it."""

Attributes: TypeAlias = Mapping[str, Any]
"""A file's root attributes: text and numbers."""

Place: TypeAlias = Path | IO[bytes]
"""A file, or the bytes of one that came out of an archive."""

Identity: TypeAlias = tuple[int, ...]

_FIRST_RELEASE = "0.1.0"  # its files do not list their contents


def identity_of(descriptor: int) -> Identity:
    """What changes when a file is replaced. It is the same on every node that mounts it."""
    status = os.fstat(descriptor)
    return status.st_ino, status.st_size, status.st_mtime_ns


def changed(path: object) -> InputError:
    return InputError(f"{path} has been replaced or changed since it was opened; open it again")


@contextmanager
def reading(path: object) -> Iterator[None]:
    """Turn what h5py raises on a damaged file into an error that names it."""
    try:
        yield
    except FileNotFoundError:
        raise InputError(f"{path}: no such file") from None
    except PermissionError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except InputError:
        raise
    except (OSError, KeyError, RuntimeError, TypeError, ValueError, OverflowError) as error:
        raise InputError(f"{path}: the file is cut short, damaged or not HDF5 ({error})") from None


@contextmanager
def opened_hdf5(place: Place) -> Iterator[tuple[h5py.File, Identity]]:
    """Through a Python file, so that HDF5 takes no lock and shares nothing with other openers.

    Locks often fail on NFS, and HDF5 refuses to open a path twice with different lock settings.
    """
    with ExitStack() as stack:
        identity: Identity = ()
        if isinstance(place, Path):
            place = stack.enter_context(place.open("rb", buffering=0))
            identity = identity_of(place.fileno())
        yield stack.enter_context(h5py.File(place, "r", rdcc_nbytes=0)), identity


def is_ours(path: Path) -> bool:
    if not (path.is_file() and h5py.is_hdf5(path)):
        return False
    with reading(path), opened_hdf5(path) as (file, _):
        return "format_version" in file.attrs


def datasets_in(file: h5py.File) -> list[str]:
    paths: list[str] = []
    file.visit(paths.append)
    return [path for path in paths if file.get(path, getclass=True) is h5py.Dataset]


def _attributes_checksum(attributes: Attributes, names: list[str]) -> int:
    return checksum(np.array([f"{name}={attributes.get(name)}" for name in names], "T"))


def with_contents(attributes: Attributes, datasets: list[str]) -> Attributes:
    """The attributes, with a list of all that the file holds and a checksum of both."""
    names = sorted([*attributes, "contents"])
    listed = {**attributes, "contents": json.dumps({"attributes": names, "datasets": datasets})}
    return listed | {"crc32": np.uint32(_attributes_checksum(listed, names))}


def _check_attributes(place: Place, attributes: Attributes) -> None:
    if "format_version" not in attributes:
        raise InputError(f"{place}: this file was not written by fastacsf")
    if (version := attributes["format_version"]) > FORMAT_VERSION:
        raise InputError(f"{place}: format version {version} needs a newer fastacsf")
    if "crc32" in attributes or "contents" in attributes or attributes["version"] != _FIRST_RELEASE:
        names = json.loads(attributes["contents"])["attributes"]
        if _attributes_checksum(attributes, names) != attributes["crc32"]:
            raise InputError(f"{place}: its attributes do not match their checksum")
    if "compression" in attributes:
        require("hdf5plugin", "compress")


class SealedFile:
    """An open file whose attributes have been checked. It closes when it is dropped."""

    def __init__(self, place: Place) -> None:
        with reading(place), ExitStack() as stack:
            self.hdf5, self.identity = stack.enter_context(opened_hdf5(place))
            self.attributes: Attributes = dict(self.hdf5.attrs)
            _check_attributes(place, self.attributes)
            self.close = weakref.finalize(self, stack.pop_all().close)

    def datasets(self) -> tuple[str, ...]:
        if "contents" in self.attributes:
            return tuple(json.loads(self.attributes["contents"])["datasets"])
        return tuple(datasets_in(self.hdf5))
