"""Events to batches."""
