"""The options that say how structures are read. Every command that reads them has all."""

from collections.abc import Callable
from typing import TypeVar

import click

from ..readers.options import MISSING

Command = TypeVar("Command", bound=Callable[..., object])

READING = ("length_unit", "types", "cell", "frames", "missing", "skip_bad")
"""The options' names, which are keywords of `iread`."""

_OPTIONS = (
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


def reading(command: Command) -> Command:
    for option in reversed(_OPTIONS):
        command = option(command)
    return command
