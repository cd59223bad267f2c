"""Pictures. Each function returns a matplotlib `Figure`, which `savefig` writes to a file."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from .acsf.descriptor import ACSF
from .acsf.terms.curves import curves
from .data.elements import SYMBOLS
from .data.rows import Rows
from .data.structures import StructuresLike, as_structures
from .errors import InputError, require
from .models.model import Error, Model, error_of
from .neighbors.geometry import distances_and_angles
from .similarity.embedding import kernel_pca

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_SAMPLE_CENTERS = _MOST_POINTS = 20_000
_MOST_LABELS = 60


def _figure(width: float, height: float) -> Figure:
    return require("matplotlib.figure", "plot").Figure(
        (width, height), dpi=150, layout="constrained"
    )


def _panel(axes: Axes, grid: np.ndarray, rows: np.ndarray, data: np.ndarray) -> None:
    counts, edges = np.histogram(data, 120, (0, grid[-1]))
    axes.stairs(counts / max(counts.max(), 1), edges, fill=True, color="0.8", label="data")
    colors = require("matplotlib", "plot").colormaps["viridis"](np.linspace(0, 0.9, len(rows)))
    for row, color in zip(rows, colors, strict=True):
        axes.plot(grid, row / max(abs(rows).max(), 1e-300), color=color, linewidth=1.2)
    axes.set(xlim=(0, grid[-1]), yticks=[])
    axes.spines[["left", "top", "right"]].set_visible(False)


def coverage(acsf: ACSF, structures: StructuresLike = ()) -> Figure:
    """The descriptor's functions over histograms of the structures' distances and angles."""
    batch = as_structures(structures)
    atoms = len(batch.numbers)
    centers = np.sort(np.random.default_rng(0).permutation(atoms)[:_SAMPLE_CENTERS])
    reach = max((term.cutoff for term in acsf.terms if term.n_neighbors == 2), default=0.0)
    distances, angles = distances_and_angles(acsf.engine.walk(batch, centers, None), reach)
    lengths, turns = np.linspace(0.02, 1, 500) * acsf.cutoff, np.linspace(0, np.pi, 361)
    shapes, near = curves(acsf.layout, lengths, turns), lengths <= reach
    of_arms = lengths[near], shapes.three_body[:, near], distances
    of_angles = np.degrees(turns), shapes.angular, np.degrees(angles)
    panels = [
        ("Two-body functions", "distance (Å)", (lengths, shapes.two_body, distances)),
        ("Three-body: radial factors", "arm length (Å)", of_arms),
        ("Three-body: angular factors", "angle (°)", of_angles),
    ]
    panels = [(title, label, content) for title, label, content in panels if content[1].size]
    figure = _figure(3.7 * len(panels), 2.9)
    for number, (title, label, content) in enumerate(panels, 1):
        axes = figure.add_subplot(1, len(panels), number)
        _panel(axes, *content)
        axes.set(title=title, xlabel=label)
    if atoms:
        figure.axes[0].legend(frameon=False)
    return figure


def _block_ticks(acsf: ACSF) -> tuple[list[int], list[str]]:
    """The first column and the neighbours of each block that all central elements share."""
    names = acsf.layout.shared_blocks()
    return list(names), list(names.values())


def heat_map(acsf: ACSF, features: Rows, index: int = 0) -> Figure:
    """One structure's rows, labelled by atom and by block. All-zero blocks are left out."""
    one = features[[index]]
    if not len(one.values) or one.n_features != acsf.n_features:
        raise InputError(f"structure {index} has no rows, or not those of this descriptor")
    starts, names = _block_ticks(acsf)
    blocks = np.split(one.values, starts[1:], axis=1)
    shown = [
        (n, b)
        for n, b in zip(names or [""], blocks, strict=True)
        if b.any() or not one.values.any()
    ]
    values = np.hstack([block for _, block in shown])
    edges = np.cumsum([0, *(block.shape[1] for _, block in shown)])
    figure = _figure(10, 1.6 + 0.17 * min(len(values), 30))
    axes, scale = figure.subplots(), require("matplotlib.colors", "plot").PowerNorm(0.5)
    image = axes.imshow(values, aspect="auto", cmap="magma_r", norm=scale, interpolation="nearest")
    figure.colorbar(image, label="value", pad=0.01)
    axes.set(
        title=f"Features of structure {features.ids[index]}".replace("$", r"\$"),
        xlabel="column",
        ylabel="atom",
    )
    if names and len(shown) <= _MOST_LABELS:
        axes.set_xticks(
            (edges[:-1] + edges[1:] - 1) / 2, [n for n, _ in shown], rotation=90 * (len(shown) > 20)
        )
        axes.set_xlabel("neighbours")
        axes.vlines(edges[1:-1] - 0.5, -0.5, len(values) - 0.5, color="0.5", linewidth=0.5)
    if one.numbers is not None and len(values) <= _MOST_LABELS:
        axes.set_yticks(
            range(len(values)), [f"{SYMBOLS[z]} {i}" for i, z in enumerate(one.numbers)], fontsize=7
        )
    return figure


