"""What the groups of options are made with, and the options that nearly every command has."""

from collections.abc import Callable, Iterable
from typing import Any, TypeAlias

import click
from click.core import ParameterSource

from ..errors import InputError

Given: TypeAlias = dict[str, Any]
"""A command's options by name. Each group takes its own out."""

Decorator: TypeAlias = Callable[[Any], Any]

DTYPES = click.Choice(["float32", "float64"])


def group(*options: Decorator) -> Decorator:
    def add(command: Callable[..., None]) -> Callable[..., None]:
        for option in reversed(options):
            command = option(command)
        return command

    return add


def take(options: Given, *names: str) -> Given:
    return {name: options.pop(name) for name in names}


def typed(names: Iterable[str]) -> list[str]:
    """Those of the options that are on the command line, as they are spelt there."""
    source = click.get_current_context().get_parameter_source
    return [f"--{n.replace('_', '-')}" for n in names if source(n) is ParameterSource.COMMANDLINE]


def refuse(names: Iterable[str], where: str) -> None:
    """No option is accepted and then ignored."""
    if unused := typed(names):
        raise InputError(f"{unused[0]} has no meaning {where}")


overwrite = click.option("--overwrite", is_flag=True, help="Replace an existing output.")
threads = click.option(
    "--threads", type=int, metavar="N", help="By default, all that the job is allowed."
)
inputs_argument = click.argument("inputs", nargs=-1, required=True, metavar="INPUT...")
