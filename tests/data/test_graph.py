"""What a user puts in a graph is kept, and cut where the events are."""

import pytest
import torch
from torch_geometric.transforms import ToUndirected

import graphrec
from graphrec import GraphrecError
from graphrec.data import INTERACTS, Relations, Split
from graphrec.data.labels import Labels
from graphrec.data.schema import REV_INTERACTS, attribute_type, essentials, extras
from graphrec.data.storage import read_graph, tensors_of, write_graph
from graphrec.data.subgraphs import up_to, with_events
from graphrec.datasets import Demo
from graphrec.models import Model
from graphrec.options import Protocol
from graphrec.testing import random_graph
from graphrec.transforms import CoOccurrence, KCore, Transitions
from tests.helpers import graph_of

VIEWS, SWAPS = ("user", "views", "item"), ("item", "swapped_for", "item")
COLUMNS = ["rating", "type", "items", "training"]


def rich_graph():
    graph = random_graph()
    (user, item), time = graph[INTERACTS].edge_index, graph[INTERACTS].time
    for name in COLUMNS:
        graph[INTERACTS][name] = (100 * user + item).float()
    graph["user"].x, graph["item"].x = torch.ones(30, 2), torch.eye(40)
    links = graph["item", "also_buy", "item"]
    links.edge_weight = torch.arange(links.num_edges).float()
    graph["age"].num_nodes = 3
    graph[attribute_type("age", "user")].edge_index = torch.stack([user, user % 3]).unique(dim=1)
    graph[VIEWS].edge_index, graph[VIEWS].time = torch.stack([user, item]), time - 30
    graph[VIEWS].dwell = time - 29
    graph.prior = torch.ones(4)
    return graph


def assert_same_tensors(one, other):
    torch.testing.assert_close(tensors_of(one), tensors_of(other), rtol=0, atol=0)


@pytest.mark.parametrize("ties", ["input", "shuffle", "together"])
def test_every_tensor_is_kept_split_and_saved(ties, tmp_path):
    graph = ToUndirected()(rich_graph())
    assert_same_tensors(essentials(graph), graph)
    split = Split.of(graph, Protocol(ties=ties))
    assert tensors_of(split.train_graph).keys() == tensors_of(graph).keys()
    for part in (split.graph, split.train_graph):
        user, item = part[INTERACTS].edge_index
        assert all(torch.equal(part[INTERACTS][name], 100.0 * user + item) for name in COLUMNS)
    write_graph(tmp_path / "graph", split.graph, Labels.numbering(graph))
    saved = Split.restore(read_graph(tmp_path / "graph")[0], split.protocol)
    assert_same_tensors(saved.graph, split.graph)
    assert_same_tensors(saved.train_graph, split.train_graph)


def test_the_inventory_names_what_is_beyond_events_links_and_attributes():
    graph = ToUndirected()(rich_graph())
    graph[INTERACTS].basket = graph[INTERACTS].time
    expected = [*COLUMNS, "edge_weight", "x", "prior", "user attributes", "user/views/item"]
    assert extras(Split.of(graph).graph) == expected
    assert extras(Split.of(Demo(50)[0]).graph) == []


def test_what_cannot_be_kept_is_named():
    graph = Transitions()(random_graph())
    graph["item"].names, graph[INTERACTS].source, graph.lookup = ["a"] * 40, "web", {}
    _ = graph["itme"], graph["item", "also_by", "item"]  # Misspelt keys make empty stores.
    split = Split.of(essentials(graph))
    assert "leaves out item names, interacts source, lookup." in split.notes[0]
    assert "followed_by edges were made from all events" in split.notes[1]
    assert set(split.graph.edge_types) == set(random_graph().edge_types)
    assert set(split.graph.node_types) == set(random_graph().node_types)


@pytest.mark.parametrize(
    ("owner", "name", "value", "message"),
    [
        (INTERACTS, "rating", torch.ones(3), "The rating of .* needs a row for each"),
        (VIEWS, "time", torch.tensor([1]), "The times of .*views.* one for each"),
        (VIEWS, "edge_index", torch.ones(5, 2).long(), "two rows of integers"),
        ("item", "x", torch.ones(3, 2), "The x of item needs a row for each of 40"),
        ("now", "num_nodes", 2, "now is reserved"),
    ],
)
def test_a_tensor_of_the_wrong_shape_is_refused(owner, name, value, message):
    graph = rich_graph()
    graph[owner][name] = value
    with pytest.raises(GraphrecError, match=message):
        Split.of(graph)


@pytest.mark.parametrize("kind", ["last", "time"])
def test_reverse_edges_hold_no_held_out_event_and_are_no_relations(kind):
    split = Split.of(ToUndirected()(rich_graph()), Protocol(split=kind))
    for graph in (split.train_graph, up_to(split.graph, 1), split.graph):
        assert torch.equal(graph[REV_INTERACTS].edge_index.flip(0), graph[INTERACTS].edge_index)
        assert torch.equal(graph[REV_INTERACTS].rating, graph[INTERACTS].rating)
        assert torch.equal(graph["item", "rev_views", "user"].time, graph[VIEWS].time)
    assert Relations.of(split.train_graph).names == Relations.of(random_graph()).names


