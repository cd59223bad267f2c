"""A fit solves the stated problem, whatever form its data come in."""

import numpy as np
import pytest
from ase.build import bulk
from ase.stress import full_3x3_to_voigt_6_stress
from scipy.linalg import block_diag
from scipy.spatial.distance import cdist
from scipy.stats import spearmanr

import fastacsf as fa
from fastacsf.data.units import BOHR
from fastacsf.models.survey import Survey, keys
from fastacsf.models.targets import Targets

from ..samples import QM9, ROOT
from .conftest import FIXED, LABELS, METALS, ORGANIC, alloy, assert_same_model, with_emt

pytestmark = pytest.mark.slow


def relabelled(structures, **labels):
    forces = labels.pop("forces", structures.atom_properties["forces"])
    return structures.replace(
        properties=structures.properties | labels, atom_properties={"forces": forces}
    )


def naive_kernel(model, left, right):
    if model.problem.basis.kernel.kind == "linear":
        return 1 + model.gamma * left @ right.T
    return np.exp(-model.gamma * cdist(left, right, "sqeuclidean"))


def naive_functions(model, atoms):
    """Each basis function's sum over the atoms, and the kernel among the basis atoms."""
    rows, sums, blocks = model.acsf.compute(atoms).values, [], []
    for each in model.problem.basis.elements:
        mean, points = np.zeros(rows.shape[1]), np.zeros((len(each), rows.shape[1]))
        mean[each.columns], points[:, each.columns] = each.mean, each.points
        sums.append(naive_kernel(model, rows[atoms.numbers == each.number] - mean, points).sum(0))
        blocks.append(naive_kernel(model, points, points))
    return np.concatenate(sums), blocks


def slopes(function, atoms, step=1e-5):
    """By central differences: along each coordinate, then along each strain."""

    def moved(index, by):
        change, copy = np.zeros(3 * len(atoms) + 9), atoms.copy()
        change[index] = by
        copy.set_cell(copy.cell @ (np.eye(3) + change[-9:].reshape(3, 3)), scale_atoms=True)
        copy.positions += change[:-9].reshape(-1, 3)
        return function(copy)

    count = 3 * len(atoms) + 9
    return np.array([(moved(i, step) - moved(i, -step)) / (2 * step) for i in range(count)])


@pytest.mark.parametrize("kernel", ["gaussian", "linear"])
def test_the_weights_solve_the_stated_least_squares(alloys, kernel):
    settings = {"basis": 37, "regularization": 1e-3, "force_weight": 0.3, "stress_weight": 0.2}
    gamma = 0.5 if kernel == "gaussian" else None
    model = fa.fit(METALS, alloys[:10], **LABELS, kernel=kernel, gamma=gamma, **settings)
    design, labels = [], []
    for seed in range(10):
        with_emt([atoms := alloy(seed)], list(LABELS))
        sums, blocks = naive_functions(model, atoms)
        derivatives = slopes(lambda moved: naive_functions(model, moved)[0], atoms)
        excess = atoms.get_potential_energy() - model.problem.element_energies[atoms.numbers].sum()
        virial = atoms.get_stress(voigt=False).ravel() * atoms.get_volume()
        design += [sums[None] / 2, 0.3 * derivatives[:-9], 0.2 / 2 * derivatives[-9:]]
        labels += [[excess / 2], -0.3 * atoms.get_forces().ravel(), 0.2 / 2 * virial]
    design, labels = np.concatenate(design), np.concatenate(labels)
    weights = np.linalg.solve(design.T @ design + 1e-3 * block_diag(*blocks), design.T @ labels)
    np.testing.assert_allclose(design @ model.weights, design @ weights, atol=1e-6)


def test_forces_and_stress_are_the_slopes_of_the_energy(fixed_model):
    atoms = alloy(200)
    result = fixed_model.predict(atoms)
    expected = slopes(lambda moved: fixed_model.predict(moved).energy[0], atoms, 1e-4)
    np.testing.assert_allclose(-result.forces.ravel(), expected[:-9], atol=1e-5)
    np.testing.assert_allclose(result.stress.ravel() * atoms.get_volume(), expected[-9:], atol=1e-3)


def test_an_alloy_is_learnt_with_no_tuning(alloy_model, alloys):
    for kind, (labels, predicted) in alloy_model.compare(alloys[80:]).items():
        error = abs(predicted - labels).mean()
        assert error < 0.05 * labels.std()
        assert error / 4 < alloy_model.held_out[kind].mae < 4 * error


