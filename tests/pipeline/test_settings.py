"""What a job makes of its options: sizes, its summary, and no setting that is ignored."""

import shutil

import numpy as np
import pytest
from ase.build import bulk

import fastacsf as fa

from .. import samples
from ..samples import QM9


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"part_atoms": 100}, "must be a folder"),
        ({"by_element": True}, "needs --pool"),
        ({"pool": "sum", "strain": True}, "cannot be pooled"),
        ({"centers": [0, 1]}, "element symbols"),
        ({"skip_bad": print}, "true or false"),
    ],
)
def test_a_setting_that_cannot_apply_is_refused(tmp_path, acsf, settings, message):
    with pytest.raises(fa.InputError, match=message):
        fa.featurize(QM9, tmp_path / "a.h5", acsf, **settings)


def test_numpy_integers_and_flags(tmp_path, acsf):
    numbers = {"part_atoms": np.int64(2000), "threads": np.int32(1), "shard": np.array([0, 1])}
    assert fa.featurize(QM9, tmp_path / "out", acsf, sparse=np.True_, **numbers).parts == 2


def test_another_rule_for_the_centres_is_another_run(tmp_path, acsf):
    def rule(number):
        return lambda batch: batch.numbers == number

    fa.featurize(QM9, tmp_path / "out", acsf, centers=rule(7))
    assert fa.featurize(QM9, tmp_path / "out", acsf, centers=rule(7)).parts == 0
    with pytest.raises(fa.InputError, match="centers was"):
        fa.featurize(QM9, tmp_path / "out", acsf, centers=rule(8))


def test_the_summary_points_at_wrong_units(tmp_path, acsf, caplog):
    done = fa.featurize(water := samples.named("H2O"), tmp_path / "a.h5", acsf)
    assert (done.isolated, done.shortest) == (0, pytest.approx(water.get_distance(0, 1), 1e-6))
    assert not caplog.records
    for scale, doubt in [(0.1, "only 0.0969 Å apart"), (1.89, "bohr"), (100, "3 of 3 atoms")]:
        wrong = fa.Structures(water.numbers, scale * water.positions)
        fa.featurize(wrong, tmp_path / "a.h5", acsf, overwrite=True)
        assert doubt in caplog.records[-1].message
    caesium = fa.ACSF(["Cs"], acsf.terms)
    assert fa.featurize([bulk("Cs")] * 2, tmp_path / "cs", caesium, part_atoms=1).isolated == 2


@pytest.mark.parametrize("sparse", [False, True])
def test_the_disk_check_knows_the_size_of_a_jacobian(tmp_path, acsf, qm9, monkeypatch, sparse):
    job = {"inputs": qm9[100:110], "acsf": acsf, "derivatives": True, "sparse": sparse}
    fa.featurize(**job, output=tmp_path / "a.h5")
    size, usage = (tmp_path / "a.h5").stat().st_size, shutil.disk_usage(tmp_path)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage._replace(free=0.6 * size))
    with pytest.raises(OSError, match="is free$|is free:" if sparse else "With --sparse it would"):
        fa.featurize(**job, output=tmp_path / "b.h5")
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage._replace(free=1.1 * size))
    fa.featurize(**job, output=tmp_path / "b.h5")
