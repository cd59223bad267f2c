"""`Dataset`: one or more feature files and folders, read on demand as one collection."""

from __future__ import annotations

import json
import logging
import os
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TypeAlias

import numpy as np

from ..acsf.descriptor import ACSF
from ..data import ragged
from ..data.blocks import BlockMatrix
from ..data.catalog import Catalog, Labels, joined_labels, meaning_of
from ..data.checksums import checksum
from ..data.features import in_memory
from ..data.gradients import Jacobian
from ..data.pooling import Pooling
from ..data.rows import ALL, Rows
from ..data.statistics import Statistics
from ..data.structures import Structures
from ..errors import InputError, naming
from . import fields
from .excerpt import Excerpt, FeaturePart
from .fields import FEATURES, JACOBIAN, STRAIN, field_of
from .file import Attributes, Place
from .parts import Handles, StoredOutput

logger = logging.getLogger("fastacsf")

Outputs: TypeAlias = str | os.PathLike[str] | Place | Sequence[str | os.PathLike[str]]


def _description(output: StoredOutput) -> tuple[ACSF, Pooling | None]:
    attributes: Attributes = output.attributes
    with naming(f"{output.path}: its descriptor"):
        acsf = ACSF.from_json(attributes["descriptor"])
    species = acsf.species if "by_element" in attributes else ()
    return acsf, Pooling(attributes["pool"], species) if "pool" in attributes else None


