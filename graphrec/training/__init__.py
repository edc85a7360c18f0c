"""One training loop and its losses, for every model."""

from graphrec.training.checkpoint import Checkpoint
from graphrec.training.loop import Trainer, seeded

__all__ = ["Checkpoint", "Trainer", "seeded"]