def test_a_cell_too_large_for_one_pass_is_the_sum_of_its_copies(fixed_model):
    small, large = (fixed_model.predict(alloy(1) * n) for n in (1, (11, 10, 10)))
    np.testing.assert_allclose(large.energy, 1100 * small.energy, atol=1e-5)
    np.testing.assert_allclose(large.forces, np.tile(small.forces, (1100, 1)), atol=1e-6)
    np.testing.assert_allclose(large.stress, small.stress, atol=1e-7)


def test_neither_the_unit_nor_the_threads_change_the_choices(alloys):
    data, unit = alloys[:20], 627.5
    scaled = {name: unit * data.properties[name] for name in ("energy", "stress")}
    scaled = relabelled(data, forces=unit * data.atom_properties["forces"], **scaled)
    first = fa.fit(METALS, data, **LABELS, basis=40, threads=1)
    second = fa.fit(METALS, scaled, **LABELS, basis=40, threads=2)
    assert (first.gamma, first.regularization) == (second.gamma, second.regularization)
    ours, theirs = first.predict(alloys[90:]), second.predict(alloys[90:])
    for name in (*LABELS, "uncertainty"):
        np.testing.assert_allclose(getattr(theirs, name) / unit, getattr(ours, name), atol=1e-6)


def test_every_form_of_input_gives_the_same_model(alloys, fixed_model, tmp_path):
    data, images = alloys[:30], [alloy(seed) for seed in range(30)]
    with_emt(images, list(LABELS))
    tensors = fixed_model.targets.read(data).stress
    fa.write(tmp_path / "a.xyz", relabelled(data, stress=tensors.reshape(-1, 9)))
    fa.featurize(data, tmp_path / "a.h5", METALS, keep=list(LABELS))
    with fa.open(tmp_path / "a.h5") as stored:
        for given in (
            images,
            tmp_path / "a.xyz",
            stored,
            METALS.lazy(data),
            relabelled(data, stress=tensors),
            relabelled(data, stress=full_3x3_to_voigt_6_stress(tensors)),
        ):
            assert_same_model(fa.fit(METALS, given, **LABELS, **FIXED), fixed_model, alloys[90:])


def test_frames_with_a_missing_label_give_their_others(alloys):
    data = alloys[:60]
    energy, stress = data.properties["energy"].copy(), data.properties["stress"].copy()
    forces = data.atom_properties["forces"].copy()
    energy[::2], forces.reshape(60, 4, 3)[1::2], forces[::7, 1], stress[5:] = (np.nan,) * 4
    gappy = relabelled(data, energy=energy, forces=forces, stress=stress)
    model = fa.fit(METALS, gappy, **LABELS, basis=100)
    for labels, predicted in model.compare(alloys[80:]).values():
        assert abs(predicted - labels).mean() < 0.1 * labels.std()


@pytest.mark.parametrize("kind", ["forces", "stress"])
def test_slopes_alone_can_be_fitted(alloys, kind):
    model = fa.fit(METALS, alloys[:60], **{kind: kind}, basis=100)
    ((labels, predicted),) = model.compare(alloys[80:]).values()
    assert abs(predicted - labels).mean() < 0.1 * labels.std()
    assert (model.predict(alloys[80:]).uncertainty > 0).all()


def test_an_intensive_target_is_the_same_for_a_larger_cell(alloys):
    data = relabelled(alloys, volume=np.linalg.det(alloys.cells) / 4)
    model = fa.fit(METALS, data[:80], "volume", intensive=True, basis=100)
    assert model.errors(data[80:])["energy"].mae < 0.02 * data.properties["volume"].std()
    small, large = model.predict([alloy(0), alloy(0) * (2, 1, 1)]).energy
    assert large == pytest.approx(small)
    with pytest.raises(fa.InputError, match="no potential"):
        model.calculator()


def test_the_uncertainty_follows_the_error(qm9, alloy_model):
    shuffled = qm9[np.random.default_rng(0).permutation(len(qm9))]
    common = shuffled[[9 not in one.numbers for one in shuffled]]
    model, unseen = fa.fit(ORGANIC, common[:120], "U0", basis=400), common[120:]
    result = model.predict(unseen)
    errors = abs(result.energy - unseen.properties["U0"])
    assert spearmanr(errors, result.uncertainty)[0] > 0.25
    assert 0.4 < (errors < result.uncertainty).mean() < 0.95

    crushed = alloy(0)
    crushed.set_cell(crushed.cell * 0.8, scale_atoms=True)
    near, far = alloy_model.predict([alloy(300), crushed]).uncertainty
    assert far > 30 * near


