"""Score functions for (head, relation, tail) triplets. They hold no embeddings."""

import torch
from torch import Tensor

from graphrec.nn.products import row_products


class DistMult(torch.nn.Module):
    r"""The DistMult score (Yang et al., ICLR 2015), which is KDA's Eq. 24.

    .. math:: \mathrm{Rel}_r(h, t) = \mathbf{h}^\top \mathrm{diag}(\mathbf{r}) \, \mathbf{t}

    Shapes:
        - input: head, relation and tail ``[*, channels]``, broadcast together
        - output: ``[*]``
    """

    def forward(self, head: Tensor, relation: Tensor, tail: Tensor) -> Tensor:
        return (head * relation * tail).sum(-1)

    def key(self, relation: Tensor, tail: Tensor) -> Tensor:
        """The part of the score that needs no head."""
        return relation * tail

    def match(self, head: Tensor, key: Tensor) -> Tensor:
        """Heads ``[*, L, channels]`` against keys ``[*, C, channels]``, as ``[*, L, C]``."""
        return row_products(head, key)


class TransE(torch.nn.Module):
    r"""The TransE score (Bordes et al., NeurIPS 2013).

    .. math:: \mathrm{Rel}_r(h, t) = -\lVert \mathbf{h} + \mathbf{r} - \mathbf{t} \rVert_2

    Args:
        squared: Use the squared distance, as HierTrans does.

    Shapes:
        - input: head, relation and tail ``[*, channels]``, broadcast together
        - output: ``[*]``
    """

    def __init__(self, squared: bool = False) -> None:
        super().__init__()
        self.squared = squared

    def forward(self, head: Tensor, relation: Tensor, tail: Tensor) -> Tensor:
        return self._score((head + relation - tail).square().sum(-1))

    def key(self, relation: Tensor, tail: Tensor) -> Tensor:
        """The part of the score that needs no head."""
        return tail - relation

    def match(self, head: Tensor, key: Tensor) -> Tensor:
        """Heads ``[*, L, channels]`` against keys ``[*, C, channels]``, as ``[*, L, C]``."""
        norms = head.square().sum(-1)[..., :, None] + key.square().sum(-1)[..., None, :]
        return self._score(norms - 2 * row_products(head, key))

    def _score(self, squared_distance: Tensor) -> Tensor:
        # The floor keeps the root's gradient finite where the two points meet.
        return -squared_distance if self.squared else -squared_distance.clamp(min=1e-12).sqrt()

    def extra_repr(self) -> str:
        return "squared=True" if self.squared else ""
