"""`Dataset`: a feature file, or a folder of parts, read on demand."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import cached_property
from os import PathLike
from typing import Any

import numpy as np

from ..acsf.descriptor import ACSF
from ..data import ragged
from ..data.features import Features, Rows
from ..data.gradients import Jacobian
from ..data.structures import Structures
from ..errors import InputError
from .layout import ATOM_LABELS, STRUCTURE_LABELS, checksum, label_names, label_path
from .parts import Parts

_BATCH_BYTES = 1 << 25


class Dataset(Rows):
    """`data[3]` is one structure's (atoms, F) array. A slice, mask or list gives `Features`.

    A pooled file has one row for each structure.
    """

    def __init__(self, path: str | PathLike[str]) -> None:
        self._parts = Parts(path, "features")
        self._starts = ragged.offsets_from(self._parts.counts)
        self._offsets: dict[int, np.ndarray] = {}
        self.path = self._parts.path
        self.pooled: str | None = self._parts.attributes.get("pool")
        file = self._parts.file(int(np.argmax(self._parts.counts)))
        self.dtype, self._width = file["features"].dtype, file["features"].shape[1]
        groups = (STRUCTURE_LABELS, ATOM_LABELS)
        self._label_groups = {name: group for group in groups for name in label_names(file, group)}
        self._derivatives = tuple(file.get("jacobian", ()))

    def __enter__(self) -> Dataset:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._parts.close()

    def __len__(self) -> int:
        return int(self._starts[-1])

    def __repr__(self) -> str:
        return f"<Dataset: {len(self)} structures, {self.n_features} {self.dtype} features>"

    @property
    def n_features(self) -> int:
        return self._width

    @property
    def n_parts(self) -> int:
        return len(self._parts)

    @property
    def labels(self) -> tuple[str, ...]:
        """The names of the kept labels."""
        return tuple(self._label_groups)

    @property
    def has_derivatives(self) -> bool:
        return bool(self._derivatives)

    @cached_property
    def acsf(self) -> ACSF:
        return ACSF.from_json(self._parts.attributes["descriptor"])

    @property
    def descriptor(self) -> Any:
        """Equal for two datasets exactly if their rows can be compared."""
        return self.acsf.species, self.acsf.terms, self.acsf.pair_order, self.pooled

    @cached_property
    def fingerprint(self) -> int:
        """A checksum of the stored checksums of the rows and of how they are cut."""
        files = (self._parts.file(part) for part in range(self.n_parts))
        names = ("features", "offsets", "numbers")
        return checksum(np.array([[file[name].attrs["crc32"] for name in names] for file in files]))

    @cached_property
    def columns(self) -> tuple[str, ...]:
        return tuple(self._parts.read(0, "columns").tolist())

    @cached_property
    def atom_offsets(self) -> np.ndarray:
        sizes = [np.diff(self._atom_offsets(part)) for part in range(self.n_parts)]
        return ragged.offsets_from(np.concatenate(sizes))

    @property
    def offsets(self) -> np.ndarray:  # type: ignore[override]
        """Cuts the rows into structures."""
        return np.arange(len(self) + 1) if self.pooled else self.atom_offsets

    @cached_property
    def numbers(self) -> np.ndarray | None:  # type: ignore[override]
        return None if self.pooled else self._whole("numbers")

    @cached_property
    def ids(self) -> np.ndarray:
        return self._whole("ids")

    @cached_property
    def properties(self) -> dict[str, np.ndarray]:
        """The kept labels with a row for each structure."""
        return self._labels_of(STRUCTURE_LABELS)

    @cached_property
    def atom_properties(self) -> dict[str, np.ndarray]:
        """The kept labels with a row for each atom."""
        return self._labels_of(ATOM_LABELS)

    @property
    def skipped(self) -> list[tuple[str, str]]:
        """The id of each structure that was skipped as bad, with the reason."""
        ids, reasons = (self._whole(f"skipped/{name}").tolist() for name in ("ids", "reasons"))
        return list(zip(ids, reasons, strict=True))

    def _whole(self, name: str) -> np.ndarray:
        return np.concatenate([self._parts.read(part, name) for part in range(self.n_parts)])

    def _labels_of(self, group: str) -> dict[str, np.ndarray]:
        filled = np.flatnonzero(self._parts.counts).tolist()
        return {
            name: np.concatenate([self._parts.read(i, label_path(group, name)) for i in filled])
            for name in self.labels
            if self._label_groups[name] == group
        }

    def _atom_offsets(self, part: int) -> np.ndarray:
        if part not in self._offsets:
            self._offsets[part] = self._parts.read(part, "offsets")
        return self._offsets[part]

    def _pieces(self, index: Any) -> Iterator[tuple[int, slice, slice, np.ndarray]]:
        """The part, structures, atoms and atom offsets of each consecutive run of a selection."""
        chosen = ragged.selection(index, len(self))
        for start, stop in ragged.runs(chosen):
            if start == stop:
                yield int(np.argmax(self._parts.counts)), slice(0, 0), slice(0, 0), np.zeros(1, int)
            while start < stop:
                part = int(ragged.owner_of(self._starts, start))
                first, end = self._starts[part], min(stop, self._starts[part + 1])
                span = slice(start - first, end - first)
                yield part, span, *ragged.rows_of(self._atom_offsets(part), span)
                start = end

    def __getitem__(self, index: Any) -> Any:
        read, pieces = self._parts.read, []
        for part, span, atoms, offsets in self._pieces(index):
            values = read(part, "features", span if self.pooled else atoms)
            if isinstance(index, int | np.integer):
                return values
            if self.pooled:
                pieces.append(Features.unchecked(values, np.arange(len(values) + 1), None))
            else:
                pieces.append(Features.unchecked(values, offsets, read(part, "numbers", atoms)))
        return Features.concatenate(pieces)

    def arrays(
        self, index: int, names: Iterable[str], labels: Iterable[str] = ()
    ) -> dict[str, np.ndarray]:
        """One structure's rows of the named datasets and labels, and nothing else."""
        ((part, span, atoms, _),) = self._pieces(index)
        per_atom = ("numbers", "positions", ATOM_LABELS, *(() if self.pooled else ["features"]))
        paths = {name: name for name in names}
        paths |= {name: label_path(self._label_groups[name], name) for name in labels}
        return {
            name: self._parts.read(part, path, atoms if path.startswith(per_atom) else span)
            for name, path in paths.items()
        }

    def pool(self, how: str = "mean", threads: int | None = None) -> np.ndarray:
        if self.pooled not in (None, how):
            raise InputError(f"{self.path} is already pooled by {self.pooled}, not by {how}")
        return super().pool(how, threads)

    def batches(self) -> Iterator[Features]:
        """All features in order, about 32 MB at a time."""
        rows = max(1, _BATCH_BYTES // (self.n_features * self.dtype.itemsize))
        return (self[span] for span in ragged.spans(self.offsets, rows))

    def structures(self, index: Any = slice(None), keep: Iterable[str] | None = None) -> Structures:
        """The chosen structures, with the labels in `keep`, or by default with all."""
        listed = keep.split(",") if isinstance(keep, str) else keep
        names = self.labels if listed is None else tuple(listed)
        for name in (name for name in names if name not in self.labels):
            raise InputError(f"{self.path} has no label {name!r}; it has: {', '.join(self.labels)}")
        read, pieces = self._parts.read, []

        def kept(part: int, group: str, rows: slice) -> dict[str, np.ndarray]:
            own = (name for name in names if self._label_groups[name] == group)
            return {name: read(part, label_path(group, name), rows) for name in own}

        for part, span, atoms, offsets in self._pieces(index):
            labels = kept(part, STRUCTURE_LABELS, span), kept(part, ATOM_LABELS, atoms)
            per_atom = (read(part, name, atoms) for name in ("numbers", "positions"))
            per_structure = (read(part, name, span) for name in ("cells", "pbc", "ids"))
            pieces.append(Structures.unchecked(*per_atom, offsets, *per_structure, *labels))
        return Structures.concatenate(pieces)

    def jacobian(self, index: Any = slice(None)) -> Jacobian:
        """The stored derivatives of the chosen structures."""
        if not self.has_derivatives:
            raise InputError(f"{self.path} holds no derivatives; featurize with --derivatives")
        read, pieces = self._parts.read, []
        for part, _, atoms, offsets in self._pieces(index):
            cuts = read(part, "jacobian/offsets", slice(atoms.start, atoms.stop + 1))
            entries = slice(cuts[0], cuts[-1])
            values, owners = (read(part, f"jacobian/{n}", entries) for n in ("values", "atoms"))
            strain = read(part, "jacobian/strain", atoms) if "strain" in self._derivatives else None
            pieces.append(
                Jacobian(values, owners, cuts - cuts[0], offsets, np.diff(offsets), strain)
            )
        return Jacobian.concatenate(pieces)


def open_dataset(path: str | PathLike[str]) -> Dataset:
    """Open a feature file, or a folder of parts, as one dataset in input order."""
    return Dataset(path)
