import pytest
import torch
from torch.testing import assert_close

from graphrec.data import Events
from graphrec.models import MODELS
from graphrec.models.blocks import in_blocks
from graphrec.testing import random_graph
from tests.helpers import scrambled


@pytest.mark.parametrize("name", ["gru4rec", "narm", "sasrec", "tisasrec"])
def test_encoding_short_histories_apart_changes_no_score(name):
    graph, kind = random_graph(), MODELS[name]
    model, events = scrambled(kind(kind.Config(dim=8), graph)), Events.of(graph)
    queries = events.queries(torch.arange(len(events)), 20)
    assert len(queries) >= 256
    assert_close(model(queries), torch.cat([model(queries[:140]), model(queries[140:])]))


@pytest.mark.parametrize("pairs", [1, 7, 50, 10_000])
@pytest.mark.parametrize("shape", [(9,), (30, 9)])
def test_blocks_are_bounded_and_change_no_score(shape, pairs):
    queries = Events.of(random_graph()).queries(torch.arange(30), 20)
    candidates, sizes = torch.randint(40, shape), []

    def score(queries, candidates):
        sizes.append(len(queries) * candidates.size(-1))
        return (queries.history * queries.mask).sum(1, keepdim=True) * 100 + candidates

    with torch.no_grad():
        scores = in_blocks(score, queries, candidates, pairs)
    assert max(sizes) <= pairs
    assert torch.equal(scores, score(queries, candidates))