def test_an_element_of_one_held_out_structure_is_learnt(alloys):
    images = [alloy(seed) for seed in range(20)]
    images[keys(0, 20).argmax()].symbols[0] = "Ni"
    model = fa.fit(METALS, with_emt(images, list(LABELS)), **LABELS, **FIXED)
    assert list(model.basis_sizes) == ["Ni", "Cu", "Au"]


def test_identical_atoms_give_one_basis_atom():
    data = with_emt([bulk("Cu", cubic=True) for _ in range(5)], ["energy"])
    model = fa.fit(METALS, data, "energy")
    assert model.basis_sizes == {"Cu": 1}
    assert model.errors(data)["energy"].mae < 1e-9


def test_an_element_that_was_never_seen_is_refused(fixed_model):
    atoms = alloy(0)
    atoms.symbols[2] = "Ni"
    with pytest.raises(fa.StructureError, match="structure 1: atom 2 is Ni, but the model saw"):
        fixed_model.predict([alloy(0), atoms])


def test_no_structures_give_no_predictions(fixed_model, alloys):
    result = fixed_model.predict(alloys[:0])
    assert (result.forces.shape, result.uncertainty.shape) == ((0, 3), (0,))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({}, "at least one label"),
        ({"energy": "U0"}, "no label 'U0'"),
        ({"energy": "forces"}, "must hold 1 per structure"),
        ({"forces": "stress"}, "must hold 3 per atom"),
        ({"energy": "unknown"}, "no structure has a value"),
        ({"energy": "huge"}, "structure 0: has an infinite huge"),
        ({"energy": "energy", "force_weight": 1}, "no meaning without forces"),
        ({"forces": "forces", "intensive": True}, "has no forces"),
        ({"energy": "energy", "kernel": "linear", "gamma": 1}, "no meaning for the linear"),
        ({"energy": "energy", "gamma": -1}, "positive"),
        ({"energy": "energy", "basis": 1}, "number of elements"),
        ({"energy": "energy", "basis": 10**6}, "whole number from"),
        ({"energy": "energy", "shard": "0/2"}, "need a folder"),
    ],
)
def test_bad_settings(alloys, settings, message):
    data = relabelled(alloys[:10], unknown=np.full(10, np.nan), huge=np.full(10, np.inf))
    with pytest.raises(fa.InputError, match=message):
        fa.fit(METALS, data, **settings)


def test_a_learning_curve_falls(alloys):
    curve = fa.learning_curve(METALS, alloys, [4, 60], **LABELS, **FIXED)
    assert curve[60]["forces"].mae < curve[4]["forces"].mae / 1.5
    with pytest.raises(fa.InputError, match="cannot give"):
        fa.learning_curve(METALS, alloys, [90], energy="energy")


def test_bad_structures_are_skipped_only_when_asked(alloys):
    energy = alloys.properties["energy"].copy()
    energy[7] = np.inf
    data = relabelled(alloys, energy=energy)[:20]
    with pytest.raises(fa.StructureError, match="structure 7"):
        fa.fit(METALS, data, **LABELS, **FIXED)
    skipping = fa.fit(METALS, data, **LABELS, **FIXED, skip_bad=True)
    without = fa.fit(METALS, data[np.arange(20) != 7], **LABELS, **FIXED)
    assert_same_model(skipping, without, alloys[90:])


def test_ase_frames_may_lack_labels(alloys):
    images = [alloy(seed) for seed in range(30)]
    with_emt(images, list(LABELS))
    del images[0].calc.results["forces"], images[1].calc.results["energy"]
    energy, forces = alloys.properties["energy"].copy(), alloys.atom_properties["forces"].copy()
    energy[1] = forces[:4] = np.nan
    gappy = relabelled(alloys, energy=energy, forces=forces)[:30]
    first, second = (fa.fit(METALS, data, **LABELS, **FIXED) for data in (images, gappy))
    assert_same_model(first, second, alloys[90:])


def test_a_linear_model_recovers_labels_that_are_linear(alloys):
    exact = METALS.compute(alloys).pool("sum")[:, [5, 6, 22]] @ [1.0, -2.0, 0.5]
    data = relabelled(alloys, energy=exact)
    model = fa.fit(METALS, data[:90], "energy", kernel="linear")
    assert model.errors(data[90:])["energy"].mae < 0.01 * exact.std()


