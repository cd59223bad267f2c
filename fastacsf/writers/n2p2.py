"""The `input.data` of n2p2 and RuNNer."""

from collections.abc import Mapping

import numpy as np

from ..data.elements import SYMBOLS
from ..data.ragged import offsets_from
from ..data.structures import Structures
from ..errors import InputError
from .spelling import Lines, Words, interleaved, spelt

_PER_STRUCTURE = {"energy": (), "charge": ()}
_PER_ATOM = {"charges": (), "energies": (), "forces": (3,)}


def _columns(
    labels: dict[str, np.ndarray], shapes: Mapping[str, tuple[int, ...]], rows: int
) -> list[np.ndarray]:
    """The format needs every one of them, so those that are absent are zero."""
    for name, values in labels.items():
        if values.dtype != float or values.shape[1:] != shapes.get(name):
            raise InputError(
                f"input.data has no place for the label {name}. It holds energy and charge for "
                "each structure, and charges, energies and forces for each atom"
            )
    return [labels.get(name, np.zeros((rows, *shape))) for name, shape in shapes.items()]


def as_input_data(batch: Structures, scale: float) -> bytes:
    """`scale` is the ångström per unit of the file."""
    is_periodic = batch.pbc.all(axis=1)
    if (is_slab := batch.pbc.any(axis=1) & ~is_periodic).any():
        raise batch.error(int(is_slab.argmax()), "input.data is periodic along all axes or none")
    energy, charge = _columns(batch.properties, _PER_STRUCTURE, len(batch))
    charges, energies, forces = _columns(batch.atom_properties, _PER_ATOM, len(batch.numbers))
    ids = Words.each([" ".join(name.split()) for name in batch.ids.tolist()])
    vectors = spelt(["lattice ", batch.cells[is_periodic].reshape(-1, 3) / scale, "\n"])
    element, positions = Words(SYMBOLS, batch.numbers), batch.positions / scale
    atoms = spelt(
        ["atom ", positions, " ", element, " ", charges, " ", energies, " ", forces, "\n"]
    )
    return interleaved(
        spelt(["begin\ncomment ", ids, "\n"]),
        Lines(vectors.text, vectors.ends[offsets_from(3 * is_periodic)]),
        Lines(atoms.text, atoms.ends[batch.offsets]),
        spelt(["energy ", energy, "\ncharge ", charge, "\nend\n"]),
    )
