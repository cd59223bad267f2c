import numpy as np
import pytest
from ase import Atoms

import fastacsf as fa

from .. import samples


def water(**changes):
    atoms = samples.named("H2O")
    for name, value in changes.items():
        setattr(atoms, name, value)
    return atoms


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        (water(numbers=[8, 1, 26]), "atom 2 is Fe, which is not in species"),
        (water(numbers=[8, 200, 1]), "atom 1 has atomic number 200"),
        (
            water(positions=[[0, 0, 0], [1, np.nan, 0], [2, 0, 0]]),
            "atom 1 has a coordinate that is not",
        ),
        (water(positions=[[0, 0, 0], [1, 0, 0], [-np.inf, 0, 0]]), "atom 2 has a coordinate"),
        (water(positions=[[0, 0, 0], [1, 0, 0], [1, 0, 0]]), "atom 1 coincides with atom 2"),
        (
            Atoms("H2", [[0, 0, 0], [4, 0, 0]], cell=[4] * 3, pbc=True),
            "atom 0 coincides with atom 1 or",
        ),
        (water(pbc=True), "the cell .* is singular"),
        (water(cell=[[3, 0, 0], [0, 3, 0], [3, 3, 0]], pbc=True), "the cell .* is singular"),
        (water(cell=[[3, 0, 0], [6, 0, 0], [0, 0, 3]], pbc=[1, 1, 0]), "the cell .* is singular"),
        (water(cell=[np.nan, 3, 3], pbc=True), "the cell is not finite"),
        (samples.cloud(500, spacing=0.16, pbc=True), r"atom \d+ has more than 4096 neighbours"),
        (samples.cloud(5000, spacing=0.16), r"atom \d+ has more than 4096 neighbours"),
        (water(cell=[1e-9] * 3, pbc=True), r"atom \d+ has more than 4096 neighbours"),
    ],
)
@pytest.mark.parametrize("threads", [1, 2])
def test_errors_name_the_structure_and_atom(acsf, bad, message, threads):
    with pytest.raises(fa.StructureError, match=f"structure 40: {message}") as caught:
        acsf.compute([*[water()] * 40, bad, water()], threads=threads)
    assert isinstance(caught.value, ValueError)
    assert caught.value.index == 40


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([1, 1], np.zeros((2, 2))), r"positions must have shape \(2, 3\)"),
        (([1.5], [[0, 0, 0]]), "numbers must be"),
        (([[1]], [[0, 0, 0]]), "numbers must be"),
        (([1, 1], np.eye(3)[:2], [0, 1]), "offsets must rise"),
        (([1, 1], np.eye(3)[:2], [0, 3, 2]), "offsets must rise"),
        (([1], [[0, 0, 0]], None, np.eye(2)), "cells must have shape"),
        (([1], [[0, 0, 0]], None, np.eye(3), [True, False]), "pbc must have shape"),
    ],
)
def test_wrong_shapes(arguments, message):
    with pytest.raises(fa.InputError, match=message):
        fa.Structures(*arguments)


def test_structures_keep_their_own_copy():
    positions = np.eye(3)
    structures = fa.Structures([1, 1, 8], positions, cells=np.diag([5, 5, 0]))
    positions[:] = np.nan
    assert np.array_equal(structures.positions, np.eye(3))
    assert structures.pbc.tolist() == [[True, True, False]]


@pytest.mark.parametrize(
    "keywords",
    [
        {"out": np.empty((3, 1008))},
        {"out": np.empty((4, 1008), "f4")},
        {"out": np.empty((1008, 3), "f4").T},
        {"out": np.broadcast_to(np.float32(0), (3, 1008))},
        {"out": []},
        {"out": np.empty((3, 1008), "f4"), "sparse": True},
        {"centers": [3]},
        {"centers": [-1]},
        {"centers": [0.5]},
        {"centers": [[0], [1]]},
        {"centers": [[7]]},
        {"threads": 0},
        {"threads": 1.5},
    ],
)
def test_wrong_arguments(acsf, keywords):
    with pytest.raises(fa.InputError, match=next(iter(keywords))[:4]):
        acsf.compute(water(), **keywords)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: fa.ACSF.smith([]), "species must list each element once"),
        (lambda: fa.ACSF.smith(["H", 1]), "species must list each element once"),
        (lambda: fa.ACSF.smith("HO"), "species must be a list"),
        (lambda: fa.ACSF.smith(["Qq"]), "'Qq' is not an element"),
        (lambda: fa.ACSF.smith(["H"], radial_cutoff=0), "radial part: cutoff must be"),
        (lambda: fa.ACSF.smith(["H"], angular_eta=-1), "angular part: eta must be"),
        (lambda: fa.ACSF.smith(["H"], radial_shifts=[]), "shifts must be"),
        (lambda: fa.ACSF.smith(["H"], radial_shifts=[np.nan]), "shifts must be"),
        (lambda: fa.ACSF.smith(["H"], radial_eta=[1, 2]), "lists of one length"),
        (lambda: fa.ACSF.smith(["H"], angles=[0, 90]), "radians"),
        (lambda: fa.ACSF.smith(["H"], zeta=0), "zeta must be"),
        (lambda: fa.ACSF.smith(["H"], dtype="float16"), "dtype must be one of"),
        (lambda: fa.ACSF.qml(["H"], nRs2=0), "nRs2 must be"),
        (lambda: fa.ACSF.behler(["H"], 5, g2=[1, 2]), r"g2 must be a list of \(eta, Rs\)"),
        (lambda: fa.ACSF.behler(["H"], 5, g4=[(1, 1.5, 2)]), "zeta must be whole"),
        (
            lambda: fa.ACSF.smith(["H"], angular_shifts=range(3000), angles=[1] * 3000),
            "a row would have 9000016 columns",
        ),
        (lambda: fa.ACSF.wacsf(["H"], n_angular=3), "n_angular must be even"),
        (lambda: fa.ACSF(["H"], []), "terms must be"),
        (lambda: fa.ACSF(["H"], [fa.Radial(3, center="O")]), "O is in a term but not in species"),
        (lambda: fa.ACSF.from_json('{"species": ["H"], "terms": [{"type": "x"}]}'), "term 0: type"),
        (lambda: fa.ACSF.from_json('{"species": ["H"], "terms": [{"type": "Radial"}]}'), "cutoff"),
        (lambda: fa.ACSF.from_json("[" * 100_000), "not valid JSON"),
    ],
)
def test_senseless_parameters(build, message):
    with pytest.raises(fa.InputError, match=message):
        build()