class Dataset(Rows):
    """Stored rows. A slice, mask or list is read into memory, dense or sparse as it was stored.

    A pooled file has one row for each structure. If a file is replaced while it is open, reading
    it is an error. Reading all rows in order checks them against their checksums.
    """

    def __init__(self, path: Outputs) -> None:
        paths = [path] if isinstance(path, str) or not isinstance(path, Sequence) else path
        if not paths:
            raise InputError("give at least one file or folder to open")
        self._handles = Handles()
        self.outputs = [StoredOutput(each, "features", self._handles) for each in paths]
        self.path = self.outputs[0].path
        self._runs = [
            (name, list(map(FeaturePart, parts)))
            for output in self.outputs
            for name, parts in zip(self._run_names(output), output.parts_by_run, strict=True)
        ]
        self.parts = [part for _, parts in self._runs for part in parts]
        self._starts = ragged.offsets_from([part.stored.count for part in self.parts])
        # A part with no structure has no labels either, so each run is known by its fullest.
        fullest = [max(parts, key=lambda part: part.stored.count) for _, parts in self._runs]
        self._typical = [part for part in fullest if part.stored.count] or fullest
        each = [fields.labels_among(part.stored.datasets) for part in self._typical]
        self._label_paths = {n: p for n, p in each[0].items() if all(e.get(n) == p for e in each)}
        first = self.parts[0]
        self.is_sparse = all(part.is_sparse for part in fullest)
        self.n_features, self.dtype = self._width_and_dtype(first)
        self._check_alike()

    def _run_names(self, output: StoredOutput) -> list[str]:
        """What goes in front of each run's ids if an earlier run has them too."""
        name = ""
        if len(self.outputs) > 1:
            root = os.path.commonpath([Path(str(each.path)).parent for each in self.outputs])
            name = f"{Path(str(output.path)).relative_to(root).as_posix()}/"
        return [name, *(f"{name}append-{number}/" for number in range(1, len(output.runs)))]

    @staticmethod
    def _width_and_dtype(part: FeaturePart) -> tuple[int, np.dtype]:
        if part.is_sparse:
            return int(part.whole("block_edges")[-1]), part.stored.array(f"{FEATURES}/data").dtype
        array = part.stored.array(FEATURES)
        return array.shape[1], array.dtype

    def _check_alike(self) -> None:
        for index, output in enumerate(self.outputs[1:], 1):
            acsf, pooling = _description(output)
            if meaning_of(acsf, pooling) != self.meaning or acsf.dtype != self.dtype:
                raise InputError(
                    f"{self.path} and {output.path} were made with different descriptors or "
                    "dtypes, or pooled differently"
                )
            if output.attributes.get("centers") != self.outputs[0].attributes.get("centers"):
                raise InputError(f"{self.path} and {output.path} were made at different centres")
            if output.path in (earlier.path for earlier in self.outputs[:index]):
                raise InputError(f"{output.path} is given twice")

    def __enter__(self) -> Dataset:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._handles.close()

    def __len__(self) -> int:
        return int(self._starts[-1])

    # What was stored beside the rows

    @cached_property
    def _described(self) -> tuple[ACSF, Pooling | None]:
        return _description(self.outputs[0])

    @property
    def acsf(self) -> ACSF:
        return self._described[0]

    @property
    def pooling(self) -> Pooling | None:
        return self._described[1]

    @property
    def meaning(self) -> Hashable | None:
        return meaning_of(*self._described)  # without reading the catalog

    @property
    def pooled(self) -> str | None:
        """ "sum" or "mean", if each structure has one row."""
        return self.outputs[0].attributes.get("pool")

    @property
    def center_rule(self) -> list[str] | str | None:
        """If centres were chosen: their elements, or the name of the function that picked them."""
        return json.loads(self.outputs[0].attributes.get("centers", "null"))

    def statistics(self) -> Statistics:
        """Each element's mean, deviation, minimum and maximum in every column."""
        return replace(super().statistics(), center_rule=self.center_rule)

    @property
    def n_parts(self) -> int:
        return len(self.parts)

    @property
    def labels(self) -> tuple[str, ...]:
        """The names of the kept labels. Of several outputs, those that all have."""
        return tuple(self._label_paths)

    @property
    def has_derivatives(self) -> bool:
        return all(part.has_matrix(JACOBIAN) for part in self._typical)

    @cached_property
    def columns(self) -> tuple[str, ...]:
        names = self.acsf.columns
        return self.pooling.column_names(names) if self.pooling else names

    @property
    def skipped(self) -> list[tuple[str, str]]:
        """The id of each structure that was skipped as bad, with the reason."""
        found: list[tuple[str, str]] = []
        for part in self.parts:
            ids, reasons = (part.stored.read(f"skipped/{x}").tolist() for x in ("ids", "reasons"))
            found += zip(ids, reasons, strict=True)
        return found

    def _row_datasets(self, part: FeaturePart) -> list[str]:
        """Those that the rows, and how they are cut, depend on."""
        of_rows = [name for name in part.stored.datasets if name.partition("/")[0] == FEATURES]
        return [*of_rows, "offsets", "numbers", *filter(part.has, ("row_offsets", "centers"))]

    @cached_property
    def fingerprint(self) -> int:
        sums = [p.stored.array(name).crc32 for p in self.parts for name in self._row_datasets(p)]
        return checksum(np.array(sums, np.uint32))

    def verify(self) -> None:
        for part in self.parts:
            for name in self._row_datasets(part):
                part.stored.check(name)

    # Each of these reads only its own datasets, where the whole catalog would read them all.

    @cached_property
    def offsets(self) -> np.ndarray:
        return ragged.joined([excerpt.row_offsets() for excerpt in self._excerpts(ALL)])

    @cached_property
    def atom_offsets(self) -> np.ndarray:
        return ragged.joined([excerpt.read("offsets") for excerpt in self._excerpts(ALL)])

    @cached_property
    def numbers(self) -> np.ndarray | None:
        return self._numbers(slice(0, len(self)))

    @cached_property
    def ids(self) -> np.ndarray:
        self.make_ids_distinct()
        return np.concatenate([excerpt.ids() for excerpt in self._excerpts(ALL)])

    @cached_property
    def properties(self) -> Labels:
        return self._labels_along(fields.STRUCTURES)

    @cached_property
    def atom_properties(self) -> Labels:
        return self._labels_along(fields.ATOMS)

    def _labels_along(self, axis: str) -> Labels:
        paths = {n: path for n, path in self._label_paths.items() if field_of(path).axis == axis}
        labels = joined_labels(
            [
                {n: excerpt.read(path) for n, path in paths.items()}
                for excerpt in self._excerpts(ALL)
            ]
        )
        for name in paths.keys() - labels.keys():
            logger.warning("the parts disagree on the type or shape of %r, so it is left out", name)
        return labels

    @cached_property
    def catalog(self) -> Catalog:
        return self._catalog(ALL)

    def make_ids_distinct(self) -> None:
        """Give a run its name as a prefix if an earlier one has any of its ids. Once is enough."""
        runs, self._runs, seen = self._runs, [], set[str]()
        for name, parts in runs if len(runs) > 1 else ():
            own = [each for part in parts for each in part.stored.read("ids").tolist()]
            if not seen.isdisjoint(own):
                own = [name + each for each in own]
                for part in parts:
                    part.id_prefix = name
            seen.update(own)

    # Reading

    def _excerpts(self, index: ragged.Index) -> Iterator[Excerpt]:
        """The consecutive stretches of a selection. An empty one has a single, empty stretch."""
        for start, stop in ragged.runs(self._selection(index)):
            if start == stop:
                yield Excerpt(self._typical[0], 0, 0)
            while start < stop:
                part = int(ragged.owner_of(self._starts, start))
                first, end = int(self._starts[part]), min(stop, int(self._starts[part + 1]))
                yield Excerpt(self.parts[part], start - first, end - first)
                start = end

    def _matrix(self, chosen: ragged.Selection) -> BlockMatrix:
        each = [excerpt.matrix(FEATURES) for excerpt in self._excerpts(chosen)]
        matrices = [BlockMatrix.of_dense(m) if isinstance(m, np.ndarray) else m for m in each]
        joined = BlockMatrix.concatenate(matrices)
        return joined if self.is_sparse else BlockMatrix.of_dense(joined.dense())

    def _numbers(self, chosen: ragged.Selection) -> np.ndarray | None:
        if self.pooled:
            return None
        return np.concatenate([excerpt.row_numbers() for excerpt in self._excerpts(chosen)])

    def _catalog(self, chosen: ragged.Selection) -> Catalog:
        self.make_ids_distinct()
        return Catalog.concatenate(
            [
                Catalog(
                    excerpt.row_offsets(),
                    excerpt.read("offsets"),
                    None if self.pooled else excerpt.row_numbers(),
                    excerpt.centers(),
                    excerpt.ids(),
                    *excerpt.labels(self._label_paths),
                    *self._described,
                )
                for excerpt in self._excerpts(chosen)
            ]
        )

    def _select(self, chosen: ragged.Selection) -> Rows:
        return in_memory(self._matrix(chosen), self._catalog(chosen), self.is_sparse)

    def sample(self, index: int, labels: Iterable[str]) -> dict[str, np.ndarray]:
        (excerpt,) = self._excerpts(index)
        rows = excerpt.matrix(FEATURES)
        return {
            "features": rows if isinstance(rows, np.ndarray) else rows.dense(),
            "numbers": excerpt.read("numbers") if self.pooled else excerpt.row_numbers(),
            **{name: excerpt.read(self._label_paths[name]) for name in labels},
        }

    def structures(
        self, index: ragged.Index = ALL, keep: Iterable[str] | None = None
    ) -> Structures:
        """The chosen structures, with the labels in `keep`, or by default with all."""
        listed = keep.split(",") if isinstance(keep, str) else keep
        names = self.labels if listed is None else tuple(listed)
        if absent := [name for name in names if name not in self.labels]:
            known = ", ".join(self.labels) or "none"
            raise InputError(f"{self.path} has no label {absent[0]!r}; it has: {known}")
        self.make_ids_distinct()
        paths = {name: self._label_paths[name] for name in names}
        return Structures.concatenate(each.structures(paths) for each in self._excerpts(index))

    def jacobian(self, index: ragged.Index = ALL) -> Jacobian:
        """The stored derivatives of the chosen structures."""
        if not self.has_derivatives:
            raise InputError(f"{self.path} holds no derivatives; featurize with --derivatives")
        strain = all(part.has_matrix(STRAIN) for part in self._typical)
        return Jacobian.concatenate([each.jacobian(strain) for each in self._excerpts(index)])


def open_dataset(path: Outputs) -> Dataset:
    """Open a feature file, a folder of parts or a list of them as one dataset, in order."""
    return Dataset(path)
