"""Ids and times that cannot be right."""

import pandas as pd
import pytest

from tests.io.logs import CLEAN, ITEMS, LOG, WHEN, read, roles, rows


def plus(count, **cells):
    return pd.concat([LOG, LOG[:count].assign(**cells)])


@pytest.mark.parametrize("word", ["NULL", "\\N", "(not set)", "nan", "guest", "NA", "-1"])
@pytest.mark.parametrize("kind", ["user", "item"])
def test_a_placeholder_is_no_id(word, kind):
    tables = read(plus(10, **{f"{kind}_id": word}))
    assert rows(tables) == CLEAN
    assert +tables.dropped == {f"events with no {kind}": 10}
    assert f"{word} in 10 rows" in tables.warnings[0]


def test_a_word_that_does_not_stand_out_is_an_id():
    tables = read(plus(2, user_id="NA"))
    assert (len(tables.events), tables.warnings) == (42, [])


def test_a_shared_guest_id_is_pointed_out():
    assert "user '0' 12 events" in read(plus(12, user_id="0")).warnings[0]


@pytest.mark.parametrize(
    "spell",
    [
        "{}e10".format,
        lambda n: f"{n}|{n % 3}",
        lambda n: f"{{A-{n}}}",
        lambda n: (n + 2**38) << 22,
        lambda n: (1_700_000_000 + n) * 10**6,
    ],
)
def test_unusual_ids_are_not_refused(spell):
    tables = read(LOG.assign(item_id=LOG["item_id"].astype(int).map(spell)))
    assert (tables.events["item"].nunique(), tables.warnings) == (12, [])


def test_zeros_that_one_table_lost_are_joined():
    links = pd.DataFrame({"head": ["101"], "relation": "fits", "tail": "102"})
    tables = read(LOG.assign(item_id="00" + LOG["item_id"]), ITEMS, links)
    assert list(tables.catalogue) == list("00" + ITEMS["item_id"])
    assert tables.links["fits"].to_numpy().tolist() == [["00101", "00102"]]
    assert "12 ids that only leading zeros" in tables.warnings[0]


def test_zeros_that_some_rows_lost_are_pointed_out():
    tables = read(LOG.assign(item_id=LOG["item_id"].mask(LOG.index < 20, "0" + LOG["item_id"])))
    assert "with and without leading zeros" in tables.warnings[0]


@pytest.mark.parametrize("nothing", ["0001-01-01 00:00:00 +0000 UTC", "9999-12-31", "NULL"])
def test_a_placeholder_is_no_time(nothing):
    tables = read(
        pd.concat([LOG.assign(timestamp=WHEN.astype(str)), LOG[:1].assign(timestamp=nothing)])
    )
    assert (rows(tables), +tables.dropped) == (CLEAN, {"events with no time": 1})


def test_zero_is_no_time_in_any_unit():
    frame = plus(1, timestamp=0)
    assert rows(read(frame.assign(timestamp=frame["timestamp"] * 1000))) == CLEAN


def test_stray_times_move_to_the_ends_of_the_log():
    tables = read(plus(2, timestamp=[4_070_908_800, -2 * 10**9]))
    assert rows(tables)[:40] == CLEAN
    assert list(tables.events["time"][40:]) == [LOG["timestamp"].max(), LOG["timestamp"].min()]
    assert "2 times" in tables.warnings[0]


def test_a_long_pause_is_no_stray():
    tables = read(plus(20, timestamp=LOG["timestamp"][:20] - 10**8))
    assert (tables.events["time"].min(), tables.warnings) == (CLEAN[0][2] - 10**8, [])


@pytest.mark.parametrize(("name", "first"), [("timestamp", 1), ("order_number", 300_000_001)])
def test_an_order_number_is_no_time(name, first):
    frame = LOG.drop(columns="timestamp").assign(**{name: LOG.index % 5 + first})
    tables = read(frame, time_column=name)
    assert (tables.timed, tables.events["time"][1]) == (False, first + 1)
    assert "an order and not a time" in tables.warnings[0]
    assert read(frame, time_column=name, time_format="seconds").timed
    assert read(frame, time_column=name, time_format="order").warnings == []


def test_the_finest_column_of_times_is_used():
    frame = LOG.drop(columns="timestamp").assign(date=WHEN.dt.date, clicked_at=WHEN)
    assert rows(read(frame.assign(shipped_at=WHEN + pd.Timedelta(hours=1)))) == CLEAN
    assert "clicked_at has the time of day" in read(frame, time_column="date").warnings[0]


def test_a_title_must_belong_to_the_item():
    frame = LOG.assign(title=[f"Review {n}" for n in range(40)], name="Lamp " + LOG["item_id"])
    tables = read(frame)
    assert (tables.titles["101"], roles(tables, "events")["title"]) == ("Lamp 101", "left out")


def test_no_unseen_item_is_pointed_out():
    assert "No user has an unseen item" in read(LOG.assign(item_id=LOG.index % 5)).warnings[0]


def test_baskets_have_the_same_codes_in_any_file():
    whole = read(LOG.assign(order_id=LOG.index // 2)).events["basket"]
    later = read(LOG[38:].assign(order_id="19.0"), known={}).events["basket"]
    assert (whole.dtype, list(later)) == ("int32", list(whole[38:]))
    assert read(LOG.assign(order_id=[None] * 38 + ["a"] * 2)).events["basket"].nunique() == 39


def test_one_days_file_need_not_look_like_a_whole_log():
    day = LOG[:12].assign(user_id=range(12), item_id="0101")
    tables = read(day, known={"item": ["101"]}, event_column="kind", user_column="customer")
    assert list(tables.events["item"]) == ["101"] * 12
