import pandas as pd
import pytest

import graphrec
from graphrec import GraphrecError
from graphrec.datasets import Demo
from tests.helpers import named_events

HISTORY = [(item, time) for user, item, time in named_events(Demo()) if user == "C002"]


def test_a_user_gets_unseen_items_from_the_whole_history(run):
    frame = run.recommend("C002", top=1000)
    assert list(frame.columns) == ["user", "rank", "item", "score", "title"]
    assert set(frame["item"]) == set(run.items) - {item for item, _ in HISTORY}
    assert frame["rank"].tolist() == list(range(1, len(frame) + 1))
    assert frame["score"].is_monotonic_decreasing


@pytest.mark.parametrize("at", [None, HISTORY[2][1], "2023-12-24"])
def test_a_new_user_with_the_same_history_gets_the_same_items(run, at):
    known, new = run.recommend("C002", at=at), run.recommend(history=HISTORY[::-1], at=at)
    pd.testing.assert_frame_equal(known.drop(columns="user"), new.drop(columns="user"))


def test_a_batch_equals_single_calls(run):
    batch = run.recommend(run.users, top=3)
    assert len(batch) == 3 * len(run.users)
    single = run.recommend("C700", top=3)
    pd.testing.assert_frame_equal(
        batch[batch["user"] == "C700"].reset_index(drop=True), single, atol=1e-4
    )


def test_accessories_follow_within_days_and_say_why(run):
    camera = run.items[run.labels.titles.index("Alder camera Pro")]
    best = run.recommend(history=[(camera, "2024-03-01")], at="2024-03-03", top=2, reasons=True)
    assert best["title"].str.contains("lens Pro|tripod Pro").all()
    assert best["reason"].str.endswith("Alder camera Pro, 2 days ago").all()


def test_an_explanation_adds_up_and_becomes_a_graph(run):
    best = run.recommend("C002", at=HISTORY[0][1] + 86_400).iloc[0]
    why = run.explain("C002", best["item"], at=HISTORY[0][1] + 86_400)
    assert why.score == pytest.approx(best["score"], abs=1e-4)
    assert sum(part["value"] for part in why.parts) == pytest.approx(why.score, abs=1e-4)
    link = next(part for part in why.parts if part["kind"] == "link")
    assert (link["item"], link["relation"], link["seconds_ago"]) == (
        HISTORY[0][0],
        "also_buy",
        86_400,
    )
    graph = why.to_networkx()
    assert graph.in_degree(("item", best["item"]), weight="weight") == pytest.approx(
        why.score, abs=1e-4
    )
    assert graph.has_edge(("item", HISTORY[0][0]), ("item", best["item"]))


def test_evaluating_repeats_the_metrics_and_leaves_serving_alone(run):
    before = run.recommend("C002")
    results = run.evaluate()
    for key in ("backtest", "protocol", "valid", "test"):
        assert results[key] == run.metrics[key]
    pd.testing.assert_frame_equal(run.recommend("C002"), before)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"user": "nobody"}, "user 'nobody' is not in this run. For a new user"),
        ({"history": ["P001", "x"]}, "item 'x' is not in this run"),
        ({"history": ["P001", ("P002", 5)]}, "every item of the history, or with none"),
        ({"basket": pd.DataFrame({"item": ["P001"]}), "unknown": "skip"}, "one of its columns"),
        ({}, "either a user or a history"),
        ({"user": "C002", "top": 0}, "at least 1"),
        ({"user": "C002", "at": "01/02/2024"}, "Write times as"),
    ],
)
def test_a_bad_query_gets_a_message(run, arguments, message):
    with pytest.raises(GraphrecError, match=message):
        run.recommend(**arguments)


def test_a_filtered_id_is_called_so():
    fitted = graphrec.fit("demo", "pop", min_user_events=8, progress=False)
    with pytest.raises(GraphrecError, match="filtered out"):
        fitted.recommend(fitted.labels.filtered["user"][0])
