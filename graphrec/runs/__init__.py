"""A run's folder on disk: writing, locking, checking and opening it."""
