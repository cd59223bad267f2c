import csv
import os
import pty
import subprocess
import sys

import ase.io
import numpy as np
import pytest

import fastacsf as fa

from ..samples import QM9, ROOT


@pytest.fixture
def stored(tmp_path, acsf, qm9):
    fa.featurize(qm9[:50], tmp_path / "a.h5", acsf)
    return fa.open(tmp_path / "a.h5")


def test_featurize_finds_the_species_and_info_describes_the_result(cli, tmp_path, qm9):
    done = cli("featurize", QM9, "-o", "out.h5", "--keep", "U0, gap")
    assert done.stdout == ""
    assert (
        "thread" in done.stderr
        and "wrote 200 structures" in done.stderr
        and "\r" not in done.stderr
    )
    expected = fa.ACSF.smith(["H", "C", "N", "O", "F"]).compute(qm9)
    assert np.array_equal(fa.open(tmp_path / "out.h5")[:].values, expected.values)
    report = cli("info", "out.h5").stdout
    assert "560 float32" in report and "U0, gap" in report


@pytest.mark.slow
def test_info_on_an_input(cli):
    report = cli("info", QM9, "--preset", "ani1x").stdout
    for fact in (
        "200 not periodic",
        "gdb, U0, gap, mu",
        "× 384 float32, 5.",
        "does not cover F",
        "sparse:  ",
    ):
        assert fact in report


def test_a_config_file_and_a_pipe(cli, tmp_path, acsf):
    acsf.save(tmp_path / "acsf.json")
    cli(
        "featurize",
        "/dev/stdin",
        "-o",
        "out.h5",
        "--config",
        "acsf.json",
        input=QM9.read_text() * 2,
    )
    data = fa.open(tmp_path / "out.h5")
    assert (len(data), data.acsf) == (400, acsf)
    assert "200 not periodic" in cli("info", "/dev/stdin", input=QM9.read_text()).stdout


def test_a_terminal_gets_a_progress_bar(tmp_path):
    ours, theirs = pty.openpty()
    command = [
        sys.executable,
        "-m",
        "fastacsf",
        "featurize",
        QM9,
        "-o",
        tmp_path / "a.h5",
        "--preset",
        "ani2x",
    ]
    subprocess.run(
        command,
        stderr=theirs,
        cwd=ROOT,
        check=True,
        env=os.environ | {"TQDM_NCOLS": "80", "TQDM_NROWS": "9"},
    )
    assert b"%|" in os.read(ours, 1 << 16)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("featurize", "none.xyz", "-o", "x.h5"), "none.xyz: No such file"),
        (("featurize", QM9, "-o", "x.h5", "--preset", "ani1x"), "is F, which is not in species"),
        (("featurize", QM9, "-o", "x.h5", "--shard", "0/2"), "must be a folder"),
        (("featurize", QM9, "-o", "x/", "--shard", "2/2"), "shard must be I/N"),
        (("featurize", QM9, "-o", "a.h5"), "--overwrite"),
        (("featurize", QM9, "-o", "a.h5/x.h5"), "a.h5"),
        (("kernel", "a.h5", "-o", "k.npy", "--types", "1=H"), "--types has no meaning"),
        (("featurize", QM9, "-o", "x.h5", "--config-unit", "bohr"), "--config-unit has no meaning"),
        (
            ("featurize", QM9, "-o", "x/", "--executor", "mpi", "--scheduler", "a"),
            "--scheduler has no",
        ),
        (("merge", "a.h5", "-o", "x.h5", "--threads", "2"), "no meaning without compress"),
        (("verify", "a.h5", "--shards", "2"), "a folder of parts"),
        (("warmup", "--metric", "rbf"), "--metric has no meaning"),
        (
            ("kernel", "a.h5", "-o", "k.npy", "--kind", "average", "--alpha", "1"),
            "--alpha has no meaning",
        ),
        (("select", "a.h5", "-n", "51"), "from 1 to 50"),
        (("select", "a.h5", "-n", "2", "-o", "x.sdf"), "suffix must be one of"),
        (("featurize", QM9, "-o", "x.npy"), "written as HDF5"),
        (("featurize", QM9, "-o", "x.h5", "--skip-bad", "--keep", "u0"), "all 200 structures"),
        (("featurize", QM9, "-o", "x/", "--skip-bad", "--keep", "u0"), "all 200 structures"),
    ],
)
def test_a_mistake_gets_one_clear_line(cli, stored, arguments, message):
    last = cli(*arguments, status=1).stderr.splitlines()[-1]
    assert last.startswith("fastacsf: error: ") and message in last


