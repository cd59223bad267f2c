import numpy as np
import pytest

import fastacsf as fa
from fastacsf.readers.finding import find_sources
from fastacsf.readers.options import Options
from fastacsf.readers.scanning import scanner
from fastacsf.readers.xyz.stream import SCANNER

ATOMS = "O 0.0 0.5 -1.25\nH 1.0 0.0 0.0\nCl 0.0 2.0 0.0\n"
CLEAN = f"3\nfirst\n{ATOMS}3\nsecond\n{ATOMS}"
POSITIONS = [[0, 0.5, -1.25], [1, 0, 0], [0, 2, 0]]
QM9_FRAME = (
    "2\ngdb 7\t1.\t2\t3\t4\t5\t6\t7\t8\t9\t10\t-11.5\t12\t13\t14\t15\t\n"
    "F\t 1.5*^-6\t0.\t 0.\t-0.4\nH\t0.9\t0\t0\t 0.4\n"
    "4100.2\nF\tF\t\nInChI=1S/FH/h1H\tInChI=1S/FH/h1H\n"
)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(" ", "\t"),
        CLEAN.replace("\n", "  \n").replace("3 ", "     3 "),
        CLEAN.replace(" ", " " * 100),
        "\ufeff" + CLEAN,
        CLEAN.replace("3\n", "\ufeff3\n"),
        CLEAN.rstrip(),
        "\n# a note\n" + CLEAN.replace("3\nsecond", "\n \n3\nsecond") + "\n\n",
        CLEAN.replace("first", "").replace("second", "3"),
        CLEAN.replace("first", "it's 5 \"Å").replace("second", "lattice: fcc = = [ x"),
        CLEAN.encode().replace(b"first", b"\xc5ngstr\xf6m \x00\xff"),
        CLEAN.replace("first", " step =        0, time =        0.000, E =       -17.1"),
        CLEAN.replace("O ", "o ").replace("Cl", "CL"),
        CLEAN.replace("O ", "8 ").replace("H ", "1 ").replace("Cl", "17"),
        CLEAN.replace("0.0\n", "0.0 0.3 extra\n"),
        CLEAN.replace("0.5", "5.0D-01").replace("-1.25", "-125*^-2").replace("2.0", "+.2e+1"),
        CLEAN.replace("0.5", "0.5" + "0" * 400).replace("1.0", "0" * 40 + "1."),
        2 * ("3\nProperties=id:I:1:pos:R:3:species:S:1\n1 0 0.5 -1.25 O\n2 1 0 0 H\n3 0 2 0 Cl\n"),
        2
        * ("3\nproperties='Z:I:1:pos:R:3' a=\"x=y Lattice=1\"\n8 0 .5 -1.25\n1 1 0 0\n17 0 2 0\n"),
    ],
)
def test_quirks_give_the_clean_result(read, text):
    structures = read(text, "A.XYZ")
    assert structures.numbers.tolist() == [8, 1, 17] * 2
    assert structures.positions.tolist() == POSITIONS * 2
    assert structures.ids.tolist() == ["A.XYZ:0", "A.XYZ:1"]
    assert not structures.pbc.any()


@pytest.mark.parametrize(
    ("comment", "pbc"),
    [
        ('Lattice="5 0 0 1 6 0 0 0 7"', [1, 1, 1]),
        ("flag lattice = '5 0 0 1 6 0 0 0 7' pbc='T F true'", [1, 0, 1]),
        ("Lattice=[[5, 0, 0], [1, 6, 0], [0, 0, 7]] pbc=[F,F,T]", [0, 0, 1]),
        ('pbc=F note="say \\"pbc=T\\"" Lattice={5 0 0 1 6 0 0 0 7}', [0, 0, 0]),
    ],
)
def test_lattice_and_pbc(read, comment, pbc):
    structures = read(CLEAN.replace("first", comment))
    assert structures.cells[0].tolist() == [[5, 0, 0], [1, 6, 0], [0, 0, 7]]
    assert structures.pbc.tolist() == [pbc, [0, 0, 0]]


def test_labels(read):
    frame = (
        '1\nProperties=species:S:1:pos:R:3:forces:R:3:fixed:L:1 energy="{}" relaxed '
        'dipole="1 2 3" smiles="{}" E = -17.1, gnorm: 0.5\nH 0 0 0 1 nan -inf T\n'
    )
    names = "energy,relaxed,dipole,smiles,E,gnorm,forces,fixed"
    structures = read(frame.format("1e-3", "C=O") + frame.format("NaN", "F"), keep=names)
    expected = {"energy": [1e-3, np.nan], "relaxed": [1, 1], "dipole": [[1, 2, 3]] * 2}
    expected |= {"smiles": ["C=O", "F"], "E": [-17.1] * 2, "gnorm": [0.5] * 2}
    np.testing.assert_equal({k: v.tolist() for k, v in structures.properties.items()}, expected)
    per_atom = {"forces": [[1, np.nan, -np.inf]] * 2, "fixed": [1, 1]}
    np.testing.assert_equal(structures.atom_properties, per_atom)


