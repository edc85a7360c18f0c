import torch
from torch import Tensor
from torch.nn import LayerNorm, Linear

from graphrec.nn.dropout import dropout


class AttentionBlock(torch.nn.Module):
    r"""Causal self-attention, then a feed-forward network (Kang and McAuley, ICDM 2018).

    Each of the two is applied as :math:`x + \mathrm{Dropout}(g(\mathrm{LayerNorm}(x)))`.
    Column 0 is the latest event, and padding comes last.

    Args:
        channels: Size of an event's vector.
        heads: Number of attention heads. It must divide ``channels``.
        dropout: Dropout on the attention's weights, and after each of the two parts.
        latest_only: Compute only the latest event's output, which is all that a last block needs.

    Shapes:
        - input: events ``[B, L, channels]``, mask ``[B, L]``, and what else :meth:`attend` takes
        - output: ``[B, Q, channels]``, where ``Q`` is 1 with ``latest_only``, and otherwise ``L``
    """

    def __init__(
        self, channels: int, heads: int = 1, dropout: float = 0.0, latest_only: bool = False
    ) -> None:
        super().__init__()
        if channels % heads:
            raise ValueError(f"heads must divide channels (got channels={channels}, heads={heads})")
        self.heads, self.rate, self.latest_only = heads, dropout, latest_only
        self.attention_norm, self.forward_norm = LayerNorm(channels), LayerNorm(channels)
        self.query, self.key, self.value = (Linear(channels, channels, False) for _ in range(3))
        self.hidden, self.out = Linear(channels, channels), Linear(channels, channels)

    def reset_parameters(self) -> None:
        for module in self.children():
            module.reset_parameters()  # type: ignore[operator]

    def forward(self, x: Tensor, mask: Tensor, *context: Tensor) -> Tensor:
        normed, count = self.attention_norm(x), 1 if self.latest_only else x.size(1)
        back = torch.arange(x.size(1), device=x.device)  # [L], counted from the latest event.
        earlier, itself = back > back[:count, None], back == back[:count, None]  # [Q, L]
        # Padding sees itself, so that no softmax is over nothing.
        visible = (earlier & mask[:, None, None]) | itself  # [B, 1, Q, L]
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
