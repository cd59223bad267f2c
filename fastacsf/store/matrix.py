"""Kernel matrices on disk, written a patch at a time so that they may exceed memory."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from os import PathLike
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..data.checksums import checksum
from .claims import check_space
from .file import Attributes
from .parts import StoredOutput, stretches
from .sealing import sealed
from .writer import writing

_Put = Callable[[slice, slice, np.ndarray], None]


class Patch(NamedTuple):
    """Values at (row, column) and on. If `mirrored`, their transpose stands across the diagonal."""

    row: int
    column: int
    values: np.ndarray
    mirrored: bool

    def placements(self) -> Iterator[tuple[slice, slice, np.ndarray]]:
        rows, columns = (
            slice(at, at + n) for at, n in zip(self[:2], self.values.shape, strict=True)
        )
        yield rows, columns, self.values
        if self.mirrored:
            yield columns, rows, np.ascontiguousarray(self.values.T)


@contextmanager
def _npy_target(
    path: Path, shape: tuple[int, int], dtype: np.dtype, overwrite: bool
) -> Iterator[_Put]:
    # Plain writes, because a memory map would die of SIGBUS on a full disk.
    with sealed(path, overwrite) as draft, draft.writing(), draft.path.open("wb") as file:
        header = {"descr": dtype.str, "fortran_order": False, "shape": shape}
        np.lib.format.write_array_header_1_0(file, header)
        origin = file.tell()

        def put(rows: slice, columns: slice, values: np.ndarray) -> None:
            for row, line in enumerate(values, rows.start):
                file.seek(origin + (row * shape[1] + columns.start) * dtype.itemsize)
                file.write(line.data)

        yield put


@contextmanager
def _hdf5_target(
    path: Path,
    ids: Mapping[str, np.ndarray],
    dtype: np.dtype,
    attributes: Attributes,
    overwrite: bool,
) -> Iterator[_Put]:
    shape = tuple(map(len, ids.values()))
    with writing(path, {**attributes, "content": "kernel", "count": shape[0]}, overwrite) as writer:
        writer.append(ids)
        with writer.draft.writing():
            matrix = writer.file.create_dataset("kernel", shape, dtype, fill_time="never")

            def put(rows: slice, columns: slice, values: np.ndarray) -> None:
                matrix[rows, columns] = values

            yield put
            running = 0
            for rows in stretches(shape, dtype):
                running = checksum(matrix[rows], running)
            matrix.attrs["crc32"] = np.uint32(running)


def write_matrix(
    path: Path,
    patches: Iterator[Patch],
    row_ids: np.ndarray,
    column_ids: np.ndarray,
    dtype: np.dtype,
    attributes: Attributes,
    overwrite: bool = True,
) -> None:
    """Write a whole matrix as `.npy`, or else as HDF5 with its ids."""
    shape = len(row_ids), len(column_ids)
    check_space(path.parent, shape[0] * shape[1] * dtype.itemsize)
    ids = {"row_ids": row_ids, "column_ids": column_ids}
    with (
        _npy_target(path, shape, dtype, overwrite)
        if path.suffix.lower() == ".npy"
        else _hdf5_target(path, ids, dtype, attributes, overwrite)
    ) as put:
        for patch in patches:
            for placement in patch.placements():
                put(*placement)


class StoredMatrix:
    """A kernel file, or a folder whose parts are its patches."""

    def __init__(self, output: StoredOutput) -> None:
        self._parts = output.parts
        self._places = [(0, 0, False)]
        if output.runs:
            run = output.runs[0]
            symmetric = run.settings["symmetric"]
            self._places = [(a[0], b[0], symmetric and a != b) for a, b in run.plan]
        self.dtype = self._parts[0].array("kernel").dtype
        self.row_ids, self.column_ids = self._ids(0, "row_ids"), self._ids(1, "column_ids")

    def _ids(self, axis: int, name: str) -> np.ndarray:
        bands = {place[axis]: part for part, place in zip(self._parts, self._places, strict=True)}
        return np.concatenate([bands[start].read(name) for start in sorted(bands)])

    def patches(self) -> Iterator[Patch]:
        for part, (row, column, mirrored) in zip(self._parts, self._places, strict=True):
            for values in part.stream("kernel"):
                yield Patch(row, column, values, mirrored)
                row += len(values)


def load_kernel(path: str | PathLike[str]) -> np.ndarray:
    """The whole matrix of an HDF5 kernel file, or of a folder of its parts."""
    with closing(StoredOutput(path, "kernel")) as output:
        stored = StoredMatrix(output)
        matrix = np.empty((len(stored.row_ids), len(stored.column_ids)), stored.dtype)
        for patch in stored.patches():
            for rows, columns, values in patch.placements():
                matrix[rows, columns] = values
    return matrix
