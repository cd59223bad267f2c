"""Kernel matrices on disk, written a block at a time so that they may exceed memory."""

from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from .layout import checked_blocks, checksum, row_blocks
from .parts import Parts
from .sealing import check_space, sealed
from .writer import writing


class Block(NamedTuple):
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
) -> Iterator[Any]:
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
    attributes: Mapping[str, Any],
    overwrite: bool,
) -> Iterator[Any]:
    shape = tuple(map(len, ids.values()))
    with writing(path, {**attributes, "content": "kernel", "count": shape[0]}, overwrite) as writer:
        writer.append(ids)
        with writer.draft.writing():
            matrix = writer.file.create_dataset("kernel", shape, dtype, fill_time="never")

            def put(rows: slice, columns: slice, values: np.ndarray) -> None:
                matrix[rows, columns] = values

            yield put
            running = 0
            for block in row_blocks(matrix):
                running = checksum(block, running)
            matrix.attrs["crc32"] = np.uint32(running)


def write_matrix(
    path: Path,
    blocks: Iterator[Block],
    row_ids: np.ndarray,
    column_ids: np.ndarray,
    dtype: np.dtype,
    attributes: Mapping[str, Any],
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
        for block in blocks:
            for placement in block.placements():
                put(*placement)


class StoredMatrix:
    """A kernel file, or a folder whose parts are its blocks."""

    def __init__(self, parts: Parts) -> None:
        self._parts = parts
        self._places = [(0, 0, False)]
        if parts.folder is not None:
            symmetric = parts.folder.settings["symmetric"]
            self._places = [(a[0], b[0], symmetric and a != b) for a, b in parts.folder.plan]
        self.dtype = parts.file(0)["kernel"].dtype
        self.row_ids, self.column_ids = self._ids(0, "row_ids"), self._ids(1, "column_ids")

    def _ids(self, axis: int, name: str) -> np.ndarray:
        bands = {place[axis]: index for index, place in enumerate(self._places)}
        return np.concatenate([self._parts.read(bands[start], name) for start in sorted(bands)])

    def blocks(self) -> Iterator[Block]:
        for index, (row, column, mirrored) in enumerate(self._places):
            for values in checked_blocks(self._parts.file(index), "kernel"):
                yield Block(row, column, values, mirrored)
                row += len(values)


def load_kernel(path: str | PathLike[str]) -> np.ndarray:
    """The whole matrix of an HDF5 kernel file, or of a folder of its parts."""
    with closing(Parts(path, "kernel")) as parts:
        stored = StoredMatrix(parts)
        matrix = np.empty((len(stored.row_ids), len(stored.column_ids)), stored.dtype)
        for block in stored.blocks():
            for rows, columns, values in block.placements():
                matrix[rows, columns] = values
    return matrix
