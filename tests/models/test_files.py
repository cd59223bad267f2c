"""Stored models, fits in parts, and the commands."""

from concurrent.futures import ThreadPoolExecutor

import ase.io
import h5py
import numpy as np
import pytest
from click.testing import CliRunner

import fastacsf as fa
from fastacsf.cli import command
from fastacsf.models import storage

from ..samples import ROOT
from .conftest import FIXED, LABELS, METALS, alloy, assert_same_model

pytestmark = pytest.mark.slow

OPTIONS = [f"--{name}={value}" for name, value in (LABELS | FIXED).items()]
OPTIONS += ["--species=Cu,Au,Ni", "--dtype=float64"]


def run(*arguments):
    done = CliRunner().invoke(command, list(map(str, arguments)), catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return done.stdout


@pytest.fixture
def training(alloys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    fa.write("train.xyz", alloys[:30])
    return "train.xyz"


def test_a_saved_model_is_the_same_model(fixed_model, alloys, tmp_path):
    fixed_model.save(path := tmp_path / "model.h5")
    loaded = fa.load_model(path)
    assert_same_model(loaded, fixed_model, alloys[90:], 0)
    assert loaded.report() == fixed_model.report()
    fa.verify(path)


def test_a_model_of_version_1_gives_what_the_documented_formula_does():
    path, atoms, energy = ROOT / "tests/fixtures/model-1.h5", alloy(0), 0
    with h5py.File(path) as file:
        rows, start = fa.ACSF.from_json(file.attrs["descriptor"]).compute(atoms).values, 0
        for number, symbol, own in zip(
            file["elements"], ["Cu", "Au"], file["element_energies"], strict=True
        ):
            basis = file["basis"][symbol]
            points = np.zeros((len(basis["points"]), rows.shape[1]))
            points[:, basis["columns"][:]] = basis["mean"][:] + basis["points"][:]
            weights, start = file["weights"][start : start + len(points)], start + len(points)
            for row in rows[atoms.numbers == number]:
                energy += (
                    own + np.exp(-file.attrs["gamma"] * ((row - points) ** 2).sum(1)) @ weights
                )
    result = fa.load_model(path).predict(atoms)
    assert result.energy[0] == pytest.approx(energy)
    assert (energy, result.uncertainty[0]) == pytest.approx((3.192854, 0.6274811), rel=1e-5)


def test_other_files_are_refused(fixed_model, alloys, tmp_path, monkeypatch):
    fa.featurize(alloys[:2], path := tmp_path / "a.h5", METALS)
    with pytest.raises(fa.InputError, match="not model"):
        fa.load_model(path)
    with pytest.raises(fa.InputError, match="exists"):
        fixed_model.save(path)
    fixed_model.save(path := tmp_path / "model.h5")
    with h5py.File(path, "r+") as file:
        file["weights"][0] += 1
    with pytest.raises(fa.InputError, match="checksum"):
        fa.load_model(path)
    with monkeypatch.context() as patch:
        patch.setattr(storage, "MODEL_VERSION", storage.MODEL_VERSION + 1)
        fixed_model.save(path)
    with pytest.raises(fa.InputError, match="needs a newer"):
        fa.load_model(path)


def test_parts_shard_resume_and_run_on_an_executor(training, fixed_model, alloys, tmp_path):
    settings = LABELS | FIXED | {"parts": "sums", "part_atoms": 25}
    assert fa.fit(METALS, training, shard=(1, 2), **settings) is None
    made = {path: path.stat().st_mtime_ns for path in tmp_path.glob("sums/part-*")}
    with ThreadPoolExecutor(1) as executor:
        model = fa.fit(METALS, training, executor=executor, **settings)
    assert 0 < len(made) < len(list(tmp_path.glob("sums/part-*")))
    assert made == {path: path.stat().st_mtime_ns for path in made}
    assert_same_model(model, fixed_model, alloys[90:])
    with pytest.raises(fa.InputError, match="gamma was"):
        fa.fit(METALS, training, **settings | {"gamma": 1.0})
    again = fa.fit(METALS, alloys[:30], overwrite=True, **settings)
    assert_same_model(again, fixed_model, alloys[90:])
    assert len(list(tmp_path.glob("sums/basis-*"))) == 1


def test_fit_and_predict_commands(training, fixed_model, alloys):
    assert "held-out error of forces: MAE" in run("fit", training, "-o", "m.h5", *OPTIONS)
    run("predict", "m.h5", training, "-o", "p.xyz", "-o", "p.csv", "--keep", "energy")
    expected, images = fixed_model.predict(alloys[:30]), ase.io.read("p.xyz", ":")
    table = np.genfromtxt("p.csv", delimiter=",", names=True)
    for found, wanted in (
        (table["energy"], expected.energy),
        (table["uncertainty"], expected.uncertainty),
        (table["stress_xz"], expected.stress[:, 0, 2]),
        (table["reference_energy"], alloys[:30].properties["energy"]),
        ([atoms.get_potential_energy() for atoms in images], expected.energy),
        (np.concatenate([atoms.get_forces() for atoms in images]), expected.forces),
        ([atoms.get_stress(voigt=False) for atoms in images], expected.stress),
    ):
        np.testing.assert_allclose(found, wanted, atol=1e-6)
    assert run("predict", "m.h5", training).startswith("id\tenergy\tuncertainty\t")
    with pytest.raises(fa.InputError, match="exists"):
        run("fit", training, "-o", "m.h5", *OPTIONS)


def test_shards_of_the_command(training, fixed_model, alloys, tmp_path):
    arguments = ["fit", training, "-o", "m.h5", *OPTIONS, "--part-atoms=40"]
    for shard in ("1/2", "0/2"):
        run(*arguments, "--shard", shard)
    assert not (tmp_path / "m.h5").exists()
    run(*arguments)
    assert_same_model(fa.load_model("m.h5"), fixed_model, alloys[90:])


@pytest.mark.parametrize("executor", ["dask", "mpi"])
def test_executors(training, fixed_model, alloys, request, executor):
    pytest.importorskip("distributed" if executor == "dask" else "mpi4py")
    python = request.getfixturevalue("mpi" if executor == "mpi" else "python")
    arguments = ["fit", training, "-o", "m.h5", *OPTIONS, "--part-atoms=40"]
    python("-m", "fastacsf", *arguments, "--executor", executor)
    assert_same_model(fa.load_model("m.h5"), fixed_model, alloys[90:])


def test_pictures(training, fixed_model, alloys, tmp_path):
    pytest.importorskip("matplotlib")
    from fastacsf import plot

    energy, *others = plot.parity(fixed_model, alloys[90:]).axes
    expected = alloys[90:].properties["energy"], fixed_model.predict(alloys[90:]).energy
    np.testing.assert_allclose(energy.collections[0].get_offsets().T, expected)
    assert [axes.get_xlabel() for axes in others] == ["forces", "stress"]
    fixed_model.save("m.h5")
    run("plot", "parity", "m.h5", training, "-o", "a.svg")
    printed = run("plot", "learning-curve", training, "-o", "b.svg", "--sizes=5,20", *OPTIONS)
    assert [line.split()[0] for line in printed.splitlines()[1:]] == ["5"] * 3 + ["20"] * 3
    assert "training structures" in (tmp_path / "b.svg").read_text()


def test_a_resumed_part_may_lack_a_label_altogether(training, alloys):
    fa.write("energies.xyz", alloys[30:60].replace(atom_properties={}))
    files, settings = ["energies.xyz", training], LABELS | FIXED
    for shard in ("1/2", "0/2"):
        fa.fit(METALS, files, parts="sums", part_atoms=50, shard=shard, **settings)
    in_parts = fa.fit(METALS, files, parts="sums", part_atoms=50, **settings)
    assert_same_model(in_parts, fa.fit(METALS, files, **settings), alloys[90:])
