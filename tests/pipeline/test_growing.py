"""Appending to a folder, and opening or merging several outputs as one."""

import numpy as np
import pytest

import fastacsf as fa


@pytest.fixture
def months(tmp_path, qm9):
    """Two inputs of one name, so that their ids collide."""
    for name, chosen in (("jan", qm9[:30]), ("feb", qm9[30:50])):
        (tmp_path / name).mkdir()
        fa.write(tmp_path / name / "set.xyz", chosen)
    return tmp_path / "jan/set.xyz", tmp_path / "feb/set.xyz"


def assert_first_fifty(data, acsf, qm9):
    assert data.acsf == acsf
    assert np.array_equal(data[:].values, acsf.compute(qm9[:50]).values)
    assert np.array_equal(data.properties["U0"], qm9.properties["U0"][:50])
    assert len(set(data.ids.tolist())) == 50
    assert data[25:35].ids.tolist() == data.structures(slice(25, 35)).ids.tolist()
    assert data.index_of(data.ids[[40, 3]]).tolist() == [40, 3]
    assert np.array_equal(data[data.ids[40]], data[40])


@pytest.mark.parametrize("sparse", [False, True])
def test_appending_leaves_the_parts_alone(tmp_path, acsf, qm9, months, sparse):
    folder, job = tmp_path / "out", {"sparse": sparse, "part_atoms": 150, "append": True}
    fa.featurize(months[0], folder, acsf, keep="U0", **job)
    before, ids = {p: p.stat().st_mtime_ns for p in folder.glob("part*")}, fa.open(folder).ids
    fa.featurize(months[1], folder, **job, shard="1/2")
    assert len(fa.open(folder)) == 30  # an append shows whole or not at all
    with pytest.raises(fa.InputError, match="rerun shards 0 of 2"):
        fa.verify(folder, shards=2)
    fa.featurize(months[1], folder, **job, shard="0/2")
    assert fa.featurize(months[1], folder, **job).parts == 0
    assert all(path.stat().st_mtime_ns == stamp for path, stamp in before.items())
    fa.verify(folder)
    fa.merge(folder, tmp_path / "all.h5")
    for path in (folder, tmp_path / "all.h5"):
        assert_first_fifty(fa.open(path), acsf, qm9)
        assert fa.open(path).ids[[29, 30]].tolist() == [ids[29], "append-1/set.xyz:0"]


def test_an_append_that_does_not_fit_is_refused(tmp_path, acsf, months):
    fa.featurize(months[0], folder := tmp_path / "out", acsf, keep="U0")
    for change, message in [
        ({"sparse": True}, "sparse was null"),
        ({"acsf": fa.ACSF.ani2x("float64")}, "dtype was"),
        ({"keep": ()}, "has the labels"),
        ({"inputs": months[0], "part_atoms": 9}, "already holds set.xyz"),
        ({"output": tmp_path / "a.h5", "acsf": acsf}, "must be a folder"),
    ]:
        with pytest.raises(fa.InputError, match=message):
            fa.featurize(**{"inputs": months[1], "output": folder} | change, append=True)
    fa.verify(folder)


def test_an_unfinished_append_is_dropped_only_on_request(tmp_path, acsf, qm9, months):
    fa.featurize(months[0], folder := tmp_path / "out", acsf, keep="U0")
    fa.featurize(qm9[100:], folder, append=True, part_atoms=300, shard="0/2")
    with pytest.raises(fa.InputError, match="--append --overwrite"):
        fa.featurize(months[1], folder, append=True)
    fa.featurize(months[1], folder, append=True, overwrite=True)
    assert_first_fifty(fa.open(folder), acsf, qm9)


def test_several_outputs_as_one(tmp_path, acsf, qm9, months, cli):
    outputs = [tmp_path / "jan.h5", tmp_path / "feb.parts/"]
    fa.featurize(months[0], outputs[0], acsf, keep="U0")
    fa.featurize(months[1], f"{outputs[1]}/", acsf, keep="U0", part_atoms=100)
    assert_first_fifty(fa.open(outputs), acsf, qm9)
    cli("merge", *outputs, "-o", "merged.h5")
    cli("featurize", *outputs, "-o", "again.h5", "--sparse")
    for name in ("merged.h5", "again.h5"):
        assert_first_fifty(fa.open(tmp_path / name), acsf, qm9)
    mixed = fa.open([outputs[0], tmp_path / "again.h5"])
    assert np.array_equal(mixed[25:35].values[-1], acsf.compute(qm9[4]).values[-1])
    with pytest.raises(fa.InputError, match="cannot share a file"):
        fa.merge([outputs[0], tmp_path / "again.h5"], tmp_path / "x.h5")
    fa.featurize(months[1], tmp_path / "pooled.h5", acsf, pool="sum")
    with pytest.raises(fa.InputError, match="pooled differently"):
        fa.open([outputs[0], tmp_path / "pooled.h5"])


def test_a_label_that_only_some_inputs_have_is_named(tmp_path, acsf, months, caplog):
    outputs = [tmp_path / "jan.h5", tmp_path / "feb.h5"]
    for path, output, keep in zip(months, outputs, ("U0,source_id", "U0"), strict=True):
        fa.featurize(path, output, acsf, keep=keep, pool="sum")
    fa.featurize(outputs, tmp_path / "both.h5")
    assert fa.open(tmp_path / "both.h5").labels == ("U0",)
    assert "only some inputs have source_id" in caplog.text


def test_an_append_and_a_search_follow_the_folders_centres(tmp_path, acsf, qm9, months, cli):
    job = {"sparse": True, "centers": "N,O"}
    fa.featurize(months[0], folder := tmp_path / "out", acsf, **job)
    fa.featurize(months[1], folder, append=True, **job)
    fa.featurize(qm9[50:60].replace(properties={}), folder, append=True)
    assert np.array_equal(fa.open(folder).values, acsf.compute(qm9[:60], ["N", "O"]).values)
    table = cli("nearest", months[0], folder, "--atoms").stdout.splitlines()
    assert len(table) - 1 == np.isin(qm9[:30].numbers, (7, 8)).sum()


def test_an_append_takes_the_types_of_the_folders_labels(tmp_path, acsf):
    frames = ["tag=abc e=1", "tag=007 e=2", ""]
    (path := tmp_path / "a.xyz").write_text("".join(f"1\n{each}\nH 0 0 0\n" for each in frames))
    fa.featurize(path, folder := tmp_path / "out", acsf, keep="tag,e", frames=":1")
    fa.featurize(path, folder, append=True, frames="1:2")
    fa.featurize(path, folder, append=True, frames="2:", missing="nan")
    with fa.open(folder) as data:
        assert data.ids.tolist() == ["a.xyz:0", "a.xyz:1", "a.xyz:2"]
        assert data.properties["tag"].tolist() == ["abc", "007", ""]
        np.testing.assert_equal(data.properties["e"], [1, 2, np.nan])
