"""`fastacsf select`, `nearest` and `unique`."""

import logging
from typing import Any, NamedTuple, TypeAlias

import click
import numpy as np

from ..data.rows import Rows
from ..errors import InputError
from ..pipeline.progress import Progress
from ..pipeline.search import search_in_parts
from ..similarity import search
from ..similarity.kernels import Kernel
from ..similarity.search.duplicates import COPIES, copy_threshold, groups_of
from ..similarity.search.results import Duplicates, Neighbors
from ..similarity.sources import Environments
from . import options as shared
from .compare import comparing, inputs_named, one_input, take_sides, two_inputs
from .executors import scheduling, take_executor
from .kernels import take_kernel
from .options import Given, group, refuse
from .results import Outputs

logger = logging.getLogger("fastacsf")

Items: TypeAlias = Rows | Environments

_atoms = group(
    click.option("--atoms", is_flag=True, help="Compare single atoms' environments."),
    click.option("--element", metavar="O", help="Like --atoms, for the atoms of one element."),
)
_shortlist = click.option(
    "--shortlist", type=int, metavar="N", help="Try only N likely partners of each. Inexact."
)


def _outputs(what: str) -> shared.Decorator:
    text = (
        f"A .tsv or .csv file for the table, which is printed otherwise. Repeat it to add {what}."
    )
    return click.option("-o", "--output", multiple=True, metavar="OUT", help=text)


def _take_items(
    options: Given, first: str, second: str | tuple[str, ...] | None
) -> tuple[Items, Items | None]:
    atoms, element = options.pop("atoms", False), options.pop("element", None)
    X, Y = take_sides(options, first, second)
    if not atoms and element is None:
        return X, Y
    refuse(["kind", "alpha"], "for single atoms, which only the metric compares")
    return Environments(X, element), None if Y is None else Environments(Y, element)


def _rows_of(items: Items) -> Rows:
    return items.rows if isinstance(items, Environments) else items


def _naming(items: Items, indices: np.ndarray, prefix: str = "") -> dict[str, np.ndarray]:
    """The columns that say which structure, and which of its atoms."""
    if isinstance(items, Environments):
        return _naming(items.rows, items.owners[indices], prefix) | {
            f"{prefix}atom": items.atoms[indices]
        }
    return {f"{prefix}index": indices, f"{prefix}id": items.ids[indices]}


@click.command()
@one_input
@click.option("-n", "--count", type=int, required=True, help="How many to choose.")
@_outputs("name.xyz for the structures")
@click.option("--start", type=int, help="The index of the first choice. By default 0.")
@click.option("--given", multiple=True, metavar="INPUT", help="Stay far from these too.")
@_atoms
@comparing
@shared.threads
@shared.overwrite
def select(
    first: str,
    count: int,
    output: tuple[str, ...],
    start: int | None,
    given: tuple[str, ...],
    **options: Any,
) -> None:
    """Choose a diverse subset by farthest-point sampling.

    Each INPUT is a feature file, or structures for a descriptor.
    """
    kernel, inputs = take_kernel(options), inputs_named(options, first, *given)
    outputs = Outputs(output, inputs, options["overwrite"], structures=True)
    X, known = _take_items(options, first, given)
    outputs.check_source(_rows_of(X))
    with Progress(count, "choices", show=True) as bar:
        found = search.farthest_points(
            kernel, X, count, start, options["threads"], bar.advance, given=known
        )
    columns = _naming(X, found.indices) | {"distance": found.distances}
    outputs.write_structures(_rows_of(X), np.array(list(dict.fromkeys(columns["index"]))))
    outputs.write_table(columns)


class _Searched(NamedTuple):
    X: Items
    Y: Items | None
    found: Neighbors | Duplicates


