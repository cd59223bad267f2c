"""Imports point only down the layers of docs/architecture.md."""

import ast

import pytest

from .samples import ROOT

LAYERS = [
    {"version", "errors"},
    {"runtime"},
    {"simd"},
    {"data"},
    {"neighbors"},
    {"acsf", "similarity"},
    {"store"},
    {"readers"},
    {"writers"},
    {"pipeline"},
    {"models"},
    {"dscribe", "sklearn", "torch", "plot", "extend"},
    {"torchani"},
    {"cli"},
    {"__init__", "__main__"},
]
LEVEL = {name: level for level, names in enumerate(LAYERS) for name in names}
MODULES = sorted(path.relative_to(ROOT / "fastacsf") for path in (ROOT / "fastacsf").rglob("*.py"))


def imported_parts(module):
    """The top-level parts of the package that a module imports."""
    for node in ast.walk(ast.parse((ROOT / "fastacsf" / module).read_text())):
        if isinstance(node, ast.ImportFrom) and node.level == len(module.parts):
            yield from [node.module.split(".")[0]] if node.module else (n.name for n in node.names)


@pytest.mark.parametrize("module", MODULES, ids=str)
def test_imports_point_down(module):
    own = module.parts[0].removesuffix(".py")
    assert [part for part in imported_parts(module) if LEVEL[part] >= LEVEL[own]] == []
