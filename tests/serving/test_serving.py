"""Selections, batches, files, and a run that grows."""

import pandas as pd
import pytest

import graphrec
from graphrec import GraphrecError
from graphrec.datasets import Demo
from graphrec.models import MODELS
from tests.helpers import named_edges


def scores(frame):
    return dict(zip(frame["item"], frame["score"], strict=True))


def test_allowed_and_blocked_items_only_filter_the_ranking(run):
    whole = run.recommend("C001", top=324)
    wanted = whole["title"].str.contains("tent|lens") | (whole["item"] == "P001")
    wanted &= ~whole["title"].str.contains("Alder lens|Alder tent") & (whole["item"] != "P150")
    block = [
        i
        for i, t in zip(run.items, run.labels.titles, strict=True)
        if t.startswith(("Alder lens", "Alder tent"))
    ]
    found = run.recommend(
        "C001", top=324, allow="P001", allow_categories=["Tent", "Lens"], block=[*block, "P150"]
    )
    assert scores(found) == pytest.approx(scores(whole[wanted]), abs=1e-4)
    assert (
        not run.recommend("C001", block_categories="brand=Fjäll")["title"]
        .str.contains("Fjäll")
        .any()
    )
    with pytest.raises(GraphrecError, match="Did you mean Tent"):
        run.recommend("C001", allow_categories="Tents")


def test_given_candidates_are_ranked_even_if_seen(run):
    ranked = run.recommend(history=["P001"], candidates=["P001", "P300", "P019"])
    assert (len(ranked), ranked["item"][0]) == (3, "P019")


def test_a_batch_of_histories(run):
    histories = {"a": ["P001", "P100"], "b": [], "c": ["P200"]}
    batch = run.recommend(history=histories)
    for name, history in histories.items():
        expected = scores(run.recommend(history=history))
        assert scores(batch[batch["user"] == name]) == pytest.approx(expected, abs=1e-4)


def test_related_items(run):
    related = run.related("P001", top=100).groupby("relation")["item"].agg(set)
    assert related["also_view"] == {b for a, b in named_edges(Demo(), "also_view") if a == "P001"}
    assert len(related["category"]) == 17
    assert set(run.related("P001", "brand")["relation"]) == {"brand"}


@pytest.mark.parametrize(
    ("name", "read"), [("csv", pd.read_csv), ("json", pd.read_json), ("parquet", pd.read_parquet)]
)
def test_export(run, name, read, tmp_path):
    run.export(tmp_path / f"all.{name}", top=2)
    pd.testing.assert_frame_equal(
        read(tmp_path / f"all.{name}"), run.recommend(run.users, top=2), check_dtype=False
    )
    with pytest.raises(GraphrecError, match="not in this run"):
        run.export(tmp_path / f"none.{name}", ["C001", "nobody"])
    assert len(list(tmp_path.iterdir())) == 1


@pytest.mark.parametrize("model", MODELS)
def test_a_grown_run_keeps_what_it_learned(model, shop, tmp_path):
    fitted = graphrec.fit(shop, model, epochs=1, progress=False)
    items = pd.DataFrame({"sku": ["new"], "brand": ["Aaa"], "category": ["Lens"], "price": [10**6]})
    fitted.add(items=items).save(tmp_path)
    grown = graphrec.load(tmp_path)
    assert grown.labels.ids["price"] == fitted.labels.ids["price"]
    before, after = (scores(r.recommend("C001", top=999)) for r in (fitted, grown))
    assert after.pop("new") is not None
    assert after == pytest.approx(before, abs=0.05)  # Values' rarities move a little.
    assert "were added" in grown.metrics["measured_on"]


def test_new_events_items_and_links_count_at_once(run):
    events = pd.DataFrame({"user": ["N1", "C001"], "item": ["P001", "P171"], "time": "2025-06-01"})
    items = pd.DataFrame({"item": ["X1", "X2"], "title": ["Linked", "Lonely"]})
    links = pd.DataFrame({"head": ["P001"], "relation": "also_buy", "tail": "X1"})
    grown = run.add(events, items, links)
    found = grown.recommend("N1", at="2025-06-03", candidates=["X1", "X2"], reasons=True)
    assert found["title"].tolist() == ["Linked", "Lonely"]
    assert found["reason"][0] == "also_buy: Alder espresso machine Mini, 2 days ago"
    assert (
        "P171"
        in scores(run.recommend("C001", top=324)).keys()
        - scores(grown.recommend("C001", top=324)).keys()
    )
    with pytest.raises(GraphrecError, match="trained without fits"):
        run.add(relations=links.assign(relation="fits", tail="P002"))


@pytest.mark.parametrize("model", ["trail", "recent-pop"])
def test_refit_trains_on_everything_and_labels_the_metrics(model, shop, tmp_path):
    options = {"epochs": 2, "split": "last", "progress": False, "device": "cpu"}
    plain = graphrec.fit(shop, model, **options)
    graphrec.fit(shop, model, **options, refit=True, out=tmp_path / "run")
    refitted = graphrec.load(tmp_path / "run")
    assert refitted.metrics["test"] == plain.metrics["test"]
    assert "before it was refitted" in refitted.metrics["measured_on"]
    assert refitted.run.split.train_graph["interacts"].num_edges == len(plain.events)
    if model == "trail":
        assert refitted.model.mined.counts.sum() > plain.model.mined.counts.sum()
    else:
        assert refitted.model.choice == plain.model.choice
    with pytest.raises(GraphrecError, match="holds no events out"):
        refitted.evaluate()
