import datetime

import pytest
import torch

from graphrec import GraphrecError
from graphrec.data import INTERACTS, Split
from graphrec.data.split import check_held_out
from graphrec.data.statistics import DAY
from graphrec.experiments.settings import Settings
from graphrec.options import Protocol
from tests.data.logs import END, START, shop, shop_rows

NEW_YEAR = START + 365 * DAY
ONE_DATE = [(user, item, START) for user, item, _ in shop_rows()]


def split_of(graph, recipe=None, **options):
    return Split.of(graph, Settings.of("kda", recipe, options).protocol)


def test_the_default_split_is_the_graphs():
    graph = shop(shop_rows())
    assert split_of(graph).protocol.split == "time"
    assert split_of(graph, "paper").protocol.split == "last"
    assert split_of(graph, "paper", split="time").protocol.split == "time"
    assert split_of(graph, "paper", test_from=2024).protocol.split == "time"
    graph.timed = False
    assert split_of(graph).protocol.split == "last"
    del graph.timed, graph.holdout
    assert split_of(graph).protocol.split == "last"


def test_a_graphs_own_split_stays():
    graph = split_of(shop(shop_rows()), "paper").graph
    assert split_of(graph).fingerprint() == split_of(graph, "paper").fingerprint()


@pytest.mark.parametrize(
    "date", [2024, "2024", "2024-01", "2024-01-01", NEW_YEAR, datetime.date(2024, 1, 1)]
)
def test_events_at_or_after_the_date_test(date):
    split = split_of(
        shop([*shop_rows(), (0, 199, NEW_YEAR), (1, 199, NEW_YEAR - 1)]), test_from=date
    )
    time, part = split.events.time, split.graph[INTERACTS].split
    assert torch.equal(part == 2, time >= NEW_YEAR)
    assert (part == 1).sum() / (part < 2).sum() == pytest.approx(0.2, abs=0.01)


def test_validation_is_as_long_as_the_test():
    split = split_of(shop([*shop_rows(), (0, 199, END - 1)]), test_from="2024-12-02")
    time = split.events.time
    expected = (time >= END - 60 * DAY) & (time < END - 30 * DAY)
    assert torch.equal(split.graph[INTERACTS].split == 1, expected)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"test_from": "2031"}, "is 2031-01-01, but the events run from 2023-01-0.* to 2024-12-"),
        ({"test_from": "2023"}, "the events run from"),
        ({"test_from": "soon"}, "--test-from holds 'soon'"),
        ({"test_from": "2024", "split": "last"}, "Choose one"),
    ],
)
def test_a_wrong_date_is_refused(options, message):
    with pytest.raises(GraphrecError, match=message):
        split_of(shop([*shop_rows(), (0, 199, 2 * END)]), **options)


def test_the_time_split_cuts_no_basket():
    graph = shop([*shop_rows(), (100, 0, NEW_YEAR - 1), (100, 1, NEW_YEAR)])
    graph[INTERACTS].basket = torch.tensor([-1] * 1000 + [7, 7])
    assert split_of(graph, test_from=2024).graph[INTERACTS].split[-2:].tolist() == [2, 2]


@pytest.mark.parametrize(
    ("dates", "ties", "said"), [(3, "together", "last events"), (1, "shuffle", "random order")]
)
def test_a_log_with_few_dates_falls_back_and_says_so(dates, ties, said):
    rows = [(user, item, time + item % dates * DAY) for user, item, time in ONE_DATE]
    split = split_of(shop(rows))
    check_held_out(split)
    assert (split.protocol.split, split.protocol.ties) == ("last", ties)
    assert said in split.notes[0]


@pytest.mark.parametrize(
    ("rows", "options", "advice"),
    [
        (ONE_DATE, {"split": "time"}, "--split last with --ties shuffle"),
        (ONE_DATE, {"split": "last"}, "--split last with --ties shuffle"),
        (ONE_DATE, {"split": "time", "ties": "input"}, r"Use --split last\.$"),
        (shop_rows(each=2), {"split": "last"}, r"Use --split time\.$"),
        (ONE_DATE[:2], {}, "A longer log is needed"),
    ],
)
def test_advice_names_only_what_would_work(rows, options, advice):
    with pytest.raises(GraphrecError, match=advice):
        check_held_out(Split.of(shop(rows), Protocol(**options)))
