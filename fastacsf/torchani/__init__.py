"""TorchANI's `AEVComputer` on this package's loops, and a way to swap it into a model."""

from ..errors import require

require("torchani", "torchani")

from .computer import AEVComputer  # noqa: E402
from .swap import accelerate  # noqa: E402

__all__ = ["AEVComputer", "accelerate"]
