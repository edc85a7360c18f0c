import pytest
import torch
from hypothesis import given

from graphrec.data import Relations
from graphrec.data.related import Related
from graphrec.data.schema import attribute_type
from tests.helpers import edge_index, edge_lists, graph_of


def related_of(links, tags):
    graph = graph_of([(0, 0, 0)])
    graph["item", "also_buy", "item"].edge_index = edge_index(links)
    graph["brand"].num_nodes, graph["tag"].num_nodes = 3, 8
    graph[attribute_type("brand")].edge_index = edge_index([(0, 2), (1, 2)])
    graph[attribute_type("tag")].edge_index = edge_index(tags)
    return Related(Relations.of(graph))


@pytest.mark.parametrize("history", [[[0, 3]], [[0, 1, 2, 3, 0], [4, 5, 6, 7, 7]]])
@pytest.mark.parametrize("items", [[1], [7, 1, 0, 1, 2, 3, 4, 6]])
@given(links=edge_lists, tags=edge_lists)
def test_every_form_agrees_with_sets(history, items, links, tags):
    def tests(i, j):
        shared = {v for k, v in tags if k == i} & {v for k, v in tags if k == j}
        return [(i, j) in links, i < 2 and j < 2, bool(shared)]

    expected = torch.tensor([[[tests(i, j) for j in items] for i in row] for row in history]).mT
    related, past, shared = related_of(links, tags), torch.tensor(history), torch.tensor(items)
    assert torch.equal(related(past, shared), expected)
    assert torch.equal(related(past, shared.expand(len(past), -1)), expected)


def test_values_are_numbered_as_in_relations_and_nothing_is_saved():
    related = related_of([], [(0, 1), (0, 4), (2, 0)])
    assert related.values(1, torch.arange(3)).tolist() == [[4, 7], [-1, -1], [3, -1]]
    assert len(related) == 3
    assert not related.state_dict()


def test_a_graph_without_relations_gives_no_rows():
    related = Related(Relations.of(graph_of([(0, 0, 0)])))
    assert related(torch.zeros(2, 3, dtype=torch.long), torch.arange(5)).shape == (2, 3, 0, 5)
