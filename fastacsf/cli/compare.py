"""`fastacsf kernel`, and the inputs of every command that compares structures."""

import logging
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from ..data.rows import Rows
from ..pipeline.kernel import write_kernel
from ..store.claims import check_apart
from .descriptors import files_named
from .executors import scheduling, take_executor
from .kernels import kernel_options, take_kernel
from .options import Given, group
from .rows import row_options, take_rows

logger = logging.getLogger("fastacsf")

one_input = click.argument("first", metavar="INPUT")
two_inputs = group(one_input, click.argument("second", required=False, metavar="[INPUT]"))
comparing = group(
    kernel_options,
    row_options,
    click.option(
        "--standardize",
        is_flag=True,
        help="Centre and scale each element's columns. With two inputs, by those of the second.",
    ),
)


def inputs_named(options: Given, *paths: str | None) -> list[str]:
    """Every file that the command reads."""
    return [*filter(None, paths), *files_named(options)]


def take_sides(
    options: Given, first: str, second: str | Sequence[str] | None
) -> tuple[Rows, Rows | None]:
    standardize = options.pop("standardize")
    sides = take_rows(options, first, second) if second else take_rows(options, first)
    if standardize:
        statistics = sides[-1].statistics()
        sides = [rows.standardized(statistics) for rows in sides]
    return sides[0], sides[1] if second else None


@click.command()
@two_inputs
@click.option(
    "-o", "--output", required=True, metavar="OUT", help="name.h5, name.npy, or folder/ for parts."
)
@comparing
@scheduling
def kernel(first: str, second: str | None, output: str, **options: Any) -> None:
    """Write the kernel matrix of some structures with themselves, or with others.

    Each INPUT is a feature file, or structures for a descriptor.
    """
    began, chosen = time.monotonic(), take_kernel(options)
    check_apart(Path(output), inputs_named(options, first, second))
    with take_executor(options) as executor:
        X, Y = take_sides(options, first, second)
        shape = write_kernel(chosen, X, Y, output, executor=executor, progress=True, **options)
    what = f"shard {options['shard']} of a" if options["shard"] else "a"
    logger.info(
        "wrote %s %d × %d matrix to %s in %.1f s", what, *shape, output, time.monotonic() - began
    )
