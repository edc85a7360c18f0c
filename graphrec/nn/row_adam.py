"""Adam for the rows of a table that a batch read."""

import torch
from torch import Tensor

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

    def decay_idle(self) -> None:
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
        # Unlike a write to `data`, this counts as a change, so caches of the table see it.
        self.table.detach().index_copy_(0, rows, weight)
        squares.index_copy_(0, rows, square)
        updated.index_fill_(0, rows, step)
