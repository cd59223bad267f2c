"""ASE's databases: SQLite, LMDB and JSON. Rows are taken as they are, with no `Atoms` between."""

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from .ase_calls import open_database
from .framewise import Build, Frame, item_of
from .items import Item, as_slice, between
from .labels import is_per_atom
from .options import Options
from .source import Source

if TYPE_CHECKING:
    from ase.db.core import Database
    from ase.db.row import AtomsRow

_ROWS_AT_ONCE = 1000  # ASE fetches all rows of a selection into memory
_GEOMETRY = ["id", "numbers", "positions", "cell", "pbc"]
_PER_STRUCTURE = ("energy", "free_energy", "stress", "dipole", "magmom")
_PER_ATOM = (
    *("forces", "stresses", "energies", "charges", "magmoms"),
    *("initial_charges", "initial_magmoms", "masses", "momenta", "tags"),
)


def _needs_labels(options: Options) -> bool:
    return bool(options.keep or options.on_labels)


def _frame(row: "AtomsRow", options: Options) -> Frame:
    options.scale("angstrom")
    if not _needs_labels(options):
        return Frame(row.numbers, row.positions, row.cell, row.pbc)
    stored = vars(row)
    labels = {name: stored[name] for name in _PER_STRUCTURE if stored.get(name) is not None}
    per_atom = {name: stored[name] for name in _PER_ATOM if stored.get(name) is not None}
    for name, value in {**row.key_value_pairs, **row.data}.items():
        if isinstance(value, dict) or value is None:
            continue
        shape = value.shape if isinstance(value, np.ndarray) else ()
        if is_per_atom(name, shape, len(row.numbers), options):
            per_atom.setdefault(name, value)
        else:
            labels.setdefault(name, value)
    return Frame(row.numbers, row.positions, row.cell, row.pbc, labels, per_atom)


def _sqlite_rows(database: "Database", wanted: range, options: Options) -> Iterator["AtomsRow"]:
    labelled = _needs_labels(options)
    select = partial(
        database.select,
        sort="id",
        limit=_ROWS_AT_ONCE,
        include_data=labelled,
        columns="all" if labelled else _GEOMETRY,
    )
    first, rows = wanted.start, list(select(offset=wanted.start))
    while rows and first < wanted.stop:
        yield from (rows[index - first] for index in between(wanted, first, first + len(rows)))
        first, rows = first + len(rows), list(select(f"id>{rows[-1].id}"))


def _kind(source: Source) -> str:
    return source.plain_name.lower().rpartition(".")[2]


def count(source: Source) -> int:
    with source.unpacked() as path, open_database(path, _kind(source)) as database:
        return database.count()


def read(source: Source, options: Options, wanted: range) -> Iterator[Item]:
    with source.unpacked() as path, open_database(path, _kind(source)) as database:
        if _kind(source) == "db":
            rows = _sqlite_rows(database, wanted, options)
        else:
            rows = (database.get(id=each) for each in database.ids[as_slice(wanted)])
        for index, row in zip(wanted, rows, strict=False):
            yield item_of(f"{source.name}:{index}", partial(_frame, row, options), options)


def json_builds(source: Source, options: Options) -> Iterator[Build]:
    with source.unpacked() as path, open_database(path, "json") as database:
        yield from (partial(_frame, row, options) for row in database.select())
