"""`fastacsf warmup`."""

import logging
import os
import tempfile
from pathlib import Path
from typing import Any

import click

from ..acsf.descriptor import ACSF
from ..errors import InputError
from ..pipeline.featurize import featurize
from ..pipeline.kernel import write_kernel
from ..readers.front import read
from ..runtime.cache import cache_folder
from .descriptors import descriptor, take_descriptor
from .kernels import KINDS, METRICS
from .options import refuse

logger = logging.getLogger("fastacsf")


def _sample(acsf: ACSF) -> str:
    """A periodic structure with a label, and with enough atoms to start several threads."""
    step = min(acsf.cutoff / 2, 1.5)
    atoms = [f"{acsf.species[0]} {x * step} 0 0" for x in range(128)]
    return "\n".join(["128", f'Lattice="{128 * step} 0 0 0 0 0 0 0 0" energy=1', *atoms, ""])


@click.command()
@descriptor
@click.option("--length-unit", metavar="UNIT", help="The length unit of an input.nn.")
@click.option("--derivatives", is_flag=True, help="Also compile the derivatives.")
@click.option(
    "--kind",
    "kinds",
    multiple=True,
    type=click.Choice(list(KINDS)),
    help="Also compile this kernel.",
)
@click.option("--metric", type=click.Choice(list(METRICS)), default="cosine", show_default=True)
def warmup(derivatives: bool, kinds: tuple[str, ...], metric: str, **options: Any) -> None:
    """Compile a job's code into the cache. Run this on the job's kind of processor."""
    if not kinds:
        refuse(["metric"], "without --kind")
    if not options["config"]:
        refuse(["length_unit"], "without an input.nn as --config")
        if ACSF.needs_species(options["preset"] or "smith"):
            options["species"] = options["species"] or "H"  # the compiled code serves any species
    acsf = take_descriptor(options, ())
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (sample := folder / "sample.xyz").write_text(_sample(acsf))
        featurize(
            sample, folder / "a.h5", acsf, keep="energy", skip_bad=True, pool="sum", threads=2
        )
        featurize(sample, folder / "b.h5", acsf, strain=derivatives, threads=2)
        featurize(sample, folder / "c.h5", acsf, strain=derivatives, sparse=True, threads=2)
        if derivatives:
            cotangent = acsf.compute(structure := read(sample)).values
            acsf.vjp(structure, cotangent)
            acsf.hvp(structure, cotangent)
        for kind in kinds:
            kernel = KINDS[kind](metric=metric, normalize=False)
            write_kernel(kernel, folder / "b.h5", None, folder / f"{kind}.h5", threads=2)
    if not os.access(cache_folder(), os.W_OK):
        raise InputError(f"{cache_folder()} is not writable; set FASTACSF_CACHE_DIR")
    logger.info("the compiled code is cached in %s", cache_folder())
