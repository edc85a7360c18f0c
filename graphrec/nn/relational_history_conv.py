import torch
from torch import Tensor
from torch_geometric.nn import MessagePassing
from torch_geometric.typing import OptTensor, PairTensor
from torch_geometric.utils import softmax

from graphrec.nn.fourier_decay import FourierDecay
from graphrec.nn.kge import DistMult, TransE
from graphrec.nn.weibull_decay import WeibullDecay


class RelationalHistoryConv(MessagePassing):
    r"""KDA's aggregation of a history for each target and relation (Wang et al., TOIS 2021,
    Eq. 3 and 15).

    .. math::
        \mathbf{s}_{i,\tau} = \sum_{j \in \mathcal{N}(i)}
        \mathrm{softmax}_j \big(\mathrm{Rel}_{\mathbf{x}_\tau + \mathbf{z}_{i,\tau}}(j, i)\big)
        \, f_\tau(t_{ji}) \, \mathbf{q}_j

    An edge runs from a history event :math:`j` to a target :math:`i`. :meth:`dense` computes
    the same with batched products, for padded histories that many targets share.

    Args:
        channels: Size of the item vectors.
        num_relations: Number of relation types :math:`M`.
        score: The score function :math:`\mathrm{Rel}`. By default, :class:`DistMult`.
        num_points: Points of the :class:`FourierDecay` :math:`f`.
        decay: Another decay in its place, for each relation or one for all.

    Shapes:
        - input: ``x`` ``[N, channels]``, or ``([N_s, channels], [N_t, channels])`` if bipartite;
          ``edge_index`` ``[2, E]``; optionally log-scaled ``gap`` ``[E]`` and the targets'
          relation ``value`` ``[N_t, num_relations, channels]``
        - output: ``[N_t, num_relations, channels]``; with ``return_attention_weights``, also
          ``(edge_index, weight)`` with ``weight`` ``[E, num_relations]``
    """

    def __init__(
        self,
        channels: int,
        num_relations: int,
        score: DistMult | TransE | None = None,
        num_points: int = 64,
        decay: FourierDecay | WeibullDecay | None = None,
    ) -> None:
        super().__init__(aggr="sum", node_dim=0)
        self.channels, self.num_relations = channels, num_relations
        self.score = score or DistMult()
        self.relation = torch.nn.Parameter(torch.empty(num_relations, channels))
        self.decay = decay or FourierDecay(num_relations, num_points)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        super().reset_parameters()
        torch.nn.init.normal_(self.relation, std=0.01)
        self.decay.reset_parameters()

    def forward(
        self,
        x: Tensor | PairTensor,
        edge_index: Tensor,
        gap: OptTensor = None,
        value: OptTensor = None,
        ptr: OptTensor = None,
        return_attention_weights: bool = False,
    ) -> Tensor | tuple[Tensor, tuple[Tensor, Tensor]]:
        """Runs the layer. Without ``gap`` nothing decays.

        For edges sorted by target, ``ptr`` ``[N_t + 1]`` selects segment reductions in place of
        scatter, for both the softmax and the sum.
        """
        source, target = (x, x) if isinstance(x, Tensor) else x
        j, i = edge_index[0], edge_index[1]
        relation = self.relation if value is None else self.relation + value
        keys = self.score.key(relation, target[:, None])  # [N_t, M, channels]
        logits = self.score.match(source.index_select(0, j)[:, None], keys.index_select(0, i))
        weight = softmax(logits.squeeze(1), i, ptr, target.size(0))  # [E, M]
        if gap is not None:
            weight = weight * self.decay(gap)
        # propagate_type: (x: PairTensor, weight: Tensor, segments: OptTensor)
        out = self.propagate(edge_index, x=(source, target), weight=weight, segments=ptr)
        return (out, (edge_index, weight)) if return_attention_weights else out

    def message(self, x_j: Tensor, weight: Tensor) -> Tensor:
        return weight[:, :, None] * x_j[:, None, :]

    def aggregate(
        self, inputs: Tensor, index: Tensor, dim_size: int, segments: OptTensor
    ) -> Tensor:
        # PyG's aggregators scatter whenever they get an index, even beside a ptr.
        if segments is None:
            return self.aggr_module(inputs, index, dim_size=dim_size, dim=0)
        return self.aggr_module(inputs, ptr=segments, dim_size=dim_size, dim=0)

    def dense(
        self, history: Tensor, target: Tensor, mask: Tensor, gap: OptTensor, value: OptTensor = None
    ) -> Tensor:
        """The layer's output ``[B, C, M, channels]``. The arguments are :meth:`dense_weights`'s."""
        return self.dense_sum(self.dense_weights(history, target, mask, gap, value), history)

    def dense_weights(
        self, history: Tensor, target: Tensor, mask: Tensor, gap: OptTensor, value: OptTensor = None
    ) -> Tensor:
        """Intensity times decay ``[B, L, M, C]``, with the targets innermost for speed.

        Args:
            history: ``[B, L, channels]``
            target: ``[B, C, channels]``, or ``[C, channels]`` shared by all histories.
            mask: ``[B, L]``, true for real events.
            gap: ``[B, L]``, or ``[N]`` for just the real events. Without it nothing decays.
            value: ``[B, M, C, channels]`` or ``[M, C, channels]``
        """
        return self.dense_match(history, self.dense_keys(target, value), mask, gap)

    def dense_keys(self, target: Tensor, value: OptTensor = None) -> Tensor:
        """``[*, M, C, channels]``: the work on the targets, which can be done once for each."""
        relation = self.relation[:, None]
        if value is not None:  # In two steps, since a gradient sums slowly over two dimensions.
            relation = relation.expand(value.shape[-3:]) + value
        return self.score.key(relation, target.unsqueeze(-3))

    def dense_match(self, history: Tensor, keys: Tensor, mask: Tensor, gap: OptTensor) -> Tensor:
        """:meth:`dense_weights`, from :meth:`dense_keys`."""
        logits = self.score.match(history, keys.flatten(-3, -2))
        padding = ~mask[:, :, None]
        intensity = logits.masked_fill_(padding, torch.finfo(logits.dtype).min).softmax(dim=1)
        return intensity.unflatten(2, (self.num_relations, -1)) * self.dense_decay(mask, gap)

    def dense_decay(self, mask: Tensor, gap: OptTensor) -> Tensor:
        """``[B, L, M or 1, 1]``, with zeros for the padding."""
        real = mask[:, :, None]
        if gap is None or gap.dim() == 2:
            return (real if gap is None else self.decay(gap * mask) * real)[..., None]
        decay, place = self.decay(gap), mask.flatten().nonzero().squeeze(1)
        padded = decay.new_zeros(mask.numel(), decay.size(1)).index_add_(0, place, decay)
        return padded.view(*mask.shape, -1, 1)

    @staticmethod
    def dense_sum(weight: Tensor, history: Tensor) -> Tensor:
        """The ``history`` summed by ``weight`` ``[B, L, M, C]``, as ``[B, C, M, channels]``."""
        return (weight.mT.flatten(2).mT @ history).unflatten(1, (-1, weight.size(2)))

    def __repr__(self) -> str:
        name = type(self).__name__
        return f"{name}({self.channels}, num_relations={self.num_relations}, score={self.score})"
