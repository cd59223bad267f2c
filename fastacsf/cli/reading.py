"""The options that say how structures are read. Every command that reads them has all."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import click

from ..acsf.descriptor import ACSF
from ..data.structures import Structures
from ..readers.front import BATCH_ATOMS, Check, good_batches, rebatched
from ..readers.options import MISSING, Keep, Options
from .options import Given, group

READING = ("length_unit", "types", "cell", "frames", "missing", "skip_bad")
"""The options' names, which are keywords of `iread`."""

reading = group(
    click.option(
        "--length-unit", metavar="UNIT", help="angstrom, bohr, nm or pm, for files that state none."
    ),
    click.option("--types", metavar="1=Mg,2=O", help="The elements of atom names or type ids."),
    click.option(
        "--cell",
        metavar="CELL",
        help="3, 6 or 9 numbers or a file of cells, for files that state none. "
        "Or none, or crystal to expand a PDB's space group.",
    ),
    click.option("--frames", metavar="A:B:S", help="A slice of the frames of each file."),
    click.option(
        "--missing",
        type=click.Choice(MISSING),
        default="error",
        show_default=True,
        help="What a kept label gives where a structure lacks it.",
    ),
    click.option("--skip-bad", is_flag=True, help="Go on past a bad structure, and record it."),
)
forces_per = click.option(
    "--forces-per",
    metavar="UNIT",
    help="The length unit in the input's forces. By default --length-unit, or else angstrom.",
)


def read_usable(
    inputs: Sequence[str],
    keep: Keep | None,
    given: Given,
    acsf: ACSF,
    *checks: Check,
    has_forces: bool = False,
) -> Iterator[Structures]:
    """By the reading options. `--skip-bad` also skips what the descriptor or a check refuses."""
    skip_bad, threads = given["skip_bad"], given.get("threads")

    def check(batch: Structures) -> None:
        batch.check()
        if skip_bad:  # otherwise the work itself finds the fault
            for each in checks:
                each(batch)
            acsf.engine.walk(batch, None, threads).count_neighbors()

    options = Options.of(keep, **{name: given[name] for name in READING if name != "skip_bad"})
    if has_forces and not (given["forces_per"] or given["length_unit"]):
        options = replace(options, assumes_angstrom=True)
    return rebatched(good_batches(inputs, options, skip_bad, check), BATCH_ATOMS)
