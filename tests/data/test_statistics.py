import pytest
import torch

from graphrec.data import Events, Split
from graphrec.data.split import MAX_REPEAT_SHARE, up_to
from graphrec.data.statistics import DAY, latest_time, usual_events
from graphrec.datasets import Demo
from graphrec.options import Protocol
from tests.data.logs import END, shop, shop_rows

YEAR = 365 * DAY


@pytest.mark.parametrize("users", [30, 100, 800])
def test_a_thin_tail_is_usual(users):
    events = Events.of(Demo(users)[0])
    assert latest_time(events) == events.time.max()
    assert usual_events(events).all()


@pytest.mark.parametrize("strays", [[76 * YEAR], [2 * YEAR], [YEAR, 2 * YEAR, 2 * YEAR, 50 * YEAR]])
def test_stray_times_move_nothing(strays):
    rows = [(user, 199, END + late) for user, late in enumerate(strays)] + [(9, 199, 0)]
    clean, dirty = Split.of(shop(shop_rows())), Split.of(shop(shop_rows() + rows))
    assert dirty.graph.now == clean.graph.now == clean.events.time.max()
    assert dirty.train_graph.now == clean.train_graph.now == up_to(clean.graph, 0).now < END
    assert dirty.events.gap_range().tolist() == clean.events.gap_range().tolist()
    assert (~usual_events(dirty.events)).sum() == len(rows)
    assert not clean.notes
    for split in (dirty, Split.whole(dirty.graph, dirty.protocol)):
        assert f"{len(strays)} event" in split.notes[0]


@pytest.mark.parametrize(("pause", "resumed"), [(100 * DAY, True), (2 * YEAR, False)])
def test_a_days_events_after_a_pause_of_months_are_not_stray(pause, resumed):
    rows = shop_rows(300) + [(user, 199, END + pause + user) for user in range(20)]
    assert (latest_time(Events.of(shop(rows))) > END) == resumed


def test_a_run_that_recorded_no_end_gets_none():
    split = Split.of(shop(shop_rows()))
    del split.graph.now
    restored = Split.restore(split.graph, split.protocol)
    assert "now" not in restored.graph
    assert "now" not in restored.train_graph


@pytest.mark.parametrize("ties", ["together", "input"])
def test_duplicate_rows_are_no_repeats(ties):
    rows = shop_rows()
    split = Split.of(shop(rows + rows[::20]), Protocol(ties=ties))
    assert split.protocol.exclude_seen
    assert split.events.repeat_share() == 0
    assert usual_events(split.events).sum() == len(rows)


def test_bots_are_thinned_evenly_and_move_neither_the_cuts_nor_the_repeat_share():
    bots = [(100 + bot, step % 3, END - 60 * step) for bot in range(3) for step in range(2000)]
    clean, dirty = Split.of(shop(shop_rows())), Split.of(shop(shop_rows() + bots))
    events, usual = dirty.events, usual_events(dirty.events)
    assert usual[events.user < 100].all()
    assert events.time[usual & (events.user == 100)].diff().tolist() == [60 * 200] * 9
    assert events.repeat_share() == 0
    trained = Events.of(dirty.train_graph)  # Each bot weighs as one user, of ten events.
    assert len(trained) - len(Events.of(clean.train_graph)) == 0.8 * 30


def test_a_shop_with_true_repeats_keeps_its_share():
    rows = shop_rows()
    again = [(user, item, time + DAY) for user, item, time in rows[::10]]
    assert Events.of(shop(rows + again)).repeat_share() == pytest.approx(1 / 11)
    assert MAX_REPEAT_SHARE < 1 / 11


def test_an_empty_log_has_statistics():
    events = Events.of(up_to(Split.of(shop(shop_rows())).graph, -1))
    assert (latest_time(events), events.repeat_share()) == (0, 0)
    assert torch.equal(events.gap_range(), torch.zeros(2, dtype=torch.long))
    assert not len(usual_events(events))
