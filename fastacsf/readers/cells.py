"""Cells as files and users spell them, and the `cell` option."""

import os
import re
import zlib
from os import PathLike
from pathlib import Path
from typing import Literal, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from ..data.structures import Structures
from ..errors import InputError
from .ambiguity import NeedsOptionError

_CP2K_COLUMNS = 12  # the step, the time, nine components and the volume
_SAME_CELL = 1e-3  # ångström; PDB files have three decimals


class CellFile(NamedTuple):
    """A cell for each frame, or for each of CP2K's `steps`."""

    path: Path
    cells: np.ndarray
    steps: np.ndarray | None


CellLike: TypeAlias = str | PathLike[str] | ArrayLike
Cell: TypeAlias = Literal["none", "crystal"] | np.ndarray | CellFile


def _from_parameters(lengths: np.ndarray, angles: np.ndarray) -> np.ndarray:
    """The first vector lies along x, and the second in the xy plane."""
    if not ((lengths > 0) & (angles > 0) & (angles < 180)).all():
        raise InputError("six numbers for a cell must be three lengths, then angles in degrees")
    cos_alpha, cos_beta, cos_gamma = np.where(angles == 90, 0, np.cos(np.radians(angles))).T
    sin_gamma = np.sqrt(1 - cos_gamma**2)
    along_y = (cos_alpha - cos_beta * cos_gamma) / sin_gamma
    squared_height = 1 - cos_beta**2 - along_y**2
    if (squared_height <= 0).any():
        raise InputError("no cell has these three angles")
    zero = np.zeros(len(lengths))
    rows = [zero + 1, zero, zero, cos_gamma, sin_gamma, zero, cos_beta, along_y]
    directions = np.stack([*rows, np.sqrt(squared_height)], axis=1).reshape(-1, 3, 3)
    return directions * lengths[:, :, None]


def cells_from(rows: ArrayLike) -> np.ndarray:
    """A cell for each row of three lengths, of lengths and angles, or of three vectors."""
    numbers = np.array(rows, float)
    if numbers.shape[1] == 3:
        return numbers[:, :, None] * np.eye(3)
    if numbers.shape[1] == 6:
        return _from_parameters(numbers[:, :3], numbers[:, 3:])
    if numbers.shape[1] == 9:
        return numbers.reshape(-1, 3, 3)
    raise InputError(f"a cell takes 3, 6 or 9 numbers, not {numbers.shape[1]}")


def _cell_file(path: Path, scale: float) -> CellFile:
    try:
        table = np.loadtxt(path, ndmin=2, encoding="utf-8-sig")
        if table.shape[1] == _CP2K_COLUMNS:
            return CellFile(path, cells_from(table[:, 2:11]), table[:, 0].astype(np.int64))
        return CellFile(path, cells_from(table) * scale, None)
    except ValueError as error:
        raise InputError(f"{path} is no table with a cell on each line: {error}") from None


def parse_cell(given: CellLike, scale: float) -> Cell:
    """`scale` is the ångström per unit of bare numbers."""
    if isinstance(given, str) and given.lower() in ("none", "crystal"):
        return "none" if given.lower() == "none" else "crystal"
    if isinstance(given, str | PathLike) and os.path.isfile(given):  # noqa: PTH113 (any length)
        return _cell_file(Path(given).absolute(), scale)
    try:
        words = re.findall(r"[^\s,]+", given) if isinstance(given, str) else given
        numbers = np.array(words, float).reshape(1, -1)
    except (TypeError, ValueError):
        choices = "3, 6 or 9 numbers, a file of cells that exists, none or crystal"
        raise InputError(f"cell must be {choices}, not {given!r}") from None
    cell = cells_from(numbers)[0] * scale
    if not np.isfinite(cell).all() or not cell.any() or (numbers.size == 3 and numbers.min() < 0):
        raise InputError(f"cell must hold finite lengths, not {given!r}")
    return cell


def has_cell(cells: np.ndarray) -> np.ndarray:
    return np.asarray(cells.any(axis=(1, 2)))


def describe_cell(cell: Cell) -> object:
    if isinstance(cell, CellFile):
        return {"checksum": zlib.crc32(cell.path.read_bytes())}
    return cell if isinstance(cell, str) else cell.tolist()


def _looked_up(file: CellFile, frames: np.ndarray, steps: np.ndarray | None) -> np.ndarray:
    """CP2K may print cells and positions at different intervals, so steps go before frames."""
    if file.steps is None or steps is None:
        rows, wanted, what = np.where(frames < len(file.cells), frames, -1), frames, "frame"
    else:
        order = file.steps.argsort(kind="stable")  # a restart repeats steps, and the last counts
        rows = order[np.searchsorted(file.steps[order], steps, side="right") - 1]
        rows, wanted, what = np.where(file.steps[rows] == steps, rows, -1), steps, "step"
    if (rows < 0).any():
        raise NeedsOptionError(f"{file.path} has no cell for {what} {wanted[rows.argmin()]}")
    return file.cells[rows]


def with_cell(
    batch: Structures, cell: Cell | None, frames: ArrayLike, steps: np.ndarray | None = None
) -> Structures:
    """Apply the option to a batch whose structures have these frame numbers in their file."""
    if cell is None or not len(batch):
        return batch
    stated = has_cell(batch.cells)
    if isinstance(cell, str):
        if cell == "none":
            return batch.replace(cells=np.zeros_like(batch.cells), pbc=np.zeros_like(batch.pbc))
        if not stated.all():
            place = batch.ids[stated.argmin()]
            raise NeedsOptionError(f"{place}: --cell crystal needs a cell, and it states none")
        return batch
    given = _looked_up(cell, np.asarray(frames), steps) if isinstance(cell, CellFile) else cell
    differs = stated & (abs(batch.cells - given).max(axis=(1, 2)) > _SAME_CELL)
    if differs.any():
        raise NeedsOptionError(
            f"{batch.ids[differs.argmax()]}: it states the cell "
            f"{batch.cells[differs.argmax()].tolist()}, which --cell contradicts; leave that out"
        )
    cells = np.where(stated[:, None, None], batch.cells, given)
    # ASE writes "F F F" for whatever has no cell, so only other flags are a statement.
    keeps_pbc = stated | batch.pbc.any(axis=1)
    return batch.replace(
        cells=cells, pbc=np.where(keeps_pbc[:, None], batch.pbc, cells.any(axis=2))
    )
