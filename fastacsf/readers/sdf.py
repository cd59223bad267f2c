"""SDF and MOL files, V2000 and V3000, through RDKit."""

import logging
import re
from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from ..errors import InputError, require
from .framewise import Build, Frame
from .options import Options
from .source import Source

if TYPE_CHECKING:
    from rdkit.Chem import Mol

logger = logging.getLogger("fastacsf")

_HEADER_LINES = 4
_BLANK_BEFORE_END = re.compile(r"\n\s*\n(?=M  END)")


def _molecule(record: list[str], first_line: int) -> "Mol":
    header, body = "".join(record[: _HEADER_LINES - 1]), "".join(record[_HEADER_LINES - 1 :])
    supplier = require("rdkit.Chem", "sdf").SDMolSupplier()
    text = header + _BLANK_BEFORE_END.sub("\n", body, count=1) + "\n$$$$\n"
    # Chemistry checks would drop hydrogens and odd valences, neither of which matters here.
    supplier.SetData(text, sanitize=False, removeHs=False)
    with require("rdkit.rdBase", "sdf").BlockLogs():
        molecule = next(supplier, None)
    if molecule is None:
        raise InputError(f"line {first_line}: the record is cut short or is no valid MOL block")
    return molecule


class _Records:
    """Converts the records of one file, and warns once if they leave out their hydrogens."""

    def __init__(self, source: Source, options: Options) -> None:
        self._name, self._options, self._has_warned = source.name, options, False

    def _warn_of_hydrogens(self, molecule: "Mol", first_line: int) -> None:
        molecule.UpdatePropertyCache(strict=False)
        if implicit := molecule.GetNumAtoms(onlyExplicit=False) - molecule.GetNumAtoms():
            self._has_warned = True
            logger.warning(
                "%s: line %d: %d hydrogens are implicit, so they have no positions and are left "
                "out. Later records may lack theirs too",
                *(self._name, first_line, implicit),
            )

    def frame(self, record: list[str], first_line: int) -> Frame:
        molecule = _molecule(record, first_line)
        numbers = [molecule.GetAtomWithIdx(i).GetAtomicNum() for i in range(molecule.GetNumAtoms())]
        positions = molecule.GetConformer().GetPositions() if numbers else np.zeros((0, 3))
        # Some programs mark every record 2D, so the mark counts only if the atoms are flat too.
        if record[1][20:22] == "2D" and len(numbers) > 1 and not positions[:, 2].any():
            raise InputError(
                f"line {first_line}: the record is marked 2D, so it is a drawing and not a "
                "geometry; embed it in 3D first"
            )
        if not self._has_warned:
            self._warn_of_hydrogens(molecule, first_line)
        labels = {}
        if self._options.keep or self._options.on_labels:
            labels = {name: molecule.GetProp(name) for name in molecule.GetPropNames()}
            labels.setdefault("name", record[0].strip())
        return Frame(numbers, positions * self._options.scale("angstrom"), properties=labels)


def builds(source: Source, options: Options) -> Iterator[Build]:
    """Records are cut here, since RDKit's own search for the next one can pass over good ones."""
    records, first_line = _Records(source, options), 1
    record: list[str] = []
    with source.open_text() as stream:
        for number, line in enumerate(stream, 1):
            if line.startswith("$$$$"):
                yield partial(records.frame, record, first_line)
                record, first_line = [], number + 1
            else:
                record.append(line)
    if any(map(str.strip, record)):
        yield partial(records.frame, record, first_line)
