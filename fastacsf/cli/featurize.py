"""`fastacsf featurize`."""

import logging
import time
from pathlib import Path
from typing import Any

import click

from ..data.pooling import POOLS
from ..pipeline.featurize import featurize as run_featurize
from ..pipeline.own_inputs import Inherited, origins
from ..pipeline.summary import Summary
from ..store.claims import check_apart
from .descriptors import descriptor, files_named, take_descriptor
from .executors import scheduling, take_executor
from .options import inputs_argument
from .reading import reading

logger = logging.getLogger("fastacsf")


def _remarks(done: Summary) -> str:
    remarks = []
    if done.isolated < done.rows:
        remarks.append(f"shortest distance {done.shortest:.3g} Å")
    if done.isolated:
        remarks.append(f"{done.isolated:,} atoms with no neighbour")
    if done.skipped:
        remarks.append(f"skipped {done.skipped:,} bad, listed in the output")
    return "".join(f"; {remark}" for remark in remarks)


@click.command()
@inputs_argument
@click.option(
    "-o",
    "--output",
    required=True,
    metavar="OUT",
    help="name.h5, or folder/ for parts that resume.",
)
@descriptor
@click.option("--keep", metavar="energy,forces", help="Labels to carry to the output.")
@click.option("--sparse", is_flag=True, help="Store only the blocks that each atom has.")
@click.option("--centers", metavar="Au,Cu", help="Give rows only to the atoms of these elements.")
@click.option("--pool", type=click.Choice(POOLS), help="Write one row for each structure.")
@click.option("--by-element", is_flag=True, help="Pool each central element into its own columns.")
@click.option("--derivatives", is_flag=True, help="Also write the Jacobian by the positions.")
@click.option(
    "--strain", is_flag=True, help="Also write the Jacobian and the derivative by the strain."
)
@click.option("--compress", is_flag=True, help="Write Blosc chunks.")
@click.option("--append", is_flag=True, help="Add the inputs to a folder, as new parts.")
@click.option("--part-atoms", type=int, metavar="N", help="The size of a folder's parts.")
@reading
@scheduling
def featurize(inputs: tuple[str, ...], output: str, by_element: bool, **options: Any) -> None:
    """Compute the symmetry functions of files, folders or archives, and write them to HDF5."""
    began = time.monotonic()
    check_apart(Path(output), files_named(options))
    with take_executor(options) as executor:
        inherited = Inherited.of(origins(inputs, output, options["append"]))
        acsf = take_descriptor(options, inputs, inherited)
        options |= {"by_element": by_element or None, "executor": executor, "progress": True}
        done = run_featurize(inputs, output, acsf, **options)
    pooled = ", pooled" if options["pool"] else ""
    shape = f"{done.rows:,} rows × {acsf.n_features} {acsf.dtype}{pooled}"
    logger.info(
        "wrote %s structures (%s) to %s in %.1f s%s",
        *(f"{done.structures:,}", shape, output, time.monotonic() - began, _remarks(done)),
    )
