"""The groups of options that several commands share, and the objects that they describe."""

import logging
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor
from contextlib import contextmanager
from dataclasses import fields
from pathlib import Path
from typing import Any

import click
import numpy as np

from ..acsf.descriptor import ACSF, PRESETS
from ..data.elements import symbols_of
from ..data.units import angstroms_per
from ..errors import InputError, require
from ..readers import arrays, xyz
from ..readers.finding import find_sources
from ..readers.formats import reader_of
from ..readers.front import iread
from ..runtime.threads import resolve_threads
from ..similarity.kernels import AverageKernel, BestMatchKernel, Kernel, REMatchKernel, SumKernel
from ..similarity.metrics import METRICS

logger = logging.getLogger("fastacsf")

KINDS = {
    "average": AverageKernel,
    "best-match": BestMatchKernel,
    "rematch": REMatchKernel,
    "sum": SumKernel,
}
_DTYPES = click.Choice(["float32", "float64"])


def _group(*options: Callable[[Any], Any]) -> Callable[[Any], Any]:
    def add(command: Any) -> Any:
        for option in reversed(options):
            command = option(command)
        return command

    return add


def take(options: dict[str, Any], *names: str) -> dict[str, Any]:
    return {name: options.pop(name) for name in names}


overwrite = click.option("--overwrite", is_flag=True, help="Replace an existing output.")
threads = click.option(
    "--threads", type=int, metavar="N", help="By default, all that the job is allowed."
)

READING = ("length_unit", "types", "skip_bad")
reading = _group(
    click.option(
        "--length-unit", metavar="UNIT", help="angstrom, bohr, nm or pm, for files that state none."
    ),
    click.option("--types", metavar="1=Mg,2=O", help="The elements of atom names or type ids."),
    click.option("--skip-bad", is_flag=True, help="Go on past a bad structure, and record it."),
)

descriptor = _group(
    click.option("--preset", type=click.Choice(PRESETS), help="By default smith."),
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
    click.option("--dtype", type=_DTYPES, help="By default float32, or that of the config file."),
)

scheduling = _group(
    threads,
    click.option(
        "--shard", metavar="I/N", help="Make only share I of N of a folder, counting from 0."
    ),
    click.option(
        "--executor", type=click.Choice(["dask", "mpi"]), help="Make a folder's parts there."
    ),
    click.option(
        "--scheduler",
        metavar="ADDRESS",
        help="A Dask scheduler or its file. By default, a local cluster.",
    ),
    overwrite,
)

kernel = _group(
    click.option("--kind", type=click.Choice(list(KINDS)), default="rematch", show_default=True),
    click.option("--alpha", type=float, help="The entropy weight of rematch. By default 0.1."),
    click.option("--metric", type=click.Choice(METRICS), default="cosine", show_default=True),
    click.option(
        "--gamma", type=float, help="Of rbf, laplacian and polynomial. By default 1/features."
    ),
    click.option("--degree", type=float, help="Of polynomial. By default 3."),
    click.option("--coef0", type=float, help="Of polynomial. By default 1."),
    click.option("--normalize/--no-normalize", default=None, help="On by default, except for sum."),
    click.option("--match-species", is_flag=True, help="Give unlike elements zero similarity."),
    click.option("--dtype", type=_DTYPES, help="By default float64."),
)


def take_kernel(options: dict[str, Any]) -> Kernel:
    names = "kind", "alpha", *(field.name for field in fields(Kernel))
    given = {name: value for name, value in take(options, *names).items() if value is not None}
    kind, metric = given.pop("kind"), given["metric"]
    unused = ["alpha"] * (kind != "rematch") + ["gamma"] * (metric in ("cosine", "linear"))
    for name in unused + ["degree", "coef0"] * (metric != "polynomial"):
        if name in given:
            raise InputError(f"--{name} has no meaning for --kind {kind} with --metric {metric}")
    return KINDS[kind](**given)


def _species_in(inputs: Sequence[str], options: dict[str, Any]) -> list[int]:
    if not inputs or not all(source.rereadable for source in find_sources(inputs)):
        raise InputError(
            "give --species, since there is no input that can be read twice to find them"
        )
    found: set[int] = set()
    skip_bad = options["skip_bad"] and (lambda _: None)  # the run itself reports them
    for batch in iread(inputs, (), options["length_unit"], options["types"], skip_bad=skip_bad):
        found.update(np.flatnonzero(np.bincount(batch.numbers)).tolist())
    if not found:
        raise InputError("the input holds no atoms")
    logger.info(
        "species in the input: %s (give --species to skip this pass)", symbols_of(sorted(found))
    )
    return sorted(found)


def _n2p2_unit(
    inputs: Sequence[str], config_unit: str | None, length_unit: str | None
) -> str | None:
    rescaled = not config_unit and length_unit and angstroms_per(length_unit) != 1
    if rescaled and inputs and {xyz, arrays} & set(map(reader_of, find_sources(inputs))):
        raise InputError(
            "--length-unit would rescale the structures as well as the input.nn. Give the unit of "
            "the input.nn as --config-unit, and --length-unit only if the structures need it"
        )
    return config_unit or length_unit


def take_descriptor(options: dict[str, Any], inputs: Sequence[str]) -> ACSF:
    names = "preset", "config", "config_unit", "species", "dtype"
    preset, config, unit, species, dtype = take(options, *names).values()
    if config is None:
        preset, listed = preset or "smith", species and species.replace(",", " ").split()
        if listed is None and ACSF.needs_species(preset):
            listed = _species_in(inputs, options)
        return ACSF.preset(preset, listed, dtype=dtype or "float32")
    if preset or species:
        raise InputError(
            "--config fixes the whole descriptor, so it takes no --preset or --species"
        )
    if ".nn" in Path(config).name.lower():
        acsf = ACSF.from_n2p2(config, _n2p2_unit(inputs, unit, options.get("length_unit")))
    else:
        acsf = ACSF.load(config)
    return ACSF(acsf.species, acsf.terms, dtype or acsf.dtype, acsf.pair_order)


@contextmanager
def take_executor(options: dict[str, Any]) -> Iterator[Executor | None]:
    kind, scheduler = take(options, "executor", "scheduler").values()
    if kind == "mpi":
        with require("mpi4py.futures", "mpi").MPICommExecutor() as executor:
            if executor is not None:
                yield executor
                return
        raise click.exceptions.Exit  # a worker rank, whose work is done
    if kind is None and scheduler is None:
        yield None
        return
    if scheduler is None:
        workers = max(1, resolve_threads(None) // (options["threads"] or 1))
        where = {
            "host": "127.0.0.1",
            "dashboard_address": None,
            "n_workers": workers,
            "threads_per_worker": 1,
            "silence_logs": logging.CRITICAL,
        }
    else:
        where = {"scheduler_file" if Path(scheduler).is_file() else "address": scheduler}
    with require("distributed", "dask").Client(**where) as client:
        yield client.get_executor(pure=False)
