"""`fastacsf plot`."""

from pathlib import Path
from typing import Any

import click
import numpy as np

from .. import plot as pictures
from ..data.structures import Structures
from ..errors import InputError, check_choice
from ..readers.front import iread
from ..store.dataset import Dataset
from ..store.sealing import claim, sealed
from . import options as shared

_output = click.option(
    "-o", "--output", required=True, metavar="PICTURE", help="A .png, .svg or .pdf file."
)
_SAMPLE_ATOMS = 200_000


def _claim(output: str, overwrite: bool) -> None:
    check_choice("the picture's suffix", Path(output).suffix.lower(), (".png", ".svg", ".pdf"))
    claim(Path(output), overwrite)


def _save(figure: Any, output: str) -> None:
    with sealed(Path(output)) as draft, draft.writing():
        figure.savefig(draft.path, format=Path(output).suffix[1:].lower())


@click.group()
def plot() -> None:
    """Draw a descriptor's coverage, a structure's features, or a kernel map."""


def _even_sample(batches: Any) -> Structures:
    """Every 2ⁿ-th structure of a stream, for the smallest n that keeps the sample small."""
    sample, seen, step = Structures.concatenate([]), 0, 1
    for batch in batches:
        chosen, seen = batch[-seen % step :: step], seen + len(batch)
        sample = Structures.concatenate([sample, chosen])
        while len(sample.numbers) > _SAMPLE_ATOMS and len(sample) > 1:
            sample, step = sample[::2], 2 * step
    return sample


@plot.command()
@click.argument("inputs", nargs=-1, metavar="[INPUT...]")
@_output
@shared.descriptor
@shared.reading
@shared.overwrite
def coverage(inputs: tuple[str, ...], output: str, **options: Any) -> None:
    """The descriptor's functions over the distances and angles of the inputs."""
    _claim(output, options["overwrite"])
    acsf = shared.take_descriptor(options, inputs)
    batches = iread(inputs, **shared.take(options, *shared.READING)) if inputs else ()
    _save(pictures.coverage(acsf, _even_sample(batches)), output)


@plot.command("features")
@click.argument("features")
@_output
@click.option("--index", type=int, default=0, show_default=True, help="Which structure.")
@shared.overwrite
def heat_map(features: str, output: str, index: int, overwrite: bool) -> None:
    """One structure's features as a heat map."""
    _claim(output, overwrite)
    with Dataset(features) as data:
        if not -len(data) <= index < len(data):
            raise InputError(f"--index must be below the number of structures, {len(data)}")
        _save(pictures.heat_map(data.acsf, data, index), output)


@plot.command("map")
@click.argument("features")
@_output
@click.option("--color", metavar="LABEL", help="A kept label to colour the points by.")
@click.option(
    "--sample",
    type=click.IntRange(3, 20_000),
    default=2000,
    show_default=True,
    help="The most structures to draw, chosen at random.",
)
@shared.kernel
@shared.threads
@shared.overwrite
def kernel_map(features: str, output: str, color: str | None, sample: int, **options: Any) -> None:
    """A kernel-PCA map of the structures."""
    _claim(output, options["overwrite"])
    kernel = shared.take_kernel(options)
    with Dataset(features) as data:
        if len(data) < 3:
            raise InputError(f"a map needs at least 3 structures, and {features} has {len(data)}")
        if color is not None:
            check_choice("--color", color, data.properties)
        chosen = np.sort(np.random.default_rng(0).permutation(len(data))[:sample])
        matrix = kernel(data[chosen], threads=options["threads"])
        values = None if color is None else data.properties[color][chosen]
        _save(pictures.kernel_map(matrix, values, color or ""), output)
