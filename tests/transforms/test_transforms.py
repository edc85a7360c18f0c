from collections import Counter

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch_geometric.transforms import Compose

from graphrec import GraphrecError
from graphrec import transforms as T
from graphrec.data import INTERACTS, Events, Relations
from graphrec.data.schema import CO_OCCURS, FOLLOWED_BY, attribute_type
from tests.helpers import edge_index, edge_lists, graph_of, logs, pairs_of, rows_of


def shop(links=((0, 1), (2, 1), (1, 4)), categories=((0, 0), (2, 0), (1, 1))):
    graph = graph_of([(0, 0, 1), (0, 1, 2), (0, 2, 3), (1, 1, 1), (1, 0, 2)])
    graph["item", "also_buy", "item"].edge_index = edge_index(links)
    graph["item", "also_view", "item"].edge_index = edge_index([(0, 2)])
    graph["category"].num_nodes = 8
    graph[attribute_type("category")].edge_index = edge_index(categories)
    return graph


def weights_of(graph, edge_type):
    return dict(zip(pairs_of(graph, edge_type), graph[edge_type].edge_weight.tolist(), strict=True))


@given(edge_lists, edge_lists)
def test_category_relations_count_item_pairs(links, categories):
    out = T.CategoryRelations()(shop(links, categories))
    expected = Counter((a, b) for i, a in categories for j, b in categories if (i, j) in links)
    assert weights_of(out, ("category", "complement", "category")) == expected


@given(edge_lists)
def test_shared_attribute_joins_all_pairs(categories):
    out = T.SharedAttribute("category")(shop(categories=categories))
    expected = {(i, j) for i, a in categories for j, b in categories if a == b and i != j}
    assert pairs_of(out, ("item", "shared_category", "item")) == sorted(expected)


def test_shared_attribute_refuses_too_many_pairs():
    with pytest.raises(GraphrecError, match="56 pairs, and the limit is 50"):
        T.SharedAttribute("category", max_edges=50)(shop(categories=[(i, 0) for i in range(8)]))


def test_transitions_sort_a_users_own_graph():
    out = T.Transitions()(graph_of([(1, 5, 9), (0, 2, 3), (1, 4, 1), (0, 1, 2)]))
    assert pairs_of(out, FOLLOWED_BY) == [(1, 2), (4, 5)]
    assert (out[FOLLOWED_BY].user.tolist(), out[FOLLOWED_BY].time.tolist()) == ([0, 1], [3, 9])
    assert out[FOLLOWED_BY].position.tolist() == [1, 3]


def test_co_occurrence_keeps_the_heaviest():
    out = T.CoOccurrence(window=1, top=1)(shop())
    assert weights_of(out, CO_OCCURS) == {(0, 1): 2, (1, 0): 2, (2, 1): 1}


def test_edges_from_events_are_not_relations_and_the_input_is_unchanged():
    graph = shop()
    out = Compose([T.Transitions(), T.CoOccurrence(), T.CategoryRelations()])(graph)
    assert Relations.of(out).names == ["also_buy", "also_view", "category"]
    assert len(graph.edge_types) == 4
    assert out.validate()


@given(logs, st.integers(0, 4), st.integers(0, 4))
def test_k_core_repeats_until_stable(rows, for_users, for_items):
    kept = rows
    for _ in rows:
        users, items = (Counter(row[side] for row in kept) for side in (0, 1))
        kept = [row for row in kept if users[row[0]] >= for_users and items[row[1]] >= for_items]
    graph = graph_of(rows)
    graph["item"].x = torch.arange(8)
    graph["user"].x = torch.arange(4)
    out = T.KCore(for_users, for_items)(graph)
    user, item = out[INTERACTS].edge_index
    found = zip(
        *(t.tolist() for t in (out["user"].x[user], out["item"].x[item], out[INTERACTS].time)),
        strict=True,
    )
    assert list(found) == kept
    assert len(rows_of(Events.of(graph))) == len(rows)


def test_a_missing_edge_type_is_named():
    with pytest.raises(GraphrecError, match=r"no item/also_by/item edges \(found: user/"):
        T.CategoryRelations(complement=["also_by"])(shop())


def test_networkx_views():
    graph = T.CategoryRelations()(shop())
    categories = T.category_graph(graph, names=list("abcdefgh"))
    assert sorted(categories.edges(keys=True, data="weight")) == [
        ("a", "a", "substitute", 1),
        ("a", "b", "complement", 2),
    ]
    near = T.item_neighbourhood(graph, 0)
    assert set(near) == {("item", 0), ("item", 1), ("item", 2), ("category", 0), ("category", 1)}
    assert near.has_edge(("item", 2), ("item", 1), "also_buy")
    assert ("item", 4) in T.item_neighbourhood(graph, 0, hops=2)
