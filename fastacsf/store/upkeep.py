"""Verifying a file or folder, and merging a folder into one file."""

from collections.abc import Iterator
from contextlib import closing
from os import PathLike
from pathlib import Path

import h5py
import numpy as np

from ..errors import InputError
from ..runtime.threads import resolve_threads
from .folder import MANIFEST, Folder, ranges_text
from .layout import COUNTED, checked_blocks, datasets_in, open_file, reading
from .matrix import StoredMatrix, write_matrix
from .parts import Parts
from .sealing import check_space, claim
from .writer import Compressor, writing

_PER_PART = ("run", "part", "compression")  # attributes
_REQUIRED = {
    "features": ("features", "offsets", "numbers", "positions", "cells", "pbc", "ids", "columns"),
    "kernel": ("kernel", "row_ids", "column_ids"),
}


def _check_file(file: h5py.File) -> None:
    with reading(file.filename), file:
        for name in dict.fromkeys([*_REQUIRED[file.attrs["content"]], *datasets_in(file)]):
            for _ in checked_blocks(file, name):
                pass


def verify(path: str | PathLike[str], shards: int | None = None) -> None:
    """Check that a file or folder is complete and matches its checksums, or say what to rerun.

    With the number of `shards` of a job array, the error names the shards to rerun.
    """
    path = Path(path)
    if not path.is_dir():
        try:
            return _check_file(open_file(path))
        except InputError as error:
            raise InputError(f"{error}. Run the command that made it again") from None
    folder = Folder.open(path)
    missing, foreign = folder.survey()
    problems = [f"{path / name} is not a part of this run: remove it" for name in foreign]
    rerun = set(missing)
    for index in sorted(set(range(len(folder))) - rerun):
        try:
            _check_file(folder.open_part(index))
        except InputError as error:
            problems.append(f"{error}: remove it")
            rerun.add(index)
    if missing:
        first = folder.part_path(missing[0]).name
        problems.append(
            f"parts {ranges_text(missing)} of {len(folder)} are missing (first {first})"
        )
    if rerun:
        owners = [s for s in range(shards or 0) if rerun.intersection(folder.share(s, shards or 1))]
        again = f"shards {ranges_text(owners)} of {shards}" if shards else "the same command"
        problems.append(f"then rerun {again}; finished parts are kept")
    if problems:
        raise InputError(f"{path} is not whole:\n  " + "\n  ".join(problems))


def _joined_blocks(parts: Parts) -> Iterator[tuple[str, np.ndarray]]:
    for index in range(len(parts)):
        file = parts.file(index)
        for name in (name for name in datasets_in(file) if not (index and name == "columns")):
            before = None
            for block in checked_blocks(file, name):
                if name in COUNTED:
                    steps = np.diff(block) if before is None else np.diff(block, prepend=before)
                    block, before = steps, block[-1]
                yield name, parts.renumbered(index, name, block)


def merge(
    folder: str | PathLike[str],
    output: str | PathLike[str],
    *,
    compress: bool = False,
    overwrite: bool = False,
    threads: int | None = None,
) -> None:
    """Join a folder's parts into one plain file, checking every checksum on the way."""
    target = Path(output)
    with closing(Parts(folder)) as parts:
        own = [parts.name(index).resolve() for index in range(len(parts))]
        if target.resolve() in (*own, (parts.path / MANIFEST).resolve()):
            raise InputError(f"{target} would replace what is being merged")
        claim(target, overwrite)
        attributes = {k: v for k, v in parts.attributes.items() if k not in _PER_PART}
        if attributes["content"] == "kernel":
            stored = StoredMatrix(parts)
            ids = stored.row_ids, stored.column_ids
            return write_matrix(target, stored.blocks(), *ids, stored.dtype, attributes, overwrite)
        if not compress:
            check_space(
                target.parent, sum(parts.file(i)["features"].nbytes for i in range(len(parts)))
            )
        for name in ("count", "skipped"):
            attributes[name] = sum(parts.file(index).attrs[name] for index in range(len(parts)))
        compressor = Compressor(resolve_threads(threads)) if compress else None
        with writing(target, attributes, overwrite, compressor) as writer:
            for name, block in _joined_blocks(parts):
                writer.append({name: block})
