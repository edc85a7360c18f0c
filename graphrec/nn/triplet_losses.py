"""Losses on triplets' scores ``[B, 2]``: in each row a true triplet's, then a false one's."""

from torch import Tensor
from torch.nn.functional import softplus


def margin_loss(scores: Tensor, margin: float) -> Tensor:
    """The mean of ``max(0, margin - true + false)`` (Bordes et al., NeurIPS 2013)."""
    true, false = scores.unbind(1)
    return (margin - true + false).relu().mean()


def logistic_loss(scores: Tensor) -> Tensor:
    """The mean of ``-log sigmoid(true - false)``, which is KDA's Eq. 25."""
    true, false = scores.unbind(1)
    return softplus(false - true).mean()
