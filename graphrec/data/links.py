"""Item links in the form that TRAIL reads: for each item, its neighbours and how they are joined."""

import torch
from torch import Tensor
from torch.nn import Buffer

from graphrec.data.adjacency import Adjacency
from graphrec.data.cells import Cells
from graphrec.data.cooccurrence import nearby_pairs, strongest
from graphrec.data.events import Events
from graphrec.data.schema import Relations, join

FOLDS = 8


class Links(torch.nn.Module):
    """Edges from rows to items, each with a feature vector."""

    def __init__(self, adjacency: Adjacency, features: Tensor) -> None:
        super().__init__()
        self.adjacency = adjacency
        self.features = Buffer(features, persistent=False)

    def forward(self, source: Tensor, query: Tensor, cells: Cells) -> tuple[Tensor, Tensor]:
        """The edges from events to their queries' candidates.

        Args:
            source: ``[N]`` the row of each event.
            query: ``[N]`` the query of each event.

        Returns:
            ``edge_index`` from events to cells, and ``edge_attr``.
        """
        event, entry = self.adjacency.entries(source)
        item = self.adjacency.col.index_select(0, entry)
        hit, cell = cells.find(query.index_select(0, event), item)
        edge_index = torch.stack([event.index_select(0, hit), cell])
        return edge_index, self.features.index_select(0, entry.index_select(0, hit))


def given_links(relations: Relations) -> Links:
    """The graph's links in both directions, one edge for each pair of items.

    Features: whether each relation runs along the edge, whether each runs against it, and the
    log degrees of its two ends.
    """
    head, tail, relation = join(list(relations.links.values()))
    count, size = len(relations.links), relations.num_items
    source, target = torch.cat([head, tail]), torch.cat([tail, head])
    adjacency = Adjacency(source, target, (size, size))
    features = torch.zeros(len(adjacency.col), 2 * count + 2)
    features[adjacency.find(source, target), torch.cat([relation, relation + count])] = 1
    degree = adjacency.degree.log1p()
    degree = degree - degree[adjacency.col].mean()
    features[:, -2], features[:, -1] = degree[adjacency.row], degree[adjacency.col]
    return Links(adjacency, features)


def mined_links(events: Events, window: int, top: int) -> Links:
    """Co-occurrence links, mined once without each fold of users, and once from everyone.

    Row ``fold * num_items + item`` knows nothing of the users with ``user % FOLDS == fold``, so a
    training example never meets a link, or a count, that it helped to make. The last
    ``num_items`` rows are everyone's.

    Features: the log counts of users who had the two items in this order, and in the other, and
    the log counts of users of each item.
    """
    size = events.num_items
    user, pair = nearby_pairs(events, window)
    keys, place = torch.cat([pair, pair % size * size + pair // size]).unique(return_inverse=True)
    source, target, place = keys // size, keys % size, place.view(2, -1)
    had = Adjacency(events.user, events.item, (len(events.ptr) - 1, size))
    rows, columns, features = [], [], []
    for fold in range(FOLDS + 1):
        scale = 1 if fold < FOLDS else 1 - 1 / FOLDS
        others = place[:, user % FOLDS != fold]
        along, against = (side.bincount(minlength=len(keys)) * scale for side in others)
        users = had.col[had.row % FOLDS != fold].bincount(minlength=size) * scale
        keep = strongest(source, (along + against / 2) / (users[target] + 10).sqrt(), top)
        popularity = users.log1p()
        popularity = popularity - popularity.mean()
        rows.append(fold * size + source[keep])
        columns.append(target[keep])
        counts = [along[keep].log1p(), against[keep].log1p()]
        ends = [popularity[source[keep]], popularity[target[keep]]]
        features.append(torch.stack(counts + ends, dim=1))
    adjacency = Adjacency(torch.cat(rows), torch.cat(columns), ((FOLDS + 1) * size, size))
    return Links(adjacency, torch.cat(features))
