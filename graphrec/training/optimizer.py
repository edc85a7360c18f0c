"""Adam, with a step whose cost does not grow with the numbers of users and items."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor

from graphrec.data.rows import set_sparse
from graphrec.models import Model

State = dict[str, dict[str, Tensor]]

SPARSE_FROM = 32_768  # Rows of a table from which updating all of them is the slower.
BETA, EPSILON = 0.999, 1e-8  # Adam's own.
BLOCK = 8192  # Rows that catch up at once, to stay in cache.


class RowAdam:
    """Moves the rows that a batch read as far as Adam would over that step and the idle ones.

    Momentum only spreads a step over the next few, so a row takes all of it at once. What Adam
    does to an idle row, fading its second moment and decaying it, is done when it is next updated.
    """

    def __init__(self, table: Tensor, lr: float, weight_decay: float) -> None:
        self.table, self.lr, self.weight_decay = table, lr, weight_decay
        self.state = {
            "step": torch.zeros((), dtype=torch.long),
            "square": torch.zeros_like(table, requires_grad=False),
            "updated": torch.zeros(len(table), dtype=torch.long),
        }

    def step(self, gradient: Tensor) -> None:
        rows, place = gradient._indices()[0].unique(return_inverse=True)
        values = gradient._values()
        self.state["step"] += 1
        self._update(
            rows, values.new_zeros(len(rows), *values.shape[1:]).index_add_(0, place, values)
        )

    def catch_up(self) -> None:
        if self.state["step"]:
            for rows in torch.arange(len(self.table)).split(BLOCK):
                self._update(rows, None)

    def _update(self, rows: Tensor, gradient: Tensor | None) -> None:
        step, squares, updated = (self.state[key] for key in ("step", "square", "updated"))
        weight, square = self.table.data.index_select(0, rows), squares.index_select(0, rows)
        idle = (step - updated.index_select(0, rows)).to(weight.dtype)
        idle = idle.view(-1, *[1] * (weight.dim() - 1))
        faded, correction = BETA**idle, 1 - BETA ** int(step)
        square.mul_(faded)
        if self.weight_decay:
            square.addcmul_(weight * ((1 - faded) * self.weight_decay**2), weight)
            scale = (square / correction).sqrt_().add_(EPSILON)
            weight /= torch.addcdiv(idle.new_ones(()), idle * self.lr * self.weight_decay, scale)
        if gradient is not None:
            square.addcmul_(gradient, gradient, value=1 - BETA)
            weight.addcdiv_(gradient, (square / correction).sqrt_().add_(EPSILON), value=-self.lr)
        self.table.data.index_copy_(0, rows, weight)
        squares.index_copy_(0, rows, square)
        updated.index_fill_(0, rows, step)


class Optimizer:
    """Fused Adam with L2 on all weights but biases.

    Args:
        sparse: Give large tables to :class:`RowAdam`. It suits one process on CPU: a GPU updates
            a whole table in less time than it takes to find the rows.
    """

    def __init__(self, model: Model, sparse: bool) -> None:
        config, named = model.config, dict(model.named_parameters())
        decay = {name: 0.0 if "bias" in name else config.weight_decay for name in named}
        groups: list[dict[str, Any]] = [
            {"params": [weight for name, weight in named.items() if "bias" not in name]},
            {"params": [w for name, w in named.items() if "bias" in name], "weight_decay": 0.0},
        ]
        self.adam = torch.optim.Adam(
            groups,
            lr=config.lr,
            weight_decay=config.weight_decay,
            fused=True,
            capturable=next(model.parameters()).is_cuda,
        )
        self.large = {
            name: RowAdam(weight, config.lr, decay[name])
            for name, weight in named.items()
            if sparse and weight.dim() in (1, 2) and len(weight) >= SPARSE_FROM
        }

    @contextmanager
    def epoch(self) -> Iterator[None]:
        for rows in self.large.values():
            set_sparse(rows.table, True)
        try:
            yield
        finally:
            for rows in self.large.values():
                set_sparse(rows.table, False)

    def step(self, loss: Tensor) -> None:
        """One update. A table that the model also reads whole has a dense gradient, for Adam."""
        loss.backward()
        for rows in self.large.values():
            if rows.table.grad is not None and rows.table.grad.is_sparse:
                rows.step(rows.table.grad)
                rows.table.grad = None
        self.adam.step()
        self.adam.zero_grad()

    def catch_up(self) -> None:
        """Brings idle rows up to date, for whatever reads whole tables next."""
        for rows in self.large.values():
            rows.catch_up()

    def state(self) -> State:
        moments = {f"adam {n}": state for n, state in self.adam.state_dict()["state"].items()}
        return moments | {f"rows {name}": rows.state for name, rows in self.large.items()}

    def restore(self, state: State) -> None:
        moments = {int(key[5:]): value for key, value in state.items() if key.startswith("adam ")}
        self.adam.load_state_dict(self.adam.state_dict() | {"state": moments})
        for name, rows in self.large.items():
            rows.state = state.get(f"rows {name}", rows.state)
