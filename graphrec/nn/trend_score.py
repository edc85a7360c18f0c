import math

import torch
from torch import Tensor
from torch.nn import Linear
from torch.nn.functional import softplus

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
        # Halving the weights in place of the counts saves a pass; the floor spares exp underflow.
        counts = softplus((log_count - math.log(PRIOR)).clamp_(min=-30))
        bias = self.hidden.bias
        hidden = torch.addmm(bias[:, None], self.hidden.weight / 2, counts.flatten(1)).relu_()
        linear, bent = self.gate(query).tensor_split([self.num_rates], dim=1)
        out = _weigh(linear / 2, counts) + _weigh(bent, hidden.unflatten(1, counts.shape[1:]))
        return out - (bent @ bias.relu())[:, None]

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.in_channels}, num_rates={self.num_rates})"


def _weigh(weight: Tensor, features: Tensor) -> Tensor:
    if features.size(1) == 1:
        return weight @ features[:, 0]
    return (weight.t()[:, :, None] * features).sum(0)
