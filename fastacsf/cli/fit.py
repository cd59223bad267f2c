"""`fastacsf fit`."""

import logging
import time
from pathlib import Path
from typing import Any

import click

from ..errors import InputError
from ..models.basis import KERNELS
from ..models.fitting import fit as run_fit
from ..pipeline.own_inputs import Inherited
from ..pipeline.scheduling import is_folder
from ..store.claims import claim
from .descriptors import descriptor, files_named, take_descriptor
from .executors import scheduling, take_executor
from .options import group, inputs_argument, typed
from .reading import forces_per, reading

logger = logging.getLogger("fastacsf")

MISSING_LABELS_ALLOWED = {"default_map": {"missing": "nan"}}
MODEL_OPTIONS = (
    *("energy", "forces", "stress", "basis", "gamma", "regularization"),
    *("kernel", "intensive", "force_weight", "stress_weight", "forces_per"),
)
model_options = group(
    click.option("--energy", metavar="LABEL", help="The label with one number for a structure."),
    click.option("--forces", metavar="LABEL", help="The label with three numbers for an atom."),
    click.option("--stress", metavar="LABEL", help="The label of the stress, with ASE's sign."),
    click.option(
        "--basis", type=int, metavar="N", help="The most basis atoms. By default 4,000 to 12,000."
    ),
    click.option("--gamma", type=float, help="The kernel's width. By default it is chosen."),
    click.option("--regularization", type=float, help="By default it is chosen."),
    click.option("--kernel", type=click.Choice(KERNELS), default=KERNELS[0], show_default=True),
    click.option("--intensive", is_flag=True, help="Fit --energy as a mean over the atoms."),
    click.option("--force-weight", type=float, help="In ångström. By default 0.1."),
    click.option("--stress-weight", type=float, help="That of a virial. By default 0.1."),
    forces_per,
)


@click.command(context_settings=MISSING_LABELS_ALLOWED)
@inputs_argument
@click.option("-o", "--output", required=True, metavar="MODEL", help="The model's file, name.h5.")
@model_options
@descriptor
@click.option(
    "--parts",
    metavar="FOLDER",
    help="Keep the sums there, so that the fit resumes. With --shard or an executor, or if it "
    "exists, by default MODEL.parts.",
)
@click.option("--part-atoms", type=int, metavar="N", help="The size of those parts.")
@reading
@scheduling
def fit(inputs: tuple[str, ...], output: str, parts: str | None, **options: Any) -> None:
    """Fit a model to energies, forces and stresses, and print its errors on held-out structures."""
    began, overwrite = time.monotonic(), options["overwrite"]
    if is_folder(output):
        raise InputError(f"a model is one file, such as model.h5, but {output} names a folder")
    if options["shard"] and Path(output).exists():
        # Replacing it in the last call would take --overwrite, which discards the shards' sums.
        raise InputError(f"{output} exists, and a shard cannot overwrite; move it away first")
    beside = f"{output}.parts"
    if parts is None and (
        typed(["shard", "executor", "scheduler", "part_atoms"]) or Path(beside).is_dir()
    ):
        parts = beside
    options["overwrite"] = overwrite and parts is not None
    with take_executor(options) as executor:
        claim(Path(output), overwrite, [*inputs, *files_named(options)], hdf5=True)
        acsf = take_descriptor(options, inputs, Inherited.of(inputs))
        model = run_fit(acsf, inputs, parts=parts, executor=executor, progress=True, **options)
    if model is None:
        logger.info("once every shard has ended, run this without --shard to write %s", output)
        return
    model.save(output, overwrite)
    click.echo(model.report())
    logger.info("wrote %s in %.1f s", output, time.monotonic() - began)
