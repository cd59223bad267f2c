"""`fastacsf info`."""

from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any, TypeAlias

import click
import numpy as np

from ..acsf.descriptor import ACSF
from ..data.elements import SYMBOLS
from ..data.sampling import even_sample
from ..data.structures import Structures
from ..errors import StructureError
from ..models.model import load_model
from ..pipeline.own_inputs import Inherited, is_output
from ..pipeline.recipe import Recipe
from ..pipeline.sizing import stored_bytes
from ..readers.front import iread, labels_in
from ..store.claims import size_text
from ..store.dataset import Dataset
from ..store.manifest import pending_run, ranges_text, read_runs
from ..store.matrix import StoredMatrix
from ..store.parts import StoredOutput
from .descriptors import DESCRIPTOR, descriptor, take_descriptor
from .options import Given, typed
from .reading import READING, reading

Report: TypeAlias = dict[str, object]

_PERIODICITY = (
    "not periodic",
    "periodic along 1 axis",
    "periodic along 2 axes",
    "periodic along 3 axes",
)
_SAMPLE_ATOMS = 20_000
_NAME_WIDTH = 13


class _Census:
    def __init__(self) -> None:
        self.elements, self.axes = np.zeros(len(SYMBOLS), int), np.zeros(4, int)
        self.smallest, self.largest, self.bad = np.inf, 0, 0

    def count_bad(self, _: StructureError) -> None:
        self.bad += 1

    def counting(self, batches: Iterator[Structures]) -> Iterator[Structures]:
        for batch in batches:
            self.elements += np.bincount(batch.numbers, minlength=len(SYMBOLS))
            self.axes += np.bincount(batch.pbc.sum(axis=1), minlength=4)
            self.smallest = min(self.smallest, batch.sizes.min())
            self.largest = max(self.largest, batch.sizes.max())
            yield batch

    def report(self) -> Report:
        count, atoms = self.axes.sum(), self.elements.sum()
        extremes = f" ({self.smallest} to {self.largest} in a structure)" if count > 1 else ""
        elements = (f"{SYMBOLS[z]} {self.elements[z]}" for z in np.flatnonzero(self.elements))
        kinds = (f"{self.axes[k]} {_PERIODICITY[k]}" for k in np.flatnonzero(self.axes))
        return {
            "structures": f"{count} (and {self.bad} bad)" if self.bad else count,
            "atoms": f"{atoms}{extremes}",
            "elements": ", ".join(elements),
            "periodicity": ", ".join(kinds),
        }


def _output_sizes(acsf: ACSF, sample: Structures, atoms: int) -> Report:
    def size(sparse: bool, derivatives: bool) -> str:
        recipe = Recipe(acsf, derivatives=derivatives, sparse=sparse)
        return size_text(stored_bytes(recipe, sample) * atoms / max(len(sample.numbers), 1))

    return {
        "output": f"{atoms} × {acsf.n_features} {acsf.dtype}, {size(False, False)} uncompressed",
        "sparse": f"about {size(True, False)}",
        "derivatives": f"about {size(False, True)} in all, or {size(True, True)} sparse",
    }


def _describe_structures(inputs: tuple[str, ...], options: Given) -> Report:
    census, keywords = _Census(), {name: options[name] for name in READING}
    keywords["skip_bad"] = options["skip_bad"] and census.count_bad
    sample = even_sample(census.counting(iread(inputs, **keywords)), _SAMPLE_ATOMS)
    del keywords["skip_bad"]
    report = census.report() | {"labels": ", ".join(labels_in(inputs, **keywords)) or "none"}
    if not typed([*DESCRIPTOR, "dtype"]):
        return report
    present, inherited = [SYMBOLS[z] for z in np.flatnonzero(census.elements)], Inherited.of(inputs)
    if not options["config"] and ACSF.needs_species(options["preset"] or "smith"):
        options["species"] = options["species"] or ",".join(present)
    acsf = take_descriptor(options, inputs, inherited)
    if absent := [symbol for symbol in present if symbol not in acsf.species]:
        report["warning"] = f"the descriptor does not cover {', '.join(absent)}"
    foreign = [SYMBOLS.index(symbol) for symbol in absent]
    covered = sample[np.array([not np.isin(one.numbers, foreign).any() for one in sample], bool)]
    return report | (_output_sizes(acsf, covered, census.elements.sum()) if len(covered) else {})


def _describe_features(data: Dataset) -> Report:
    terms = Counter(type(term).__name__ for term in data.acsf.terms)
    kinds = [f"{data.n_features} {data.dtype}"]
    if data.is_sparse:
        kinds.append("sparse")
    if data.pooling:
        kinds.append(f"pooled by {data.pooling}")
    if rule := data.center_rule:
        kinds.append(f"at the centres {rule if isinstance(rule, str) else ' '.join(rule)}")
    return {
        "structures": len(data),
        "atoms": data.atom_offsets[-1],
        "features": ", ".join(kinds),
        "species": ", ".join(data.acsf.species),
        "terms": ", ".join(f"{count} {name}" for name, count in terms.items()),
        "cutoff": f"{data.acsf.cutoff:g} Å",
        "labels": ", ".join(data.labels) or "none",
        "derivatives": "yes" if data.has_derivatives else "no",
        "skipped": len(data.skipped),
    }


def _describe_output(path: Path) -> Report:
    report: Report = {}
    if path.is_dir():
        runs = read_runs(path)
        missing = [run.first + index for run in runs for index in run.missing()]
        planned = sum(map(len, runs))
        report["parts"] = f"{planned - len(missing)} of {planned}"
        if pending := pending_run(path):
            report["appending"] = f"{len(pending) - len(pending.missing())} of {len(pending)} more"
        if missing:
            return report | {"incomplete": f"parts {ranges_text(missing)} are missing"}
    with closing(StoredOutput(path)) as output:
        attributes = output.attributes
        if attributes["content"] == "kernel":
            stored = StoredMatrix(output)
            report["kernel"] = f"{len(stored.row_ids)} × {len(stored.column_ids)} {stored.dtype}"
        elif attributes["content"] == "features":
            with Dataset(path) as data:
                report |= _describe_features(data)
        elif attributes["content"] == "model":
            report["model"] = load_model(path).report().replace("\n", "\n" + " " * _NAME_WIDTH)
        else:
            report["content"] = attributes["content"]
        if "settings" in attributes:
            report["settings"] = attributes["settings"]
        size = sum(Path(str(part.place)).stat().st_size for part in output.parts)
        written = f"{attributes['format_version']}, written by {attributes['version']}"
        return report | {"size": size_text(size), "format": written}


@click.command()
@click.argument("paths", nargs=-1, required=True, metavar="PATH...")
@descriptor
@reading
def info(paths: tuple[str, ...], **options: Any) -> None:
    """Describe an output, or inputs and, with a descriptor, the size of their output."""
    if len(paths) == 1 and not typed(options) and is_output(paths[0]):
        report = _describe_output(Path(paths[0]))
    else:
        report = _describe_structures(paths, options)
    for name, value in report.items():
        click.echo(f"{name + ':':{_NAME_WIDTH}}{value}")
