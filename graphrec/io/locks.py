"""Letting one writer at a time at a file or a folder."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import filelock

from graphrec.errors import GraphrecError


def lock_file(path: Path) -> Path:
    """It stands beside ``path``, under a name that no file of the user's has."""
    path = path.resolve()
    return path.parent / f".{path.name}.graphrec-lock"


@contextmanager
def locked(path: Path, busy: str, reentrant: bool = False) -> Iterator[None]:
    """Holds ``path`` against other processes and threads. A killed holder's lock is free.

    Args:
        busy: The error's message, if another holds it. Nobody waits.
        reentrant: Whether this thread may already hold it.
    """
    lock = filelock.FileLock(lock_file(path), is_singleton=True)
    if lock.is_locked and not reentrant:
        raise GraphrecError(busy)
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout:
        raise GraphrecError(busy) from None
    except OSError as error:
        raise GraphrecError(f"Cannot write beside {path}: {error}") from error
    try:
        yield
    finally:
        try:
            # After the release it could be another's. On Windows, the release itself removes it.
            if lock.lock_counter == 1 and os.name != "nt":
                Path(lock.lock_file).unlink(missing_ok=True)
        finally:
            lock.release()
