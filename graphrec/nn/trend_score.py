import math

import torch
from torch import Tensor
from torch.nn import Linear

PRIOR = 0.05  # The count that an item has before its first event.


class TrendScore(torch.nn.Module):
    r"""TRAIL's trend: a query's response to an item's decayed counts of earlier events.

    .. math::
        \mathbf{u}_i = \tfrac{1}{2} \log(1 + \mathbf{c}_i / 0.05), \qquad
        \mathrm{out}_i = \mathrm{Linear}(\mathbf{q})^\top \big[\mathbf{u}_i,\
        \mathrm{ReLU}(\mathbf{W} \mathbf{u}_i + \mathbf{b}) - \mathrm{ReLU}(\mathbf{b})\big]

    An item with no events scores 0. The hidden units can tell a rise from a fall.

    Args:
        in_channels: Size of the query.
        num_rates: Number of decayed counts :math:`H` of an item.
        hidden_channels: Number of hidden units.

    Shapes:
        - input: ``query`` ``[B, in_channels]``; log counts ``[H, B, C]``, or ``[H, 1, C]`` if
          all queries ask at one time
        - output: ``[B, C]``
    """

    def __init__(self, in_channels: int, num_rates: int, hidden_channels: int = 8) -> None:
        super().__init__()
        self.in_channels, self.num_rates = in_channels, num_rates
        self.hidden = Linear(num_rates, hidden_channels)
        self.gate = Linear(in_channels, num_rates + hidden_channels)
        self.reset_parameters()

    @torch.no_grad()
    def reset_parameters(self) -> None:
        self.hidden.reset_parameters()
        # Each unit's kink starts near a count of one, not at the edge of the inputs.
        self.hidden.bias.sub_(self.hidden.weight.sum(1) * math.log1p(1 / PRIOR) / 2)
        self.gate.weight.zero_()
        self.gate.bias.zero_()[: self.num_rates] = 0.2

    def forward(self, query: Tensor, log_count: Tensor) -> Tensor:
        if log_count.size(1) == 1:
            weight, features = self.factors(query, log_count[:, 0])
            return weight @ features.t()
        counts, hidden = self._features(log_count)
        linear, bent = self.gate(query).t()[:, :, None].tensor_split([self.num_rates])
        out = (linear / 2 * counts).sum(0) + (bent * hidden).sum(0)
        return out - (self.hidden.bias.relu() @ bent[:, :, 0])[:, None]

    def factors(self, query: Tensor, log_count: Tensor) -> tuple[Tensor, Tensor]:
        """For log counts ``[H, C]`` at one time: ``[B, F]`` and ``[C, F]``, whose rows' products
        are the output."""
        counts, hidden = self._features(log_count)
        features = torch.cat([counts / 2, hidden - self.hidden.bias.relu()[:, None]])
        return self.gate(query), features.t()

    def _features(self, log_count: Tensor) -> tuple[Tensor, Tensor]:
        # Halving the weights in place of the counts saves a pass; the floor spares exp underflow.
        counts = log_count.clamp(min=-30).exp_().mul(1 / PRIOR).add_(1).log_()
        hidden = torch.addmm(self.hidden.bias[:, None], self.hidden.weight / 2, counts.flatten(1))
        return counts, hidden.relu_().unflatten(1, counts.shape[1:])

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.in_channels}, num_rates={self.num_rates})"