def test_kernel_refuses_different_descriptors(cli, tmp_path, acsf, stored, qm9):
    fa.featurize(qm9[:5], tmp_path / "b.h5", fa.ACSF(acsf.species[::-1], acsf.terms))
    assert "different descriptors" in cli("kernel", "a.h5", "b.h5", "-o", "k.npy", status=1).stderr
    cli("kernel", "a.h5", "-o", "k.h5", "--kind", "best-match")
    assert np.array_equal(fa.load_kernel(tmp_path / "k.h5"), fa.BestMatchKernel()(stored))
    assert "50 × 50" in cli("info", "k.h5").stdout


def test_select_writes_structures_that_read_back(cli, tmp_path, stored):
    table = cli("select", "a.h5", "-n", "4", "-o", "chosen.xyz").stdout
    chosen = fa.farthest_points(fa.REMatchKernel(), stored, 4)
    assert [
        row["id"] for row in csv.DictReader(table.splitlines(), delimiter="\t")
    ] == chosen.ids.tolist()
    again = fa.read(tmp_path / "chosen.xyz", keep="U0,source_id")
    assert np.array_equal(again.positions, stored.structures(chosen.indices).positions)
    assert np.array_equal(again.properties["U0"], stored.properties["U0"][chosen.indices])
    assert [
        atoms.info["source_id"] for atoms in ase.io.read(tmp_path / "chosen.xyz", ":")
    ] == chosen.ids.tolist()


def test_users_text_stays_text(cli, tmp_path, acsf):
    ids, labels = ['=cmd("a")', 'x" pbc="T T T'], {"pbc": ["a\nb", "\\"]}
    fa.featurize(
        fa.Structures([1] * 4, np.eye(3)[[0, 1, 1, 2]], [0, 2, 4], ids=ids, properties=labels),
        tmp_path / "a.h5",
        acsf,
    )
    cli("nearest", "a.h5", "--threshold", "1", "-o", "pairs.csv")
    (row,) = csv.DictReader((tmp_path / "pairs.csv").read_text().splitlines())
    assert (row["id"], row["neighbor_id"]) == ("'" + ids[0], ids[1])
    cli("select", "a.h5", "-n", "2", "-o", "both.xyz")
    again = fa.read(tmp_path / "both.xyz", keep="source_id")
    assert again.properties["source_id"].tolist() == ids and not again.pbc.any()


def test_nearest(cli, stored):
    rows = list(
        csv.DictReader(cli("nearest", "a.h5", "-k", "2").stdout.splitlines(), delimiter="\t")
    )
    expected = fa.nearest(fa.REMatchKernel(), stored, k=2)
    assert [row["neighbor_id"] for row in rows] == expected.ids.ravel().tolist()


@pytest.mark.parametrize(
    "arguments",
    [
        ("coverage", QM9, "--preset", "ani2x"),
        ("features", "a.h5"),
        ("map", "a.h5", "--color", "U0"),
    ],
)
def test_plot(cli, tmp_path, stored, arguments):
    image = pytest.importorskip("matplotlib.image")
    cli("plot", *arguments, "-o", "picture.png")
    assert image.imread(tmp_path / "picture.png").std() > 0.05
