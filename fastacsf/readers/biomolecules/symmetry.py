"""Fills a crystal's cell from the atoms of its asymmetric unit."""

from contextlib import suppress

import numpy as np

from ...errors import InputError

_SAME_SITE = 0.1  # ångström


def _keeps_distances(rotations: np.ndarray, cell: np.ndarray) -> bool:
    metric = cell @ cell.T
    turned = rotations.transpose(0, 2, 1) @ metric @ rotations
    return bool(abs(turned - metric).max() <= 1e-3 * metric.max())


def operations_named(name: str, cell: np.ndarray) -> np.ndarray:
    """A space group's rotations of fractional coordinates, with translations as a last column."""
    from ase.spacegroup.spacegroup import Spacegroup, SpacegroupError

    words = name.upper().replace("H", "R").split()
    if len(words) == 4 and words[1] == words[3] == "1":  # P 1 21 1 is the long name of P 21
        words = [words[0], words[2]]
    settings = []
    for setting in (1, 2):
        with suppress(SpacegroupError):
            group = Spacegroup(" ".join(words).capitalize(), setting)
            operations = np.array([np.column_stack(each) for each in group.get_symop()], float)
            if _keeps_distances(operations[:, :, :3], cell):
                settings.append(operations)
    is_monoclinic = len(words) == 2 and len(settings) == 2 and len(settings[0]) <= 8
    if len(settings) == 1 or is_monoclinic:  # there, a PDB's unique axis is b
        return settings[0]
    fault = "has two choices of origin" if settings else "is not known, or does not fit the cell"
    raise InputError(
        f"the space group {name!r} {fault}; give its operators as REMARK 290 lines, or use a CIF"
    )


def operations_stated(cartesian: np.ndarray, cell: np.ndarray) -> np.ndarray:
    """The same, from the Cartesian operators of REMARK 290."""
    to_fractions = np.linalg.inv(cell).T
    operations = to_fractions @ cartesian
    operations[:, :, :3] = operations[:, :, :3] @ cell.T
    return operations


def expanded(
    numbers: np.ndarray, positions: np.ndarray, cell: np.ndarray, operations: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For each atom of the full cell: the listed atom that it is a copy of, and its position."""
    from scipy.spatial import KDTree

    fractions = np.column_stack([positions @ np.linalg.inv(cell), np.ones(len(positions))])
    copies = np.einsum("oij,aj->oai", operations, fractions).reshape(-1, 3)
    originals = np.tile(np.arange(len(numbers)), len(operations))
    lengths = np.linalg.norm(cell, axis=1)
    wrapped = np.minimum(copies % 1 * lengths, np.nextafter(lengths, 0))
    tree = KDTree(wrapped, boxsize=lengths)
    first, second = tree.query_pairs(_SAME_SITE, output_type="ndarray").T
    if (numbers[originals[first]] != numbers[originals[second]]).any():
        raise InputError("two elements share a site; make an ordered structure first")
    return np.delete(originals, second), np.delete(copies, second, axis=0) @ cell
