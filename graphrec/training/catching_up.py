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

ROUNDS = 6  # Examples that are drawn for each new one.
LEAST_SHARE, MOST_SHARE = 0.02, 0.5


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
        share = min(max(new_events / len(events), LEAST_SHARE), MOST_SHARE)
        age = events.time.argsort(descending=True, stable=True).argsort() / len(events)
        examples = Examples(
            events.to(processes.device),
            model.targets(graph),
            model.config,
            weight=torch.exp2(-age.double() / share),
            passes=ROUNDS * share,
        )
        learner.one_pass(examples, model.config.lr / 2, on_step)
    return model.freeze()
