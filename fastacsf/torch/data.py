"""Any collection of rows as a map-style dataset. Each worker opens files for itself."""

from __future__ import annotations

from collections.abc import Sequence
from operator import index as as_index
from os import PathLike
from typing import SupportsIndex

import numpy as np
import torch

from ..acsf.descriptor import ACSF
from ..data.rows import Rows
from ..data.structures import StructuresLike
from ..errors import InputError
from ..pipeline.own_inputs import open_rows
from ..store.dataset import Dataset

Sample = dict[str, torch.Tensor]
Paths = str | PathLike[str] | Sequence[str | PathLike[str]]

_OWN_FIELDS = ("features", "numbers", "index", "offsets", "structure")


class FeatureDataset(torch.utils.data.Dataset[Sample]):
    """A sample has one structure's dense `features`, `index`, labels and, if known, `numbers`.

    A label of the structure has one row, and a label of its atoms has a row for each, so that
    `collate` only has to join rows.

    Parameters
    ----------
    path
        Feature files or folders, or any rows. With `acsf`, structures or their files.
    keep
        The labels. By default all numeric ones that the rows have.
    acsf
        Compute the rows when they are asked for, a loader's whole batch at once.
    """

    def __init__(
        self,
        path: Paths | Rows | StructuresLike,
        keep: Sequence[str] | None = None,
        acsf: ACSF | None = None,
    ) -> None:
        names = keep.split(",") if isinstance(keep, str) else keep
        self.data: Rows = open_rows(path, acsf, names or ())
        none = self.data[0:0]
        labels = {**none.properties, **none.atom_properties}
        numeric = [name for name, values in labels.items() if values.dtype.kind == "f"]
        self.keep = numeric if names is None else list(names)
        for name in self.keep:
            if name not in labels:
                raise InputError(f"there is no label {name!r}, only: {', '.join(labels) or 'none'}")
            if name not in numeric:
                raise InputError(f"the label {name!r} is text, which a tensor cannot hold")
            if name in _OWN_FIELDS:
                raise InputError(
                    f"the label {name!r} has the name of a sample's own field; leave it out of keep"
                )

    def __len__(self) -> int:
        return len(self.data)

    def __getitem__(self, index: SupportsIndex) -> Sample:
        return self._sample(self.data, as_index(index), as_index(index))

    def __getitems__(self, indices: Sequence[SupportsIndex]) -> list[Sample]:
        """The samples of one batch, which is how a `DataLoader` asks."""
        is_overridden = type(self).__getitem__ is not FeatureDataset.__getitem__
        if is_overridden or isinstance(self.data, Dataset):  # a file gives only the kept labels
            return [self[index] for index in indices]
        chosen = list(map(as_index, indices))
        batch = self.data[chosen].dense()
        return [self._sample(batch, place, index) for place, index in enumerate(chosen)]

    def _sample(self, rows: Rows, place: int, index: int) -> Sample:
        """The sample of this `index`, which is at `place` among the `rows`."""
        arrays = rows.sample(place, self.keep)
        arrays["index"] = np.array([index % len(self)])
        # A view would let a change to the sample reach the rows.
        return {
            name: torch.from_numpy(np.require(x, requirements=["W", "O"]))
            for name, x in arrays.items()
        }


def collate(samples: Sequence[Sample]) -> Sample:
    """Join samples end to end. `offsets` cuts `numbers`, and `structure` is each one's sample."""
    batch = {name: torch.cat([sample[name] for sample in samples]) for name in samples[0]}
    sizes = torch.tensor(
        [0, *(len(sample.get("numbers", sample["features"])) for sample in samples)]
    )
    return batch | {"offsets": sizes.cumsum(0), "structure": torch.repeat_interleave(sizes[1:])}