def test_the_sample_is_bounded_and_the_same_in_any_batches(alloys):
    many = alloys[np.arange(3000) % 100]
    whole, in_batches = (Survey(Targets(**LABELS), 100) for _ in range(2))
    whole.add(many)
    for start in range(0, 3000, 700):
        in_batches.add(many[start : start + 700])
    assert len(whole.sample) < 500
    np.testing.assert_equal(whole.sample_keys, in_batches.sample_keys)
    assert whole.held_from == in_batches.held_from


def test_few_frames_with_forces_get_more_functions_than_they_have_atoms(alloys):
    model = fa.fit(METALS, alloys[:6], **LABELS)
    assert sum(model.basis_sizes.values()) > 2 * 24


def test_stored_rows_are_streamed_from_the_file_that_was_opened(alloys, tmp_path, monkeypatch):
    fa.featurize(alloys[:30], path := tmp_path / "a.h5", METALS, keep="energy")
    sizes, whole = [], fa.Dataset.structures

    def counted(*arguments):
        sizes.append(len(batch := whole(*arguments)))
        return batch

    monkeypatch.setattr(fa.Dataset, "structures", counted)
    monkeypatch.setattr("fastacsf.readers.arrays.own.ATOMS_AT_ONCE", 40)
    with fa.open(path) as stored:
        fa.fit(METALS, stored, "energy", **FIXED)
        assert max(sizes) == 10
        fa.featurize(alloys[30:60], path, METALS, keep="energy", overwrite=True)
        with pytest.raises(fa.InputError, match="replaced"):
            fa.fit(METALS, stored, "energy", **FIXED)


def test_a_learning_curve_reads_its_test_set_like_its_training_sets(alloys):
    data, settings = alloys[:40], {"sizes": [16], "energy": "energy", **FIXED}
    in_nm = data.replace(positions=data.positions / 10, cells=data.cells / 10)
    expected = fa.learning_curve(METALS, METALS.lazy(data[::2]), **settings)
    found = fa.learning_curve(METALS, in_nm, length_unit="nm", frames="::2", **settings)
    assert found[16]["energy"] == pytest.approx(expected[16]["energy"], rel=1e-5)


def test_a_model_takes_the_rows_that_a_fit_takes(alloys, fixed_model):
    rows = METALS.lazy(alloys[90:])
    assert fixed_model.errors(rows) == fixed_model.errors(alloys[90:])
    assert np.array_equal(fixed_model.predict(rows).forces, fixed_model.predict(alloys[90:]).forces)


def test_forces_in_another_unit_of_length(tmp_path):
    frames = fa.read(ROOT / "examples/cuau_md.xyz", "energy,forces")[:12]
    acsf, job = fa.ACSF.smith(["Cu", "Au"]), {"energy": "energy", "forces": "forces", **FIXED}
    per_bohr = relabelled(frames, forces=frames.atom_properties["forces"] * BOHR)
    fa.write(tmp_path / "input.data", per_bohr, length_unit="bohr")
    fa.fit(acsf, tmp_path / "input.data", length_unit="bohr", **job).save(tmp_path / "m.h5")
    model, expected = fa.load_model(tmp_path / "m.h5"), fa.fit(acsf, frames, **job)
    assert np.allclose(model.predict(frames).forces, expected.predict(frames).forces, atol=1e-3)
    errors = model.errors(per_bohr)["forces"], expected.errors(frames)["forces"]
    assert errors[0].mae == pytest.approx(errors[1].mae, rel=0.01)

    header = "2\nProperties=species:S:1:pos:R:3:forces:R:3 energy=1 units=bohr\n"
    (tmp_path / "a.xyz").write_text(header + "Cu 0 0 0 1 0 0\nCu 4 0 0 -1 0 0\n")
    with pytest.raises(fa.InputError, match="--forces-per bohr or"):
        fa.fit(acsf, tmp_path / "a.xyz", skip_bad=True, **job)


def test_a_learning_curve_trains_on_a_rare_element():
    molecules = fa.read(QM9, "U0")
    curve = fa.learning_curve(fa.ACSF.smith(list("HCNOF")), molecules, [20], energy="U0", **FIXED)
    assert curve[20]["energy"].numbers == 40
