"""The docs' snippets and the examples run, and the references are complete."""

import importlib.util
import os
import re
import shlex
import subprocess
import sys

import ase.io
import click
import numpy as np
import pytest
from ase.calculators.emt import EMT

import fastacsf as fa
from fastacsf.cli import command

from . import samples
from .samples import QM9, ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLES = ROOT / "examples"
NEEDED = {
    "training": ("sklearn", "matplotlib"),
    "pytorch": ("torch", "torchani"),
    "models": ("matplotlib",),
}


def needs(*modules):
    for module in modules:
        if importlib.util.find_spec(module) is None:
            pytest.skip(f"needs {module}")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / (path or page.name)
        assert target.exists()
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text())
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


@pytest.mark.slow
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_snippets_run(page, tmp_path, python, cli):
    text = page.read_text()
    needs(*NEEDED.get(page.stem, ()))
    (tmp_path / "examples").symlink_to(EXAMPLES)
    for line in "".join(re.findall(r"(?s)```sh\n(.*?)```", text)).splitlines():
        if line.startswith("fastacsf"):
            cli(*shlex.split(line)[1:])
    if script := "".join(re.findall(r"(?s)```python\n(.*?)```", text)):
        python("-c", script)


def test_the_references_name_everything():
    api, reference = ((ROOT / "docs" / name).read_text() for name in ("api.md", "cli.md"))
    assert [name for name in fa.__all__ if f"`{name}" not in api] == ["__version__"]
    commands = [*command.commands.values(), *command.commands["plot"].commands.values()]
    options = [p for c in commands for p in c.params if isinstance(p, click.Option)]
    assert [p.name for p in options if max(p.opts, key=len) not in reference] == []


@pytest.mark.slow
def test_regression_example(python):
    assert float(python(EXAMPLES / "qm9_regression.py", QM9).stdout.split()[0]) < 10


@pytest.mark.slow
def test_forces_example(python, tmp_path):
    needs("torch")
    images = [samples.named("CH3OH") for _ in range(64)]
    for seed, atoms in enumerate(images):
        atoms.rattle(0.04, seed)
        atoms.calc = EMT()
        atoms.get_forces()
    ase.io.write(tmp_path / "a.xyz", images)
    lines = python(EXAMPLES / "train_forces.py", "a.xyz", "--epochs", 30).stdout.splitlines()
    errors = np.array([line.split(",") for line in lines[1:]], float)[:, 2]
    assert errors[-1] < errors[0] / 3


def test_map_example(python, tmp_path):
    needs("matplotlib")
    chosen = python(EXAMPLES / "rematch_map.py", QM9, "--count", 5).stdout.splitlines()
    assert len(set(chosen)) == 5
    assert (tmp_path / "map.png").stat().st_size > 10_000


def test_job_array_scripts(tmp_path):
    needs("hdf5plugin", "numcodecs")
    path = f"{os.path.dirname(sys.executable)}:{os.environ['PATH']}"  # noqa: PTH120
    for script, *arguments in [("featurize", QM9, "features/"), ("kernel", "features/", "kernel/")]:
        for task in "10":
            job = os.environ | {"PATH": path, "SHARDS": "2", "SLURM_ARRAY_TASK_ID": task}
            subprocess.run(
                ["bash", EXAMPLES / f"{script}_array.sbatch", *arguments],
                cwd=tmp_path,
                env=job,
                check=True,
            )
    assert fa.load_kernel(tmp_path / "kernel").shape == (200, 200)
