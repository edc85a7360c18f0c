import torch
from torch import Tensor
from torch.nn import Linear

from graphrec.nn.products import large_linear, row_products


class CrossRelationAttention(torch.nn.Module):
    r"""KDA's self-attention between relations (Wang et al., TOIS 2021, Eq. 4-10).

    .. math::
        \mathbf{S}^{(k+1)} = \mathrm{LayerNorm}\big(\mathbf{S}^{(k)} + \mathrm{Dropout}(
        \mathrm{FFN}(\mathrm{Attention}(\mathbf{S}^{(k)} \mathbf{W}^Q,
        \mathbf{S}^{(k)} \mathbf{W}^K, \mathbf{S}^{(k)} \mathbf{W}^V)))\big)

    All layers share their weights.

    Args:
        channels: Size of each relation's vector.
        heads: Number of attention heads. It must divide ``channels``.
        num_layers: How many times the layer is applied, :math:`K`.
        dropout: Dropout after the feed-forward network.

    Shapes:
        - input: ``[*, num_relations, channels]``
        - output: the same; with ``return_attention_weights``, also the last layer's weights
          ``[*, heads, num_relations, num_relations]``
    """

    def __init__(
        self, channels: int, heads: int = 1, num_layers: int = 1, dropout: float = 0.0
    ) -> None:
        super().__init__()
        if channels % heads or num_layers < 1:
            raise ValueError(
                f"heads must divide channels, and num_layers be positive "
                f"(got channels={channels}, heads={heads}, num_layers={num_layers})"
            )
        self.channels, self.heads, self.num_layers = channels, heads, num_layers
        self.scale = (channels // heads) ** -0.5
        self.qkv = Linear(channels, 3 * channels, bias=False)
        self.hidden, self.out = Linear(channels, channels), Linear(channels, channels)
        self.dropout = torch.nn.Dropout(dropout)
        self.norm = torch.nn.LayerNorm(channels)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        for layer in (self.qkv, self.hidden, self.out):
            for parameter in layer.parameters():
                torch.nn.init.normal_(parameter, std=0.01)
        self.norm.reset_parameters()

    def forward(
        self, x: Tensor, return_attention_weights: bool = False
    ) -> Tensor | tuple[Tensor, Tensor]:
        for _ in range(self.num_layers):
            x, weights = self._layer(x)
        if not return_attention_weights:
            return x
        weights = weights.view(*x.shape[:-2], x.size(-2), self.heads, x.size(-2), self.heads)
        return x, weights.diagonal(dim1=-3, dim2=-1).movedim(-1, -3)

    def factored(self, weight: Tensor, basis: Tensor) -> Tensor:
        """The layer for inputs that are weighted sums of a few vectors, such as a history's.

        The first layer then projects the ``L`` vectors once, rather than each of the ``M * C``
        sums, and attends in ``L`` dimensions with the ``C`` inputs innermost. On one CPU core, KDA
        ranks 300 candidates in a third less time so, but its gradient takes longer.

        Shapes:
            - input: ``weight`` ``[B, L, M, C]`` and ``basis`` ``[B, L, channels]``
            - output: ``[B, C, M, channels]``
        """
        batch, length, relations, inputs = weight.shape
        flat = weight.flatten(2)  # [B, L, M * C]
        projected = self.qkv(basis).unflatten(-1, (3, self.heads, -1))
        query, key, value = projected.permute(2, 0, 3, 1, 4)  # [B, heads, L, channels / heads]
        # A logit is bilinear in two inputs' weights, through the logits between the basis vectors.
        between = (query @ key.mT * self.scale).flatten(1, 2)  # [B, heads * L, L]
        keys = (between @ flat).view(batch, self.heads, length, relations, inputs)
        logits = _contract(keys[:, :, :, :, None], weight[:, None, :, None], dim=2)
        attention = logits.softmax(dim=2)  # [B, heads, M keys, M queries, C]
        # [B, heads, L, M, C]: each output's weight on each basis vector's value.
        mixed = _contract(attention[:, :, None], weight[:, None, :, :, None], dim=3)

        # The hidden layer is linear, so it meets the values first: [B, heads, L, channels].
        value = value @ self.hidden.weight.t().unflatten(0, (self.heads, -1))
        mixed = mixed.view(batch, self.heads * length, -1).mT  # [B, M * C, heads * L]
        hidden = torch.baddbmm(self.hidden.bias, mixed, value.flatten(1, 2))
        x = self._feed_forward(hidden)
        x = self.norm(x + flat.mT @ basis if x.requires_grad else x.baddbmm_(flat.mT, basis))
        x = x.view(batch, relations, inputs, -1).transpose(1, 2)
        for _ in range(self.num_layers - 1):
            x = self._layer(x)[0]
        return x

    def _layer(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """Each (relation, head) is one token that sees its own head. That needs no transposes."""
        x, tokens = x.contiguous(), x.size(-2) * self.heads
        query, key, value = (
            large_linear(x, weight).view(-1, tokens, self.channels // self.heads)
            for weight in self.qkv.weight.chunk(3)
        )
        head = torch.arange(tokens, device=x.device) % self.heads
        other_head = query.new_zeros(tokens, tokens).masked_fill_(head[:, None] != head, -torch.inf)
        weights = other_head.add(row_products(query, key), alpha=self.scale).softmax(dim=2)
        rows = x.view(-1, self.channels)
        hidden = large_linear((weights @ value).view_as(rows), self.hidden.weight, self.hidden.bias)
        return self.norm(self._feed_forward(hidden).add_(rows)).view_as(x), weights

    def _feed_forward(self, hidden: Tensor) -> Tensor:
        return self.dropout(large_linear(hidden.relu_(), self.out.weight, self.out.bias))

    def __repr__(self) -> str:
        name = type(self).__name__
        return f"{name}({self.channels}, heads={self.heads}, num_layers={self.num_layers})"


def _contract(a: Tensor, b: Tensor, dim: int) -> Tensor:
    """``(a * b).sum(dim)`` without the large broadcast product in memory.

    On one CPU core, KDA ranks in a fifth less time with it.
    """
    (first_a, *rest_a), (first_b, *rest_b) = a.unbind(dim), b.unbind(dim)
    out = first_a * first_b
    for slice_a, slice_b in zip(rest_a, rest_b, strict=True):
        out.addcmul_(slice_a, slice_b)
    return out
