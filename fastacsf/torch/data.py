"""Any collection of rows as a map-style dataset. Each worker opens files for itself."""

from collections.abc import Sequence
from typing import Any, SupportsIndex

import numpy as np
import torch

from ..acsf.descriptor import ACSF
from ..data.rows import Rows
from ..errors import InputError
from ..pipeline.own_inputs import open_rows

Sample = dict[str, torch.Tensor]


_OWN_FIELDS = ("features", "numbers", "index", "offsets", "structure")


class FeatureDataset(torch.utils.data.Dataset[Sample]):
    """A sample holds one structure's dense `features`, its `numbers` and `index`, and its labels.

    A label of the structure has one row, and a label of its atoms has a row for each, so that
    `collate` only has to join rows.

    Parameters
    ----------
    path
        Feature files or folders, any collection of rows, or with `acsf`, structures or their files.
    keep
        The labels. By default all numeric ones that the rows have.
    acsf
        Compute each sample's rows when it is asked for.
    """

    def __init__(
        self, path: Any, keep: Sequence[str] | None = None, acsf: ACSF | None = None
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
        arrays = self.data.sample(int(index), self.keep)
        arrays["index"] = np.array([int(index) % len(self)])
        return {
            name: torch.from_numpy(np.require(x, requirements="W")) for name, x in arrays.items()
        }


def collate(samples: Sequence[Sample]) -> Sample:
    """Join samples end to end. `offsets` cuts the atoms, and `structure` is each one's sample."""
    batch = {name: torch.cat([sample[name] for sample in samples]) for name in samples[0]}
    sizes = torch.tensor([0, *(len(sample["numbers"]) for sample in samples)])
    return batch | {"offsets": sizes.cumsum(0), "structure": torch.repeat_interleave(sizes[1:])}
