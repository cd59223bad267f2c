"""SDF and MOL files, V2000 and V3000, through RDKit."""

import io
from collections.abc import Iterator
from functools import partial
from typing import Any

from ..errors import InputError, require
from .items import Frame, Item, item_of
from .options import Options
from .source import Source


def _frame(chem: Any, record: list[str], first_line: int, options: Options) -> Frame:
    supplier = chem.SDMolSupplier()
    # Chemistry checks would drop hydrogens and odd valences, neither of which matters here.
    supplier.SetData("".join(record) + "\n$$$$\n", sanitize=False, removeHs=False)
    with require("rdkit.rdBase", "sdf").BlockLogs():
        molecule = next(supplier, None)
    if molecule is None:
        raise InputError(f"line {first_line}: the record is cut short or is no valid MOL block")
    numbers = [molecule.GetAtomWithIdx(i).GetAtomicNum() for i in range(molecule.GetNumAtoms())]
    labels = {}
    if options.keep:
        labels = {name: molecule.GetProp(name) for name in molecule.GetPropNames()}
        labels.setdefault("name", record[0].strip())
    positions = molecule.GetConformer().GetPositions() if numbers else []
    return Frame(numbers, positions, properties=labels)


def _records(source: Source) -> Iterator[tuple[int, list[str]]]:
    """Records are cut here, since RDKit's own search for the next one can pass over good ones."""
    record: list[str] = []
    first_line = 1
    with io.TextIOWrapper(source.open(), encoding="utf-8-sig", errors="replace") as stream:
        for number, line in enumerate(stream, 1):
            if line.startswith("$$$$"):
                yield first_line, record
                record, first_line = [], number + 1
            else:
                record.append(line)
    if any(map(str.strip, record)):
        yield first_line, record


def read(source: Source, options: Options) -> Iterator[Item]:
    chem = require("rdkit.Chem", "sdf")
    for index, (first_line, record) in enumerate(_records(source)):
        build = partial(_frame, chem, record, first_line, options)
        yield item_of(f"{source.name}:{index}", build, options)
