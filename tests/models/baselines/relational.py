"""What the tests of the translation and relation baselines share."""

import numpy as np
import pandas as pd
import torch
from torch.testing import assert_close

import graphrec
from graphrec.data import Events, Relations
from graphrec.data.schema import attribute_types, link_types
from graphrec.testing import check_model, random_graph
from tests.helpers import history_of, scrambled

GRAPH = random_graph()
RELATIONS = Relations.of(GRAPH)
LINKS = [set(map(tuple, edges.t().tolist())) for edges in RELATIONS.links.values()]
#: For each attribute and item, its values.
VALUES = [
    [set(value[item == i].tolist()) for i in range(40)]
    for item, value in RELATIONS.attributes.values()
]
QUERIES = Events.of(GRAPH).queries(torch.arange(8), 4)
QUIET = {"device": "cpu", "progress": False}


def make(kind, **options):
    torch.manual_seed(0)
    model = scrambled(kind(kind.Config(dim=6, **options), GRAPH))
    return model, {name: weight.detach().numpy() for name, weight in model.named_parameters()}


def relations_of(past, item):
    """For each relation, whether it holds."""
    return [(past, item) in pairs for pairs in LINKS] + [bool(v[past] & v[item]) for v in VALUES]


def mean_of(table, rows):
    return table[list(rows)].mean(0) if rows else np.zeros_like(table[0])


def check_scores(model, score):
    """``score(user, time, [(item, seconds ago), ...], candidate)`` gives the model's scores."""
    rows = enumerate(zip(QUERIES.user.tolist(), QUERIES.time.tolist(), strict=True))
    expected = [[score(*who, history_of(QUERIES, row), j) for j in range(40)] for row, who in rows]
    assert_close(model(QUERIES), torch.tensor(expected))
    assert_close(model(QUERIES, torch.arange(40).expand(8, -1)), torch.tensor(expected))


def check_contract(kind, **options):
    """The contract with both losses, then graphs that lack relations, then a run that grows."""
    options |= {"dim": 8, "epochs": 1, "negatives": 4}
    check_model(kind, **options, shared_negatives=True)
    check_model(kind, **options, loss="bpr", shared_negatives=False)
    links, attributes = link_types(GRAPH), attribute_types(GRAPH)
    for missing in (links, attributes, links + attributes):
        graph = GRAPH.clone()
        for edge_type in missing:
            del graph[edge_type]
        graphrec.fit(graph, kind, **QUIET | options)

    run = graphrec.fit(GRAPH, kind, **QUIET | options)
    expected = run.model(QUERIES)
    grown = run.add(
        events=pd.DataFrame({"user": ["new"], "item": ["novel"], "time": [1_800_000_000]}),
        items=pd.DataFrame({"item": ["novel"], "brand": ["fresh"], "category": ["other"]}),
    )
    scores = grown.model(QUERIES)
    assert scores.shape == (8, 41)
    assert scores.isfinite().all()
    assert_close(scores[:, :40], expected)
