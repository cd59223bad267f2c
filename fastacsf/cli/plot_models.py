"""The pictures of `fastacsf plot` that judge a model. Importing this adds them to that command."""

from typing import Any

import click

from .. import plot as pictures
from ..errors import InputError
from ..models.fitting import learning_curve
from ..models.model import load_model
from ..models.targets import Targets
from ..pipeline.own_inputs import Inherited
from ..readers.front import gathered
from .descriptors import descriptor, take_descriptor
from .fit import MISSING_LABELS_ALLOWED, MODEL_OPTIONS, model_options
from .options import inputs_argument, overwrite, take, threads
from .plot import claim_picture, picture, plot, save_picture
from .reading import read_usable, reading


@plot.command(context_settings=MISSING_LABELS_ALLOWED)
@click.argument("model_file", metavar="MODEL")
@inputs_argument
@picture
@reading
@threads
@overwrite
def parity(model_file: str, inputs: tuple[str, ...], output: str, **options: Any) -> None:
    """A model's predictions against the labels of the inputs."""
    claim_picture(output, [model_file, *inputs], options)
    model = load_model(model_file)
    labels = model.targets.names.values()
    structures = gathered(read_usable(inputs, labels, options, model.acsf, model.check_elements))
    save_picture(pictures.parity(model, structures, options["threads"]), output)


def _sizes(text: str) -> list[int]:
    try:
        return [int(word) for word in text.split(",")]
    except ValueError:
        raise InputError(f"--sizes must look like 100,300,1000, not {text!r}") from None


@plot.command("learning-curve", context_settings=MISSING_LABELS_ALLOWED)
@inputs_argument
@picture
@click.option("--sizes", metavar="100,300,1000", help="Of the training sets. By default four.")
@click.option("--test", type=int, metavar="N", help="How many to set aside. By default a fifth.")
@model_options
@descriptor
@reading
@threads
@overwrite
def curve(inputs: tuple[str, ...], output: str, sizes: str | None, **options: Any) -> None:
    """The test error of fits to more and more of the inputs, which is also printed."""
    claim_picture(output, inputs, options)
    wanted = None if sizes is None else _sizes(sizes)
    acsf = take_descriptor(options, inputs, Inherited.of(inputs))
    targets = Targets(options["energy"], options["forces"], options["stress"])
    labels = targets.names.values()
    structures = gathered(read_usable(inputs, labels, options, acsf, has_forces=targets.has_slopes))
    if targets.has_slopes:
        options["forces_per"] = options["forces_per"] or options["length_unit"]
    errors = learning_curve(
        acsf, structures, wanted, **take(options, *MODEL_OPTIONS, "test", "threads")
    )
    save_picture(pictures.learning_curve(errors), output)
    click.echo("structures\tquantity\tMAE\tRMSE")
    for size, found in errors.items():
        for kind, error in found.items():
            click.echo(f"{size}\t{kind}\t{error.mae:.4g}\t{error.rmse:.4g}")
