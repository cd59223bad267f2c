"""`export_n2p2`: the three files that n2p2 trains from, in one unit and in one pass."""

from collections.abc import Iterator
from os import PathLike
from pathlib import Path

import numpy as np

from ..acsf.descriptor import ACSF
from ..acsf.n2p2_export import input_nn, scaling_data
from ..data.rows import known_numbers
from ..data.statistics import Tally
from ..data.streams import as_batches
from ..data.structures import Structures, StructuresLike
from ..data.units import angstroms_per
from ..readers.labels import label_matrix
from ..store.claims import claim
from ..store.sealing import sealed
from ..writers.front import write

FILES = ("input.nn", "scaling.data", "input.data")


def _label(batch: Structures, name: str, per_atom: bool) -> np.ndarray:
    values = label_matrix(batch, name, per_atom, 3 if per_atom else 1)
    if (is_unknown := ~np.isfinite(values).all(axis=1)).any():
        error = batch.atom_error if per_atom else batch.error
        raise error(int(is_unknown.argmax()), f"has no finite {name}, which n2p2 needs")
    return values


def export_n2p2(
    folder: str | PathLike[str],
    acsf: ACSF,
    structures: StructuresLike,
    *,
    length_unit: str = "angstrom",
    energy: str = "energy",
    forces: str | None = "forces",
    forces_per: str = "angstrom",
    overwrite: bool = False,
    threads: int | None = None,
) -> ACSF:
    """Write `input.nn`, `scaling.data` and `input.data`. Gives the descriptor in n2p2's order.

    Parameters
    ----------
    folder
        Where the files go. Its other files stay.
    acsf
        The functions.
    structures
        One batch, or any iterable of batches, which is streamed.
    length_unit
        That of the files. Positions, cells, functions and forces are converted to it.
    energy
        The name of the energy's label, whose unit stays as it is.
    forces
        That of the forces, or None to train on energies alone.
    forces_per
        The unit of length that the given forces have in their denominator.
    overwrite
        Whether existing files may be replaced.
    threads
        By default, as many as this process may use.
    """
    texts = {"input.nn": input_nn(acsf.layout, length_unit, forces is not None)}
    ordered = acsf.in_n2p2_order(length_unit)
    exact = ACSF(ordered.species, ordered.terms, "float64")
    to_unit = angstroms_per(length_unit) / angstroms_per(forces_per)
    for name in FILES:
        claim(Path(folder, name), overwrite)

    def labelled() -> Iterator[Structures]:
        tally = Tally(exact)
        for batch in filter(len, as_batches(structures)):
            for rows in exact.lazy(batch, threads=threads).batches():
                tally.add(rows.matrix(), known_numbers(rows.numbers))
            yield batch.replace(
                properties={"energy": _label(batch, energy, False)[:, 0]},
                atom_properties={"forces": to_unit * _label(batch, forces, True)} if forces else {},
            )
        # If this fails, it does so while input.data is still a draft, and no file is left.
        texts["scaling.data"] = scaling_data(exact.layout, tally.finish())

    write(Path(folder, "input.data"), labelled(), length_unit=length_unit, overwrite=overwrite)
    for name, text in texts.items():
        with sealed(Path(folder, name), overwrite) as draft, draft.writing():
            draft.path.write_text(text, "utf-8")
    return ordered
