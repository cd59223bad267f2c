import numpy as np
import pytest

import fastacsf as fa
from fastacsf.data.units import BOHR

from ..samples import ROOT, assert_close

TRAJECTORY = ROOT / "examples/cuau_md.xyz"


@pytest.mark.slow
def test_design_writes_either_form(run):
    job = "design", TRAJECTORY, "--count", 6, "--cutoff", 5, "--method", "fps"
    run(*job, "-o", "acsf.json")
    run(*job, "-o", "input.nn", "--output-unit", "bohr")
    expected = fa.ACSF.suggest(fa.read(TRAJECTORY), 5, 6, method="fps")
    assert fa.ACSF.load("acsf.json") == expected
    assert fa.ACSF.from_n2p2("input.nn", "bohr").columns == expected.columns
    for options, message in [
        (["-o", "acsf.json"], "exists"),
        (["-o", "acsf.txt"], "name the file"),
        (["-o", "b.json", "--output-unit", "bohr"], "--output-unit has no meaning"),
    ]:
        with pytest.raises(fa.InputError, match=message):
            run(*job, *options)


@pytest.mark.slow
def test_export_changes_the_unit_of_its_own_files_and_back(run):
    fa.ACSF(["Cu", "Au"], [fa.Radial(5.0, 0.5, [2, 3])]).save("acsf.json")
    run("export", TRAJECTORY, "--config", "acsf.json", "-o", "bohr", "--output-unit", "bohr")
    again = "export", "bohr/input.data", "--config", "bohr/input.nn", "--length-unit", "bohr"
    run(*again, "-o", "back", "--output-unit", "angstrom")
    forces = fa.read(TRAJECTORY, "forces").atom_properties["forces"]
    for folder, unit, factor in [("bohr", "bohr", BOHR), ("back", "angstrom", 1)]:
        written = fa.read(f"{folder}/input.data", "forces", unit)
        assert_close(written.atom_properties["forces"], factor * forces)
    assert_close(np.loadtxt("back/scaling.data"), np.loadtxt("bohr/scaling.data"))
    with pytest.raises(fa.InputError, match="must lie outside"):
        run(*again, "-o", "bohr", "--overwrite")


def test_check_takes_structures_features_and_statistics(run, acsf, qm9):
    fa.write("train.xyz", qm9[::2])
    fa.write("new.xyz", qm9[1::2])
    fa.featurize("train.xyz", "train.h5", acsf)
    fa.featurize("new.xyz", "new.h5", acsf)
    found = fa.check(acsf.lazy(qm9[::2]), acsf.lazy(qm9[1::2]))
    run("check", "train.h5", "--save", "train.npz")
    for sides in [
        ("train.xyz", "new.xyz", "--preset", "ani2x"),
        ("train.h5", "new.xyz"),
        ("train.npz", "new.xyz"),
        ("train.npz", "new.h5"),
    ]:
        assert [int(line["index"]) for line in run("check", *sides)] == found.most_novel().tolist()

    run("check", "train.npz", "new.xyz", "--count", 2, "-o", "novel.xyz")
    expected = qm9[1::2][found.most_novel(2)]
    np.testing.assert_array_equal(fa.read("novel.xyz").positions, expected.positions)
    lines = run("check", "train.npz", "new.xyz", "--atoms", "--count", 1)
    assert len({(line["index"], line["atom"]) for line in lines}) == 1
    for line in lines:
        assert line["function"] == f"{line['element']}: {acsf.columns[int(line['column'])]}"
    assert run("check", "train.npz", "train.h5", "--atoms") == []
    with pytest.raises(fa.InputError, match="the statistics have 1008 columns"):
        run("check", "train.npz", "new.xyz", "--preset", "fchl19")
