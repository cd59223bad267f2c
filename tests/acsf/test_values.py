import dataclasses
import itertools
import pickle

import numpy as np
import pytest
from ase import Atoms
from scipy.spatial.transform import Rotation

import fastacsf as fa

from .. import reference, samples
from ..families import FAMILIES, SPECIES
from ..samples import assert_close

DTYPES = ("float32", "float64")
QUICK = "smith", "ani2x", "behler"  # each other family compiles a loop that no quick test shares


def test_worked_example():
    positions = [[1, 0, 0], [0, 0, 0], [0, 1, 0], [-1, 0, 0], [0, 0, 1]]
    acsf = fa.ACSF.smith([0, 1, 2], radial_cutoff=5, radial_eta=1, radial_shifts=[0, 1])
    values = acsf.compute(fa.Structures([0, 1, 2, 0, 2], positions)).values[:, :6].reshape(5, 3, 2)
    assert values[0, :, 0] == pytest.approx([0.01198774, 0.33275008, 0.22066655], abs=1e-6)
    assert values[0, :, 1] == pytest.approx([0.24078022, 0.9045085, 1.37344827], abs=1e-6)
    assert values[1, :, 0] == pytest.approx([0.66550016, 0, 0.66550016], abs=1e-6)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(
    "family",
    [name if name in QUICK else pytest.param(name, marks=pytest.mark.slow) for name in FAMILIES],
)
def test_every_family_matches_the_reference(family, dtype):
    acsf = FAMILIES[family](dtype)
    images = [samples.molecule(), samples.crystal(), samples.named("C2H2"), samples.cloud(30)]
    for atoms, values in zip(images, acsf.compute(images), strict=True):
        assert values.dtype == dtype
        assert_close(values, reference.features(acsf, atoms))


@pytest.mark.parametrize("name", ["ani1x", "ani2x", "ani2x smooth"])
@pytest.mark.parametrize("kind", ["molecule", "crystal"])
def test_equals_torchani(name, kind):
    acsf = fa.ACSF.preset(name[:5], dtype="float64")
    if "smooth" in name:
        terms = [dataclasses.replace(term, cutoff_function="smooth") for term in acsf.terms]
        acsf = fa.ACSF(acsf.species, terms, "float64")
    values = acsf.compute(getattr(samples, kind)()).values
    assert_close(values, samples.stored(f"{name} {kind}"), 2e-6)  # its parameters are float32


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "keywords"),
    [("qml", {}), ("qml odd", samples.QML_ODD), ("fchl19", {}), ("fchl19 odd", samples.FCHL_ODD)],
)
def test_equals_qmllib(name, keywords):
    acsf = fa.ACSF.preset(name.split()[0], SPECIES, **keywords, dtype="float64")
    assert_close(acsf.compute(samples.molecule()).values, samples.stored(name))


@pytest.mark.parametrize("kind", ["molecule", "crystal"])
def test_equals_dscribe(kind):
    values = FAMILIES["behler"]("float64").compute(getattr(samples, kind)()).values
    assert_close(values, samples.stored(f"behler {kind}"))


@pytest.mark.slow
@pytest.mark.parametrize("zeta", [0.3, 0.5, 1, 2.5, 8.5, 16, 32, 300, 5000])
def test_straight_and_nearly_straight_triples(zeta):
    angles = [0, 0.3, np.pi / 2, 2.9, np.pi - 0.01, np.pi, 3.3, 5.0]
    acsf = fa.ACSF.smith(["C"], zeta=zeta, angles=angles, angular_eta=0.1)
    for seed, bend in enumerate([0, 1e-7, 1e-5, 1e-4, 1e-3, 1e-2, 0.1]):
        line = Rotation.random(random_state=seed).apply([[0, 0, 0], [0.7, 0, 0], [1.3, bend, 0]])
        atoms = Atoms("C3", line)
        assert_close(acsf.compute(atoms).values, reference.features(acsf, atoms))


