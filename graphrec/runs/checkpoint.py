"""A trainer's state after an epoch, in one safetensors file."""

import json
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save_file
from torch import Tensor

from graphrec.errors import GraphrecError
from graphrec.io.atomic import atomic
from graphrec.training.optimizer import State
from graphrec.training.processes import Processes


class Checkpoint:
    """Where a training run is saved as it goes.

    Args:
        stamp: The data and settings. A checkpoint with another stamp is refused.
        processes: Only its leader touches the file, so the machines need no shared disk.
    """

    def __init__(self, path: Path, stamp: dict[str, Any], processes: Processes) -> None:
        self.path, self.stamp, self.processes = path, stamp, processes

    def write(self, state: State, epochs: list[dict[str, Any]]) -> None:
        """Replaces the last checkpoint only once the new one is whole."""
        if not self.processes.leads:
            return
        tensors = {
            f"{group}/{name}": tensor.detach().cpu().contiguous().clone()
            for group, members in state.items()
            for name, tensor in members.items()
        }
        try:
            with atomic(self.path) as scratch:
                save_file(tensors, scratch, {"progress": json.dumps([self.stamp, epochs])})
        except (OSError, SafetensorError) as error:
            raise GraphrecError(
                f"Cannot write {self.path}: {error}. Make room, then continue with --resume."
            ) from error

    def read(self) -> tuple[State, list[dict[str, Any]]]:
        """The saved state and its epochs; both are empty if there is no checkpoint yet."""
        tensors: dict[str, Tensor] = {}
        state: State = {}
        progress = [self.stamp, []]
        try:
            if self.processes.leads and self.path.exists():
                with safe_open(self.path, "pt") as file:
                    progress = json.loads(file.metadata()["progress"])
                tensors = load_file(self.path)
            stamp, epochs = self.processes.facts_from_leader(progress)
            for key, tensor in self.processes.tensors_from_leader(tensors).items():
                group, name = key.split("/", 1)
                state.setdefault(group, {})[name] = tensor.clone()
        except (SafetensorError, ValueError, LookupError, TypeError) as error:
            raise GraphrecError(f"{self.path} is damaged. Remove it to start again.") from error
        self.check(stamp)
        return state, epochs

    def check(self, stamp: dict[str, Any]) -> None:
        for name, value in self.stamp.items():
            if stamp.get(name) != value:
                change = (
                    "changed" if name == "data" else f"was {stamp.get(name)} and is now {value}"
                )
                raise GraphrecError(
                    f"Cannot resume: {name} {change}. Use the earlier data and options, or start "
                    "again with --overwrite in place of --resume."
                )
