import json
import math

import numpy as np
import pytest

import fastacsf as fa
from fastacsf.data.units import BOHR

from ..samples import ROOT, SHARED, assert_close, cloud, cotangent, needs_shared

FIXTURE = ROOT / "tests/fixtures/n2p2_export.json"
POLY = {"cutoff_function": "poly2", "inner_cutoff": 0.4}
CASES = {
    "gaussian": [
        fa.BehlerAngular(4.0, [0.2, 0.05], [2.5, 1], [1, -1], 0.5, wide=True, **POLY),
        fa.BehlerAngular(4.0, 0.1, 1.5, -1, center="O", neighbors=("O", "H"), **POLY),
        fa.BehlerAngular(4.0, 0.1, 1.5, 1, 0.3, weighted=True, **POLY),
        fa.Radial(4.0, [2.0, 0.5], [2.0, 1.0], **POLY),
        fa.Radial(3.0, 0.3, weighted=True, cutoff_function="poly2", inner_cutoff=0.3),
    ],
    "compact": [
        fa.CompactAngular(3.8, 0.3, angles=(0.4, 2.6), wide=True),
        fa.CompactAngular(3.8, -1.0, angles=(-1.0, 1.0), asymmetric=True, weighted=True),
        fa.CompactAngular(3.8, 0.2, angles=(2.0, 2 * math.pi - 2), wide=True, weighted=True),
        fa.CompactAngular(3.8, 0.1, angles=(0.4, 2.6), center="H", neighbors=("H", "O")),
        fa.CompactRadial(4.0, -4.0, weighted=True),
        fa.CompactRadial(3.5, 0.5, asymmetric=True),
    ],
}
FRAMES = fa.Structures.from_ase([cloud(27, seed, "HO", pbc=True) for seed in range(2)]).replace(
    properties={"E": np.array([[1.5], [2.5]])}, atom_properties={"F": cotangent((54, 3))}
)


def export(case, folder, structures=FRAMES, **keywords):
    settings = {"length_unit": "bohr", "energy": "E", "forces": "F", **keywords}
    return fa.export_n2p2(
        folder, fa.ACSF(["O", "H"], CASES[case], "float64"), structures, **settings
    )


@pytest.mark.slow
@pytest.mark.parametrize("case", ["gaussian", "compact"])
def test_n2p2_gets_the_same_values_and_scaling(case, tmp_path):
    ordered, theirs = export(case, tmp_path, iter(FRAMES)), json.loads(FIXTURE.read_text())[case]
    assert (tmp_path / "input.nn").read_text() == theirs["input.nn"]
    assert_close(np.loadtxt(tmp_path / "scaling.data"), np.array(theirs["scaling.data"]))
    for row, expected in zip(ordered.compute(FRAMES).values, theirs["values"], strict=False):
        assert_close(row, np.pad(expected, (0, len(row) - len(expected))), 1e-9)  # ten decimals


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("unit", ["bohr", "angstrom"])
def test_it_gives_the_same_functions_as_the_file(case, unit, tmp_path):
    acsf = fa.ACSF(["O", "H"], CASES[case], "float64")
    ordered = acsf.to_n2p2(tmp_path / "input.nn", length_unit=unit)
    assert ordered == fa.ACSF.from_n2p2(tmp_path / "input.nn", unit, "float64")
    for center in "HO":
        names = (each.select({center: slice(None)}).columns for each in (acsf, ordered))
        before, after = (
            sorted(name.replace("O-H", "H-O") for name in own if name) for own in names
        )
        assert before == after


def test_a_selection_exports_only_its_functions(tmp_path):
    acsf = fa.ACSF(
        ["H", "O"], [fa.Radial(4.0, [0.5, 0.25]), fa.BehlerAngular(4.0, 0.1, 2, [1, -1])]
    )
    acsf.select({"H": [7, 3], "O": [0]}).to_n2p2(tmp_path / "input.nn")
    assert (tmp_path / "input.nn").read_text().splitlines()[-3:] == [
        "symfunction_short H 2 O 0.25 0 4",
        "symfunction_short H 3 H O 0.1 -1 2 4 0",
        "symfunction_short O 2 H 0.5 0 4",
    ]


