"""The encoders that several baselines share. Histories run backwards, with padding at the end."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import GRUCell, LayerNorm, Linear

from graphrec.data import Queries
from graphrec.models.base import dropout

MIN_QUERIES = 256  # Below this, a second pass costs more than the padding.
PASS_COST = 0.1  # Of one more pass, as a share of the padded batch's.


def in_two_lengths(encode: Callable[[Queries], Tensor], queries: Queries) -> Tensor:
    """``encode(queries)``. On CPU, short histories go apart where that spares enough padding."""
    count, length = queries.mask.shape
    if count < MIN_QUERIES or not queries.mask.is_cpu:
        return encode(queries)
    lengths, order = queries.mask.sum(1).sort(stable=True)
    spared, last = ((length - lengths) * torch.arange(1, count + 1))[:-1].max(0)
    if spared < PASS_COST * count * length:
        return encode(queries)
    short, long = queries[order[: last + 1]].latest(int(lengths[last])), queries[order[last + 1 :]]
    return torch.cat([encode(short), encode(long)]).index_select(0, order.argsort())


class HistoryGRU(torch.nn.Module):
    """A GRU that reads each history from its oldest event to its latest.

    It steps a cell, because ``torch.nn.GRU`` skips padding only with lengths on the host.

    Shapes:
        - input: events ``[B, L, in_channels]``, mask ``[B, L]``
        - output: the state after each event ``[B, L, out_channels]``, zero at padding
    """

    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__()
        self.cell = GRUCell(in_channels, out_channels)

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        state, states = x.new_zeros(len(x), self.cell.hidden_size), []
        real = mask[:, :, None].to(x.dtype)
        for event, keep in zip(x.unbind(1)[::-1], real.unbind(1)[::-1], strict=True):
            state = self.cell(event, state) * keep  # Padding is read first, and leaves zeros.
            states.append(state)
        return torch.stack(states[::-1], dim=1)


class AttentionBlock(torch.nn.Module):
    r"""Causal self-attention, then a feed-forward network (Kang and McAuley, ICDM 2018).

    Each of the two is applied as :math:`x + \mathrm{Dropout}(g(\mathrm{LayerNorm}(x)))`.

    Args:
        latest_only: Compute only the latest event's output, which is all that a last block needs.

    Shapes:
        - input: events ``[B, L, channels]``, mask ``[B, L]``, and what else :meth:`attend` takes
        - output: ``[B, Q, channels]``, where ``Q`` is 1 with ``latest_only``, and otherwise ``L``
    """

    def __init__(self, channels: int, heads: int, rate: float, latest_only: bool) -> None:
        super().__init__()
        self.heads, self.rate, self.latest_only = heads, rate, latest_only
        self.attention_norm, self.forward_norm = LayerNorm(channels), LayerNorm(channels)
        self.query, self.key, self.value = (Linear(channels, channels, False) for _ in range(3))
        self.hidden, self.out = Linear(channels, channels), Linear(channels, channels)

    def forward(self, x: Tensor, mask: Tensor, *context: Tensor) -> Tensor:
        normed, count = self.attention_norm(x), 1 if self.latest_only else x.size(1)
        back = torch.arange(x.size(1), device=x.device)
        own = back[:count, None]
        # Padding sees itself, so that no softmax is over nothing.
        visible = ((back > own) & mask[:, None, None]) | (back == own)
        query = self.split(self.query(normed[:, :count])) * (x.size(2) // self.heads) ** -0.5
        key, value = self.split(self.key(normed)), self.split(self.value(normed))
        mixed = self.attend(query, key, value, visible, *context).transpose(1, 2).flatten(2)
        x = x[:, :count] + dropout(mixed, self.rate, self.training)
        change = self.out(self.hidden(self.forward_norm(x)).relu())
        return x + dropout(change, self.rate, self.training)

    def attend(
        self, query: Tensor, key: Tensor, value: Tensor, visible: Tensor, *context: Tensor
    ) -> Tensor:
        """Mixes values ``[B, H, L, c]`` for scaled queries ``[B, H, Q, c]``."""
        return self.weights(query @ key.mT, visible) @ value

    def weights(self, logits: Tensor, visible: Tensor) -> Tensor:
        """The softmax of ``[B, H, Q, L]`` over the visible events ``[B, 1, Q, L]``."""
        weights = logits.masked_fill(~visible, -torch.inf).softmax(3)
        return dropout(weights, self.rate, self.training)

    def split(self, x: Tensor) -> Tensor:
        """``[*, N, channels]`` as heads ``[*, H, N, c]``."""
        return x.unflatten(-1, (self.heads, -1)).transpose(-3, -2)
