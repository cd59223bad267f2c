import numpy as np
import pytest

import fastacsf as fa
from fastacsf.acsf.design import informative, sample
from fastacsf.acsf.design.informative import ranked_columns

from ..samples import ROOT, named

TRAJECTORY = ROOT / "examples/cuau_md.xyz"
VALUES = np.random.default_rng(0).normal(size=(60, 20)) * 0.7 ** np.arange(20)
VALUES = VALUES @ np.random.default_rng(1).normal(size=(20, 20))


@pytest.fixture(scope="module")
def frames():
    return fa.read(TRAJECTORY, ["energy", "forces"], frames=":30")


def test_cur_is_that_of_a_full_svd():
    left, expected = VALUES - VALUES.mean(axis=0), []
    for _ in range(8):
        expected.append(abs(np.linalg.svd(left)[2][0]).argmax())
        taken = left[:, expected[-1]] / np.linalg.norm(left[:, expected[-1]])
        left = left - np.outer(taken, taken @ left)
    assert ranked_columns(VALUES, 8, "cur") == expected


def test_farthest_points_are_those_of_all_distances():
    columns, taken, expected = (VALUES - VALUES.mean(axis=0)).T, [np.zeros(60)], []
    for _ in range(8):
        distances = np.linalg.norm(columns[:, None] - np.array(taken), axis=2)
        expected.append(distances.min(axis=1).argmax())
        taken.append(columns[expected[-1]])
    assert ranked_columns(VALUES, 8, "fps") == expected


@pytest.mark.parametrize("method", informative.METHODS)
@pytest.mark.parametrize("n_rows", [1, 3])
def test_too_few_rows_still_give_distinct_columns(method, n_rows):
    assert len(set(ranked_columns(VALUES[:n_rows], 15, method))) == 15


def test_the_sample_is_bounded_and_keeps_a_rare_element(qm9, monkeypatch):
    monkeypatch.setattr(sample, "_MAX_ATOMS", 200)
    monkeypatch.setattr(sample, "MAX_CENTERS", 30)
    rare = fa.Structures.from_ase(named("SH2")).replace(properties={"U0": np.zeros(1)})
    whole = fa.Structures.concatenate([qm9[:77], rare, qm9[77:]])
    samples, one_by_one = sample.sample_by_element(whole), sample.sample_by_element(iter(whole))
    assert [len(samples[symbol].centers) for symbol in "HCS"] == [30, 30, 1]
    for symbol, (structures, centers) in samples.items():
        assert len(structures.numbers) <= 200
        assert len(set(structures.numbers[centers])) == 1
        np.testing.assert_array_equal(structures.positions, one_by_one[symbol].structures.positions)


@pytest.mark.slow
def test_each_element_gets_its_count_in_n2p2s_order(frames, tmp_path):
    acsf = fa.ACSF.suggest(frames, cutoff=5.0, count=10, dtype="float64")
    assert (acsf.species, acsf.cutoff, acsf.dtype) == (("Cu", "Au"), 5, np.float64)
    assert [sum(term.center == symbol for term in acsf.terms) for symbol in acsf.species] == [
        10,
        10,
    ]
    assert acsf.to_n2p2(tmp_path / "input.nn") == acsf
    streamed = fa.iread(TRAJECTORY, frames=":30", batch_atoms=50)
    for given in (streamed, frames.to_ase()):
        assert fa.ACSF.suggest(given, 5.0, 10, dtype="float64") == acsf


@pytest.mark.slow
def test_empty_functions_are_dropped():
    water = [named("H2O") for _ in range(5)]
    for seed, atoms in enumerate(water):
        atoms.rattle(0.05, seed)
    grid = fa.ACSF.suggest(water, count=None)
    assert all("O" not in term.neighbors for term in grid.terms if term.center == "O")
    for symbol, rows in grid.compute(water).by_element().items():
        width = sum(term.center == symbol for term in grid.terms)
        assert rows[:, :width].max(axis=0).min() > 0.999 * informative.EMPTY
    with pytest.raises(fa.InputError, match=f"only {grid.n_features} candidates"):
        fa.ACSF.suggest(water, count=grid.n_features + 1)


@pytest.mark.parametrize(
    ("structures", "keywords", "message"),
    [
        (named("H2O"), {"count": 0}, "count must be"),
        (named("H2O"), {"count": 2.5}, "count must be"),
        (named("H2O"), {"method": "best"}, "method must be"),
        (named("H2O"), {"cutoff": -1}, "cutoff must be"),
        (named("H2O"), {"cutoff": 0.5}, "no atom has a neighbour"),
        ([], {}, "no atoms"),
        ("a.xyz", {}, "not a path"),
    ],
)
def test_bad_settings_are_refused(structures, keywords, message):
    with pytest.raises(fa.InputError, match=message):
        fa.ACSF.suggest(structures, **keywords)
