"""Replacing a run's folder whole, while others may read it or want to write it.

A new run is written beside the folder. The old one steps aside, the new one takes its name, and
the old one is removed. Between the two renames, readers find the old one where it stands.
"""

import glob
import os
import shutil
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from graphrec.errors import GraphrecError
from graphrec.io.locks import locked
from graphrec.runs.files import INDEX, foreign_files, read_index

NEW, OLD = ".graphrec-new", ".graphrec-old"


@contextmanager
def holding(folder: Path, reentrant: bool = False) -> Iterator[None]:
    """Refuses every other writer of ``folder`` until the block ends. ``Run.save`` works inside."""
    busy = f"Another graphrec fit or update is writing {folder}. Wait, or choose another folder."
    with locked(folder, busy, reentrant):
        _recover(folder.resolve())
        yield


@contextmanager
def writing(folder: Path, overwrite: bool) -> Iterator[Path]:
    """Yields an empty folder, which takes the place of ``folder`` only if the block succeeds."""
    _check_place(folder)
    with holding(folder, reentrant=True):
        check_free(folder, overwrite)
        place = folder.resolve()
        new = place.with_name(f".{place.name}.{uuid.uuid4().hex[:8]}{NEW}")
        try:
            new.mkdir()
            yield new
            for path in new.iterdir():  # Or a power cut could take both runs.
                with path.open("r+b") as file:
                    os.fsync(file.fileno())
            check_free(folder, overwrite)
            if (place / INDEX).exists():
                place.rename(new.with_suffix(OLD))
            elif place.exists():
                place.rmdir()
            new.rename(place)
        finally:
            _recover(place)


def read_whole[T](folder: Path, read: Callable[[Path], T]) -> T:
    """What ``read`` makes of one run. It reads again if the run was replaced under it."""
    while True:
        place, _ = version = _version(folder)
        try:
            content = read(place)
        except Exception:
            if _version(folder) == version:
                raise
        else:
            if _version(folder) == version:
                return content


def check_free(folder: Path, overwrite: bool) -> None:
    """Refuses a place that a run cannot go, so that it is known before training."""
    _check_place(folder)
    if not folder.is_dir() or not any(folder.iterdir()):
        return
    if (index := read_index(folder)) is None:
        raise GraphrecError(f"{folder} holds other files. Choose a new or empty folder.")
    if not overwrite:
        raise GraphrecError(f"{folder} holds a run. Choose another folder, or pass --overwrite.")
    if others := foreign_files(folder, index):
        raise GraphrecError(f"{folder} also holds {others[0]}. Move it before overwriting.")


def leftovers(place: Path, suffix: str) -> list[Path]:
    """The working files of ``place`` that end in ``suffix``."""
    return sorted(place.parent.glob(f".{glob.escape(place.name)}.{'[0-9a-f]' * 8}{suffix}"))


def _check_place(folder: Path) -> None:
    if folder.exists() and not folder.is_dir():
        raise GraphrecError(f"{folder} is a file. Choose a new or empty folder.")
    if os.path.ismount(folder.resolve()):
        raise GraphrecError(f"{folder} is a mount point. Choose a new folder inside it.")
    parent = next(path for path in folder.resolve().parents if path.exists())
    if not parent.is_dir() or not os.access(parent, os.W_OK):
        raise GraphrecError(f"Cannot create {folder}: {parent} is not a writable folder.")


def _version(folder: Path) -> tuple[Path, tuple[int, int] | None]:
    """Where the run stands now, and what tells it from the next to stand there."""
    aside = [] if folder.exists() else leftovers(folder.resolve(), OLD)
    for place in (folder, *aside, folder):  # The new run may arrive while we look.
        with suppress(OSError):
            status = (place / INDEX).stat()
            return place, (status.st_ino, status.st_mtime_ns)
    return folder, None


def _recover(place: Path) -> None:
    """Ends a save at whatever point it stopped. Only the holder of the lock may."""
    for old in leftovers(place, OLD):
        if not place.exists() and (old / INDEX).exists():
            old.rename(place)
        elif not old.with_suffix(NEW).exists():  # Its successor took its place.
            shutil.rmtree(old, ignore_errors=True)
    for new in leftovers(place, NEW):
        if not new.with_suffix(OLD).exists():
            shutil.rmtree(new, ignore_errors=True)
