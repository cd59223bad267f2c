"""Whether an output may be written, decided before any work is done and anything is removed."""

import errno
import shutil
from collections.abc import Iterable
from contextlib import suppress
from os import PathLike
from pathlib import Path

import h5py

from ..errors import InputError
from .file import is_ours
from .manifest import MANIFEST, PART_NAME, is_manifest
from .sealing import clear_dead_drafts

_HDF5_SUFFIXES = (".h5", ".hdf5", ".hdf")


def size_text(size: float) -> str:
    unit = min(max(len(str(int(size))) - 1, 0) // 3, 5)
    return f"{size / 1000**unit:.3g} {('bytes', 'kB', 'MB', 'GB', 'TB', 'PB')[unit]}"


def free_space(path: Path) -> int:
    """Where a file or folder is, or is going to be."""
    return shutil.disk_usage(next(place for place in (path, *path.parents) if place.exists())).free


def no_space(path: Path, needed: float, free: float, advice: str = "") -> OSError:
    reason = (
        f"Not enough space: the output needs {size_text(needed)}, and {size_text(free)} is free"
    )
    return OSError(errno.ENOSPC, reason + advice, str(path))


def check_space(path: Path, needed: float) -> None:
    if needed > (free := free_space(path)):
        raise no_space(path, needed, free)


def check_apart(output: Path, inputs: Iterable[str | PathLike[str]]) -> None:
    """An output is no input, lies in none, and if it is a folder of parts, has none as a part."""
    target = output.resolve()
    for given in inputs:
        path = Path(given).resolve()
        if path == target or path in target.parents:
            raise InputError(f"the output {output} must lie outside the input {given}")
        if path.parent == target and (PART_NAME.fullmatch(path.name) or path.name == MANIFEST):
            raise InputError(f"the input {given} belongs to the output {output}")


def is_foreign_hdf5(path: Path) -> bool:
    """Whether it is a sound HDF5 file that some other program wrote."""
    with suppress(InputError):
        return path.is_file() and h5py.is_hdf5(path) and not is_ours(path)
    return False


def claim(
    path: Path, overwrite: bool, inputs: Iterable[str | PathLike[str]] = (), hdf5: bool = False
) -> None:
    """Check that a single file may be written. An `hdf5` output replaces only one of our own."""
    check_apart(path, inputs)
    if path.is_dir():
        raise InputError(f"{path} is a folder")
    if path.exists() and not path.is_file():
        raise InputError(f"{path} is not a regular file")
    if (PART_NAME.fullmatch(path.name) or path.name == MANIFEST) and is_manifest(path.parent):
        raise InputError(f"{path} would be taken for a file of the folder of parts that it lies in")
    if path.exists() and not overwrite:
        raise InputError(f"{path} exists; replace it with --overwrite (in Python, overwrite=True)")
    if hdf5 and path.exists() and path.stat().st_size:
        named_so = path.suffix.lower() in _HDF5_SUFFIXES
        if is_foreign_hdf5(path) or not (named_so or h5py.is_hdf5(path)):
            raise InputError(f"{path} was not written by fastacsf, so it is left as it is")
    path.parent.mkdir(parents=True, exist_ok=True)
    clear_dead_drafts(path.parent, {path.name})
