"""Where a search's results go: a table, the chosen structures, and a folder of parts."""

import csv
import logging
import sys
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TextIO

import numpy as np

from ..data.rows import Rows
from ..errors import InputError, check_choice
from ..pipeline.scheduling import is_folder
from ..store.claims import check_apart, claim
from ..store.sealing import sealed
from ..writers.front import write
from .options import refuse

logger = logging.getLogger("fastacsf")

_TABLES = ".tsv", ".csv", ".txt"
_STRUCTURES = ".xyz", ".extxyz"
_LINES = 1 << 16  # that are turned to text at a time


def _cells(column: np.ndarray) -> Iterable[object]:
    if column.dtype.kind == "f":
        return map(str, column) if column.dtype == np.float32 else column.tolist()
    if column.dtype.kind in "iu":
        return column.tolist()
    # A spreadsheet would run an id that starts like a formula.
    return (f"'{id_}" if id_.startswith(("=", "+", "-", "@")) else id_ for id_ in column.tolist())


def _write_table(columns: Mapping[str, np.ndarray], stream: TextIO, delimiter: str) -> None:
    table = csv.writer(stream, delimiter=delimiter, lineterminator="\n")
    flat = list(columns.values())
    table.writerow(columns)
    for at in range(0, len(flat[0]), _LINES):
        table.writerows(zip(*(_cells(column[at : at + _LINES]) for column in flat), strict=True))


class Outputs:
    """The `-o` options, told apart by their names, and claimed before any work is done."""

    def __init__(
        self,
        names: Sequence[str],
        inputs: Sequence[str],
        overwrite: bool,
        *,
        structures: bool = False,
        parts: bool = False,
    ) -> None:
        self._overwrite = overwrite
        found: dict[str, str] = {}
        for name in names:
            suffix = Path(name).suffix.lower()
            if parts and is_folder(name):
                kind = "folder"
                check_apart(Path(name), inputs)
            else:
                check_choice(
                    "the output's suffix", suffix, _TABLES + (_STRUCTURES if structures else ())
                )
                kind = "table" if suffix in _TABLES else "file of structures"
                claim(Path(name), overwrite, inputs)
            if kind in found:
                raise InputError(f"give only one {kind}, not both {found[kind]} and {name}")
            found[kind] = name
        self.table: str | None = found.get("table")
        self.structures: str | None = found.get("file of structures")
        self.folder: str | None = found.get("folder")

    def check_source(self, rows: Rows) -> None:
        """Refuse now, and not after the search, if the structures cannot be had."""
        if not self.structures:
            refuse(["keep"], "unless structures are written")
        elif not rows.structures(slice(0, 0)).label_layout():
            logger.info("%s gets no labels; --keep carries them along", self.structures)

    def write_structures(self, rows: Rows, indices: np.ndarray) -> None:
        if self.structures:
            write(self.structures, rows.structures(indices), overwrite=self._overwrite)

    def write_table(self, columns: Mapping[str, np.ndarray]) -> None:
        if self.table is None:
            return _write_table(columns, sys.stdout, "\t")
        with (
            sealed(Path(self.table), self._overwrite) as draft,
            draft.writing(),
            draft.path.open("w", encoding="utf-8") as file,
        ):
            _write_table(columns, file, "," if self.table.lower().endswith(".csv") else "\t")
