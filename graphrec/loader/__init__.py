"""Events to batches: examples, their histories and negatives, packed or padded."""

from graphrec.loader.batches import Batch, Loader
from graphrec.loader.examples import Examples

__all__ = ["Batch", "Examples", "Loader"]
