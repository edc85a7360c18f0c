"""One training loop and its losses, for every model."""

from graphrec.training.devices import seeded
from graphrec.training.loop import Trainer

__all__ = ["Trainer", "seeded"]
