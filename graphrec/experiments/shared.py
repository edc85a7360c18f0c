"""What ``compare`` and ``tune`` share: one split, and training on it without saving a run."""

import hashlib
import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from graphrec.data import Events, Split
from graphrec.datasets.resolve import Data, load_data
from graphrec.errors import GraphrecError
from graphrec.models import Model
from graphrec.options import ModelConfig
from graphrec.runs.fitting import build, check_held_out, digest_of
from graphrec.runs.progress import Progress
from graphrec.runs.settings import Settings
from graphrec.training import Trainer, seeded
from graphrec.training.losses import RankingLoss


@dataclass(frozen=True)
class Task:
    """Data that is loaded and split once, for every training to meet."""

    name: str
    split: Split
    dropped: dict[str, int]
    stamp: dict[str, Any]
    """The data's digest and the settled protocol. It holds no path and no device."""

    @classmethod
    def of(cls, data: Data, settings: Settings) -> "Task":
        name, graph, labels = load_data(data, settings.data, settings.recipe_filters)
        split = Split.of(graph, settings.protocol)
        check_held_out(split)
        stamp = {"data": digest_of(split, labels)} | split.protocol.model_dump(mode="json")
        return cls(name, split, labels.dropped, stamp)

    def config(self, settings: Settings) -> ModelConfig:
        """A model's full config on this data, as ``fit`` resolves it."""
        adapted = settings.model.adapt(self.split.train_graph)
        return settings.model.Config.parse(adapted | settings.config)

    def check(self, kind: type[Model], config: ModelConfig) -> bool:
        """Raises the mistakes that need the data to be seen. Returns whether there are weights."""
        with seeded(config.seed):
            model = kind(config, self.split.train_graph)
        has_weights = bool(list(model.parameters()))
        if has_weights and config.epochs:
            events = Events.of(self.split.train_graph)
            RankingLoss(model, events, bool(self.split.protocol.exclude_seen))
        return has_weights

    def train(
        self, kind: type[Model], config: ModelConfig, device: torch.device, shown: Progress
    ) -> Trainer:
        """Trains to the end. Ctrl-C is passed on, since half a training is not a result."""
        trainer = Trainer(build(kind, config, self.split), self.split, device)
        trainer.fit(shown.step)
        if trainer.interrupted:
            raise KeyboardInterrupt
        shown.status("Ranking the held-out events")
        return trainer


def digest(content: bytes | dict[str, Any]) -> str:
    if isinstance(content, dict):
        content = json.dumps(content, sort_keys=True).encode()
    return hashlib.sha256(content).hexdigest()[:16]


def short_name(model: str) -> str:
    """A model's name, or the class of ``module:Class``."""
    return model.rpartition(":")[2].rpartition(".")[2]


def check_count(name: str, value: Any) -> int:
    if isinstance(value, bool) or not isinstance(value, int) or value < 1:
        raise GraphrecError(f"{name} is {value!r}. It must be a whole number, at least 1.")
    return value


def make_folder(folder: Path) -> None:
    """Creates a folder for results, so that a bad place is known before training."""
    nearest = next(path for path in (folder, *folder.resolve().parents) if path.exists())
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise GraphrecError(f"{nearest} is not a writable folder. Choose another --out.")
    folder.mkdir(parents=True, exist_ok=True)
