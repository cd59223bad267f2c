"""The options that describe a descriptor, and the descriptor that they describe."""

import logging
import os
from collections.abc import Sequence
from pathlib import Path

import click
import numpy as np

from ..acsf.descriptor import ACSF
from ..acsf.presets import PRESETS
from ..data.elements import symbols_of
from ..data.units import angstroms_per
from ..errors import InputError
from ..pipeline.own_inputs import Inherited
from ..readers.archives import is_archive
from ..readers.finding import find_sources
from ..readers.formats import format_of
from ..readers.front import iread
from .options import DTYPES, Given, group, refuse, take
from .reading import READING

logger = logging.getLogger("fastacsf")

DESCRIPTOR = ("preset", "config", "config_unit", "species")

descriptor_without_dtype = group(
    click.option(
        "--preset", type=click.Choice(PRESETS), help="By default smith, or a feature file's own."
    ),
    click.option(
        "--config",
        type=click.Path(exists=True, dir_okay=False),
        help="A JSON descriptor, or n2p2's input.nn.",
    ),
    click.option(
        "--config-unit",
        metavar="UNIT",
        help="The length unit of an input.nn, if not --length-unit.",
    ),
    click.option("--species", metavar="H,C,N,O", help="By default, those found in the input."),
)
descriptor = group(
    descriptor_without_dtype,
    click.option("--dtype", type=DTYPES, help="By default float32, or that of the config file."),
)


def files_named(options: Given) -> list[str]:
    """The inputs that come as options, which no output may replace."""
    named = options.get("config"), options.get("cell")
    return [name for name in named if name and os.path.isfile(name)]  # noqa: PTH113 (never raises)


def _species_in(inputs: Sequence[str], options: Given) -> list[int]:
    if not inputs or not all(source.rereadable for source in find_sources(inputs)):
        raise InputError(
            "give --species, since there is no input that can be read twice to find them"
        )
    reading = {name: options[name] for name in READING if name != "missing"}
    reading["skip_bad"] = options["skip_bad"] and (lambda _: None)  # the run itself reports them
    found: set[int] = set()
    for batch in iread(inputs, **reading):
        found.update(np.flatnonzero(np.bincount(batch.numbers)).tolist())
    if not found:
        raise InputError("the input holds no atoms")
    logger.info(
        "species in the input: %s (give --species to skip this pass)", symbols_of(sorted(found))
    )
    return sorted(found)


def _n2p2_unit(inputs: Sequence[str], config_unit: str | None, options: Given) -> str | None:
    """Without --config-unit, --length-unit is the input.nn's, and that of n2p2's own data."""
    unit = options.get("length_unit")
    if config_unit or not unit or not inputs:
        return config_unit or unit
    sources = find_sources(inputs)
    formats = [format_of(source) for source in sources]
    if not any(each.may_lack_unit for each in formats) and not any(map(is_archive, sources)):
        options["length_unit"] = None  # the structures fix their own
    elif angstroms_per(unit) != 1 and any(f.may_lack_unit and f.name != "n2p2" for f in formats):
        raise InputError(
            "--length-unit would rescale the structures as well as the input.nn. Give the unit of "
            "the input.nn as --config-unit, and --length-unit only if the structures need it"
        )
    return unit


def take_descriptor(
    options: Given, inputs: Sequence[str], inherited: Inherited | None = None
) -> ACSF:
    """With no descriptor option, it is the one that is `inherited`, or else the default preset."""
    preset, config, unit, species = take(options, *DESCRIPTOR).values()
    dtype = options.pop("dtype", None)
    is_n2p2 = config is not None and ".nn" in Path(config).name.lower()
    if not is_n2p2:
        refuse(["config_unit"], "without an input.nn as --config")
    if config is not None and (preset or species):
        raise InputError(
            "--config fixes the whole descriptor, so it takes no --preset or --species"
        )
    listed = species and species.replace(",", " ").split()
    if is_n2p2:
        acsf = ACSF.from_n2p2(config, _n2p2_unit(inputs, unit, options))
    elif config is not None:
        acsf = ACSF.load(config)
    elif preset is None and inherited is not None and inherited.acsf is not None:
        acsf = inherited.acsf
    else:
        if listed is None and ACSF.needs_species(preset or "smith"):
            listed = _species_in(inputs, options)
        return ACSF.preset(preset or "smith", listed, dtype=dtype or "float32")
    return ACSF(listed or acsf.species, acsf.terms, dtype or acsf.dtype, acsf.pair_order)
