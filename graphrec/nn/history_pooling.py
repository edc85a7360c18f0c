import torch
from torch import Tensor
from torch.nn import Linear


class HistoryPooling(torch.nn.Module):
    r"""TRAIL's query: attention pooling of each history's events, with several heads.

    .. math::
        \mathbf{p}_h = \sum_j \mathrm{softmax}_j(\mathbf{a}_h^\top \mathbf{x}_j) \mathbf{x}_j,
        \qquad \mathbf{q} = \mathrm{LayerNorm}\big(\mathrm{mean}_h \, \mathbf{p}_h +
        \mathrm{MLP}(\Vert_h \, \mathbf{p}_h)\big)

    Args:
        channels: Size of an event's vector, and of the output.
        heads: Number of pooling heads.

    Shapes:
        - input: ``x`` ``[N, channels]``, the events in the order of the ``N`` true entries of
          ``mask`` ``[B, L]``, as ``to_dense_batch`` lays them out; or padded, ``[B, L, channels]``
        - output: ``[B, channels]``; with ``return_attention_weights``, also ``[B, heads, L]``
    """

    def __init__(self, channels: int, heads: int = 4) -> None:
        super().__init__()
        self.channels, self.heads = channels, heads
        self.attention = Linear(channels, heads, bias=False)
        self.hidden = Linear(heads * channels, 2 * channels)
        self.out = Linear(2 * channels, channels)
        self.norm = torch.nn.LayerNorm(channels)

    def reset_parameters(self) -> None:
        for module in (self.attention, self.hidden, self.out, self.norm):
            module.reset_parameters()

    def forward(
        self, x: Tensor, mask: Tensor, return_attention_weights: bool = False
    ) -> Tensor | tuple[Tensor, Tensor]:
        if x.dim() == 3:
            padded = x * mask[:, :, None]
        else:
            place = mask.flatten().nonzero().squeeze(1)
            padded = x.new_zeros(mask.numel(), self.channels).index_add_(0, place, x)
        padded, padding = padded.view(*mask.shape, -1), ~mask[:, None]
        logits = self.attention(padded).mT
        weights = logits.masked_fill(padding, torch.finfo(logits.dtype).min).softmax(2)
        pooled = weights @ padded
        out = self.norm(pooled.mean(1) + self.out(self.hidden(pooled.flatten(1)).relu()))
        return (out, weights.masked_fill(padding, 0)) if return_attention_weights else out

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.channels}, heads={self.heads})"
