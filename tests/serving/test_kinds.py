"""Lists, reasons and changes of a run whose events have kinds."""

import pandas as pd
import pytest

import graphrec
from graphrec.datasets import Demo
from graphrec.errors import GraphrecError

DAY = 86_400


@pytest.fixture(scope="module")
def run():
    shop = Demo(150, signals=True)
    return graphrec.fit(shop, target_events="buy", epochs=4, progress=False, device="cpu")


def log(run, *rows, user="N1"):
    """Rows of (item, kind, days from the run's end)."""
    frame = pd.DataFrame(rows, columns=["item", "event", "time"])
    return frame.assign(user=user, time=run.now + frame["time"] * DAY)


def test_only_purchases_are_tested(run):
    events, split = run.events, run.run.split
    buy = run.labels.ids["column:event"].index("buy")
    assert (events.columns["event"][split.test.index] == buy).all()
    assert run.metrics["backtest"]["events"] <= len(split.test.index)
    assert run.metrics["protocol"]["target_events"] == ["buy"]
    assert "are predicted (buy)" in run.metrics["notes"][0]
    assert not any("does not read" in note for note in run.metrics["notes"])


def test_a_carted_item_is_new_and_the_reason_names_the_cart(run):
    rows = [("P001", "buy", -9), ("P100", "view", -4), ("P100", "cart", -2), ("P200", "view", -3)]
    grown = run.add(log(run, *rows))
    best = grown.recommend("N1", only="new", reasons=True).iloc[0]
    assert (best["item"], best["reason"]) == ("P100", "in the cart 2 days ago")
    assert grown.recommend("N1", only="repeat")["item"].tolist() == ["P001"]
    explanation = grown.explain("N1", "P100")
    assert {"cart", "view"} <= {part.get("event") for part in explanation.parts}
    assert sum(p["value"] for p in explanation.parts) == pytest.approx(explanation.score, abs=1e-3)
    assert "P100" not in set(grown.add(log(run, ("P100", "buy", 0))).recommend("N1")["item"])


def test_a_callers_history_counts_as_purchases(run):
    grown = run.add(log(run, ("P001", "buy", -3)))
    stranger = grown.recommend(history=[("P001", run.now - 3 * DAY)])
    pd.testing.assert_frame_equal(stranger.iloc[:, 1:], grown.recommend("N1").iloc[:, 1:])


def test_a_purchase_in_the_second_of_a_held_view_is_new(run):
    viewed = run.add(log(run, ("P001", "view", 1)))
    both = viewed.add(log(run, ("P001", "buy", 1), ("P001", "view", 1)))
    assert both.events.is_target[both.events.ptr[-2] :].tolist() == [True, False]


def test_a_table_with_no_kinds_holds_purchases(run, capsys):
    grown = run.add(log(run, ("P001", "", 1)).drop(columns="event"))
    assert grown.events.is_target[-1]
    assert "count as buy" in capsys.readouterr().err


def test_a_new_kind_is_history_and_survives_every_change(run, tmp_path, capsys):
    grown = run.add(log(run, ("P001", "share", -1)))
    assert "'share' is new to the run, and is only history" in capsys.readouterr().err
    assert not grown.events.is_target[-1]
    first, second = (r.recommend("C001", block="P001", top=5) for r in (run, grown))
    pd.testing.assert_frame_equal(first, second, atol=1e-4)
    changed = grown.update().remove(users="C002", items="P002")
    changed.save(tmp_path)
    assert graphrec.load(tmp_path, device="cpu").recommend("N1").equals(changed.recommend("N1"))
    assert "event share" in str(changed.explain("N1", "P001").parts)


def test_kinds_may_arrive_after_a_fit_without_any():
    plain = graphrec.fit(Demo(60), epochs=1, progress=False, device="cpu")
    rows = log(plain, ("P001", "buy", -2), ("P001", "return", -1)).assign(rating=[1, None])
    grown = plain.add(rows)
    assert grown.events.is_target.sum() == len(grown.events) - 1
    assert len(grown.update().remove(users="N1").recommend("C001")) == 10


def test_later_events_are_scored_on_their_targets(run):
    rows = log(run, ("P001", "view", 1), ("P002", "buy", 2), ("P002", "return", 3), user="C001")
    result = run.evaluate(rows)
    assert (result["backtest"]["events"], result["left_out"]["events that are no targets"]) == (
        1,
        2,
    )
    with pytest.raises(GraphrecError, match="1 events that are no targets"):
        run.evaluate(rows[:1])


def test_the_report_speaks_of_kinds(run, tmp_path):
    run.report(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text("utf-8")
    assert "Kinds of event over time" in page
    assert "(bought)" in page
