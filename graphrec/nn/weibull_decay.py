import math

import torch
from torch import Tensor


class WeibullDecay(torch.nn.Module):
    r"""A decay of fixed form for each relation, as in KDA-fit (Wang et al., TOIS 2021, Fig. 6).

    .. math:: f_\tau(t) \propto (t / \lambda_\tau)^{k_\tau - 1} e^{-(t / \lambda_\tau)^{k_\tau}}

    The shape :math:`k` stays above 1, and the density is scaled to a peak of 1.

    Args:
        num_relations: Number of relation types.

    Shapes:
        - input: log-scaled gaps ``[*]`` (see :func:`log_gap`)
        - output: decay in [0, 1] ``[*, num_relations]``
    """

    def __init__(self, num_relations: int = 1) -> None:
        super().__init__()
        self.num_relations = num_relations
        self.log_mode = torch.nn.Parameter(torch.empty(num_relations))
        self.log_shape = torch.nn.Parameter(torch.empty(num_relations))  # Of k - 1.
        self.reset_parameters()

    def reset_parameters(self) -> None:
        torch.nn.init.constant_(self.log_mode, math.log(10))
        torch.nn.init.zeros_(self.log_shape)

    @torch.no_grad()
    def initialize(self, histogram: Tensor) -> None:
        """Matches the mean and spread of gap counts ``[num_relations, slots]``."""
        share = histogram.to(self.log_mode) / histogram.sum(1, keepdim=True).to(self.log_mode)
        slot = torch.arange(share.size(1)).to(share) + 0.5
        mean = share @ slot
        spread = (share @ slot.square() - mean.square()).clamp(min=1).sqrt()
        shape = ((spread / mean) ** -1.086).clamp(min=1.1)  # Justus's estimate.
        mode = mean / (1 + 1 / shape).lgamma().exp() * (1 - 1 / shape) ** (1 / shape)
        self.log_mode.copy_(torch.where(mean.isnan(), self.log_mode, mode.log()))
        self.log_shape.copy_(torch.where(mean.isnan(), self.log_shape, (shape - 1).log()))

    def forward(self, gap: Tensor) -> Tensor:
        shape = 1 + self.log_shape.exp()
        power = (shape * (gap.clamp(min=0.5).log()[..., None] - self.log_mode)).clamp(max=20)
        return ((1 - 1 / shape) * (power - power.expm1())).exp()

    def extra_repr(self) -> str:
        return str(self.num_relations)