@pytest.mark.parametrize("part", [0, 1, 2])
@pytest.mark.parametrize("kind", ["last", "time"])
def test_a_second_kind_of_event_is_cut_where_the_events_are(kind, part):
    graph = rich_graph()
    split = Split.of(graph, Protocol(split=kind))
    events, later = split.events, split.graph[INTERACTS].split > part
    expected = []
    for user, time in zip(graph[VIEWS].edge_index[0], graph[VIEWS].time, strict=True):
        if kind == "last" or part == 2:
            known = (time < events.time[later & (events.user == user)]).all()
        else:
            known = time <= events.time[~later].max()
        expected += [int(time)] * bool(known)
    views = up_to(split.graph, part)[VIEWS]
    assert views.time.tolist() == (views.dwell - 1).tolist() == expected
    whole = Split.whole(split.graph, split.protocol)
    assert whole.train_graph[VIEWS].num_edges == len(events)


def test_a_timed_link_is_cut_at_the_first_held_out_event_of_its_items():
    graph = graph_of([(0, 0, 10), (0, 1, 20), (0, 2, 30)])
    graph[SWAPS].edge_index = torch.tensor([[0, 0, 2, 2, 5], [1, 1, 0, 0, 6]])
    graph[SWAPS].time = torch.tensor([19, 20, 29, 30, 99])
    assert Split.of(graph).graph[SWAPS].split.tolist() == [0, 1, 0, 2, 0]


def test_other_events_take_the_columns_row_for_row():
    graph = rich_graph()
    edges, time = graph[INTERACTS].edge_index, graph[INTERACTS].time
    assert with_events(graph, edges, time + 1)[INTERACTS].rating is graph[INTERACTS].rating
    with pytest.raises(ValueError, match="Pass columns"):
        with_events(graph, edges[:, :3], time[:3])


def test_a_dataset_and_its_bare_graph_have_the_same_ties():
    dataset = Demo(60)
    bare = dataset[0]
    del bare.ties
    runs = [graphrec.fit(data, "pop", progress=False) for data in (dataset, bare)]
    assert {run.metrics["protocol"]["ties"] for run in runs} == {Split.of(bare).protocol.ties}
    assert runs[0].metrics["protocol"] == runs[1].metrics["protocol"]


@pytest.mark.parametrize("kind", ["last", "time"])
def test_what_a_transform_makes_is_in_both_graphs_and_is_saved(kind, tmp_path):
    def transform(graph):
        graph["item"].x = graph[INTERACTS].edge_index[1].bincount(minlength=40)[:, None]
        del graph["item", "also_view", "item"]
        return Transitions()(CoOccurrence()(ToUndirected()(graph)))

    split = Split.of(rich_graph(), Protocol(split=kind))
    made = split.transformed(transform)
    assert made.fingerprint() == split.fingerprint()
    assert made.graph.now == split.graph.now
    assert made.graph[REV_INTERACTS].num_edges == made.graph[VIEWS].num_edges == len(split.events)
    assert torch.equal(split.train_graph["item"].x, torch.eye(40))
    write_graph(tmp_path / "graph", made.graph, Labels.numbering(made.graph))
    saved = Split.restore(read_graph(tmp_path / "graph")[0], split.protocol)
    for graph in (made.train_graph, saved.train_graph):
        assert_same_tensors(graph, transform(split.train_graph.clone()))


def more_items(graph):
    graph["item"].num_nodes += 1
    return graph


def later_times(graph):
    graph[INTERACTS].time += 1
    return graph


@pytest.mark.parametrize(
    ("transform", "message"),
    [
        (KCore(7, 0), "changed the user/interacts/item edges"),
        (later_times, "changed the user/interacts/item edges"),
        (more_items, "number of item nodes from 40 to 41"),
        (lambda _: None, "must return a HeteroData"),
    ],
)
def test_a_transform_may_change_neither_events_nor_nodes(transform, message):
    with pytest.raises(GraphrecError, match=message):
        Split.of(random_graph()).transformed(transform)


class Gifts(Model):
    """Suggests the item whose number the latest event carries."""

    def score(self, queries, candidates):
        wanted = queries.column("gift", fill=-1)[:, :1]
        return (candidates == wanted).float().expand(len(queries), -1)


def test_a_new_column_reaches_a_users_model_and_survives_saving(tmp_path):
    graph = graph_of([(user, item, item) for user in range(4) for item in range(4)])
    graph[INTERACTS].gift = torch.tensor([[1, 2, 3, 7 - user] for user in range(4)]).flatten()
    fitted = graphrec.fit(graph, Gifts, out=tmp_path / "run", progress=False)
    assert fitted.metrics["test"]["full"]["hr@1"] == 1
    for run in (fitted, graphrec.load(tmp_path / "run", model=Gifts)):
        assert run.recommend(run.users, top=1)["item"].tolist() == ["7", "6", "5", "4"]
