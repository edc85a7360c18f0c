"""Training on from a model's weights, so that it knows the newest events."""

import numpy as np
import torch
from torch_geometric.data import HeteroData

from graphrec.data import Events
from graphrec.loader import Examples
from graphrec.models import Model
from graphrec.models.growing import grown
from graphrec.training.devices import seeded
from graphrec.training.loop import Learner, OnStep
from graphrec.training.processes import Processes

ROUNDS = 6  # Examples that are drawn for each new one, where baskets hold one item.
PASSES = (0.06, 3.0)  # The shortest and the longest catch-up, in passes over the log.
USUAL = 0.6  # The passes from which a catch-up takes half of the learning rate.
HALF_LIFE = 0.1  # The share of the log over which an example's weight halves, at the least.


def catch_up(
    model: Model,
    graph: HeteroData,
    new_events: int,
    exclude_seen: bool,
    processes: Processes,
    on_step: OnStep = lambda *_: None,
) -> Model:
    """A model of all of ``graph`` that starts from the weights of ``model``, which stays as it is.

    Recent examples are drawn most. Drawing only the new ones, or taking long steps for a day's
    events, makes the weights follow noise.

    Args:
        new_events: How many of the graph's events ``model`` has not been trained on.
    """
    with seeded(model.config.seed):
        model = grown(model, graph, to_train=True)
    learner, events, config = (
        Learner(model, exclude_seen, processes),
        Events.of(graph),
        model.config,
    )
    if learner.weights and config.epochs and new_events:
        targets = events.targets()
        basket = len(targets) / len(targets.start.unique_consecutive())
        rounds = ROUNDS * basket**0.5  # A large basket can be asked in many ways.
        passes = float(np.clip(rounds * new_events / len(events), *PASSES))
        age = events.time.argsort(descending=True, stable=True).argsort().double() / len(events)
        weight = torch.exp2(-age / (HALF_LIFE * max(passes / USUAL, 1)))
        examples = Examples(
            events.to(processes.device), model.targets(graph), config, weight, passes
        )
        learner.seed += len(events)  # Each day's update draws other examples.
        learner.one_pass(examples, config.lr / 2 * min(passes / USUAL, 1) ** 0.5, on_step)
    return model.freeze()
