"""Adding to a run, updating it, removing from it, and scoring it on later events."""

import json
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest
import torch
from hypothesis import given

import graphrec
from graphrec import GraphrecError
from graphrec.data import INTERACTS, Events
from graphrec.data.schema import CO_OCCURS
from graphrec.models import MODELS, Model
from graphrec.models.base import dot, embedding, lookup, lookup_or_zero
from graphrec.runs.folder import holding
from graphrec.serving import changes
from graphrec.serving.reading import _held
from graphrec.transforms import CoOccurrence
from tests.helpers import edge_index, graph_of, logs, pairs_of, rows_of

FIRST, SECOND, THIRD = "000100", "000107", "000114"  # Items of the example shop.


@pytest.fixture(scope="module")
def log(shop):
    events = pd.read_csv(shop / "events.csv", dtype=str, header=0, names=["user", "item", "time"])
    return events.sort_values("time", kind="stable", ignore_index=True)


@pytest.fixture(scope="module")
def early(log, shop):
    """A run of all but the last 100 events."""
    sides = {"items": shop / "items.csv", "relations": shop / "relations.csv"}
    return graphrec.fit(log[:-100], **sides, epochs=2, progress=False, device="cpu")


@pytest.fixture
def counts(monkeypatch):
    """The number of new events that each update trained on."""
    found, real = [], changes.catch_up

    def catch_up(model, graph, new_events, *rest):
        found.append(new_events)
        return real(model, graph, new_events, *rest)

    monkeypatch.setattr(changes, "catch_up", catch_up)
    return found


def events_of(run):
    return Counter((run.users[u], run.items[i], time) for u, i, time in rows_of(run.events))


def values_of(run, kind, owner="item"):
    graph, ids = run.run.split.graph, run.labels.ids
    (edge_type,) = (t for t in graph.edge_types if t[::2] == (owner, kind))
    return {(ids[owner][a], ids[kind][b]) for a, b in graph[edge_type].edge_index.t().tolist()}


def scores(run, user, items):
    found = run.recommend(user, candidates=items, top=len(items))
    return dict(zip(found["item"], found["score"], strict=True))


@given(logs, logs)
def test_merging_is_the_union_of_multisets(old, new):
    held = _held(Events.of(graph_of(old)), graph_of(new)[INTERACTS]).tolist()
    fresh = [row for row, is_held in zip(new, held, strict=True) if not is_held]
    assert Counter(old + fresh) == Counter(old) | Counter(new)


def test_overlapping_files_give_the_whole_log_and_train_once(early, log, counts):
    before = early.recommend(early.users[:3])
    once = early.update(log[-150:-50]).update(log[-80:])
    twice = once.update(log)
    assert events_of(twice) == events_of(graphrec.fit(log, "pop", progress=False))
    assert counts == [50, 50, 0]
    pd.testing.assert_frame_equal(twice.recommend(once.users), once.recommend(once.users))
    new = once.labels.index["item"][log["item"].iloc[-1]]
    assert not torch.equal(once.model.item[new], early.model.item[new])
    pd.testing.assert_frame_equal(early.recommend(early.users[:3]), before)


def test_added_events_are_trained_on_at_the_next_update(early, log, counts, tmp_path):
    early.add(log[-100:-40]).save(tmp_path)
    graphrec.load(tmp_path).update(log[-100:])
    tested = graphrec.fit(log, "pop", refit=False, progress=False)
    tested.update().update()
    split = tested.run.split
    assert counts == [100, len(split.valid.index) + len(split.test.index), 0]


def test_a_log_without_times_goes_on_where_it_ended(log):
    rows = log[["user", "item"]]
    run = graphrec.fit(rows[:-100], "pop", time_format="order", progress=False)
    for part in (rows[-100:-50], rows[-60:], rows[-100:-50], rows):
        run = run.add(part)
    assert events_of(run) == Counter(zip(rows["user"], rows["item"], range(len(rows)), strict=True))


