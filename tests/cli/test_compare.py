"""`kernel`, `select`, `nearest` and `unique`, against the library."""

import csv
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import fastacsf as fa
from fastacsf.cli import compare, search
from fastacsf.similarity.sources import Environments
from fastacsf.writers.front import write

COMMANDS = {
    each.name: each for each in (compare.kernel, search.select, search.nearest, search.unique)
}


def run(line):
    """The table that a command prints, by column."""
    name, *arguments = line.split()
    done = CliRunner().invoke(COMMANDS[name], arguments, catch_exceptions=False)
    assert done.exit_code == 0, done.output
    rows = list(csv.reader(done.stdout.splitlines(), delimiter="\t"))
    return {column[0]: list(column[1:]) for column in zip(*rows, strict=True)}


def numbers(column):
    return list(map(int, column))


@pytest.fixture
def rows(acsf, qm9, tmp_path, monkeypatch):
    """Of a.xyz and a.h5, whose last two molecules are copies. b.xyz holds three of them."""
    monkeypatch.chdir(tmp_path)
    write("a.xyz", qm9[[*range(0, 100, 5), 10, 35]])
    write("b.xyz", qm9[[15, 101, 0]])
    fa.featurize("a.xyz", "a.h5", acsf)
    return fa.open("a.h5")


def test_kernel_from_structures_with_a_table_and_standardized(rows, acsf):
    run("kernel b.xyz a.h5 -o k.npy --species-similarity N-O=0.5,c-n=0.2 --standardize")
    kernel, statistics = (
        fa.REMatchKernel(match_species={(7, 8): 0.5, (6, 7): 0.2}),
        rows.statistics(),
    )
    sides = (each.standardized(statistics) for each in (acsf.compute(fa.read("b.xyz")), rows))
    assert np.array_equal(np.load("k.npy"), kernel(*sides))


def test_select_continues_from_a_training_set(rows, acsf):
    table = run("select a.xyz --preset ani2x -n 5 --given b.xyz -o picked.xyz")
    found = fa.farthest_points(fa.REMatchKernel(), rows, 5, given=acsf.lazy(fa.read("b.xyz")))
    assert numbers(table["index"]) == found.indices.tolist()
    assert np.array_equal(fa.read("picked.xyz").numbers, rows.structures(found.indices).numbers)


def test_select_atoms_writes_each_structure_once(rows):
    table = run("select a.h5 -n 25 --element C -o holders.xyz")
    found = fa.farthest_points(fa.AverageKernel(), Environments(rows, "C"), 25)
    assert (table["id"], numbers(table["atom"])) == (found.ids.tolist(), found.atoms.tolist())
    assert len(fa.read("holders.xyz")) == len(set(table["id"])) < 25


def test_nearest_is_the_same_by_shortlist_and_by_shards(rows):
    exact = run("nearest a.h5 -k 2")
    assert exact["neighbor_id"] == fa.nearest(fa.REMatchKernel(), rows, k=2).ids.ravel().tolist()
    assert run("nearest a.h5 -k 2 --shortlist 21") == exact
    assert run("nearest a.h5 -k 2 -o parts/ --shard 1/2") == {}
    assert run("nearest a.h5 -k 2 -o parts/") == exact
    atoms = run("nearest b.xyz a.h5 --atoms --threshold 0.999999")
    assert {"atom", "neighbor_atom"} < set(atoms) and set(atoms["neighbor_index"]) >= {"0", "3"}


def test_unique_keeps_the_first_of_each_and_finds_leaks(rows):
    table = run("unique a.h5 -o kept.xyz")
    assert numbers(table["group"]) == [*range(20), 2, 7]
    assert numbers(table["kept"]) == [1] * 20 + [0, 0] and len(fa.read("kept.xyz")) == 20
    assert run("unique b.xyz a.h5 -o clean.xyz -o parts/ -o leaks.csv") == {}
    assert Path("leaks.csv").read_text().splitlines()[1:] == [
        "0,b.xyz:0,0,3,a.xyz:3",
        "1,b.xyz:1,1,-1,",
        "2,b.xyz:2,0,0,a.xyz:0",
    ]
    assert len(fa.read("clean.xyz")) == 1


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("unique a.h5 --alpha 0.1", "--alpha has no meaning for --kind best-match"),
        ("nearest a.h5 --gamma 1", "--gamma has no meaning for --metric cosine"),
        ("nearest a.h5 --atoms --kind sum", "--kind has no meaning for single atoms"),
        ("nearest a.h5 --shard 0/2", "--shard has no meaning without -o folder/"),
        ("nearest a.h5 -o p/ --shortlist 5", "--shortlist has no meaning for a folder"),
        ("nearest a.h5 -o p/ -o t.csv --shard 0/2", "a shard makes only parts"),
        ("nearest a.h5 -o t.csv -o u.csv", "give only one table"),
        ("nearest a.h5 --species-similarity OS", "entries such as O-S=0.8"),
        ("select a.h5 -n 2 --start 1 --given b.xyz", "either start or given"),
        ("unique a.xyz -o a.xyz --overwrite", "must lie outside the input"),
        ("kernel a.h5 -o a.h5 --overwrite --standardize", "must lie outside the input"),
    ],
)
def test_refusals(rows, line, message):
    with pytest.raises(fa.InputError, match=message):
        run(line)
