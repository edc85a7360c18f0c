import random

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from graphrec.data import INTERACTS, Events, Split
from graphrec.options import Protocol
from tests.data.logs import END, START, shop
from tests.helpers import graph_of


def visits(pause):
    """Four visits of four events for each of 30 users, with ``pause(rng)`` seconds between."""
    rng, rows = random.Random(0), []
    for user in range(30):
        for _ in range(4):
            time = rng.randrange(START, END)
            for item in rng.sample(range(200), 4):
                rows.append((user, item, time))
                time += pause(rng)
    return rows


@pytest.mark.parametrize("split", ["last", "time"])
@pytest.mark.parametrize("longest", [1, 4])
def test_lines_seconds_apart_are_one_basket(split, longest):
    rows = visits(lambda rng: rng.randint(1, longest))
    found, reverse = (Split.of(shop(r), Protocol(split=split)) for r in (rows, rows[::-1]))
    assert found.graph.basket_gap == found.train_graph.basket_gap == longest
    assert f"within {longest} s" in found.notes[0]
    assert torch.equal(found.events.start, torch.arange(len(rows)) // 4 * 4)
    assert (found.graph[INTERACTS].split.view(-1, 4).diff() == 0).all()
    assert found.events.tied().view(-1, 4).unique(dim=0).tolist() == [[False, True, True, True]]
    assert found.events.untied(found.test.index).all()
    assert found.fingerprint() == reverse.fingerprint()


@pytest.mark.parametrize(
    "rows",
    [
        visits(lambda rng: 1 + int(rng.lognormvariate(1.5, 1))),  # Quick clicks.
        visits(lambda rng: rng.randint(5, 120)),
        [(user, item, START + item) for user in range(30) for item in range(9)],  # Ranks.
    ],
)
def test_clicks_and_ranks_are_not_merged(rows):
    split = Split.of(shop(rows))
    assert torch.equal(split.events.start, torch.arange(len(rows)))


def test_other_ties_find_no_baskets():
    graph = shop(visits(lambda _: 1))
    assert not Split.of(graph, Protocol(ties="input")).events.tied().any()
    graph.ties = "input"
    assert not Split.of(graph, Protocol(ties="together")).events.tied().any()


def test_lines_of_one_order_are_tied_in_any_order_of_ties():
    graph = graph_of([(0, item, item) for item in range(4)], "input")
    graph[INTERACTS].basket = torch.tensor([5, 5, 6, 6])
    assert Events.of(graph).untied(torch.arange(4)).tolist() == [True, False, True, False]


@given(st.lists(st.tuples(st.integers(0, 1), st.integers(0, 30), st.integers(-1, 5)), min_size=1))
def test_a_basket_spans_from_its_first_line_to_its_last(lines):
    graph = graph_of([(user, n % 8, time) for n, (user, time, _) in enumerate(lines)], "together")
    graph[INTERACTS].basket = torch.tensor([line[2] for line in lines])
    events = Split.of(graph, Protocol(split="last")).events
    user, time, basket = (c.tolist() for c in (events.user, events.time, events.columns["basket"]))
    for place in range(1, len(lines)):
        before = {(user[n], basket[n]) for n in range(place) if basket[n] != -1}
        spanned = any((user[n], basket[n]) in before for n in range(place, len(lines)))
        tied = (user[place], time[place]) == (user[place - 1], time[place - 1])
        assert (events.start[place] < place) == (spanned or tied)
