"""`fastacsf info`, `verify` and `merge`."""

from collections import Counter
from contextlib import closing
from pathlib import Path
from typing import Any

import click
import numpy as np

from ..acsf.descriptor import ACSF
from ..data.elements import SYMBOLS
from ..pipeline.recipe import Recipe
from ..readers.front import iread, labels_in
from ..store import upkeep
from ..store.dataset import Dataset
from ..store.folder import MANIFEST, Folder, ranges_text
from ..store.layout import is_ours
from ..store.matrix import StoredMatrix
from ..store.parts import Parts
from ..store.sealing import size_text
from . import options as shared

Report = dict[str, Any]


def _describe_structures(inputs: tuple[str, ...], options: dict[str, Any]) -> Report:
    elements, axes, skipped = np.zeros(len(SYMBOLS), int), Counter[int](), Counter[str]()
    smallest, largest = np.inf, 0
    skip_bad = options["skip_bad"] and (lambda _: skipped.update(["bad"]))
    for batch in iread(inputs, (), options["length_unit"], options["types"], skip_bad=skip_bad):
        elements += np.bincount(batch.numbers, minlength=len(SYMBOLS))
        axes.update(dict(enumerate(np.bincount(batch.pbc.sum(axis=1)).tolist())))
        smallest, largest = min(smallest, batch.sizes.min()), max(largest, batch.sizes.max())
    kinds = (
        "not periodic",
        "periodic along 1 axis",
        "periodic along 2 axes",
        "periodic along 3 axes",
    )
    count, atoms = axes.total(), int(elements.sum())
    report = {
        "structures": f"{count}" + f" (and {skipped.total()} bad)" * bool(skipped),
        "atoms": f"{atoms}" + f" ({smallest} to {largest} in a structure)" * (count > 1),
        "elements": ", ".join(f"{SYMBOLS[z]} {elements[z]}" for z in np.flatnonzero(elements)),
        "periodicity": ", ".join(f"{n} {kinds[k]}" for k, n in sorted(axes.items()) if n),
        "labels": ", ".join(labels_in(inputs, options["length_unit"], options["types"])) or "none",
    }
    if options["preset"] or options["config"] or options["species"]:
        if not options["config"] and ACSF.needs_species(options["preset"] or "smith"):
            options["species"] = options["species"] or ",".join(map(str, np.flatnonzero(elements)))
        acsf = shared.take_descriptor(options, inputs)
        size = size_text(Recipe(acsf).stored_bytes(atoms, count))
        report["output"] = f"{atoms} × {acsf.n_features} {acsf.dtype}, {size} uncompressed"
        if absent := [
            SYMBOLS[z] for z in np.flatnonzero(elements) if SYMBOLS[z] not in acsf.species
        ]:
            report["warning"] = f"the descriptor does not cover {', '.join(absent)}"
    return report


def _describe_features(data: Dataset) -> Report:
    terms = Counter(type(term).__name__ for term in data.acsf.terms)
    return {
        "structures": len(data),
        "atoms": data.atom_offsets[-1],
        "features": f"{data.n_features} {data.dtype}"
        + f", pooled by {data.pooled}" * bool(data.pooled),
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
        missing, _ = (folder := Folder.open(path)).survey()
        report["parts"] = f"{len(folder) - len(missing)} of {len(folder)}"
        if missing:
            return report | {"incomplete": f"parts {ranges_text(missing)} are missing"}
    with closing(Parts(path)) as parts:
        if parts.attributes["content"] == "kernel":
            stored = StoredMatrix(parts)
            shape = f"{len(stored.row_ids)} × {len(stored.column_ids)} {stored.dtype}"
            report |= {"kernel": shape, "settings": parts.attributes["settings"]}
        else:
            with Dataset(path) as data:
                report |= _describe_features(data)
        size = sum(parts.name(index).stat().st_size for index in range(len(parts)))
        written = f"{parts.attributes['format_version']}, written by {parts.attributes['version']}"
        return report | {"size": size_text(size), "format": written}


@click.command()
@click.argument("paths", nargs=-1, required=True, metavar="PATH...")
@shared.descriptor
@shared.reading
def info(paths: tuple[str, ...], **options: Any) -> None:
    """Describe an output, or inputs and, with a descriptor, the size of their output."""
    first = Path(paths[0])
    resized = options["preset"] or options["config"] or options["species"]
    if len(paths) == 1 and not resized and ((first / MANIFEST).exists() or is_ours(first)):
        report = _describe_output(first)
    else:
        report = _describe_structures(paths, options)
    for name, value in report.items():
        click.echo(f"{name + ':':13}{value}")


@click.command()
@click.argument("output", metavar="OUT")
@click.option(
    "--shards", type=click.IntRange(1), metavar="N", help="Name the shards of N to rerun."
)
def verify(output: str, shards: int | None) -> None:
    """Check that a file or folder is complete and matches its checksums."""
    upkeep.verify(output, shards)
    click.echo(f"{output} is complete, and all checksums match")


@click.command()
@click.argument("folder")
@click.option("-o", "--output", required=True, metavar="FILE")
@click.option("--compress", is_flag=True, help="Write Blosc chunks.")
@shared.threads
@shared.overwrite
def merge(folder: str, output: str, **options: Any) -> None:
    """Join a folder of parts into one plain file."""
    upkeep.merge(folder, output, **options)
    click.echo(f"fastacsf: wrote {output}", err=True)