@pytest.mark.slow
@pytest.mark.parametrize("eta", [0, 1e-3, 30, 60, 1e4])
def test_any_eta(eta):
    acsf, atoms = fa.ACSF.smith(SPECIES, radial_eta=eta, angular_eta=eta), samples.cloud(40)
    assert_close(acsf.compute(atoms).values, reference.features(acsf, atoms))


@pytest.mark.slow
@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("eta", [0.3, 18, 56, 200])
@pytest.mark.parametrize(
    "shifts",
    [
        np.linspace(0, 3.5, 30),
        np.linspace(3.4, 0.2, 9),
        np.linspace(-4, 9, 14),
        [0.8, 1.2, 1.6, 1.7, 2.1, 2.5],
        [1.5, 1.5, 1.5, 2.0],
        [1.9],
    ],
    ids=["fine", "falling", "past both ends", "uneven", "repeated", "single"],
)
def test_any_grid_of_angular_shifts(shifts, eta, dtype):
    acsf = fa.ACSF.smith(["H", "O"], angular_shifts=shifts, angular_eta=eta, dtype=dtype)
    atoms = samples.cloud(14, elements="HO")
    assert_close(acsf.compute(atoms).values, reference.features(acsf, atoms))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("n_shifts", "n_angles"), [(1, 1), (3, 3), (9, 3), (3, 7), (1, 11), (9, 11)]
)
def test_grids_that_leave_tiles_part_filled(n_shifts, n_angles):
    shifts, angles = np.linspace(0.8, 3, n_shifts), np.linspace(0.1, 3, n_angles)
    acsf = fa.ACSF.smith(["H", "O"], angular_shifts=shifts, angles=angles)
    atoms = samples.cloud(14, elements="HO")
    assert_close(acsf.compute(atoms).values, reference.features(acsf, atoms))


@pytest.mark.slow
@pytest.mark.parametrize(("dtype", "eta"), [("float32", 18), ("float64", 56)])
def test_very_unequal_arms_under_a_flat_cutoff(dtype, eta):
    """The worst case for splitting a Gaussian of the mean arm into a factor for each arm."""
    shifts = np.linspace(0.2, 3.3, 24)
    term = fa.SmithAngular(3.5, eta, shifts, [1.5], 2, inner_cutoff=2.6)
    acsf = fa.ACSF(["H"], [term], dtype=dtype)
    assert acsf.engine.working_dtype == dtype
    for a, b in itertools.product([0.02, 0.3, 0.7], [2.0, 2.6, 3.1, 3.4]):
        atoms = Atoms("H3", [[0, 0, 0], [a, 0, 0], [0, b, 0]])
        assert_close(acsf.compute(atoms).values, reference.features(acsf, atoms))


@pytest.mark.slow
def test_angular_terms_that_differ_only_in_eta():
    terms = [fa.SmithAngular(3.5, eta, [0.9, 1.7, 2.5], [0.8, 2.3], 4) for eta in (2, 9)]
    acsf, atoms = fa.ACSF(["H", "O"], terms), samples.cloud(14, elements="HO")
    assert_close(acsf.compute(atoms).values, reference.features(acsf, atoms))


@pytest.mark.slow
def test_grids_larger_than_one_group():
    grid = {"angular_shifts": np.linspace(0.8, 3, 37), "angles": np.linspace(0, np.pi, 35)}
    acsf, atoms = fa.ACSF.smith(["H", "O"], **grid), samples.cloud(12, elements="HO")
    assert_close(acsf.compute(atoms).values, reference.features(acsf, atoms))


def test_many_species_in_the_order_given():
    species = ["Og", "X", *range(20, 1, -1), "H"]
    acsf = fa.ACSF.smith(species)
    atoms = samples.cloud(25, elements=acsf.species)
    assert acsf.columns[0].startswith("radial Og ")
    assert_close(acsf.compute(atoms, [0, 7]).values, reference.features(acsf, atoms, [0, 7]))


