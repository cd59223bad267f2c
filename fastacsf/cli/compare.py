"""`fastacsf kernel`, `select` and `nearest`."""

import csv
import logging
import sys
import time
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, TextIO

import click
import numpy as np

from ..errors import InputError, check_choice
from ..pipeline.kernel import write_kernel
from ..pipeline.progress import Progress
from ..similarity import search
from ..store.claims import check_apart, claim
from ..store.dataset import Dataset
from ..store.sealing import sealed
from ..writers.xyz import write_xyz
from . import executors, kernels
from . import options as shared

logger = logging.getLogger("fastacsf")

_features = click.argument("features")
_others = click.argument("others", required=False, metavar="[FEATURES]")
_XYZ = (".xyz", ".extxyz")


def _claim(
    output: str | None, inputs: Iterable[str | None], overwrite: bool, *suffixes: str
) -> None:
    if output:
        check_choice(
            "the output's suffix", Path(output).suffix.lower(), (".tsv", ".csv", ".txt", *suffixes)
        )
        check_apart(Path(output), [Path(path) for path in inputs if path])
        claim(Path(output), overwrite)


def _cell(value: Any) -> str:
    if not isinstance(value, str):
        return f"{value:.9g}" if isinstance(value, float) else str(value)
    # A spreadsheet would run an id that starts like a formula.
    return f"'{value}" if value.startswith(("=", "+", "-", "@")) else value


def _write_table(header: Sequence[str], rows: Iterable[Iterable[Any]], output: str | None) -> None:
    def write(stream: TextIO) -> None:
        delimiter = "," if output and output.lower().endswith(".csv") else "\t"
        table = csv.writer(stream, delimiter=delimiter, lineterminator="\n")
        table.writerow(header)
        table.writerows(map(_cell, row) for row in rows)

    if output is None:
        return write(sys.stdout)
    with (
        sealed(Path(output)) as draft,
        draft.writing(),
        draft.path.open("w", encoding="utf-8") as file,
    ):
        write(file)


@click.command()
@_features
@_others
@click.option(
    "-o", "--output", required=True, metavar="OUT", help="name.h5, name.npy, or folder/ for parts."
)
@kernels.kernel_options
@executors.scheduling
def kernel(features: str, others: str | None, output: str, **options: Any) -> None:
    """Write the kernel matrix of a feature file with itself, or with another."""
    began, chosen = time.monotonic(), kernels.take_kernel(options)
    with executors.take_executor(options) as executor:
        shape = write_kernel(
            chosen, features, others, output, executor=executor, progress=True, **options
        )
    what = f"shard {options['shard']} of a" if options["shard"] else "a"
    logger.info(
        "wrote %s %d × %d matrix to %s in %.1f s", what, *shape, output, time.monotonic() - began
    )


@click.command()
@_features
@click.option("-n", "--count", type=int, required=True, help="How many structures to choose.")
@click.option(
    "-o", "--output", metavar="OUT", help="name.xyz for the structures, or a file for the table."
)
@click.option(
    "--start", type=int, default=0, show_default=True, help="The index of the first choice."
)
@kernels.kernel_options
@shared.threads
@shared.overwrite
def select(features: str, count: int, output: str | None, start: int, **options: Any) -> None:
    """Choose a diverse subset by farthest-point sampling."""
    chosen = kernels.take_kernel(options)
    _claim(output, [features], options["overwrite"], *_XYZ)
    with Dataset(features) as data, Progress(count, "structures", show=True) as bar:
        found = search.farthest_points(chosen, data, count, start, options["threads"], bar.advance)
        if output and output.lower().endswith(_XYZ):
            write_xyz(data.structures(found.indices), Path(output))
            output = None
    _write_table(
        ["index", "id", "distance"], zip(*(each.tolist() for each in found), strict=True), output
    )


@click.command()
@_features
@_others
@click.option("-k", type=int, help="How many neighbours to list for each structure. By default 1.")
@click.option("--threshold", type=float, help="Instead, list every pair at least this similar.")
@click.option(
    "-o", "--output", metavar="OUT", help="A .tsv or .csv file. By default, standard output."
)
@kernels.kernel_options
@shared.threads
@shared.overwrite
def nearest(
    features: str,
    others: str | None,
    k: int | None,
    threshold: float | None,
    output: str | None,
    **options: Any,
) -> None:
    """List each structure's nearest neighbours, or all near-duplicates."""
    if k is not None and threshold is not None:
        raise InputError("give either -k or --threshold")
    chosen = kernels.take_kernel(options)
    _claim(output, [features, others], options["overwrite"])
    X, Y = Dataset(features), None if others is None else Dataset(others)
    with Progress(len(X) ** 2 / 2 if Y is None else len(X) * len(Y), "pairs", show=True) as bar:
        running = {"threads": options["threads"], "advance": bar.advance}
        if threshold is None:
            found: Any = search.nearest(chosen, X, Y, 1 if k is None else k, **running)
            queries = np.repeat(np.arange(len(X)), found.indices.shape[1])
            columns = [queries, X.ids[queries], *found]
        else:
            found = search.near_duplicates(chosen, X, Y, threshold=threshold, **running)
            columns = [table[:, side] for side in (0, 1) for table in found[:2]] + list(found[2:])
    header = ["index", "id", "neighbor_index", "neighbor_id", "distance", "similarity"]
    _write_table(header, zip(*(column.ravel().tolist() for column in columns), strict=True), output)
