"""Which events are targets, and what the split, the loader and the counts make of the others."""

import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import graphrec
from graphrec.data import INTERACTS, Events, Split
from graphrec.data.gaps import own_gaps
from graphrec.data.kinds import is_return, with_roles
from graphrec.data.schema import HISTORY, ROLE, SEEN, TARGET, TEST, TRAIN, VALID
from graphrec.data.statistics import usual_events
from graphrec.datasets import Demo
from graphrec.datasets.resolve import load_data
from graphrec.errors import GraphrecError
from graphrec.loader import Examples, Loader
from graphrec.models import Trail
from graphrec.options import Protocol
from graphrec.testing import random_graph
from tests.helpers import graph_of, named_events, rows_of

BUY = Protocol(target_events="1")
#: (user, item, time, kind), with a purchase among them.
logs = st.lists(
    st.tuples(st.integers(0, 3), st.integers(0, 7), st.integers(0, 9), st.integers(0, 1)),
    max_size=40,
).map(lambda rows: [*rows, (0, 0, 0, 1)])


def with_kinds(rows, ties="together"):
    graph = graph_of(rows, ties)
    graph[INTERACTS].event = torch.tensor([row[3] for row in rows])
    return graph


def split_of(rows, **options):
    log = pd.DataFrame(rows, columns=["event", "quantity", "rating"])
    log = log.assign(user="u", item=range(len(log)), time=1_700_000_000 + 86_400 * log.index)
    return Split.of(load_data(log, {})[1], Protocol.parse(options))


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, [TARGET, TARGET, SEEN, HISTORY, TARGET, TARGET]),
        ({"target_events": "buy"}, [HISTORY, TARGET, SEEN, HISTORY, TARGET, HISTORY]),
        ({"min_rating": 4}, [TARGET, TARGET, SEEN, HISTORY, SEEN, TARGET]),
        ({"target_events": ["Refund"]}, [HISTORY] * 3 + [TARGET, HISTORY, HISTORY]),
    ],
)
def test_roles(options, expected):
    rows = [("view", None, None), ("buy", 1, 4), ("buy", -1, None), ("Refund", -1, None)]
    split = split_of([*rows, ("buy", 0, 2), (None, 1, None)], **options)
    assert split.events.columns[ROLE].tolist() == expected


def test_returns_are_known_by_whole_words():
    assert all(map(is_return, ["return", "ORDER_CANCELLED", "itemReturned", "partial refund"]))
    assert not any(map(is_return, ["returning_visit", "cancer", "buy", "退货"]))


def test_the_note_says_what_is_predicted():
    rows = [("view", 1, None), ("buy", 1, 1), ("buy", 1, 5), ("return", 1, None)]
    assert split_of(rows, min_rating=3).notes[0] == (
        "2 of 4 events are predicted (buy, view). The rest are only history (returns or "
        "cancellations: 1, rated below 3: 1). Choose the kinds with --target-events."
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"target_events": "by"}, r"no kind of event 'by' \(found: buy\)"),
        ({"target_events": []}, "at least 1 item"),
        ({"min_rating": 6}, "None of the 2 events is left"),
    ],
)
def test_a_choice_that_leaves_nothing_is_refused(options, message):
    with pytest.raises(GraphrecError, match=message):
        split_of([("buy", 1, 5)] * 2, **options)


@pytest.mark.parametrize("options", [{"target_events": "buy"}, {"min_rating": 3}])
def test_an_option_needs_its_column(options):
    with pytest.raises(GraphrecError, match="the events have none"):
        Split.of(random_graph(), Protocol(**options))


def test_the_fingerprint_changes_only_with_the_targets():
    graph = random_graph()
    plain, count = Split.of(graph).fingerprint(), graph[INTERACTS].num_edges
    graph[INTERACTS].event, graph[INTERACTS].rating = torch.arange(count) % 2, torch.ones(count)
    for protocol in (Protocol(), Protocol(min_rating=1, target_events=[0, 1])):
        split = Split.of(graph, protocol)
        assert split.fingerprint() == plain
        assert ROLE not in split.events.columns
    assert Split.of(graph, BUY).fingerprint() != plain


