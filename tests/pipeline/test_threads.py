"""Threads that take a batch each give the bits, the order and the errors of one thread."""

from concurrent.futures import Future

import pytest

import fastacsf as fa
from fastacsf.pipeline import recipe
from fastacsf.pipeline.overlap import in_order

from .. import samples
from ..samples import QM9, assert_same_output


@pytest.fixture(autouse=True)
def batches_of_fifty_atoms(monkeypatch):
    monkeypatch.setattr(recipe, "_MOST_BATCH_ATOMS", 50)


@pytest.mark.parametrize("output", ["out.h5", "out"])
@pytest.mark.parametrize(
    "options",
    [{"sparse": True, "centers": "C"}, {"pool": "mean", "by_element": True}],
    ids=["sparse", "pooled"],
)
def test_any_number_of_threads_stores_the_same(tmp_path, acsf, qm9, output, options):
    images = [*qm9[:40].to_ase(), samples.cloud(170), *qm9[40:60].to_ase()]
    images[30].positions[:] = 0
    job = {"acsf": acsf, "skip_bad": True, **options}
    parts = {} if output.endswith(".h5") else {"part_atoms": 400}
    one = fa.featurize(images, tmp_path / "one.h5", **job, threads=1)
    many = fa.featurize(images, tmp_path / output, **job, **parts, threads=3)
    assert (one.structures, one.skipped) == (60, 1)
    assert vars(many) | {"parts": 1} == vars(one)
    assert_same_output(tmp_path / output, tmp_path / "one.h5")


def test_the_first_bad_structure_is_named_and_earlier_parts_stay(tmp_path, acsf):
    on_top, cut_short = "2\n\nH 0 0 0\nH 0 0 0\n", "2\n\nH 0 0 0\n"
    (path := tmp_path / "a.xyz").write_text(QM9.read_text() + on_top + cut_short)
    with pytest.raises(fa.StructureError, match="a.xyz:200: atom 0 coincides"):
        fa.featurize(path, tmp_path / "out", acsf, sparse=True, part_atoms=700, threads=3)
    assert len(list(tmp_path.glob("out/part-*"))) == 5


def test_a_failure_waits_for_the_results_before_it():
    pending, taken = Future(), []

    def items():
        yield from (pending, "second")
        pending.set_result("first")
        raise OSError("third")

    with pytest.raises(OSError, match="third"):
        taken.extend(in_order(items(), 5))
    assert taken == ["first", "second"]
