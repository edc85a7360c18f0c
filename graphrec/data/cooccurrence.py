"""Item links mined from events."""

import torch
from torch import Tensor

from graphrec.data.adjacency import counts_to_ptr
from graphrec.data.events import Events


def nearby_pairs(events: Events, window: int) -> tuple[Tensor, Tensor]:
    """Pairs of different items that a user had at most ``window`` events apart.

    Returns:
        The user and the pair, as ``earlier * num_items + later``. A user has each pair once.
    """
    users, pairs = [], []
    for step in range(1, window + 1):
        earlier, later = events.item[:-step], events.item[step:]
        keep = (events.user[:-step] == events.user[step:]) & (earlier != later)
        users.append(events.user[step:][keep])
        pairs.append(earlier[keep] * events.num_items + later[keep])
    distinct, pair = torch.cat(pairs).unique(return_inverse=True)
    width = max(len(distinct), 1)
    key = torch.unique(torch.cat(users) * width + pair)
    return key // width, distinct[key % width]


def strongest(source: Tensor, strength: Tensor, top: int) -> Tensor:
    """The positions of each source's ``top`` strongest edges, of those with positive strength."""
    order = strength.float().view(torch.int32).neg().add(source << 32).argsort(stable=True)
    place = torch.arange(len(order)) - counts_to_ptr(torch.bincount(source))[source[order]]
    return order[(place < top) & (strength[order] > 0)].sort().values


def cooccurrence(events: Events, window: int, top: int) -> tuple[Tensor, Tensor]:
    """Links from each item to the ``top`` items most often found near it, and their counts."""
    size = events.num_items
    pair = nearby_pairs(events, window)[1]
    pair, count = torch.cat([pair, pair % size * size + pair // size]).unique(return_counts=True)
    keep = strongest(pair // size, count, top)
    return torch.stack([pair[keep] // size, pair[keep] % size]), count[keep]
