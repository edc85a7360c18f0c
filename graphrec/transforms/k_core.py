import torch
from torch_geometric.data import HeteroData
from torch_geometric.transforms import BaseTransform

from graphrec.data.schema import INTERACTS, edges_of


class KCore(BaseTransform):
    """Drops users and items with too few events, again and again until none is left to drop.

    Users and attribute values left with no edge go too, and the events that stay keep their
    columns. The nodes are renumbered, and each node type's ``n_id`` gives their old numbers.

    Args:
        min_user_events: Fewest events that a user needs.
        min_item_events: Fewest events that an item needs.
    """

    def __init__(self, min_user_events: int = 5, min_item_events: int = 5) -> None:
        self.min_user_events, self.min_item_events = min_user_events, min_item_events

    def forward(self, data: HeteroData) -> HeteroData:
        user, item = edges_of(data, INTERACTS)
        while True:
            users = user.bincount(minlength=data["user"].num_nodes) >= max(self.min_user_events, 1)
            items = item.bincount(minlength=data["item"].num_nodes) >= self.min_item_events
            keep = users[user] & items[item]
            if keep.all():
                break
            user, item = user[keep], item[keep]
        if users.all() and items.all():
            return data

        masks = {"user": users, "item": items}
        for (owner, _, kind), store in data.edge_items():
            if owner in ("user", "item") and kind not in ("user", "item"):
                node, value = store.edge_index
                unused = items.new_zeros(data[kind].num_nodes)
                masks.setdefault(kind, unused)[value[masks[owner][node]]] = True
        for node_type, mask in masks.items():
            if "n_id" not in data[node_type]:
                data[node_type].n_id = torch.arange(len(mask))
        del data.negatives  # They name items and events by their old numbers.
        return data.subgraph(masks)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.min_user_events}, {self.min_item_events})"