def _search(
    kernel: Kernel, paths: tuple[str, str | None], outputs: Outputs, options: Given
) -> _Searched:
    """By `k` or by `threshold`. After a shard's parts, the command ends."""
    k, threshold, shortlist = (options.pop(name, None) for name in ("k", "threshold", "shortlist"))
    if outputs.folder is None:
        refuse(["shard", "executor", "scheduler"], "without -o folder/ for the parts")
    else:
        refuse(["shortlist"], "for a folder, whose parts are those of an exact search")
    if options["shard"] and (outputs.table or outputs.structures):
        raise InputError("a shard makes only parts; run the command without --shard for the result")
    found: Neighbors | Duplicates | None
    with take_executor(options) as executor:
        X, Y = _take_items(options, *paths)
        outputs.check_source(_rows_of(X))
        if outputs.folder is not None:
            running: Given = options | {"executor": executor, "progress": True}
            found = search_in_parts(
                kernel, X, Y, outputs.folder, k=k, threshold=threshold, **running
            )
            if found is None:
                logger.info("once all shards are done, run this without --shard for the result")
                raise click.exceptions.Exit
            return _Searched(X, Y, found)
    with Progress(len(X) ** 2 / 2 if Y is None else len(X) * len(Y), "pairs", show=True) as bar:
        running = {"shortlist": shortlist, "threads": options["threads"], "advance": bar.advance}
        if threshold is None:
            found = search.nearest(kernel, X, Y, 1 if k is None else k, **running)
        else:
            found = search.near_duplicates(kernel, X, Y, threshold=threshold, **running)
    return _Searched(X, Y, found)


@click.command()
@two_inputs
@click.option("-k", type=int, help="How many neighbours to list for each. By default 1.")
@click.option("--threshold", type=float, help="Instead, list every pair at least this similar.")
@_shortlist
@_outputs("folder/ for parts that resume")
@_atoms
@comparing
@scheduling
def nearest(first: str, second: str | None, output: tuple[str, ...], **options: Any) -> None:
    """List each structure's nearest neighbours, or all near-duplicates.

    Each INPUT is a feature file, or structures for a descriptor. With two, the neighbours of the
    first are sought in the second.
    """
    if options["k"] is not None and options["threshold"] is not None:
        raise InputError("give either -k or --threshold")
    kernel, inputs = take_kernel(options), inputs_named(options, first, second)
    outputs = Outputs(output, inputs, options["overwrite"], parts=True)
    X, Y, found = _search(kernel, (first, second), outputs, options)
    if isinstance(found, Neighbors):
        queries, partners = np.repeat(np.arange(len(X)), found.indices.shape[1]), found.indices
    else:
        queries, partners = found.indices.T
    names = _naming(X, queries) | _naming(X if Y is None else Y, partners.ravel(), "neighbor_")
    measures = {"distance": found.distances.ravel(), "similarity": found.similarities.ravel()}
    outputs.write_table(names | measures)


@click.command()
@two_inputs
@click.option(
    "--threshold",
    type=float,
    help=f"The similarity from which two structures are copies. By default {COPIES}.",
)
@_shortlist
@_outputs("name.xyz for the kept structures, or folder/ for parts that resume")
@comparing
@scheduling
def unique(first: str, second: str | None, output: tuple[str, ...], **options: Any) -> None:
    """Keep one of each group of copies. With a second INPUT, keep what copies nothing there.

    Each INPUT is a feature file, or structures for a descriptor.
    """
    kernel, inputs = take_kernel(options, "best-match"), inputs_named(options, first, second)
    options["threshold"] = copy_threshold(kernel, options["threshold"])
    outputs = Outputs(output, inputs, options["overwrite"], structures=True, parts=True)
    X, Y, pairs = _search(kernel, (first, second), outputs, options)
    kept, groups = groups_of(pairs.indices, pairs.similarities, len(X), symmetric=Y is None)
    logger.info("kept %d of %d structures", len(kept), len(X))
    outputs.write_structures(_rows_of(X), kept)
    everything = np.arange(len(X))
    leaders = np.append((X if Y is None else Y).ids, "")  # a group of −1 has no id
    columns = {"kept": np.isin(everything, kept).astype(int), "group": groups}
    outputs.write_table(_naming(X, everything) | columns | {"group_id": leaders[groups]})
