"""`fastacsf design` and `fastacsf export`."""

import logging
from pathlib import Path
from typing import Any

import click

from ..acsf.descriptor import ACSF
from ..acsf.design.informative import METHODS
from ..acsf.terms.families import Radial
from ..data.elements import SYMBOLS
from ..data.units import angstroms_per
from ..errors import InputError
from ..pipeline.n2p2 import FILES, export_n2p2
from ..pipeline.own_inputs import Inherited
from ..store.claims import check_apart, claim
from ..store.sealing import sealed
from .descriptors import descriptor_without_dtype, files_named, take_descriptor
from .options import DTYPES, Given, inputs_argument, overwrite, refuse, take, threads
from .reading import forces_per, read_usable, reading

logger = logging.getLogger("fastacsf")

output_unit = click.option(
    "--output-unit",
    metavar="UNIT",
    help="The length unit of n2p2's files. By default --length-unit, or else angstrom.",
)


def _unit(options: Given, name: str) -> str:
    unit = options[name] or options["length_unit"] or "angstrom"
    angstroms_per(unit)  # an unknown one is refused before any work
    return unit


@click.command()
@inputs_argument
@click.option("-o", "--output", required=True, metavar="OUT", help="name.json, or n2p2's input.nn.")
@click.option(
    "--count", type=int, default=48, show_default=True, help="Functions for each central element."
)
@click.option("--cutoff", type=float, default=6.0, show_default=True, help="In ångström.")
@click.option("--method", type=click.Choice(list(METHODS)), default="cur", show_default=True)
@click.option("--dtype", type=DTYPES, default="float32", show_default=True)
@output_unit
@reading
@overwrite
@threads
def design(inputs: tuple[str, ...], output: str, **options: Any) -> None:
    """Choose the symmetry functions that say the most about these structures."""
    path, unit = Path(output), _unit(options, "output_unit")
    is_n2p2 = ".nn" in path.name.lower()
    if is_n2p2:
        refuse(["dtype"], "for an input.nn")
    elif path.suffix.lower() == ".json":
        refuse(["output_unit"], "for a JSON descriptor, which is always in ångström")
    else:
        raise InputError(f"{output}: name the file .json, or input.nn for n2p2")
    claim(path, options["overwrite"], [*inputs, *files_named(options)])
    any_element = ACSF(SYMBOLS, [Radial(cutoff=options["cutoff"])])
    batches = read_usable(inputs, (), options, any_element)
    acsf = ACSF.suggest(batches, **take(options, "cutoff", "count", "method", "dtype", "threads"))
    with sealed(path, options["overwrite"]) as draft, draft.writing():
        if is_n2p2:
            acsf.to_n2p2(draft.path, unit)
        else:
            acsf.save(draft.path)
    where = f"{output}, in {unit}" if is_n2p2 else output
    logger.info("wrote %d functions for %s to %s", acsf.n_features, ", ".join(acsf.species), where)


@click.command()
@inputs_argument
@click.option("-o", "--output", required=True, metavar="FOLDER", help="Where the three files go.")
@click.option("--energy", metavar="LABEL", default="energy", show_default=True)
@click.option("--forces", metavar="LABEL", default="forces", show_default=True, help="Or none.")
@forces_per
@output_unit
@descriptor_without_dtype
@reading
@overwrite
@threads
def export(inputs: tuple[str, ...], output: str, energy: str, forces: str, **options: Any) -> None:
    """Write n2p2's input.nn, scaling.data and input.data, all in one unit."""
    has_forces = forces != "none"
    if not has_forces:
        refuse(["forces_per"], "without forces")
    for name in FILES:
        check_apart(Path(output, name), [*inputs, *files_named(options)])
    unit = _unit(options, "output_unit")
    acsf = take_descriptor(options, inputs, Inherited.of(inputs))
    labels = [energy, forces] if has_forces else [energy]
    export_n2p2(
        output,
        acsf,
        read_usable(inputs, labels, options, acsf, has_forces=has_forces),
        length_unit=unit,
        energy=energy,
        forces=forces if has_forces else None,
        # By now, --length-unit is left only if it applies to the structures.
        forces_per=_unit(options, "forces_per"),
        **take(options, "overwrite", "threads"),
    )
    logger.info("wrote %s to %s, in %s", ", ".join(FILES), output, unit)
