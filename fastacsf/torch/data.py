"""Stored features as a map-style dataset. Each worker opens the files for itself."""

from collections.abc import Sequence
from os import PathLike
from typing import Any

import numpy as np
import torch

from ..errors import InputError
from ..store.dataset import Dataset

Sample = dict[str, torch.Tensor]


class FeatureDataset(torch.utils.data.Dataset[Sample]):
    """A sample holds one structure's `features`, `numbers` and `index`, and the labels in `keep`.

    By default those are all numeric labels. A label of the structure has one row, and a label of
    its atoms has a row for each, so that `collate` only has to join rows.
    """

    def __init__(self, path: str | PathLike[str], keep: Sequence[str] | None = None) -> None:
        self.data = Dataset(path)
        first = self.data.structures(slice(0, 0), keep)
        labels = first.properties | first.atom_properties
        self.keep = [name for name, values in labels.items() if values.dtype.kind == "f"]
        for name in set(() if keep is None else labels) - set(self.keep):
            raise InputError(f"the label {name!r} is text, which a tensor cannot hold")
        for name in {"features", "numbers", "index", "offsets", "structure"} & set(self.keep):
            raise InputError(
                f"the label {name!r} has the name of a sample's own field; leave it out of keep"
            )

    def __len__(self) -> int:
        return len(self.data)

    def __getitem__(self, index: Any) -> Sample:
        arrays = self.data.arrays(int(index), ["features", "numbers"], self.keep)
        arrays["index"] = np.array([index % len(self)])
        return {name: torch.from_numpy(values) for name, values in arrays.items()}


def collate(samples: Sequence[Sample]) -> Sample:
    """Join samples end to end. `offsets` cuts the atoms, and `structure` is each one's sample."""
    batch = {name: torch.cat([sample[name] for sample in samples]) for name in samples[0]}
    sizes = torch.tensor([0, *(len(sample["numbers"]) for sample in samples)])
    return batch | {"offsets": sizes.cumsum(0), "structure": torch.repeat_interleave(sizes[1:])}