@pytest.mark.parametrize("seed", range(5))
def test_rotation_translation_and_permutation(seed):
    rng, acsf = np.random.default_rng(seed), FAMILIES["smith"]("float32")
    atoms = samples.cloud(20 + 50 * seed, seed, pbc=seed % 2 == 1)
    order, turn = rng.permutation(len(atoms)), Rotation.random(random_state=seed)
    moved = atoms[order]
    moved.cell = turn.apply(moved.cell.array)
    moved.positions = turn.apply(moved.positions) + rng.normal(size=3) * 10.0 ** (seed + 2)
    assert_close(acsf.compute(moved).values, acsf.compute(atoms).values[order])


def test_same_bits_whatever_the_batch_threads_or_centres(acsf, qm9):
    images = [*qm9[:40].to_ase(), samples.cloud(400), samples.cloud(300, pbc=True)]
    together = acsf.compute(images, threads=3)
    assert np.array_equal(together.values, acsf.compute(images, threads=1).values)
    for atoms, values in zip(images, together, strict=True):
        assert np.array_equal(acsf.compute(atoms).values, values)
        assert np.array_equal(acsf.compute(atoms, [4, 0, 4]).values, values[[4, 0, 4]])


def test_forms_of_centers(acsf, qm9):
    batch = qm9[5:8]
    everything, second = acsf.compute(batch), batch.offsets[1]
    listed = acsf.compute(batch, [[2, 1], [], None])
    assert np.array_equal(listed.values, np.vstack([everything[0][[2, 1]], everything[2]]))
    assert listed[1].shape == (0, acsf.n_features)
    flat = acsf.compute(batch, [3, second + 1])
    assert flat.offsets.tolist() == [0, 1, 2, 2]
    assert np.array_equal(flat[1][0], everything[1][1])
    carbons = acsf.compute(batch, batch.numbers == 6)
    assert np.array_equal(carbons.values, everything.rows_of("C"))
    assert set(carbons.numbers) == {6}


def test_out_is_filled_in_place(acsf, qm9):
    out = np.full((len(qm9.numbers), acsf.n_features), np.nan, np.float32)
    assert acsf.compute(qm9, out=out).values is out
    assert np.array_equal(out, acsf.compute(qm9).values)


def test_empty_and_single_atom_structures(acsf):
    features = acsf.compute(
        [Atoms(), Atoms("H"), samples.molecule(), Atoms(cell=[3] * 3, pbc=True)]
    )
    assert [len(rows) for rows in features] == [0, 1, 9, 0]
    assert not features[1].any()
    assert acsf.compute([]).values.shape == (0, acsf.n_features)


@pytest.mark.parametrize("family", FAMILIES)
def test_round_trips(family, tmp_path):
    acsf = FAMILIES[family]("float64")
    acsf.save(tmp_path / "acsf.json")
    assert fa.ACSF.load(tmp_path / "acsf.json") == acsf == pickle.loads(pickle.dumps(acsf))
    assert len(acsf.columns) == acsf.n_features
    with pytest.raises(dataclasses.FrozenInstanceError):
        acsf.species = ("H",)


def test_column_names(acsf):
    assert acsf.columns[17] == "radial C Rc=5.1 eta=19.7 Rs=1.06875"
    assert acsf.columns[112 + 32 + 5] == "angular H-C Rc=3.5 Rs=1.1375 theta=1.1781"


@pytest.mark.slow
@pytest.mark.parametrize("eta", [0.5, 2.7, 4.6, 50])
def test_even_grids_in_float64(eta):
    grid = {"angular_shifts": np.linspace(0, 8, 41), "angular_cutoff": 8, "angular_eta": eta}
    acsf, atoms = fa.ACSF.smith(["H"], **grid, dtype="float64"), samples.cloud(20, 0, "H", 2.5)
    assert_close(acsf.compute(atoms).values, reference.features(acsf, atoms))