def kernel_map(
    matrix: ArrayLike, color: ArrayLike | None = None, label: str = "", marked: ArrayLike = ()
) -> Figure:
    """The first two kernel principal components, coloured by one number for each structure.

    The structures whose indices are in `marked` get a ring.
    """
    points = kernel_pca(matrix)
    x, y, rings = points[:, 0], points[:, 1], np.asarray(marked, int)
    if color is not None and (
        np.shape(color) != (len(points),) or np.asarray(color).dtype.kind not in "biuf"
    ):
        raise InputError(f"the colour must be one number for each of the {len(points)} structures")
    figure = _figure(5.6, 4.4)
    axes = figure.subplots()
    dots = axes.scatter(x, y, c=color, s=np.clip(16_000 / len(points), 4, 36), linewidths=0)
    axes.scatter(x[rings], y[rings], s=60, facecolors="none", edgecolors="crimson")
    axes.set(xlabel="kernel PC 1", ylabel="kernel PC 2")
    if color is not None:
        figure.colorbar(dots, label=label.replace("$", r"\$"))
    return figure


def parity(model: Model, structures: StructuresLike, threads: int | None = None) -> Figure:
    """A model's predictions against the labels of some structures, with a panel for each label."""
    pairs = model.compare(structures, threads)
    if not pairs:
        raise InputError("the structures have no values for the model's labels")
    figure = _figure(3.6 * len(pairs), 3.6)
    for number, (kind, (labels, predicted)) in enumerate(pairs.items(), 1):
        error, axes = error_of(labels, predicted), figure.add_subplot(1, len(pairs), number)
        # Of very many points, the worst are always among those that are drawn.
        by_error = np.argsort(-abs(predicted - labels))
        step = -(-len(labels) // _MOST_POINTS)
        shown = np.union1d(by_error[: _MOST_POINTS // 100], by_error[::step])
        axes.axline((labels[0], labels[0]), slope=1, color="0.7", linewidth=0.8, zorder=0)
        size = np.clip(8000 / len(shown), 3, 20)
        axes.scatter(labels[shown], predicted[shown], s=size, linewidths=0, rasterized=True)
        axes.set(
            title=f"MAE {error.mae:.3g}, RMSE {error.rmse:.3g}",
            xlabel=model.targets.names[kind].replace("$", r"\$"),
            ylabel="predicted",
        )
        axes.locator_params(nbins=4)
    return figure


def learning_curve(curve: Mapping[int, Mapping[str, Error]]) -> Figure:
    """The errors that `fastacsf.learning_curve` gave, against the size of the training set."""
    sizes = sorted(curve)
    if not sizes or not curve[sizes[0]]:
        raise InputError("the learning curve has no errors to draw")
    kinds = list(curve[sizes[0]])
    figure = _figure(3.8 * len(kinds), 3.2)
    for number, kind in enumerate(kinds, 1):
        axes = figure.add_subplot(1, len(kinds), number)
        axes.loglog(sizes, [curve[size][kind].mae for size in sizes], "o-", label="MAE")
        axes.loglog(sizes, [curve[size][kind].rmse for size in sizes], "s--", label="RMSE")
        axes.set(xlabel="training structures", ylabel=f"test error of the {kind}")
        axes.set_xticks(sizes, [f"{size:,}" for size in sizes])
        axes.set_xticks([], minor=True)
    figure.axes[0].legend(frameon=False)
    return figure