def test_a_label_is_never_padded_or_turned_to_text(read):
    frames = "".join(f'1\ne="{value}"\nH 0 0 0\n' for value in ("1 2 3", "4", "1 2 3"))
    with pytest.raises(fa.InputError, match="a.xyz:1: line 5: e should hold 3 numbers"):
        read(frames, keep="e")
    with pytest.raises(fa.InputError, match=r"a.xyz:0: line 2: e .*\*\*\*"):
        read(frames.replace("1 2 3", "*****"), keep="e")


def test_a_missing_label_lists_those_present(read):
    with pytest.raises(fa.InputError, match="a.xyz:1: no label 'energy'; it has: ENERGY, q"):
        read(CLEAN.replace("first", "energy=1").replace("second", "ENERGY=2 q=0"), keep="energy")


def test_original_qm9(read):
    structures = read(QM9_FRAME * 2, keep="id,U0,Cv,charges,smiles")
    assert structures.positions[2].tolist() == [1.5e-6, 0, 0]
    labels = {name: values[1] for name, values in structures.properties.items()}
    assert labels == {"id": 7, "U0": -11.5, "Cv": 15, "smiles": "F"}
    assert structures.atom_properties["charges"].tolist() == [-0.4, 0.4] * 2


@pytest.mark.parametrize(
    ("broken", "message"),
    [
        ("4\n\n" + ATOMS, "line 11: the frame is cut short"),
        ("2\n\n" + ATOMS, "line 10: expected a new frame after 2 atoms"),
        ("99999999999999999999\n\n" + ATOMS, "line 6: 9+ atoms is more than the limit"),
        ("400000000\n\n" + ATOMS, "line 11: the frame is cut short"),
        ("3\n" + ATOMS, "line 10: the frame is cut short"),
        ("1\n\nH 0 0\n", "line 8: .* too few columns"),
        ("1\n\nH 0 ***** 0\n", "line 8: .* overflowed"),
        ("1\n\nH 0,5 0 0\n", "line 8: .* points for decimals"),
        ("1\n\nH 1.0-2.0 0 0\n", "line 8: '1.0-2.0' is not a number"),
        ("1\n\nH T 0 0\n", "line 8: 'T' is not a number"),
        ("1\n\nH 1e999 0 0\n", "atom 0 has a coordinate that is not finite"),
        ("1\n\nOW 0 0 0\n", "line 8: 'OW' is not an element.*--types"),
        ('1\nLattice="1 2 3"\nH 0 0 0\n', "line 7: Lattice should hold 9"),
        ('1\npbc="T T T"\nH 0 0 0\n', "the cell .* is singular"),
        ("1\nProperties=species:S:1:pos:R\nH 0 0 0\n", "line 7: Properties"),
        ("1\nProperties=species:S:1:pos:R:3:q:R:1\nH 0 0 0\n", "line 8: .* too few columns"),
    ],
)
def test_a_bad_frame_is_named_or_skipped_alone(read, broken, message):
    text, skipped = f"3\n\n{ATOMS}{broken}3\n\n{ATOMS}", []
    with pytest.raises(fa.InputError, match=f"a.xyz:1: {message}"):
        read(text)
    assert read(text, skip_bad=skipped.append).ids.tolist() == ["a.xyz:0", "a.xyz:2"]
    assert [error.name for error in skipped] == ["a.xyz:1"]


@pytest.mark.parametrize("text", ["", "\n\n", "hello\n", "-3\n\n", "\0" * (1 << 25)])
def test_files_that_are_not_xyz(read, text):
    with pytest.raises(fa.InputError, match="a.xyz"):
        read(text)


@pytest.mark.parametrize(
    ("text", "types", "numbers"),
    [
        ("2\n\n1 0 0 0\n2 2 0 0\n", "1=Mg,2=O", [12, 8]),
        ("1\n Atoms. Timestep: 0\n1 0 0 0\n", {1: "Cu"}, [29]),
        ("1\nProperties=type:I:1:pos:R:3\n3 0 0 0\n", {3: 29}, [29]),
        ("2\n\nCA 0 0 0\nN 2 0 0\n", {"CA": "C"}, [6, 7]),
    ],
)
def test_ambiguous_names_need_types(read, text, types, numbers):
    with pytest.raises(fa.InputError, match="--types"):
        read(text, skip_bad=True)
    assert read(text, types=types).numbers.tolist() == numbers


def test_a_type_that_is_not_mapped_is_not_taken_for_an_element(read):
    with pytest.raises(fa.InputError, match="type 3 is missing"):
        read("2\n\n1 0 0 0\n3 2 0 0\n", types="1=Mg,2=O")


