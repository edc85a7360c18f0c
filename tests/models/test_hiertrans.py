"""HierTrans against a transcription of its paper."""

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from graphrec import GraphrecError
from graphrec.data import Events
from graphrec.data.schema import FOLLOWED_BY, attribute_type, link_types
from graphrec.models import HierTrans
from graphrec.testing import random_graph
from graphrec.training.losses import RankingLoss
from tests.helpers import history_of, pairs_of, scrambled

GRAPH = random_graph()
QUERIES = Events.of(GRAPH).queries(torch.arange(1, 9), 4)


def make(graph=GRAPH, **options):
    torch.manual_seed(0)
    model = scrambled(
        HierTrans(HierTrans.Config(dim=6, attention_dim=5, history=4, **options), graph)
    )
    return model, {name: weight.detach().numpy() for name, weight in model.named_parameters()}


def star(w, item):  # Eq. 3
    own = [w["category"][c] for i, c in pairs_of(GRAPH, attribute_type("category")) if i == item]
    return w["item"][item] + (np.mean(own, axis=0) if own else 0)


def softmax(logits):
    return np.exp(logits) / np.exp(logits).sum()


def head_of(w, kind, items):
    if not items:
        return np.zeros(6)
    vectors = np.array([star(w, item) for item in items])
    if kind == "convolution":
        return (w["kernel"][: len(items)] * vectors).mean(0)
    if kind == "attention":
        both = (vectors + w["position"][: len(items)]) @ w["query_key.weight"].T + w[
            "query_key.bias"
        ]
        return softmax(both[:, 5:] @ both[0, :5] / np.sqrt(5)) @ vectors
    return vectors.mean(0)


def attention(w, head, user):  # Eq. 5
    hidden = [
        np.tanh(
            w["translation.hidden.weight"] @ (head + w["user"][user] + r)
            + w["translation.hidden.bias"]
        )
        for r in w["translation.relation"]
    ]
    return softmax(np.array(hidden) @ w["translation.context.weight"][0])


def table(score):
    return torch.tensor(
        [
            [score(user, [item for item, _ in history_of(QUERIES, row)], j) for j in range(40)]
            for row, user in enumerate(QUERIES.user.tolist())
        ]
    )


@pytest.mark.parametrize("kind", ["mean", "attention", "convolution"])
def test_scores_follow_the_paper(kind):
    model, w = make(head=kind)

    def score(user, items, j):
        head = head_of(w, kind, items)
        choices = w["translation.shift"] + w["user"][user] + w["translation.relation"]  # Eq. 4
        point = head + attention(w, head, user) @ choices
        return w["item_bias"][j] - ((point - star(w, j)) ** 2).sum()  # Eq. 6

    assert_close(model(QUERIES), table(score))


def test_pretraining_is_transrec_on_the_transitions():
    model, w = make()
    model.pretraining = True

    def score(user, items, j):
        point = (w["item"][items[0]] if items else 0) + w["translation.shift"] + w["user"][user]
        return w["item_bias"][j] - ((point - w["item"][j]) ** 2).sum()

    assert_close(model(QUERIES), table(score))
    events = Events.of(GRAPH)
    examples = RankingLoss(model, events, exclude_seen=True).begin
    edges = torch.stack([events.queries(examples, 1).history[:, 0], events.item[examples]])
    assert torch.equal(HierTrans.extend_graph(model.config, GRAPH)[FOLLOWED_BY].edge_index, edges)


def test_category_loss_follows_the_paper():
    model, w = make(margin=0.8)
    head, tail, relation, _ = model.triplets(32, torch.Generator().manual_seed(0))
    moved = w["category"][head] + w["translation.relation"][relation][:, None]
    true, false = ((moved - w["category"][tail]) ** 2).sum(2).T
    loss = model.auxiliary_loss(32, torch.Generator().manual_seed(0))
    assert loss.item() == pytest.approx(np.maximum(0, 0.8 + true - false).mean())


def test_explanation_is_the_attention_over_relations():
    model, w = make()
    head = head_of(w, "mean", [item for item, _ in history_of(QUERIES, 2)])
    parts = model.explain(QUERIES[2:3], torch.tensor([0]))
    assert [part.relation for part in parts] == ["complement", "substitute", "unrelated"]
    assert [part.value for part in parts] == pytest.approx(attention(w, head, int(QUERIES.user[2])))


def test_without_links_complements_are_mined_and_the_run_says_so():
    graph = GRAPH.clone()
    for edge_type in link_types(graph):
        del graph[edge_type]
    assert make(graph)[0].notes == ["Complements come from co-occurrence in the training events."]
    assert not make()[0].notes


def test_a_misspelt_link_is_named():
    with pytest.raises(GraphrecError, match=r"no link also_by \(found: also_buy, also_view\)"):
        make(complement=["also_by"])
