import pytest
import torch
from torch.testing import assert_close

from graphrec.data import Events
from graphrec.models import MODELS
from graphrec.testing import random_graph
from tests.helpers import scrambled


@pytest.mark.parametrize("name", ["gru4rec", "narm", "sasrec", "tisasrec"])
def test_encoding_short_histories_apart_changes_no_score(name):
    graph, kind = random_graph(), MODELS[name]
    model, events = scrambled(kind(kind.Config(dim=8), graph)), Events.of(graph)
    queries = events.queries(torch.arange(len(events)), 20)
    assert len(queries) >= 256
    assert_close(model(queries), torch.cat([model(queries[:140]), model(queries[140:])]))