def test_new_files_are_read_as_the_run_s_were(log, tmp_path):
    odd = log.assign(time=pd.to_datetime(log["time"]).dt.strftime("%d/%m/%Y"))
    odd.iloc[:, ::-1].to_csv(tmp_path / "old.txt", sep="|", header=False, index=False)
    options = {"columns": "time,item,user", "time_format": "day-first"}
    run = graphrec.fit(tmp_path / "old.txt", "pop", **options, progress=False)
    (tmp_path / "new.txt").write_text(f"02/03/2026|{FIRST}|N1\n")
    for reading, date in (({}, "2026-03-02"), ({"time_format": "month-first"}, "2026-02-03")):
        found = events_of(run.update(tmp_path / "new.txt", **reading)) - events_of(run)
        assert list(found) == [("N1", FIRST, pd.Timestamp(date).timestamp())]
    with pytest.raises(GraphrecError, match="Did you mean separator"):
        run.add(tmp_path / "new.txt", seperator="|")
    with pytest.raises(GraphrecError, match="only an order"):
        run.add(log[["user", "item"]], time_format="order")


def test_columns_that_one_side_lacks_are_blank(log):
    run = graphrec.fit(log.assign(rating=4.0), "pop", progress=False)
    new = pd.DataFrame({"user": ["N1"], "item": FIRST, "time": "2026-01-01", "event": "buy"})
    grown = run.add(new)
    rating, kind = (grown.events.columns[name] for name in ("rating", "event"))
    assert (rating[:-1] == 4).all()
    assert rating[-1].isnan()
    assert kind.tolist() == [-1] * len(log) + [grown.labels.ids["column:event"].index("buy")]


def test_an_item_s_row_replaces_its_values_in_the_columns_given(early):
    rows = pd.DataFrame({"item": [FIRST, SECOND], "brand": ["Newco", None], "title": ["A", None]})
    sold = pd.DataFrame({"user": ["N1"], "item": THIRD, "time": "2026-01-01", "category": "Sale"})
    grown = early.add(sold.assign(title="B"), rows)
    others = {pair for pair in values_of(early, "brand") if pair[0] not in (FIRST, SECOND)}
    assert values_of(grown, "brand") == others | {(FIRST, "Newco")}
    assert values_of(grown, "category") == values_of(early, "category")
    assert grown.labels.titles == ["A", *early.labels.titles[1:]]


def test_pop_counts_added_events(log):
    run = graphrec.fit(log, "pop", progress=False)
    craze = pd.DataFrame({"user": range(99), "item": "X1", "time": "2026-01-01"})
    assert run.add(craze).recommend(history=[], top=1)[["item", "score"]].values.tolist() == [
        ["X1", 99]
    ]


@pytest.mark.parametrize("blocks", [False, True])
@pytest.mark.parametrize("layout", ["users, items", "items, users", "spare, users, items"])
def test_a_table_of_users_and_items_keeps_its_rows(log, layout, blocks):
    class Together(Model):
        def __init__(self, config, graph):
            super().__init__(config, graph)
            sizes = {"users": self.num_users, "items": self.num_items, "spare": 1}
            self.sizes = {kind: sizes[kind] for kind in layout.split(", ")}
            rows = tuple(self.sizes.values())
            self.table = embedding(rows if blocks else sum(rows), 4, std=1)

        def score(self, queries, candidates):
            parts = dict(zip(self.sizes, self.table.split([*self.sizes.values()]), strict=True))
            user = lookup_or_zero(parts["users"], queries.user)
            return dot(user, lookup(parts["items"], candidates))

    run = graphrec.fit(log, Together, epochs=0, split="last", progress=False)
    user, items = run.users[-1], run.items[1:]
    grown = run.add(pd.DataFrame({"user": ["N1", "N2"], "item": "X1", "time": "2026-01-01"}))
    assert scores(grown, user, [*items, "X1"]) == pytest.approx(
        scores(run, user, items) | {"X1": 0}
    )
    smaller = run.remove(run.users[:2], run.items[0])
    assert scores(smaller, user, items) == pytest.approx(scores(run, user, items))


