from collections import Counter

import pandas as pd

import graphrec
from graphrec.models import Part
from graphrec.serving.explanation import largest_cause


def test_the_parts_of_one_item_are_one_cause_named_by_its_latest_event():
    history = [5, 7, 6, 7]
    parts = [
        Part("trend", 2.0),
        Part("link", 1.5, 0, "also_buy"),
        Part("attribute", -1.0, 0, "brand", ("brand", 3)),
        Part("mined", 0.7, 1, "others had both"),
        Part("mined", 0.8, 3, "others had both"),
        Part("link", 1.0, 3, "also_buy"),
    ]
    assert largest_cause(parts, history) == Part("mined", 2.5, 1, "others had both")
    assert largest_cause(parts[:-1], history) == parts[0]
    assert largest_cause([], history) is None


def test_a_reason_names_the_largest_cause_of_the_explanation(run):
    for row in run.recommend(run.users[:6], top=3, reasons=True).itertuples():
        causes = Counter()
        for part in run.explain(row.user, row.item).parts:
            causes[part.get("title", part["text"])] += part["value"]
        assert causes.most_common(1)[0][0] in row.reason


def test_a_basket_s_item_is_called_so(run):
    parts = run.explain("C002", "P019", basket=["P001"]).parts
    texts = {part["item"]: part["text"] for part in parts if "item" in part}
    assert texts.pop("P001").endswith("Alder espresso machine Mini, in the basket")
    assert all(text.endswith("ago") for text in texts.values())


def test_a_log_without_times_has_no_ages(shop):
    events = pd.read_csv(shop / "events.csv", dtype=str).iloc[:, :2]
    run = graphrec.fit(events, time_format="order", epochs=1, progress=False)
    user = run.users[0]
    item = run.related(events.iloc[:, 1][events.iloc[:, 0] == user].iloc[-1])["item"][0]
    personal = [part for part in run.explain(user, item).parts if "item" in part]
    assert personal
    assert all(p["text"].endswith("earlier") and "seconds_ago" not in p for p in personal)
