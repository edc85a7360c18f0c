"""RelationalHistoryConv inside a HeteroConv, predicting each user's last item."""

import torch
from torch_geometric.nn import HeteroConv, SAGEConv

from graphrec.data import Events, Split
from graphrec.datasets import Demo
from graphrec.nn import RelationalHistoryConv, log_gap

torch.manual_seed(0)
split = Split.of(Demo()[0])
graph, events = split.train_graph, Events.of(split.train_graph)
HAD, ALSO_BUY = ("item", "had_by", "user"), ("item", "also_buy", "item")


def inputs(events, targets):
    """Edges from the history of each target event to its user, and their ages."""
    queries = events.queries(targets, length=10)
    row = queries.mask.nonzero()[:, 0]
    edges = torch.stack([queries.history[queries.mask], queries.user[row]])
    return {HAD: edges, ALSO_BUY: graph[ALSO_BUY].edge_index}, {
        HAD: log_gap(queries.gap[queries.mask])
    }


class LinkPredictor(torch.nn.Module):
    def __init__(self, channels=32, relations=2):
        super().__init__()
        self.user = torch.nn.Embedding(graph["user"].num_nodes, channels)
        self.item = torch.nn.Embedding(graph["item"].num_nodes, channels)
        self.conv = HeteroConv(
            {
                HAD: RelationalHistoryConv(channels, relations),
                ALSO_BUY: SAGEConv(channels, channels),
            }
        )
        self.mix = torch.nn.Linear(relations * channels, channels)

    def forward(self, edge_index_dict, gap_dict):
        x = {"user": self.user.weight, "item": self.item.weight}
        out = self.conv(x, edge_index_dict, gap_dict=gap_dict)
        return self.mix(out["user"].flatten(1)) @ out["item"].t()  # [users, items]


model = LinkPredictor()
optimizer = torch.optim.Adam(model.parameters(), lr=0.02)
users = events.ptr.diff().nonzero()[:, 0]
for _ in range(120):
    targets = events.ptr[users] + (torch.rand(len(users)) * events.ptr.diff()[users]).long()
    scores = model(*inputs(events, targets))[users]
    optimizer.zero_grad()
    torch.nn.functional.cross_entropy(scores, events.item[targets]).backward()
    optimizer.step()

test = split.test.index
top = model(*inputs(split.events, test))[split.events.user[test]].topk(10).indices
hit_rate = (top == split.events.item[test, None]).any(1).float().mean().item()
print(f"HR@10 {hit_rate:.2f}")
