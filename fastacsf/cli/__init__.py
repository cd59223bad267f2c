"""The `fastacsf` command."""

import logging
import os
import sys

import click

from ..errors import InputError, MissingExtraError
from ..version import __version__
from . import plot_models  # noqa: F401 (it adds its commands to `plot`)
from .check import check
from .compare import kernel
from .design import design, export
from .featurize import featurize
from .fit import fit
from .info import info
from .plot import plot
from .predict import predict
from .search import nearest, select, unique
from .stopping import Stopped, stop_on_signals
from .upkeep import merge, verify
from .warmup import warmup


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(__version__, prog_name="fastacsf")
def command() -> None:
    """Atom-centred symmetry functions and structure kernels."""


for _subcommand in (
    featurize,
    info,
    verify,
    merge,
    warmup,
    kernel,
    select,
    nearest,
    unique,
    design,
    export,
    check,
    fit,
    predict,
    plot,
):
    command.add_command(_subcommand)


def _fail(message: object, status: int = 1) -> None:
    click.echo(f"fastacsf: {message}", err=True)
    sys.exit(status)


def main() -> None:
    logger, handler = logging.getLogger("fastacsf"), logging.StreamHandler()
    handler.setFormatter(logging.Formatter("fastacsf: %(message)s"))
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    # Between batches, spinning OpenMP threads would take cores from reading and writing.
    os.environ.setdefault("OMP_WAIT_POLICY", "passive")
    stop_on_signals()
    try:
        command(prog_name="fastacsf")
    except (InputError, MissingExtraError) as error:
        _fail(f"error: {error}")
    except OSError as error:
        _fail(f"error: {error.filename}: {error.strerror}" if error.filename else f"error: {error}")
    except MemoryError as error:
        _fail(f"error: out of memory. {error}")
    except Stopped as stop:
        _fail(stop, stop.status)
