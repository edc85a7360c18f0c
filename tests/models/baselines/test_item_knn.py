import math

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from graphrec.models.baselines import ItemKNN, item_knn
from graphrec.testing import check_model
from tests.helpers import graph_of, logs
from tests.models.baselines.counting import assert_scores, sequences


@pytest.mark.parametrize("whose", ["candidate", "past"])
@settings(max_examples=30, derandomize=True, deadline=None)
@given(logs, st.sampled_from([3, 50]), st.sampled_from([2, 100]), st.sampled_from([0.0, 1.5]))
def test_scores_follow_the_paper(whose, rows, history, neighbours, shrinkage):
    graph = graph_of(rows)
    options = {"history": history, "neighbours": neighbours, "shrinkage": shrinkage}
    model = ItemKNN(ItemKNN.Config(**options, neighbours_of=whose), graph)
    model.initialize(graph)
    users = [{u for u, had in enumerate(sequences(rows)) if i in had[-history:]} for i in range(8)]

    def cosine(b, a):
        shared = len(users[b] & users[a]) if a != b else 0
        return shared and shared / (math.sqrt(len(users[b]) * len(users[a])) + shrinkage)

    kept = []
    for b in range(8):  # Of equal cosines, any may be kept.
        kept.append(set(model.neighbour[b, model.similarity[b] > 0].tolist()))
        best = sorted(filter(None, (cosine(b, a) for a in range(8))), reverse=True)[:neighbours]
        assert sorted((cosine(b, a) for a in kept[b]), reverse=True) == pytest.approx(best)

    def counts(b, a):
        return b in kept[a] if whose == "candidate" else a in kept[b]

    assert_scores(model, graph, lambda past, a: sum(cosine(b, a) for b in {*past} if counts(b, a)))


@pytest.mark.parametrize("way", ["counted", "loaded"])
def test_a_model_that_has_scored_takes_up_new_neighbours(way):
    graph = graph_of([(u, (u + 3 * t) % 7, t) for u in range(4) for t in range(4)])
    model, other = (ItemKNN(ItemKNN.Config(), graph) for _ in range(2))
    other.initialize(graph)
    assert model.matrix().nnz == 0
    if way == "counted":
        model.initialize(graph)
    else:
        model.load_state_dict(other.state_dict())
    assert model.matrix().nnz
    assert (model.matrix() != other.matrix()).nnz == 0


def test_blocks_change_no_neighbour(monkeypatch):
    graph = graph_of([(u, (u + 3 * t) % 7, t) for u in range(4) for t in range(4)])
    whole, cut = (ItemKNN(ItemKNN.Config(neighbours=3), graph) for _ in range(2))
    whole.initialize(graph)
    monkeypatch.setattr(item_knn, "PAIRS_AT_ONCE", 10)
    cut.initialize(graph)
    assert whole.similarity.any()
    assert torch.equal(cut.neighbour, whole.neighbour)
    assert torch.equal(cut.similarity, whole.similarity)


def test_contract_with_few_neighbours():
    check_model(ItemKNN, neighbours=2, history=3)
