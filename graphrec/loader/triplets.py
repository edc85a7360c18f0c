"""Drawing relation triplets, and their corruptions, for a knowledge-graph loss."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import torch
from torch import Tensor
from torch.nn import Buffer

from graphrec.data.adjacency import Adjacency, uniform_below
from graphrec.data.schema import Relations, join
from graphrec.nn import lookup


class Triplets(NamedTuple):
    head: Tensor
    """``[B, 2]``: the true head, then the corrupted triplet's."""
    tail: Tensor
    """``[B, 2]``"""
    relation: Tensor
    """``[B]``: links are numbered first, then attributes."""
    value: Tensor
    """``[B]``: the shared value, or -1 for a link."""

    def ends(self, nodes: Tensor) -> tuple[Tensor, Tensor]:
        """The rows of the table ``nodes`` for the heads, and for the tails: ``[B, 2, dim]``."""
        heads, tails = lookup(nodes, torch.stack([self.head, self.tail]))
        return heads, tails


class TripletSampler(torch.nn.Module):
    """Draws true triplets, each beside a false one with another head or tail.

    Two items that share an attribute value are never stored as a pair: the sampler draws an
    (item, value) edge, then another item with that value.

    Args:
        num_nodes: Number of heads and tails.
        links: ``[2, E]`` (head, tail) edges of each link relation.
        attributes: ``[2, E]`` (node, value) edges of each attribute. No two share a value number.
        weight: How often to draw each edge, links first. By default, equally.
    """

    def __init__(
        self,
        num_nodes: int,
        links: Sequence[Tensor],
        attributes: Sequence[Tensor] = (),
        weight: Tensor | None = None,
    ) -> None:
        super().__init__()
        head, tail, relation = join([*links, *attributes])  # [E]; an attribute's tail is a value.
        shared = relation >= len(links)
        # An edge has two groups: all its true heads, and all its true tails. A link's are named by
        # its relation and its other end. An attribute's are both the items that have its value.
        heads_key = torch.where(shared, -1 - tail, 2 * (relation * num_nodes + tail) + 1)
        tails_key = torch.where(shared, -1 - tail, 2 * (relation * num_nodes + head))
        keys, group = torch.stack([heads_key, tails_key]).unique(return_inverse=True)  # [2, E]
        members = torch.stack([head, torch.where(shared, head, tail)])  # [2, E]
        self.groups = Adjacency(group.flatten(), members.flatten(), (len(keys), num_nodes))

        size = self.groups.degree[group]  # [2, E]
        # Where every node is a true end on one side, only the other side can be corrupted.
        has_false_head, has_false_tail = size < num_nodes
        has_partner = ~shared | (size[0] > 1)
        usable = (has_false_head | has_false_tail) & has_partner
        head_share = torch.where(has_false_head, torch.where(has_false_tail, 0.5, 1), 0)
        weight = torch.ones_like(head) if weight is None else weight.long()
        table = torch.stack([head, tail, relation, *group], dim=1)  # [E, 5]
        self.num_links = len(links)
        self.table = Buffer(table[usable], persistent=False)
        self.head_share = Buffer(head_share[usable], persistent=False)
        self.cumulative = Buffer(weight[usable].cumsum(0), persistent=False)

    @classmethod
    def of(cls, relations: Relations) -> Self:
        """A sampler of all of a graph's links and attributes."""
        links, attributes = list(relations.links.values()), list(relations.attributes.values())
        return cls(relations.num_items, links, attributes)

    def __len__(self) -> int:
        return len(self.table)

    def forward(self, size: int, generator: torch.Generator | None = None) -> Triplets:
        draw = uniform_below(self.cumulative[-1].expand(size), generator)
        edge = torch.searchsorted(self.cumulative, draw, right=True)
        head, tail, relation, true_heads, true_tails = self.table[edge].unbind(1)
        shared = relation >= self.num_links

        # The group's last member stands in for the head, so the head is never its own partner.
        begin, last = self.groups.ptr[true_tails], self.groups.ptr[true_tails + 1] - 1
        partner = self.groups.col[begin + uniform_below(last - begin, generator)]
        partner = torch.where(partner == head, self.groups.col[last], partner)
        value, tail = torch.where(shared, tail, -1), torch.where(shared, partner, tail)

        at_head = torch.rand(size, generator=generator, device=edge.device) < self.head_share[edge]
        false = self.groups.sample_absent(torch.where(at_head, true_heads, true_tails), generator)
        return Triplets(
            torch.stack([head, torch.where(at_head, false, head)], dim=1),
            torch.stack([tail, torch.where(at_head, tail, false)], dim=1),
            relation,
            value,
        )
