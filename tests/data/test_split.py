import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from graphrec import GraphrecError
from graphrec.data import INTERACTS, Events, Split
from graphrec.data.schema import check
from graphrec.options import Protocol
from graphrec.testing import random_graph
from tests.helpers import graph_of, history_of, logs, rows_of

all_ties = st.sampled_from(["input", "shuffle", "together"])


@given(logs, all_ties, st.integers(1, 6))
def test_a_history_is_what_came_before(rows, ties, length):
    events = Split.of(graph_of(rows, ties)).events
    ordered = rows_of(events)
    assert sorted(ordered) == sorted(rows)
    if ties == "input":
        assert ordered == sorted(rows, key=lambda row: (row[0], row[2]))
    queries = events.queries(torch.arange(len(events)), length)
    for place, (user, _, time) in enumerate(ordered):
        earlier = [
            (item, time - then)
            for other, item, then in ordered[:place]
            if other == user and (then < time or ties != "together")
        ]
        assert history_of(queries, place) == earlier[::-1][:length]


@given(logs, all_ties)
def test_last_split_holds_out_two_events_or_baskets(rows, ties):
    split = Split.of(graph_of(rows, ties))
    events, parts = split.events, split.graph[INTERACTS].split
    for user in range(4):
        own = events.user == user
        steps = events.time[own].tolist() if ties == "together" else list(range(int(own.sum())))
        distinct = sorted(set(steps))
        held_out = {distinct[-2]: 1, distinct[-1]: 2} if len(distinct) >= 3 else {}
        assert parts[own].tolist() == [held_out.get(step, 0) for step in steps]
    assert split.train_graph[INTERACTS].num_edges == (parts == 0).sum()
    assert "negatives" not in split.train_graph


def test_time_split_cuts_everyone_at_once():
    split = Split.of(random_graph(), Protocol(split="time"))
    train, time = split.train_graph[INTERACTS].time, split.events.time
    assert train.max() < time[split.valid.index].min()
    assert time[split.valid.index].max() < time[split.test.index].min()
    assert 0.8 <= len(train) / len(time) < 0.85


@given(logs, st.integers(1, 9))
def test_negatives_are_distinct_and_untouched(rows, count):
    split = Split.of(graph_of(rows), Protocol(eval_negatives=count))
    for part in (split.valid, split.test):
        for user, listed in zip(
            split.events.user[part.index], part.negatives.tolist(), strict=True
        ):
            untouched = set(range(8)) - {item for other, item, _ in rows if other == user}
            drawn = [item for item in listed if item >= 0]
            assert set(drawn) <= untouched
            assert len(drawn) == len(set(drawn)) == min(count, len(untouched))


def test_negatives_are_uniform_and_ignore_the_global_seed():
    rows = [(user, item, item) for user in range(3000) for item in (0, 3, 7)]
    graph, protocol = graph_of(rows, num_users=3000), Protocol(eval_negatives=2)
    split = Split.of(graph, protocol)
    shares = split.graph.negatives.flatten().bincount(minlength=8) / 6000
    torch.testing.assert_close(
        shares, torch.tensor([0, 1, 1, 0, 1, 1, 1, 0]) * 0.4, atol=0.02, rtol=0
    )
    torch.manual_seed(5)
    assert Split.of(graph, protocol).fingerprint() == split.fingerprint()


@given(logs)
def test_baskets_ignore_the_order_of_rows(rows):
    one, other = (Split.of(graph_of(r, "together")) for r in (rows, rows[::-1]))
    assert one.fingerprint() == other.fingerprint()


def test_shuffling_breaks_the_files_order():
    rows = [(user, item, 0) for user in range(400) for item in range(4)]
    split = Split.of(graph_of(rows, "shuffle", num_users=400))
    assert split.events.item[split.test.index].bincount().min() > 70


def test_seen_items_are_excluded_unless_users_repeat():
    rows = [(0, item, item) for item in range(6)]
    assert Split.of(graph_of(rows)).protocol.exclude_seen
    assert not Split.of(graph_of([(0, 0, -1), *rows])).protocol.exclude_seen
    assert Split.of(graph_of([*rows, (0, 0, 9)])).protocol.exclude_seen  # A held-out repeat.


def test_an_own_split_that_trains_on_the_future_is_refused():
    graph = graph_of([(0, 0, 0), (0, 1, 1), (0, 2, 2)])
    graph[INTERACTS].split = torch.tensor([1, 2, 0], dtype=torch.int8)
    with pytest.raises(GraphrecError, match="earlier than one it trains on"):
        Split.of(graph)


def test_short_gaps_between_unix_times_survive():
    events = Events.of(graph_of([(0, 0, 1_700_000_000), (0, 1, 1_700_000_050)]))
    assert events.queries(torch.tensor([1]), 5).gap.tolist() == [[50]]


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("time", torch.tensor([1.0]), "int64 seconds"),
        ("time", torch.tensor([1, 2]), "one for each of 1 edges"),
        ("edge_index", torch.tensor([[0], [8]]), "item outside 0 to 7"),
    ],
)
def test_a_malformed_graph_is_refused(key, value, message):
    graph = graph_of([(0, 0, 0)])
    graph[INTERACTS][key] = value
    with pytest.raises(GraphrecError, match=message):
        check(graph)
