"""`fastacsf check`."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click
import numpy as np

from ..acsf.descriptor import ACSF
from ..data import novelty
from ..data.rows import Rows
from ..data.statistics import Statistics, is_statistics
from ..data.structures import TEXT
from ..errors import InputError, naming
from ..pipeline.own_inputs import is_output
from ..readers.front import gathered
from ..store.claims import claim
from ..store.sealing import sealed
from .descriptors import DESCRIPTOR, files_named
from .options import Given, overwrite, refuse, threads, typed
from .reading import READING, read_usable
from .results import Outputs
from .rows import centers_by, row_options, take_rows

logger = logging.getLogger("fastacsf")


def _rows_like(statistics: Statistics, train: str, inputs: Sequence[str], options: Given) -> Rows:
    """Structure files get the descriptor of the statistics, unless the options name one."""
    is_stored = all(map(is_output, inputs)) and not typed(["frames"])
    if is_stored or typed(DESCRIPTOR) or statistics.descriptor is None:
        return take_rows(options, inputs)[0]
    with naming(train):
        acsf = ACSF.from_json(statistics.descriptor)
    structures = gathered(read_usable(inputs, options["keep"], options, acsf))
    return acsf.lazy(structures, centers_by(statistics.center_rule), options["threads"])


def _take_sides(
    options: Given, train: str, inputs: Sequence[str]
) -> tuple[Statistics, Rows | None]:
    if is_statistics(train):
        statistics = Statistics.load(train)
        if not inputs:
            refuse([*DESCRIPTOR, *READING], "for statistics, which are already made")
        return statistics, _rows_like(statistics, train, inputs, options) if inputs else None
    sides = take_rows(options, train, inputs) if inputs else take_rows(options, train)
    return sides[0].statistics(), sides[1] if inputs else None


def _function_names(outliers: np.ndarray, acsf: ACSF) -> np.ndarray:
    """What each value's column means for its atom's element."""
    names = {}
    for element in set(outliers["element"].tolist()):
        columns = np.unique(outliers["column"][outliers["element"] == element]).tolist()
        if columns == [-1]:
            names[element, -1] = "an element that TRAIN lacks"
        else:
            own = acsf.select({element: columns}).columns
            names |= {(element, column): name for column, name in zip(columns, own, strict=True)}
    keys = outliers[["element", "column"]].tolist()
    return np.array([names[key] for key in keys], TEXT)


def _atom_table(found: novelty.Novelty, rows: Rows) -> dict[str, np.ndarray]:
    outliers = found.outliers
    assert isinstance(rows.acsf, ACSF)
    return {
        "index": outliers["structure"],
        "id": found.ids[outliers["structure"]],
        **{name: outliers[name] for name in novelty.OUTLIER_FIELDS[1:]},
        "function": _function_names(outliers, rows.acsf),
    }


def _structure_table(found: novelty.Novelty, indices: np.ndarray) -> dict[str, np.ndarray]:
    columns = {"id": found.ids, "excess": found.excess, "atoms_outside": found.atoms_outside}
    return {"index": indices} | {name: values[indices] for name, values in columns.items()}


@click.command()
@click.argument("train", metavar="TRAIN")
@click.argument("inputs", nargs=-1, metavar="INPUT...")
@click.option(
    "-o",
    "--output",
    "outputs",
    multiple=True,
    metavar="OUT",
    help="A table (.tsv, .csv), or the listed structures (.xyz). By default the table is printed.",
)
@click.option(
    "--count",
    type=click.IntRange(min=1),
    metavar="N",
    help="List only the N farthest. By default all structures that are outside, or 1,000 atoms.",
)
@click.option("--atoms", is_flag=True, help="List atoms, with a line for each function outside.")
@click.option("--save", metavar="FILE.npz", help="Keep TRAIN's statistics, for use as TRAIN.")
@row_options
@overwrite
@threads
def check(
    train: str,
    inputs: tuple[str, ...],
    outputs: tuple[str, ...],
    count: int | None,
    atoms: bool,
    save: str | None,
    **options: Any,
) -> None:
    """List what lies outside the range of the training set TRAIN, the most novel first.

    Each is a feature file, or structures for a descriptor. TRAIN may also be saved statistics.
    """
    if not inputs and not save:
        raise InputError("give an INPUT to check, or --save to keep the statistics of TRAIN")
    if not inputs and (outputs or typed(["count", "atoms", "keep"])):
        raise InputError("-o, --count, --atoms and --keep have no meaning without an INPUT")
    sources, replace = [train, *inputs, *files_named(options)], options["overwrite"]
    results = Outputs(outputs, sources, replace, structures=True)
    if save:
        claim(Path(save), replace, sources)
    statistics, rows = _take_sides(options, train, inputs)
    if save:
        with sealed(Path(save), replace) as draft, draft.writing():
            statistics.save(draft.path)
    if rows is None:
        return
    results.check_source(rows)
    found = novelty.check(statistics, rows, (count or novelty.MOST_ATOMS) if atoms else 0)
    indices = found.most_novel(count)
    if atoms:  # the structures of the listed atoms, which come in the same order
        indices = indices[: len(np.unique(found.outliers["structure"]))]
    results.write_table(_atom_table(found, rows) if atoms else _structure_table(found, indices))
    results.write_structures(rows, indices)
    logger.info(
        "%d of %d atoms, in %d of %d structures, are outside the range of %s",
        *(found.atoms_outside.sum(), rows.offsets[-1]),
        *(np.count_nonzero(found.excess), len(rows), train),
    )