@needs_shared
@pytest.mark.parametrize("name", ["water", "cu2s", "dmabn"])
def test_a_published_set_comes_back_as_it_was(name, tmp_path):
    acsf = fa.ACSF.from_n2p2(SHARED / "n2p2" / name / "input.nn", "bohr")
    again = acsf.to_n2p2(tmp_path / "input.nn", "bohr")
    assert again.columns == acsf.columns


@pytest.mark.parametrize(
    ("term", "message"),
    [
        (fa.SmithAngular(3.5, 8, 1, 0, 8), "SmithAngular term of column 2: it has only"),
        (fa.CosineRadial(4, 1), "CosineRadial term"),
        (fa.Radial(4, scale=0.25), "no scale"),
        (fa.Radial(4, weights=1), "only by their atomic numbers"),
        (fa.BehlerAngular(4, 1, 1, 1, wide=True, weighted=True), "no weighted G5"),
        (fa.Radial(4, cutoff_function="poly2"), "one cutoff_function"),
        (fa.Radial(4, inner_cutoff=1), "one ratio"),
        (fa.Radial(4, cutoff_function="tanh", inner_cutoff=1), "no inner_cutoff"),
        (fa.CompactRadial(4, 1, shape="cosine"), "its shapes"),
        (fa.CompactAngular(4, 1, angles=(-1, 2)), "must be centred"),
    ],
)
def test_a_term_that_n2p2_lacks_is_named(term, message, tmp_path):
    with pytest.raises(fa.InputError, match=f"n2p2 cannot express .*{message}"):
        fa.ACSF(["H", "O"], [fa.Radial(4), term]).to_n2p2(tmp_path / "input.nn")
    assert not list(tmp_path.iterdir())


def test_every_element_needs_a_function(tmp_path):
    with pytest.raises(fa.InputError, match="O has none"):
        fa.ACSF(["H", "O"], [fa.Radial(4, center="H")]).to_n2p2(tmp_path / "input.nn")


@pytest.mark.slow
@pytest.mark.parametrize(("forces_per", "factor"), [("angstrom", BOHR), ("bohr", 1)])
def test_forces_are_converted_with_the_lengths(forces_per, factor, tmp_path):
    export("gaussian", tmp_path, forces_per=forces_per)
    back = fa.read(tmp_path / "input.data", ["energy", "forces"], "bohr")
    assert_close(back.positions, FRAMES.positions)
    assert_close(back.atom_properties["forces"], factor * FRAMES.atom_properties["F"])
    assert back.properties["energy"].tolist() == [1.5, 2.5]


@pytest.mark.slow
def test_without_forces_n2p2_does_not_train_on_zeros(tmp_path):
    export("gaussian", tmp_path, forces=None)
    assert "use_short_forces" not in (tmp_path / "input.nn").read_text()
    with pytest.raises(fa.InputError, match="exists"):
        export("gaussian", tmp_path)


@pytest.mark.slow
def test_a_refusal_leaves_no_file(tmp_path):
    chain = fa.Structures([1, 1, 8, 8], 3.0 * np.arange(12).reshape(4, 3), properties={"E": [0]})
    unknown = FRAMES.replace(properties={"E": np.array([0, np.nan])})
    for structures, keywords, message in [
        (chain, {"forces": None}, "of H are constant"),
        (FRAMES, {"forces": "force"}, "'force' holds nothing"),
        (unknown, {}, "structure 1: has no finite E"),
    ]:
        with pytest.raises(fa.InputError, match=message):
            export("gaussian", tmp_path, structures, **keywords)
    assert not list(tmp_path.iterdir())
