import torch
from hypothesis import strategies as st
from torch_geometric.data import HeteroData

from graphrec.data import INTERACTS

#: Lists of (user, item, time) with many ties and repeats.
logs = st.lists(
    st.tuples(st.integers(0, 3), st.integers(0, 7), st.integers(0, 9).map(lambda t: t * 100)),
    min_size=1,
    max_size=40,
)
edge_lists = st.lists(st.tuples(st.integers(0, 7), st.integers(0, 7)), max_size=25, unique=True)


def edge_index(pairs):
    return torch.tensor(list(pairs), dtype=torch.long).view(-1, 2).t()


def graph_of(rows, ties="input", num_users=4, num_items=8):
    graph = HeteroData()
    graph["user"].num_nodes, graph["item"].num_nodes, graph.ties = num_users, num_items, ties
    graph[INTERACTS].edge_index = edge_index(row[:2] for row in rows)
    graph[INTERACTS].time = torch.tensor([row[2] for row in rows])
    return graph


def pairs_of(graph, edge_type):
    return [tuple(pair) for pair in graph[edge_type].edge_index.t().tolist()]


def rows_of(events):
    return list(zip(events.user.tolist(), events.item.tolist(), events.time.tolist(), strict=True))


def named_edges(dataset, relation):
    """A relation's edges by raw id."""
    graph, ids = dataset[0], dataset.ids
    (edge_type,) = (t for t in graph.edge_types if t[1] == relation)
    return [(ids[edge_type[0]][a], ids[edge_type[2]][b]) for a, b in pairs_of(graph, edge_type)]


def named_events(dataset):
    times = dataset[0][INTERACTS].time.tolist()
    return [
        (*pair, time) for pair, time in zip(named_edges(dataset, "interacts"), times, strict=True)
    ]


def scrambled(model, std=0.3):
    """The model in float64, with weights large enough for every term to matter."""
    model = model.double().eval()
    generator = torch.Generator().manual_seed(1)
    for weight in model.parameters():
        weight.data += std * torch.randn(weight.shape, generator=generator, dtype=torch.double)
    return model


def history_of(queries, row):
    """A query's real events as (item, seconds ago), the latest first."""
    real = queries.mask[row]
    return list(
        zip(queries.history[row, real].tolist(), queries.gap[row, real].tolist(), strict=True)
    )