@pytest.mark.parametrize("model", MODELS)
def test_every_model_removes_and_updates(model, shop, log, tmp_path):
    run = graphrec.fit(shop, model, epochs=1, split="last", progress=False)
    users, items = run.users[3:5], [run.items[0], log["item"].mode()[0]]
    smaller = run.remove(users, items)
    assert events_of(smaller).keys() == {
        event for event in events_of(run) if event[0] not in users and event[1] not in items
    }
    for name, new in smaller.model.named_parameters():
        old = run.model.get_parameter(name)
        if new.shape != old.shape:  # The last user and the last item stay.
            assert torch.equal(new[-1], old[-1])
    later = pd.DataFrame({"user": "N1", "item": [*items, THIRD, "X1"], "time": "2026-01-01"})
    smaller.update(later, shop / "items.csv", shop / "relations.csv").save(tmp_path)
    found = graphrec.load(tmp_path).recommend("N1", only="new", top=999)
    assert set(found["item"]) == set(run.items) - {*items, THIRD}


def test_a_removed_user_leaves_no_trace(log, command):
    secret = pd.DataFrame({"user": "someone-secret", "item": [FIRST, THIRD] * 200})
    secret["time"] = pd.date_range(log["time"].iloc[-1], periods=400, freq="h").astype(str)
    events = pd.concat([log, secret, secret[:1].assign(user="rare-secret")], ignore_index=True)
    events["time"] = pd.to_datetime(events["time"], format="mixed", utc=True)
    users = pd.DataFrame({"user": log["user"].unique()})
    users["town"] = ["North", "South"] * (len(users) // 2) + ["North"] * (len(users) % 2)
    users.loc[len(users)] = ["someone-secret", "Secret town"]
    run = graphrec.fit(events, users=users, min_user_events=2, epochs=1, out="run", progress=False)
    command("report", "run")
    assert any("someone-secret" in warning for warning in run.labels.warnings)

    command("update", "run", "--remove-users", "someone-secret", "rare-secret")
    assert not [path for path in Path().rglob("*.*") if b"secret" in path.read_bytes().lower()]
    after = graphrec.load("run")
    assert len(after.events) == len(run.events) - 400
    fresh = type(after.model)(after.model.config, after.run.split.graph)
    fresh.initialize(after.run.split.graph)
    assert torch.equal(after.model.mined.counts, fresh.mined.counts)
    assert after.model.mined.counts.sum() < run.model.mined.counts.sum()


def test_a_removal_that_cannot_be_is_refused(early):
    with pytest.raises(GraphrecError, match="'typo' is not in this run"):
        early.remove(users="typo")
    with pytest.raises(GraphrecError, match="no events"):
        early.remove(users=early.users)
    assert early.remove(users="typo", unknown="skip").users == early.users
    with pytest.raises(GraphrecError, match="it was removed"):
        early.remove(items=FIRST).remove(items=FIRST).related(FIRST)


def test_the_command_replaces_a_run_whole_or_not_at_all(early, log, command):
    early.save("run")
    log[-100:].to_csv("new.csv", index=False)
    Path("bad.csv").write_text("user,item,time\nN1,X1,someday\n")
    before = {path: path.read_bytes() for path in Path("run").iterdir()}
    leaving = log["user"].iloc[-1]
    command("update", "run", "--events", "bad.csv", status=2)
    command("update", "run", "--events", "new.csv", "--remove-items", "typo", status=2)
    assert "nothing to update" in command("update", "run", status=2).err
    assert "is not a run" in command("update", "none/run", "--events", "new.csv", status=2).err
    with holding(Path("run")):
        assert "Another" in command("update", "run", "--events", "new.csv", status=2).err
    command("update", "run", "--events", "new.csv", "--remove-users", leaving, "--out", "other")
    assert {path: path.read_bytes() for path in Path("run").iterdir()} == before
    assert len(graphrec.load("other").events) == (log["user"] != leaving).sum()
    refused = command("update", "run", "--events", "new.csv", "--out", "other", status=2)
    assert "--overwrite" in refused.err

    for _ in range(2):
        printed = command("update", "run", "--events", "new.csv", "--format", "json")
        assert json.loads(printed.out)["events"] == len(log)
    assert "100 events that the run already holds" in printed.err
    assert sorted(map(str, Path().iterdir())) == ["bad.csv", "new.csv", "other", "run"]


def test_later_events_score_the_lists_that_are_served(early, log, command):
    later = log[-100:][log["user"][-100:].isin(early.users)]
    shown = early.recommend(later["user"].unique())
    result = early.evaluate(events=log)
    hits = len(later.merge(shown, on=["user", "item"]))
    assert result["backtest"]["results"]["model"]["hit_rate"] == pytest.approx(hits / len(later))
    assert result["left_out"] == {
        "events already in the run": len(log) - 100,
        "events of unknown users": 100 - len(later),
    }
    early.save("run")
    log.to_csv("all.csv", index=False)
    assert result["backtest"]["verdict"] in command("evaluate", "run", "--events", "all.csv").out
    with pytest.raises(GraphrecError, match="nothing to score"):
        early.evaluate(events=log[:50])
    with pytest.raises(GraphrecError, match="--events"):
        early.add(log).evaluate()


def test_evaluating_leaves_other_threads_lists_alone(early):
    before = early.recommend(early.users[:5])
    with ThreadPoolExecutor(1) as pool:
        evaluation = pool.submit(early.evaluate)
        while not evaluation.done():
            pd.testing.assert_frame_equal(early.recommend(early.users[:5]), before)
    assert evaluation.result()["test"] == early.metrics["test"]


def test_all_that_a_graph_holds_follows_its_changes():
    graph = graph_of([(user, (user + n) % 8, 10**9 + n) for user in range(4) for n in range(4)])
    graph["item"].x, graph["user"].x = torch.arange(8.0)[:, None], torch.arange(4.0)[:, None]
    graph[INTERACTS].edge_weight = torch.arange(16.0)
    links, brands = ("item", "fits", "item"), ("item", "has_brand", "brand")
    graph[links].edge_index, graph[links].edge_weight = edge_index([(0, 1), (2, 3)]), torch.rand(2)
    graph["brand"].num_nodes, graph[brands].edge_index = 2, edge_index([(0, 0), (1, 1)])
    graph["brand", "rev_has_brand", "item"].edge_index = graph[brands].edge_index.flip(0)
    graph.category_attribute = "brand"
    run = graphrec.fit(graph, "pop", progress=False)
    changed = run.add(
        pd.DataFrame({"user": ["new"], "item": ["8"], "time": [10**9 + 9]}),
        pd.DataFrame({"item": ["1"], "brand": ["0"]}),
        pd.DataFrame({"head": ["2", "8"], "relation": "fits", "tail": ["3", "1"]}),
    ).remove(users="1", items="0")
    after = changed.run.split.graph
    assert after["item"].x.flatten().tolist() == [1, 2, 3, 4, 5, 6, 7, 0]
    assert after["user"].x.flatten().tolist() == [0, 2, 3, 0]
    assert after[INTERACTS].edge_weight.tolist() == [1, 2, 3, *range(8, 16), 1]
    assert pairs_of(after, links) == [(1, 2), (7, 0)]
    assert after[links].edge_weight.tolist() == [graph[links].edge_weight[1], 1]
    assert (
        pairs_of(after, brands) == pairs_of(after, ("brand", "rev_has_brand", "item")) == [(0, 0)]
    )
    assert (after.category_attribute, after.ties) == ("brand", "input")
    assert len(run.run.split.graph["item"].x) == 8


def test_a_user_s_row_replaces_their_values(log):
    users = pd.DataFrame({"user": log["user"].unique()})
    users["town"] = users.index.map(lambda number: ["North", "South"][number % 2])
    run = graphrec.fit(log, "pop", users=users, progress=False)
    mover = users["user"][0]
    moved = run.add(users=pd.DataFrame({"user": [mover], "town": ["West"]}))
    assert values_of(moved, "town", "user") ^ values_of(run, "town", "user") == {
        (mover, "North"),
        (mover, "West"),
    }


def test_edges_that_a_transform_made_stay(log):
    run = graphrec.fit(log[:-100], "pop", progress=False)
    split = run.run.split.transformed(CoOccurrence())
    run = graphrec.Recommender(replace(run.run, split=split), run.device)
    changed = run.update(log).remove(items=run.items[0])
    before, after = (pairs_of(r.run.split.graph, CO_OCCURS) for r in (run, changed))
    assert after == [(head - 1, tail - 1) for head, tail in before if head and tail]
    assert after
