"""The place that a ``fit`` writes to, held by one process at a time."""

import glob
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import filelock

from graphrec.errors import GraphrecError
from graphrec.runs.run import INDEX, check_free


def beside(folder: Path, suffix: str) -> Path:
    """A run's folder appears only when it is whole, so working files stand next to it."""
    folder = folder.resolve()
    return folder.with_name(f"{folder.name}.{suffix}")


def is_unused(folder: Path) -> bool:
    return not any(
        path.exists() for path in (folder, beside(folder, "checkpoint"), beside(folder, "lock"))
    )


@contextmanager
def claim(folder: Path, overwrite: bool, resume: bool) -> Iterator[Path]:
    """Locks ``folder``, refuses to lose anything in it, and yields its checkpoint's path."""
    check_free(folder, overwrite or resume)
    checkpoint, lock = beside(folder, "checkpoint"), filelock.FileLock(beside(folder, "lock"))
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout:
        raise GraphrecError(
            f"Another graphrec fit is writing {folder}. Choose another folder."
        ) from None
    try:
        if checkpoint.exists() and not resume:
            if not overwrite:
                raise GraphrecError(
                    f"{folder} has unfinished training. Continue it with --resume, or start again "
                    "with --overwrite."
                )
            checkpoint.unlink()
        _clear_leftovers(folder.resolve())
        yield checkpoint
    finally:
        Path(lock.lock_file).unlink(missing_ok=True)
        lock.release()


def _clear_leftovers(folder: Path) -> None:
    """Removes what a killed save left. A kill between two renames leaves the old run aside."""
    for path in folder.parent.glob(f".{glob.escape(folder.name)}.{'[0-9a-f]' * 8}.*"):
        if path.suffix == ".old" and (path / INDEX).exists() and not folder.exists():
            path.rename(folder)
        elif path.suffix in (".old", ".part"):
            shutil.rmtree(path, ignore_errors=True)
    for path in folder.parent.glob(f".{glob.escape(folder.name)}.checkpoint.*.part"):
        path.unlink()