def test_numbers_round_as_python_rounds_them(read):
    rng = np.random.default_rng(0)
    values = rng.normal(size=3000) * 10.0 ** rng.integers(-25, 10, 3000)
    styles = rng.choice(["", ".3f", ".8f", ".10f", ".13f", ".16e", ".25f", ".30E", ".0f"], 3000)
    words = np.array([format(float(v), style) for v, style in zip(values, styles, strict=True)])
    lines = "".join(f"H {' '.join(row)}\n" for row in words.reshape(-1, 3))
    assert read(f"1000\n\n{lines}").positions.ravel().tolist() == list(map(float, words))


def random_text(rng, frames):
    sizes = rng.choice([0, 1, 2, 5, 40], frames)
    positions = rng.normal(size=(sizes.sum(), 3)).round(rng.integers(1, 17))
    lines = iter(f"C {x} {y} {z}\n" for x, y, z in positions)
    comments = rng.choice(["", "5", "e=1 s='a b'", "#"], frames)
    text = "".join(
        f"{size}\n{comment}\n" + "".join(next(lines) for _ in range(size)) + "\n" * rng.integers(2)
        for size, comment in zip(sizes, comments, strict=True)
    )
    return text, sizes, positions


@pytest.mark.parametrize("seed", range(12))
def test_round_trip_across_stretches_and_byte_ranges(read, tmp_path, monkeypatch, seed):
    rng = np.random.default_rng(seed)
    monkeypatch.setattr(scanner, "STRETCH_BYTES", int(rng.integers(32, 900)))
    text, sizes, positions = random_text(rng, 60)
    whole, source = read(text), find_sources(tmp_path / "a.xyz")[0]
    cuts = [0, *np.sort(rng.integers(0, source.size, 25)).tolist(), source.size]
    ranges = (SCANNER.read_bytes(source, Options(), range(*cuts[i : i + 2])) for i in range(26))
    for structures in (whole, fa.Structures.concatenate(b for each in ranges for b in each)):
        assert np.array_equal(structures.sizes, sizes)
        assert np.array_equal(structures.positions, positions)
    with pytest.raises(fa.InputError, match=f"a.xyz:60: line {text.count(chr(10)) + 3}: "):
        read(text + "1\n\nH x 0 0\n")


def plain_reading(text):
    """The positions by a simple and strict reading, or None."""
    lines, rows = text.rstrip(b"\n").split(b"\n"), []
    try:
        while lines:
            count = int(lines[0])
            frame, lines = lines[2 : 2 + count], lines[2 + count :]
            rows += [[float(line.split()[i]) for i in (1, 2, 3)] for line in frame]
    except (ValueError, IndexError):
        return None
    return rows


@pytest.mark.parametrize("seed", range(4))
def test_mutations_give_the_right_result_or_a_clear_error(read, monkeypatch, seed):
    rng, compared = np.random.default_rng(seed), 0
    monkeypatch.setattr(scanner, "STRETCH_BYTES", 64 << 4 * seed)
    comment = "Lattice=\"9 0 0 0 9 0 0 0 9\" Properties=species:S:1:pos:R:3 e=[1,2] s='x'"
    for _ in range(250):
        text = bytearray(CLEAN.replace("first", comment).encode())
        for at in rng.integers(0, len(text), rng.integers(1, 4)):
            noise = rng.choice(list(b"\n \"'[]=:.-e*^09\\\0\xff"), rng.integers(3))
            text[at : at + rng.choice([0, 1, 1, 9, 200])] = bytes(noise.tolist())
        try:
            structures = read(bytes(text))
        except fa.InputError as error:
            assert "a.xyz" in str(error) and "damaged" not in str(error)
        else:
            if (expected := plain_reading(bytes(text))) is not None:
                assert structures.positions.tolist() == expected
                compared += 1
    assert compared > 10


def test_frames_with_alternating_columns_keep_their_order(read):
    frames = ["1\nProperties=pos:R:3:species:S:1\n{} 0 0 H\n", "1\n\nO {} 0 0\n", "1\n\nH {}\n"]
    text = "".join(frames[i % 3].format(i) for i in range(30))
    assert read(text, skip_bad=True).positions[:, 0].tolist() == [i for i in range(30) if i % 3 < 2]


def test_words_of_free_text_are_not_flags(read):
    orca = read(
        CLEAN.replace("first", "from ORCA-job input E -76.3").replace("second", "E -1 x"), keep="E"
    )
    assert orca.properties["E"].tolist() == [-76.3, -1]
    with pytest.raises(fa.InputError, match="a.xyz:1: no label 'energy'"):
        read(CLEAN.replace("first", "energy=-76.4").replace("second", "low energy"), keep="energy")


def test_empty_missing_and_id_values(read):
    frame = '1\nname= Lattice="3 0 0 0 3 0 0 0 3" energy={} mp_id={}\nH 0 0 0\n'
    structures = read(frame.format("None", "2d3") + frame.format(-1.5, 7), keep="name,energy,mp_id")
    assert structures.pbc.all()
    labels = {name: values.tolist() for name, values in structures.properties.items()}
    np.testing.assert_equal(
        labels, {"name": ["", ""], "energy": [np.nan, -1.5], "mp_id": ["2d3", "7"]}
    )
