import pytest
import torch

from graphrec.models.base import Model, dot, embedding, lookup
from graphrec.models.growing import grown
from graphrec.options import ModelConfig
from tests.helpers import graph_of


class OneTable(Model):
    def __init__(self, config, graph):
        super().__init__(config, graph)
        self.table = embedding((self.num_users, self.num_items), 2)

    def score(self, queries, candidates):
        items = lookup(self.table, candidates + self.num_users)
        return dot(lookup(self.table, queries.user), items)


@pytest.mark.parametrize(
    ("users", "items", "places"),
    [(4, 3, [0, 1, 4, 5, 6]), (2, 5, [0, 1, 2, 3, 4]), (3, 4, [0, 1, 3, 4, 5])],
)
def test_growth_keeps_each_block_in_its_place(users, items, places):
    model = OneTable(ModelConfig(), graph_of([(0, 0, 1)], num_users=2, num_items=3))
    larger = grown(model, graph_of([(0, 0, 1)], num_users=users, num_items=items))
    expected = torch.zeros(users + items, 2)
    expected[places] = model.table.detach()
    assert torch.equal(larger.table, expected)
