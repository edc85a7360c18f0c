"""Adam, with a step whose cost does not grow with the numbers of users and items."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from graphrec.models import Model
from graphrec.nn import EmbeddingTable
from graphrec.training.processes import Processes

State = dict[str, dict[str, Tensor]]


def tables_by_rows(model: Model, processes: Processes) -> list[str]:
    """The names of the tables to update by rows. Only one process on CPU has any: a GPU updates
    a whole table in less time than it takes to find the rows, and DDP exchanges whole tables."""
    if processes.device.type != "cpu" or processes.size > 1:
        return []
    return [
        name
        for name, weight in model.named_parameters()
        if isinstance(weight, EmbeddingTable)
        and weight.dim() <= 2
        and 0 < model.config.row_updates_from <= len(weight)
    ]


def update_whole(model: Model) -> None:
    """Gives the model's tables back their ordinary gradients."""
    for weight in model.parameters():
        if isinstance(weight, EmbeddingTable):
            weight.update_whole()


class Optimizer:
    """Fused Adam with L2 on all weights but biases.

    Args:
        by_rows: The names of tables that are updated by rows, until :func:`update_whole`.
    """

    def __init__(self, model: Model, lr: float, by_rows: Sequence[str] = ()) -> None:
        config = model.config
        named: dict[str, Any] = dict(model.named_parameters())
        groups: list[dict[str, Any]] = [
            {"params": [weight for name, weight in named.items() if "bias" not in name]},
            {"params": [w for name, w in named.items() if "bias" in name], "weight_decay": 0.0},
        ]
        self.adam = torch.optim.Adam(
            groups,
            lr=lr,
            weight_decay=config.weight_decay,
            fused=True,
            capturable=next(model.parameters()).is_cuda,
        )
        self.rows = {
            name: named[name].update_by_rows(lr, 0.0 if "bias" in name else config.weight_decay)
            for name in by_rows
        }

    def step(self, loss: Tensor) -> None:
        """One update. A table that the model also reads whole has a dense gradient, for Adam."""
        loss.backward()
        for rows in self.rows.values():
            if rows.table.grad is not None and rows.table.grad.is_sparse:
                rows.step(rows.table.grad)
                rows.table.grad = None
        self.adam.step()
        self.adam.zero_grad()

    def decay_idle(self) -> None:
        """Brings idle rows up to date, for whatever reads whole tables next."""
        for rows in self.rows.values():
            rows.decay_idle()

    def state(self) -> State:
        moments = {f"adam {n}": state for n, state in self.adam.state_dict()["state"].items()}
        return moments | {f"rows {name}": rows.state for name, rows in self.rows.items()}

    def restore(self, state: State) -> None:
        moments = {int(key[5:]): value for key, value in state.items() if key.startswith("adam ")}
        self.adam.load_state_dict(self.adam.state_dict() | {"state": moments})
        for name, rows in self.rows.items():
            rows.state = state.get(f"rows {name}", rows.state)
