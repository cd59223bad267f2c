"""`fastacsf plot`."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
import numpy as np

from .. import plot as pictures
from ..data.sampling import even_sample
from ..errors import InputError, check_choice
from ..pipeline.own_inputs import Inherited
from ..store.claims import claim
from ..store.sealing import sealed
from . import kernels
from .descriptors import descriptor, files_named, take_descriptor
from .options import Given, inputs_argument, overwrite, refuse, threads
from .reading import READING, read_usable, reading
from .rows import row_options, take_rows

if TYPE_CHECKING:
    from matplotlib.figure import Figure

picture = click.option(
    "-o", "--output", required=True, metavar="PICTURE", help="A .png, .svg or .pdf file."
)
_SAMPLE_ATOMS = 200_000


def claim_picture(output: str, inputs: Iterable[str], options: Given) -> None:
    check_choice("the picture's suffix", Path(output).suffix.lower(), (".png", ".svg", ".pdf"))
    files = [path for path in inputs if not Path(path).is_dir()]  # a folder may hold pictures
    claim(Path(output), options.pop("overwrite"), [*files, *files_named(options)])


def save_picture(figure: "Figure", output: str) -> None:
    with sealed(Path(output)) as draft, draft.writing():
        figure.savefig(draft.path, format=Path(output).suffix[1:].lower())


@click.group()
def plot() -> None:
    """Draw a descriptor's coverage, features, a kernel map, or a model's errors."""


@plot.command()
@click.argument("inputs", nargs=-1, metavar="[INPUT...]")
@picture
@descriptor
@reading
@overwrite
def coverage(inputs: tuple[str, ...], output: str, **options: Any) -> None:
    """The descriptor's functions over the distances and angles of the inputs."""
    claim_picture(output, inputs, options)
    if not inputs:
        refuse(set(READING) - ({"length_unit"} if options["config"] else set()), "without an input")
    acsf = take_descriptor(options, inputs, Inherited.of(inputs))
    batches = read_usable(inputs, (), options, acsf) if inputs else ()
    save_picture(pictures.coverage(acsf, even_sample(batches, _SAMPLE_ATOMS)), output)


@plot.command("features")
@inputs_argument
@picture
@click.option("--index", type=int, default=0, show_default=True, help="Which structure.")
@row_options
@overwrite
def heat_map(inputs: tuple[str, ...], output: str, index: int, **options: Any) -> None:
    """One structure's features as a heat map."""
    refuse(["keep"], "for a heat map")
    claim_picture(output, inputs, options)
    (rows,) = take_rows(options, inputs, verify=False)
    if not -len(rows) <= index < len(rows):
        raise InputError(f"--index must be below the number of structures, {len(rows)}")
    save_picture(pictures.heat_map(rows.acsf, rows, index), output)  # type: ignore[arg-type]


@plot.command("map")
@inputs_argument
@picture
@click.option("--color", metavar="LABEL", help="A label to colour the points by.")
@click.option(
    "--sample",
    type=click.IntRange(3, 20_000),
    default=2000,
    show_default=True,
    help="The most structures to draw, chosen at random.",
)
@row_options
@kernels.kernel_options
@threads
@overwrite
def kernel_map(
    inputs: tuple[str, ...], output: str, color: str | None, sample: int, **options: Any
) -> None:
    """A kernel-PCA map of the structures."""
    refuse(["keep"], "for a map; name its label with --color")
    claim_picture(output, inputs, options)
    kernel, options["keep"] = kernels.take_kernel(options), color
    (rows,) = take_rows(options, inputs)
    if len(rows) < 3:
        raise InputError(f"a map needs at least 3 structures, and the input has {len(rows)}")
    if color is not None:
        check_choice("--color", color, rows.properties)
    chosen = rows[np.sort(np.random.default_rng(0).permutation(len(rows))[:sample])]
    matrix = kernel(chosen, threads=options["threads"])
    values = None if color is None else chosen.properties[color]
    save_picture(pictures.kernel_map(matrix, values, color or ""), output)
