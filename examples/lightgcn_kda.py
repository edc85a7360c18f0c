"""LightGCN's output as KDA's base embeddings, as section 7.1 of KDA's paper proposes."""

import torch
from torch_geometric.nn import LightGCN
from torch_geometric.utils import to_undirected

import graphrec
from graphrec.data import INTERACTS
from graphrec.models import KDA


class LightGCNKDA(KDA):
    def initialize(self, graph):
        """``graph`` holds training events only, so LightGCN cannot see held-out ones."""
        super().initialize(graph)
        user, item = graph[INTERACTS].edge_index
        liked = torch.stack([user, item + self.num_users])
        edge_index = to_undirected(liked)
        gcn = LightGCN(self.num_users + self.num_items, self.config.dim, num_layers=2)
        optimizer = torch.optim.Adam(gcn.parameters(), lr=0.02)
        for _ in range(30):
            drawn = torch.stack([user, torch.randint_like(item, self.num_items) + self.num_users])
            positive, negative = gcn(edge_index, torch.cat([liked, drawn], dim=1)).chunk(2)
            optimizer.zero_grad()
            gcn.recommendation_loss(positive, negative, lambda_reg=0).backward()
            optimizer.step()
        users, items = (
            gcn.get_embedding(edge_index).detach().split([self.num_users, self.num_items])
        )
        self.user.data.copy_(users * 0.1)  # KDA's LayerNorm expects small embeddings.
        self.item.data.copy_(items * 0.1)


recommender = graphrec.fit("demo", LightGCNKDA, recipe="paper", ties="together", epochs=5)
hit_rate = recommender.metrics["test"]["full"]["hr@10"]
print(f"HR@10 {hit_rate:.2f}")
