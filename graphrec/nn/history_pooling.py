import torch
from torch import Tensor
from torch.nn import Linear
from torch_geometric.utils import scatter, softmax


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
        - input: ``x`` ``[N, channels]``; the history of each event ``index`` ``[N]``; the number
          of histories ``dim_size``
        - output: ``[dim_size, channels]``; with ``return_attention_weights``, also ``[N, heads]``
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
        self, x: Tensor, index: Tensor, dim_size: int, return_attention_weights: bool = False
    ) -> Tensor | tuple[Tensor, Tensor]:
        weights = softmax(self.attention(x), index, num_nodes=dim_size)
        pooled = torch.stack(
            [scatter(x * head[:, None], index, dim_size=dim_size) for head in weights.unbind(1)], 1
        )
        out = self.norm(pooled.mean(1) + self.out(self.hidden(pooled.flatten(1)).relu()))
        return (out, weights) if return_attention_weights else out

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.channels}, heads={self.heads})"
