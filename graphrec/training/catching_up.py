"""Training on from a model's weights, so that it knows the newest events."""

import torch
from torch_geometric.data import HeteroData

from graphrec.data import Events
from graphrec.loader import Examples
from graphrec.models import Model
from graphrec.models.growing import grown
from graphrec.training.devices import seeded
from graphrec.training.loop import Learner, OnStep
from graphrec.training.processes import Processes


def catch_up(
    model: Model,
    graph: HeteroData,
    new_events: int,
    exclude_seen: bool,
    processes: Processes,
    on_step: OnStep = lambda *_: None,
) -> Model:
    """A model of all of ``graph`` that starts from the weights of ``model``, which stays as it is.

    Args:
        new_events: How many of the graph's events ``model`` has not been trained on.
    """
    with seeded(model.config.seed):
        model = grown(model, graph, to_train=True)
    learner, events = Learner(model, exclude_seen, processes), Events.of(graph)
    if learner.weights and model.config.epochs and new_events:
        age = events.time.argsort(descending=True, stable=True).argsort()
        weight = torch.exp2(-age / (0.1 * len(events)))
        examples = Examples(
            events.to(processes.device), model.targets(graph), model.config, weight, 4 * new_events
        )
        learner.anneal(examples, model.config.lr, on_step)
    return model.freeze()
