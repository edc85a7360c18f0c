"""The place that a ``fit`` writes to, and what the fit may replace there."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from graphrec.errors import GraphrecError
from graphrec.io.locks import lock_file
from graphrec.runs.checkpoint import Checkpoint, Training
from graphrec.runs.files import METRICS, identity, read_index
from graphrec.runs.folder import check_free, holding, leftovers
from graphrec.runs.run import Run
from graphrec.training.processes import Processes


def checkpoint_file(folder: Path) -> Path:
    """A run's folder appears only when it is whole, so the checkpoint stands next to it."""
    folder = folder.resolve()
    return folder.with_name(f"{folder.name}.checkpoint")


def is_unused(folder: Path) -> bool:
    return not any(map(os.path.lexists, (folder, checkpoint_file(folder), lock_file(folder))))


@dataclass(frozen=True)
class Destination:
    """A folder that :func:`claim` holds. Nothing there changes before an epoch has been trained."""

    folder: Path
    resumed: Training | None
    """The training of the checkpoint to continue from."""
    resume: bool

    def is_finished(self, stamp: dict[str, Any]) -> bool:
        """Whether the training to resume has ended. Refuses a resumption that would lose a run."""
        index = read_index(self.folder) if self.resume else None
        if self.resumed:
            _check_stamp(self.resumed.stamp, stamp)
            is_changed = index is not None and not (
                index.get("training") == self.resumed.name
                or identity(self.folder) == self.resumed.replaces
            )
        elif index:
            _check_stamp(index["source"].get("stamp", {}), stamp)
            if not self._is_interrupted():
                return True
            is_changed = not index.get("training")
        else:
            return False
        if is_changed:
            raise GraphrecError(
                f"Cannot resume: the run in {self.folder} was saved again after the training "
                "stopped, and what was added to it would be lost. Move the run first, or start "
                "again with --overwrite in place of --resume."
            )
        return False

    def checkpoint(self, stamp: dict[str, Any], processes: Processes) -> Checkpoint:
        training = self.resumed or Training(stamp, identity(self.folder))
        return Checkpoint(checkpoint_file(self.folder), training, processes, bool(self.resumed))

    def save(self, run: Run, checkpoint: Checkpoint) -> bool:
        """Returns whether it saved: an interrupted run replaces only an earlier stop of its own."""
        training, index = checkpoint.training, read_index(self.folder)
        interrupted = run.metrics.get("interrupted")
        is_own = index is not None and index.get("training") == training.name
        if interrupted and index and not (is_own and self._is_interrupted()):
            return False
        run.save(self.folder, is_own or identity(self.folder) == training.replaces, training.name)
        if not interrupted:
            checkpoint.path.unlink(missing_ok=True)
        return True

    def _is_interrupted(self) -> bool:
        try:
            return bool(json.loads((self.folder / METRICS).read_bytes()).get("interrupted"))
        except (OSError, ValueError, AttributeError):
            return False  # Opening the run reports the damage.


@contextmanager
def claim(folder: Path, overwrite: bool, resume: bool) -> Iterator[Destination]:
    """Locks ``folder``, and refuses to lose anything in it or beside it."""
    check_free(folder, overwrite or resume)
    with holding(folder):
        check_free(folder, overwrite or resume)  # Another writer may just have finished.
        path = checkpoint_file(folder)
        unfinished = Training.of(path) if os.path.lexists(path) else None
        if unfinished and not (overwrite or resume):
            raise GraphrecError(
                f"{folder} has unfinished training. Continue it with --resume, or start again "
                "with --overwrite."
            )
        for scratch in leftovers(path, ".part"):
            scratch.unlink()
        yield Destination(folder, unfinished if resume else None, resume)


def _check_stamp(saved: dict[str, Any], stamp: dict[str, Any]) -> None:
    for name, value in stamp.items():
        if saved.get(name) != value:
            change = "changed" if name == "data" else f"was {saved.get(name)} and is now {value}"
            raise GraphrecError(
                f"Cannot resume: {name} {change}. Use the earlier data and options, or start "
                "again with --overwrite in place of --resume."
            )
