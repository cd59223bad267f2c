"""`fastacsf predict`."""

from collections.abc import Iterable, Iterator
from typing import Any

import click
import numpy as np

from ..data.structures import Structures
from ..errors import InputError
from ..models.model import Model, load_model
from ..writers.front import write
from .descriptors import files_named
from .options import inputs_argument, overwrite, threads
from .reading import read_usable, reading
from .results import Outputs

_PREDICTED = ("energy", "uncertainty", "forces", "stress")
_VOIGT = {"xx": (0, 0), "yy": (1, 1), "zz": (2, 2), "yz": (1, 2), "xz": (0, 2), "xy": (0, 1)}


def _kept(labels: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    if clashes := [name for name in _PREDICTED if {name, f"reference_{name}"} <= labels.keys()]:
        raise InputError(f"a kept {clashes[0]} becomes reference_{clashes[0]}, so keep only one")
    return {f"reference_{n}" if n in _PREDICTED else n: values for n, values in labels.items()}


def _predicted(
    model: Model, batches: Iterable[Structures], threads: int | None
) -> Iterator[Structures]:
    """Each batch with its predictions as labels."""
    is_potential = not model.targets.intensive
    for batch in batches:
        result = model.predict(batch, threads)
        own = {"energy": result.energy, "uncertainty": result.uncertainty}
        if is_potential and batch.pbc.any():
            own["stress"] = result.stress.reshape(-1, 9)
        forces = {"forces": result.forces} if is_potential else {}
        yield batch.replace(
            properties=own | _kept(batch.properties),
            atom_properties=forces | _kept(batch.atom_properties),
        )


def _columns(batch: Structures) -> dict[str, np.ndarray]:
    columns = {"id": batch.ids}
    for name, values in batch.properties.items():
        if name == "stress":
            tensors = values.reshape(-1, 3, 3)
            columns |= {f"stress_{axes}": tensors[:, a, b] for axes, (a, b) in _VOIGT.items()}
        elif values.ndim == 1:
            columns[name] = values
        else:
            flat = values.reshape(len(values), -1)
            columns |= {f"{name}_{index}": column for index, column in enumerate(flat.T)}
    return columns


def _joined(pieces: list[dict[str, np.ndarray]]) -> dict[str, np.ndarray]:
    """A batch of molecules has no columns for the stress."""
    return {
        name: np.concatenate([each.get(name, np.full(len(each["id"]), np.nan)) for each in pieces])
        for name in max(pieces, key=len)
    }


@click.command()
@click.argument("model_file", metavar="MODEL")
@inputs_argument
@click.option(
    "-o",
    "--output",
    "names",
    multiple=True,
    metavar="OUT",
    help="A .tsv or .csv table, or an .xyz file, which also has the forces. Give it twice for "
    "both. By default the table is printed.",
)
@click.option("--keep", metavar="energy,gap", help="Labels to carry to the output.")
@reading
@threads
@overwrite
def predict(
    model_file: str, inputs: tuple[str, ...], names: tuple[str, ...], **options: Any
) -> None:
    """Predict the energies, forces, stresses and uncertainties of structures."""
    files = [model_file, *inputs, *files_named(options)]
    outputs = Outputs(names, files, options["overwrite"], structures=True)
    wants_table = outputs.table is not None or outputs.structures is None
    model, pieces = load_model(model_file), []

    def tabulated() -> Iterator[Structures]:
        batches = read_usable(inputs, options["keep"], options, model.acsf, model.check_elements)
        for batch in _predicted(model, batches, options["threads"]):
            if wants_table:
                pieces.append(_columns(batch))
            yield batch

    if outputs.structures:
        write(outputs.structures, tabulated(), overwrite=options["overwrite"])
    elif not sum(map(len, tabulated())):
        raise InputError("the input holds no structures")
    if pieces:
        outputs.write_table(_joined(pieces))