@pytest.mark.parametrize("holdout", ["last", "time"])
@given(logs)
def test_targets_are_held_out_as_if_they_were_alone(holdout, rows):
    split = Split.of(with_kinds(rows), Protocol(target_events="1", split=holdout))
    alone = Split.of(graph_of([r for r in rows if r[3]], "together"), Protocol(split=holdout))
    for part in ("valid", "test"):
        ours, theirs = (
            [rows_of(s.events)[index] for index in getattr(s, part).index] for s in (split, alone)
        )
        assert ours == theirs
        assert torch.equal(getattr(split, part).negatives, getattr(alone, part).negatives)
    events, part = split.events, split.graph[INTERACTS].split
    assert (part.diff()[events.user.diff() == 0] >= 0).all()
    assert torch.equal(part, part[events.start])
    assert torch.equal(events.targets().start, alone.events.start)
    assert events.repeat_share() == alone.events.repeat_share()


def test_views_between_purchases_are_the_next_ones_history():
    split = Split.of(with_kinds([(0, n, n * 1000, n % 2) for n in range(7)]), BUY)
    assert split.graph[INTERACTS].split.tolist() == [TRAIN] * 3 + [VALID] * 2 + [TEST] * 2
    assert split.events.queries(split.test.index, 9).history.tolist() == [[4, 3, 2, 1, 0]]
    assert split.events.seen(torch.tensor([0]), split.test.index)[1].tolist() == [1, 3]


def test_a_view_in_the_second_of_its_purchase_is_no_duplicate_and_no_history():
    rows = [(0, 1, 0, 1), (0, 2, 50, 0), (0, 2, 50, 1), (0, 2, 50, 1)]
    events = Split.of(with_kinds(rows), BUY).events
    assert usual_events(events).tolist() == [True, True, True, False]
    assert events.queries(torch.tensor([2]), 9).history.tolist() == [[1]]


@pytest.mark.parametrize("padded", [False, True])
@given(logs)
def test_batches_ask_for_each_target_once_and_let_viewed_items_compete(padded, rows):
    rows = sorted(set(rows))
    events = Events.of(with_roles(with_kinds(rows), BUY))
    config = Trail.Config(negatives=1, batch_size=64)
    loader = Loader(Examples(events, torch.arange(len(events)), config), 50, True, padded)
    generator = torch.Generator().manual_seed(0)
    batch = loader(loader.plan(generator)[0], generator)
    users, times = batch.queries.user.tolist(), batch.queries.time.tolist()
    real = slice(None) if batch.weight is None else batch.weight > 0
    asked = zip(batch.row[real].tolist(), batch.candidates[batch.column[real]], strict=True)
    assert sorted((users[n], int(item), times[n], 1) for n, item in asked) == [
        r for r in rows if r[3]
    ]
    for number, (user, time) in enumerate(zip(users, times, strict=True)):
        own = [row for row in rows if row[0] == user]
        bought = {item for _, item, at, kind in own if kind and at <= time}
        negatives = set(batch.candidates[~batch.barred[number]].tolist())
        assert not negatives & bought
        latest = batch.queries.history[number, batch.queries.mask[number]][: loader.rivals]
        assert set(latest.tolist()) - bought <= negatives


@given(logs)
def test_own_gaps(rows):
    events = Events.of(with_roles(with_kinds(rows, "input"), BUY))
    log, expected = rows_of(events), {}
    for place, (user, item, time) in enumerate(log):
        later = [n for n in range(place + 1, len(log)) if log[n][:2] == (user, item)]
        if later := [n for n in later if events.is_target[n]]:
            expected[place] = log[later[0]][2] - time
    assert dict(zip(*(side.tolist() for side in own_gaps(events)), strict=True)) == expected


def test_the_demo_with_signals_has_the_demos_purchases():
    plain, rich = Demo(30), Demo(30, signals=True)
    buy = rich.ids["column:event"].index("buy")
    kinds = rich[0][INTERACTS].event.tolist()
    bought = [row for row, kind in zip(named_events(rich), kinds, strict=True) if kind == buy]
    assert bought == named_events(plain)


def test_inspect_counts_kinds_and_returns():
    facts = graphrec.inspect(Demo(200, signals=True), target_events="buy")
    assert list(facts["kinds"]) == ["view", "buy", "cart", "return"]
    assert (facts["targets"], facts["returns"]) == (facts["kinds"]["buy"], facts["kinds"]["return"])
