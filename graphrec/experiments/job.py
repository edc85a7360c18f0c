"""The one preparation that ``fit``, ``compare`` and ``tune`` share."""

import hashlib
from dataclasses import dataclass
from typing import Any

import torch

from graphrec.data import Events, Split
from graphrec.data.labels import Labels
from graphrec.data.schema import extras, settings_of
from graphrec.data.split import check_held_out
from graphrec.data.statistics import DAY
from graphrec.data.storage import tensors_of
from graphrec.datasets.base import Transform
from graphrec.datasets.resolve import Data, load_data
from graphrec.experiments.progress import Progress
from graphrec.experiments.settings import Settings
from graphrec.loader import Examples
from graphrec.models import Model
from graphrec.models.trail.trend import span
from graphrec.options import ModelConfig
from graphrec.training import Trainer, seeded

FORTNIGHT = 14.0


@dataclass(frozen=True)
class Job:
    """Data that is loaded and split once, for every training to meet."""

    name: str
    split: Split
    labels: Labels
    stamp: dict[str, Any]
    """The data's digest and the settled protocol. It holds no path and no device."""

    @classmethod
    def of(cls, data: Data, settings: Settings, transform: Transform | None = None) -> "Job":
        name, graph, labels = load_data(data, settings.data, settings.recipe_filters)
        split = Split.of(graph, settings.protocol)
        check_held_out(split)
        if transform is not None:
            before, split = split.graph, split.transformed(transform)
            labels = labels.follow(before, split.graph)
        stamp = {"data": digest_of(split, labels)} | split.protocol.model_dump(mode="json")
        return cls(name, split, labels, stamp)

    def config(self, settings: Settings) -> ModelConfig:
        """A model's full config on this data, as ``fit`` resolves it."""
        adapted = settings.model.adapt(self.split.train_graph)
        if self.split.protocol.split == "time":
            adapted = {"horizon": horizon_of(Events.of(self.split.train_graph))} | adapted
        return settings.model.Config.parse(adapted | settings.config)

    def unread(self, settings: Settings) -> list[str]:
        """A sentence on what the data holds that the model leaves out, if it leaves any out."""
        reads = settings.model.reads
        unread = [] if reads is None else [x for x in extras(self.split.graph) if x not in reads]
        return [f"{settings.name} does not read the data's {', '.join(unread)}."] * bool(unread)

    def check(self, kind: type[Model], config: ModelConfig) -> bool:
        """Raises the mistakes that need the data to be seen. Returns whether there are weights."""
        with seeded(config.seed):
            model = kind(config, self.split.train_graph)
        has_weights = bool(list(model.parameters()))
        if has_weights and config.epochs:
            events = Events.of(self.split.train_graph)
            Examples(events, model.targets(self.split.train_graph), config)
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


def horizon_of(events: Events) -> float:
    """The days for which one list is used: a fortnight, or a tenth of a short log."""
    return min(FORTNIGHT, round(span(events) / DAY / 10, 4))


def build(kind: type[Model], config: ModelConfig, split: Split) -> Model:
    """A model that is initialised from the training graph, and not yet trained."""
    with seeded(config.seed):
        model = kind(config, split.train_graph)
        model.initialize(split.train_graph)
    return model


def digest_of(split: Split, labels: Labels) -> str:
    """Changes with any tensor, setting or id of the graph."""
    facts = (
        split.fingerprint(),
        sorted(labels.ids.items()),
        sorted(settings_of(split.graph).items()),
    )
    digest = hashlib.sha256(repr(facts).encode())
    for name, tensor in sorted(tensors_of(split.graph).items()):
        digest.update(name.encode())
        digest.update(tensor.contiguous().flatten().view(torch.uint8).numpy().data)
    return digest.hexdigest()[:16]
