"""Verifying a file or folder, and merging outputs into one file."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from os import PathLike
from pathlib import Path

import numpy as np

from ..acsf.descriptor import ACSF
from ..errors import InputError, naming
from ..runtime.threads import resolve_threads
from . import fields
from .claims import check_space, claim
from .dataset import Dataset
from .excerpt import FeaturePart
from .fields import Arrays, field_of
from .file import Attributes
from .manifest import Run, pending_run, ranges_text, read_runs, strays
from .matrix import StoredMatrix, write_matrix
from .parts import Handles, StoredOutput, StoredPart, stretches
from .writer import Compressor, writing

_OF_ONE_FILE = ("run", "part", "continues", "compression", "version", "contents", "crc32")
"""The attributes that a merged file does not take over."""

_UNLISTED_CONTENTS = {
    "features": ("features", "offsets", "numbers", "positions", "cells", "pbc", "ids", "columns"),
    "kernel": ("kernel", "row_ids", "column_ids"),
}
"""What the files of the first release, which list no contents, must hold."""


def _check_unlisted(part: StoredPart) -> None:
    """Their attributes have no checksum, but the datasets repeat most of what they say."""
    attributes = part.attributes
    if (required := _UNLISTED_CONTENTS.get(attributes.get("content", ""))) is None:
        raise InputError(f"{part.place}: its attributes are damaged")
    for name in required:
        part.check(name)
    if attributes["content"] == "features":
        with naming(f"{part.place}: its descriptor"):
            acsf = ACSF.from_json(attributes.get("descriptor", ""))
        same_columns = acsf.columns == tuple(part.read("columns").tolist())
        if not same_columns or part.count != part.array("ids").shape[0]:
            raise InputError(f"{part.place}: its attributes do not match its datasets")


def _check_file(path: Path, stamp: Attributes) -> None:
    with closing(Handles()) as handles:
        part = StoredPart(path, stamp, handles)
        for name in part.datasets:
            part.check(name)
        if "contents" not in part.attributes:
            _check_unlisted(part)


def _problems(run: Run, shards: int | None) -> Iterator[str]:
    rerun = set(missing := run.missing())
    for index in sorted(set(range(len(run))) - rerun):
        try:
            _check_file(run.part_path(index), run.stamp(index))
        except InputError as error:
            yield f"{error}: remove it"
            rerun.add(index)
    if missing:
        numbers, first = ranges_text(run.first + i for i in missing), run.part_path(missing[0])
        yield f"parts {numbers} of {run.first + len(run)} are missing (first {first.name})"
    if rerun:
        again = "the command that appended them" if run.first else "the same command"
        if shards:
            owners = [s for s in range(shards) if rerun.intersection(run.share(s, shards))]
            again = f"shards {ranges_text(owners)} of {shards}"
        yield f"then rerun {again}; finished parts are kept"


def verify(path: str | PathLike[str], shards: int | None = None) -> None:
    """Check that a file or folder is complete and matches its checksums, or say what to rerun.

    With the number of `shards` of a job array, the error names the shards to rerun.
    """
    path = Path(path)
    if shards is not None and (shards < 1 or path.is_file()):
        raise InputError("shards is the number, from 1, of the tasks that made a folder of parts")
    if not path.is_dir():
        try:
            return _check_file(path, {})
        except InputError as error:
            raise InputError(f"{error}. Run the command that made it again") from None
    runs, pending = read_runs(path), pending_run(path)
    problems = [f"{stray} is not a part of this run: remove it" for stray in strays(runs)]
    problems += [problem for run in runs for problem in _problems(run, shards)]
    if pending:
        problems += [*_problems(pending, shards)] or ["an append did not end; run it again"]
    if problems:
        raise InputError(f"{path} is not whole:\n  " + "\n  ".join(problems))


def _stretches_of(part: FeaturePart, is_first: bool) -> Iterator[Arrays]:
    for name in part.stored.datasets:
        field, array = field_of(name), part.stored.array(name)
        if field.axis == fields.CONSTANT and not is_first:
            continue
        for rows in stretches(array.shape, array.dtype):
            # Offsets overlap by one, so that each stretch of them says where it starts.
            values = part.stored.read(name, slice(rows.start, rows.stop + bool(field.cuts)))
            if name in fields.ID_FIELDS:
                values = np.strings.add(part.id_prefix, values)
            yield {name: values}


def _check_same_datasets(parts: Sequence[FeaturePart]) -> None:
    filled = [part.stored for part in parts if part.stored.count]
    for other in filled[1:]:
        if unshared := set(filled[0].datasets) ^ set(other.datasets):
            difference = "is sparse" if "block_edges" in unshared else f"has {min(unshared)}"
            raise InputError(
                f"only one of {filled[0].place} and {other.place} {difference}, so they "
                "cannot share a file. To join their structures, give both to featurize"
            )


def _merge_features(
    data: Dataset, target: Path, compressor: Compressor | None, overwrite: bool
) -> None:
    _check_same_datasets(data.parts)
    data.make_ids_distinct()
    stored = [part.stored for part in data.parts]
    if compressor is None:
        check_space(target, sum(part.array(x).nbytes for part in stored for x in part.datasets))
    attributes = {k: v for k, v in stored[0].attributes.items() if k not in _OF_ONE_FILE}
    for name in ("count", "skipped"):
        attributes[name] = sum(part.attributes[name] for part in stored)
    with writing(target, attributes, overwrite, compressor) as writer:
        for part in data.parts:
            for arrays in _stretches_of(part, part is data.parts[0]):
                writer.append(arrays)


def merge(
    folder: str | PathLike[str] | Sequence[str | PathLike[str]],
    output: str | PathLike[str],
    *,
    compress: bool = False,
    overwrite: bool = False,
    threads: int | None = None,
) -> None:
    """Join parts into one file, checking every checksum on the way.

    Parameters
    ----------
    folder
        A folder of parts, or a list of feature files and folders with one descriptor.
    output
        The HDF5 file to write. A kernel may also go to a `.npy` file.
    compress
        Write features as Blosc chunks, on this many `threads`.
    overwrite
        Replace an existing output.
    """
    target, inputs = Path(output), [folder] if isinstance(folder, str | PathLike) else list(folder)
    if threads is not None and not compress:
        raise InputError("threads has no meaning without compress")
    is_npy = target.suffix.lower() == ".npy"
    with closing(StoredOutput(inputs[0] if inputs else "")) as first:
        # Inside the folder itself, any name but that of a part or the manifest will do.
        claim(target, overwrite, [path for path in inputs if not Path(path).is_dir()], not is_npy)
        if first.attributes["content"] == "kernel":
            if compress or len(inputs) > 1:
                raise InputError("a kernel is merged alone, and is not compressed")
            matrix = StoredMatrix(first)
            attributes = {k: v for k, v in first.attributes.items() if k not in _OF_ONE_FILE}
            ids = matrix.row_ids, matrix.column_ids
            return write_matrix(target, matrix.patches(), *ids, matrix.dtype, attributes, overwrite)
    if is_npy:
        raise InputError("features are written as HDF5, so name the output .h5, not .npy")
    with Dataset(inputs) as data:
        compressor = Compressor(resolve_threads(threads)) if compress else None
        _merge_features(data, target, compressor, overwrite)
