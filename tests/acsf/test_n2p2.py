import json

import numpy as np
import pytest

import fastacsf as fa

from ..samples import ROOT, SHARED, assert_close, needs_shared

STORED = json.loads((ROOT / "tests/fixtures/n2p2.json").read_text())
HEAD = "elements O H\ncutoff_type 1\nsymfunction_short H 2 H 0.1 0 6\n"


def assert_rows(values, rows):
    for row, expected in zip(values, rows, strict=True):
        assert_close(row, np.pad(expected, (0, len(row) - len(expected))))


@pytest.mark.slow
@pytest.mark.parametrize("case", STORED["cases"])
def test_every_type_and_cutoff_equals_n2p2(case, tmp_path):
    (tmp_path / "input.nn").write_text(STORED["cases"][case]["input.nn"])
    (tmp_path / "input.data").write_text(STORED["input.data"])
    acsf = fa.ACSF.from_n2p2(tmp_path / "input.nn", "bohr", dtype="float64")
    structures = fa.read(tmp_path / "input.data", length_unit="bohr")
    assert_rows(acsf.compute(structures, [0, 1, 2]).values, STORED["cases"][case]["values"])


@pytest.mark.slow
@needs_shared
@pytest.mark.parametrize(
    ("name", "unit"), [("water", "bohr"), ("cu2s", "angstrom"), ("dmabn", "bohr")]
)
def test_published_set_ups(name, unit):
    folder = SHARED / "n2p2" / name
    acsf = fa.ACSF.from_n2p2(folder / "input.nn", unit, dtype="float64")
    rows = [
        np.array(line.split()[1:], float)
        for line in (folder / "expected.txt").read_text().splitlines()
    ]
    assert_rows(
        acsf.compute(fa.read(folder / "input.data", length_unit=unit)).values[: len(rows)], rows
    )


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("symfunction_short H 5 H 1 2 3", "the supported types are"),
        ("symfunction_short H 2 H 0.1 6", "type 2 takes e1, eta, rs, rc"),
        ("symfunction_short H 2 C 0.1 0 6", "an element other than H, O"),
        ("symfunction_short H 2 H 0,1 0 6", "'0,1' is not a number"),
        ("symfunction_short H 20 H 0 6 p9", "the subtypes are"),
        ("global_symfunction_short 2 0.1 0 6", "only RuNNer expands"),
        ("cutoff_alpha 0.1", "not supported"),
    ],
)
def test_an_unsupported_line_is_named(line, message, tmp_path):
    (tmp_path / "input.nn").write_text(f"{HEAD}{line}  # a comment\n")
    with pytest.raises(fa.InputError, match=rf"input.nn: line 4 \({line}\): .*{message}"):
        fa.ACSF.from_n2p2(tmp_path / "input.nn", "bohr")


def test_the_short_keyword_and_both_kinds_of_remark(tmp_path):
    (tmp_path / "a.nn").write_text(f"{HEAD}symfunction_short O 2 H 0.2 0 6\n")
    other = HEAD.replace("_short", "").replace("O H", "O H ! water")
    (tmp_path / "b.nn").write_text(f"{other}! unused\nsymfunction O 2 H 0.2 0 6!wide # or not\n")
    first, second = (fa.ACSF.from_n2p2(tmp_path / name, "bohr") for name in ("a.nn", "b.nn"))
    assert first == second


def test_a_file_with_only_runners_functions_is_not_called_empty(tmp_path):
    (tmp_path / "input.nn").write_text("elements H\nelement_symfunction_short H 2 0.1 0 6\n")
    with pytest.raises(fa.InputError, match=r"line 2 .*only RuNNer"):
        fa.ACSF.from_n2p2(tmp_path / "input.nn", "bohr")


@pytest.mark.slow
def test_the_unit_is_never_guessed(tmp_path, cli):
    (tmp_path / "input.nn").write_text(HEAD)
    (tmp_path / "h2.xyz").write_text("2\n\nH 0 0 0\nH 0 0 0.74\n")
    with pytest.raises(fa.InputError, match="length unit"):
        fa.ACSF.from_n2p2(tmp_path / "input.nn")
    job = ("featurize", "h2.xyz", "-o", "out.h5", "--config", "input.nn", "--dtype", "float64")
    assert "--config-unit" in cli(*job, "--length-unit", "bohr", status=1).stderr
    cli(*job, "--config-unit", "bohr")
    r = 0.74 / 0.529177210544
    with fa.open(tmp_path / "out.h5") as data:
        assert data[0][0, 0] == pytest.approx(np.exp(-0.1 * r**2) * np.cos(np.pi * r / 12) ** 2)
