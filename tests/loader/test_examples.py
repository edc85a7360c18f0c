"""Examples that are asked as they are served: earlier, or beside a part of their basket."""

from collections import Counter

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from graphrec.data import INTERACTS, Events
from graphrec.loader import Examples, Loader
from graphrec.options import ModelConfig
from graphrec.testing import random_graph
from tests.helpers import graph_of, history_of, logs, rows_of

HORIZON = 300


def loader_of(graph, padded=False, **options):
    served = {"horizon": HORIZON / 86_400, "later_share": 0.5, "basket_share": 0.5}
    config = ModelConfig(shared_negatives=True, batch_size=64, **served | options)
    events = Events.of(graph)
    return Loader(Examples(events, torch.arange(len(events)), config), 50, True, padded)


@given(logs, st.booleans(), st.integers(0, 99))
def test_a_query_holds_what_was_known_when_it_was_asked(rows, padded, seed):
    rows = list(dict.fromkeys(rows))
    loader = loader_of(graph_of(rows, "together"), padded)
    generator, rows = torch.Generator().manual_seed(seed), rows_of(loader.events)
    (plan,) = loader.plan(generator)
    batch = loader(plan, generator)
    queries, real = batch.queries, slice(None) if batch.weight is None else batch.weight > 0
    targets = list(zip(batch.row[real].tolist(), batch.column[real].tolist(), strict=True))
    assert len(plan) == len({(user, time) for user, _, time in rows})
    for row, begin in enumerate(plan[:, 0].tolist()):
        (user, _, happened), asked = rows[begin], int(queries.time[row])
        shown = 0 if queries.basket is None else int(queries.basket[row])
        history = history_of(queries, row)
        wanted = [int(batch.candidates[column]) for owner, column in targets if owner == row]
        basket = [item for other, item, time in rows if (other, time) == (user, happened)]
        assert wanted
        assert sorted(wanted + [item for item, _ in history[:shown]]) == sorted(basket)
        assert happened - HORIZON <= asked <= happened
        assert bool(queries.later[row]) == (asked < happened)
        known = [
            (item, asked - time)
            for other, item, time in reversed(rows)
            if other == user and time <= asked and time < happened
        ]
        assert history[shown:] == known or (shown and not history[shown:])
        barred = {int(item) for item in batch.candidates[batch.barred[row]]}
        had = {item for item, _ in history}.intersection(batch.candidates.tolist())
        assert barred >= had | set(wanted)


def test_without_a_horizon_every_example_is_asked_at_its_own_time():
    graph = random_graph()
    graph.ties = "together"
    loader = loader_of(graph, horizon=0)
    plan = loader.plan(torch.Generator())[0]
    queries = loader(plan, torch.Generator()).queries
    assert (queries.later, queries.basket) == (None, None)
    assert torch.equal(queries.time, loader.events.time[plan[:, 0]])


def test_examples_are_drawn_by_their_weight():
    events = Events.of(graph_of([(0, item, item) for item in range(4)]))
    weight = torch.tensor([0.0, 1.0, 2.0, 5.0])
    examples = Examples(events, torch.arange(4), ModelConfig(), weight, passes=4)
    assert Counter(examples.plan(torch.Generator())[:, 0].tolist()) == {1: 2, 2: 4, 3: 10}
    assert examples.item_share()[:4].tolist() == pytest.approx([0, 1 / 8, 2 / 8, 5 / 8])


def test_a_bot_makes_no_more_examples_than_a_busy_user():
    graph = random_graph()
    bot = torch.stack([torch.zeros(5000).long(), torch.arange(5000) % 3])
    store = graph[INTERACTS]
    store.edge_index = torch.cat([store.edge_index, bot], dim=1)
    store.time = torch.cat([store.time, 1_700_000_000 + 1000 * torch.arange(5000)])
    examples = loader_of(graph).examples
    counts = examples.events.user[examples.begin].bincount()
    assert counts[0] <= counts[1:].max()
