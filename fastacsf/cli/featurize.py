"""`fastacsf featurize` and `fastacsf warmup`."""

import logging
import os
import tempfile
import time
from pathlib import Path
from typing import Any

import click

from ..acsf.descriptor import ACSF
from ..data.features import POOLS
from ..errors import InputError
from ..pipeline.featurize import featurize as run_featurize
from ..pipeline.kernel import write_kernel
from ..readers.front import read
from ..runtime.cache import cache_folder
from . import options as shared

logger = logging.getLogger("fastacsf")


@click.command()
@click.argument("inputs", nargs=-1, required=True, metavar="INPUT...")
@click.option(
    "-o",
    "--output",
    required=True,
    metavar="OUT",
    help="name.h5, or folder/ for parts that resume.",
)
@shared.descriptor
@click.option("--keep", default="", metavar="energy,forces", help="Labels to carry to the output.")
@click.option("--pool", type=click.Choice(POOLS), help="Write one row for each structure.")
@click.option("--derivatives", is_flag=True, help="Also write the Jacobian by the positions.")
@click.option(
    "--strain", is_flag=True, help="Also write the Jacobian and the derivative by the strain."
)
@click.option("--compress", is_flag=True, help="Write Blosc chunks.")
@click.option("--part-atoms", type=int, metavar="N", help="The size of a folder's parts.")
@shared.reading
@shared.scheduling
def featurize(inputs: tuple[str, ...], output: str, **options: Any) -> None:
    """Compute the symmetry functions of files, folders or archives, and write them to HDF5."""
    began = time.monotonic()
    with shared.take_executor(options) as executor:
        acsf = shared.take_descriptor(options, inputs)
        done = run_featurize(inputs, output, acsf, executor=executor, progress=True, **options)
    skipped = f"; skipped {done.skipped:,} bad, listed in the output" if done.skipped else ""
    logger.info(
        f"wrote {done.structures:,} structures ({done.atoms:,} atoms × {acsf.n_features} "
        f"{acsf.dtype}) to %s in {time.monotonic() - began:.1f} s{skipped}",
        output,
    )


def _sample(acsf: ACSF) -> str:
    """A periodic structure with a label, and with enough atoms to start several threads."""
    atoms = [f"{acsf.species[0]} {x * acsf.cutoff / 2} 0 0" for x in range(128)]
    return "\n".join(["128", f'Lattice="{64 * acsf.cutoff} 0 0 0 0 0 0 0 0" energy=1', *atoms, ""])


@click.command()
@shared.descriptor
@click.option("--length-unit", metavar="UNIT", help="The length unit of an input.nn.")
@click.option("--derivatives", is_flag=True, help="Also compile the derivative kernels.")
@click.option(
    "--kind",
    "kinds",
    multiple=True,
    type=click.Choice(list(shared.KINDS)),
    help="Also compile this kernel.",
)
@click.option("--metric", type=click.Choice(shared.METRICS), default="cosine", show_default=True)
def warmup(derivatives: bool, kinds: tuple[str, ...], metric: str, **options: Any) -> None:
    """Compile a job's kernels into the cache. Run this on the job's kind of processor."""
    if not options["config"] and ACSF.needs_species(options["preset"] or "smith"):
        options["species"] = options["species"] or "H"  # the compiled code serves any species
    acsf = shared.take_descriptor(options, ())
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (sample := folder / "sample.xyz").write_text(_sample(acsf))
        run_featurize(
            sample, folder / "a.h5", acsf, keep="energy", skip_bad=True, pool="sum", threads=2
        )
        run_featurize(sample, folder / "b.h5", acsf, strain=derivatives, threads=2)
        if derivatives:
            acsf.vjp(read(sample), acsf.compute(read(sample)))
        for kind in kinds:
            kernel = shared.KINDS[kind](metric=metric, normalize=False)
            write_kernel(kernel, folder / "b.h5", None, folder / f"{kind}.h5", threads=2)
    if not os.access(cache_folder(), os.W_OK):
        raise InputError(f"{cache_folder()} is not writable; set FASTACSF_CACHE_DIR")
    logger.info("the kernels are cached in %s", cache_folder())
