from torch import Tensor
from torch_geometric.nn import MessagePassing

from graphrec.nn.embedding_table import lookup


class TableConv(MessagePassing):
    r"""Sends the rows of an embedding table along edges, such as categories to their items.

    .. math:: \mathbf{out}_i = \bigoplus_{j \in \mathcal{N}(i)} \mathbf{table}_j

    Rows are read with :func:`lookup`, so a large table is still updated by rows.

    Args:
        aggr: Any of PyG's aggregations.

    Shapes:
        - input: ``table`` ``[N_s, channels]``; ``edge_index`` ``[2, E]``; ``num_targets`` ``N_t``
        - output: ``[N_t, channels]``
    """

    def __init__(self, aggr: str = "mean") -> None:
        super().__init__(aggr=aggr, node_dim=0)

    def forward(self, table: Tensor, edge_index: Tensor, num_targets: int) -> Tensor:
        # propagate_type: (table: Tensor)
        return self.propagate(edge_index, table=table, size=(table.size(0), num_targets))

    def message(self, table: Tensor, edge_index_j: Tensor) -> Tensor:
        return lookup(table, edge_index_j)
