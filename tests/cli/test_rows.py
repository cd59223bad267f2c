"""Options mean the same in every command that works on rows."""

from pathlib import Path

import pytest

import fastacsf as fa

from ..samples import QM9

pytestmark = pytest.mark.slow

ANI2X = "--preset", "ani2x"
GOOD, ON_TOP, BROMIDE = (
    f"2\n\nH 0 0 0\n{second}\n" for second in ("H 0.7 0 0", "H 0 0 0", "Br 1.4 0 0")
)


def test_skip_bad_covers_what_the_descriptor_refuses(run, acsf):
    Path("a.xyz").write_text(GOOD + ON_TOP + BROMIDE + GOOD.replace("0.7", "1.5"))
    fa.fit(acsf, fa.read(QM9, "U0")[:30], "U0", basis=20).save("model.h5")
    run("check", QM9, *ANI2X, "--save", "train.npz")
    for job in (
        ("unique", "a.xyz", *ANI2X),
        ("predict", "model.h5", "a.xyz"),
        ("check", "train.npz", "a.xyz"),
    ):
        assert {line["id"] for line in run(*job, "--skip-bad")} == {"a.xyz:0", "a.xyz:3"}
        with pytest.raises(fa.StructureError):
            run(*job)
    run("design", "a.xyz", "--count", 2, "-o", "acsf.json", "--skip-bad")
    assert fa.ACSF.load("acsf.json").species == ("H", "Br")


def test_a_feature_file_keeps_its_centres(run, acsf):
    for centers in "CH":
        fa.featurize(QM9, f"{centers}.h5", acsf, centers=centers, frames=":10")
    job = "select", "C.h5", "--count", 3, "--atoms"
    assert run(*job, "--frames", ":10") == run(*job)
    run("check", "C.h5", "--save", "train.npz")
    assert run("check", "train.npz", QM9, "--frames", ":10") == []
    with pytest.raises(fa.InputError, match="at different centres"):
        fa.merge(["C.h5", "H.h5"], "both.h5")


@pytest.mark.parametrize("descriptor", [(), ANI2X])
def test_frames_leaves_a_feature_file_beside_structures_whole(run, acsf, qm9, descriptor):
    fa.featurize(qm9[:10], "train.h5", acsf)
    fa.write("test.xyz", qm9[8:12])
    table = run("unique", "test.xyz", "train.h5", "--frames", ":3", *descriptor)
    assert [line["kept"] for line in table] == ["0", "0", "1"]


@pytest.mark.parametrize(
    ("job", "message"),
    [
        (("select", "sums.h5", "-n", 2, "--frames", ":5"), "--frames has no meaning for pooled"),
        (("unique", QM9, "--kind", "sum"), "needs a threshold"),
        (("unique", QM9, "--threshold", 99.99), "at most 1"),
        (("unique", QM9, "-o", "input.data"), "suffix"),
        (("nearest", "sums.h5", QM9, *ANI2X, "--keep", "U0"), "--keep has no meaning"),
        (("check", "train.npz", "--save", "b.npz", *ANI2X), "--preset has no meaning"),
        (("fit", QM9, "--energy", "U0", "-o", "sums.h5", "--shard", "0/2"), "move it away"),
    ],
)
def test_options_that_would_mislead_are_refused(run, acsf, qm9, job, message):
    fa.featurize(qm9[:10], "sums.h5", acsf, pool="sum")
    acsf.compute(qm9[:10]).statistics().save("train.npz")
    with pytest.raises(fa.InputError, match=message):
        run(*job)


def test_predict_never_puts_two_labels_under_one_name(run, acsf):
    fa.fit(acsf, fa.read(QM9, "U0")[:30], "U0", basis=20).save("model.h5")
    Path("a.xyz").write_text("1\nenergy=1 reference_energy=2\nH 0 0 0\n")
    with pytest.raises(fa.InputError, match="reference_energy"):
        run("predict", "model.h5", "a.xyz", "--keep", "energy,reference_energy")
