"""Rules for lists, and related items, against plain loops."""

import io
from collections import Counter

import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import graphrec
from graphrec import GraphrecError
from graphrec.data import Events
from graphrec.data.adjacency import Adjacency
from graphrec.datasets import Demo
from graphrec.serving.ranking import Cap, best_items
from graphrec.serving.related import Relatives
from tests.helpers import edge_index, graph_of, logs, named_edges

USERS = ["C001", "C002", "C003"]


def lists(frame):
    return frame.groupby("user")["item"].agg(list).to_dict()


@pytest.fixture(scope="module")
def ranked(run):
    return lists(run.recommend(USERS, candidates=run.items, top=len(run.items)))


def test_only_new_and_only_repeat_divide_the_ranking(run, ranked):
    had = set(named_edges(Demo(), "interacts"))
    for only in ("new", "repeat"):
        assert lists(run.recommend(USERS, only=only, top=999)) == {
            user: [item for item in items if ((user, item) in had) == (only == "repeat")]
            for user, items in ranked.items()
        }
    assert run.recommend(history=[], only="repeat").empty


@given(
    st.permutations(range(40)),
    st.lists(st.tuples(st.integers(0, 39), st.integers(0, 2)), max_size=120),
    st.integers(1, 6),
    st.integers(1, 3),
)
def test_a_cap_takes_the_best_item_that_has_room(order, memberships, top, most):
    scores = torch.tensor([order, order[::-1]], dtype=torch.float)
    scores[scores < 3] = -torch.inf
    cap = Cap(Adjacency(*edge_index(memberships), (40, 3)), most)
    best = best_items(scores, torch.arange(40).expand(2, -1), top, cap)
    for row in range(2):
        expected, taken = [], Counter()
        for item in scores[row].argsort(descending=True)[:37].tolist():
            own = {category for member, category in memberships if member == item}
            if all(taken[category] < most for category in own):
                expected.append(item)
                taken.update(own)
        assert best.item[best.row == row].tolist() == expected[:top]


def test_the_cap_is_on_the_category(run):
    category = dict(named_edges(Demo(), "belongs_to"))
    for items in lists(run.recommend(USERS, max_per_category=1)).values():
        assert len(items) == len({category[item] for item in items}) == 10


@pytest.mark.parametrize("form", ["frame", "file", "tuples", "dict"])
def test_rows_allow_and_block_for_one_user(run, ranked, form, tmp_path):
    own = {"C001": ranked["C001"][:2], "C002": ["P300", "gone"], "other": ranked["C003"][:1]}
    pairs = [(user, item) for user, items in own.items() for item in items]
    frame = pd.DataFrame(pairs, columns=["Customer ID", "sku"]).iloc[:, ::-1]
    frame.to_csv(tmp_path / "rows.csv", index=False)
    rows = {"frame": frame, "file": f"{tmp_path}/rows.csv", "tuples": pairs, "dict": own}[form]
    every = {"candidates": run.items, "top": 999}
    assert lists(run.recommend(USERS, block=rows, **every)) == {
        user: [item for item in items if item not in own.get(user, ())]
        for user, items in ranked.items()
    }
    assert lists(run.recommend(USERS, allow=rows, **every)) == {
        "C001": own["C001"],
        "C002": ["P300"],
    }
    with_tents = lists(run.recommend(USERS, allow=rows, allow_categories="Tent", **every))
    assert set(with_tents["C002"]) == {*with_tents["C003"], "P300"}


@given(logs)
def test_also_bought_sums_the_cosines_over_users_and_over_baskets(rows):
    graph = graph_of(rows, ties="together")
    found = Relatives(graph, Events.of(graph)).strengths("also_bought", torch.arange(8))
    expected = torch.zeros(8, 8, dtype=torch.double)
    for group in (lambda row: row[0], lambda row: row[::2]):
        had = [{group(row) for row in rows if row[1] == item} for item in range(8)]
        for a, ours in enumerate(had):
            for b, theirs in enumerate(had):
                norm = ((len(ours) + 10) * (len(theirs) + 10)) ** 0.5
                expected[a, b] += (a != b) * len(ours & theirs) / norm
    torch.testing.assert_close(found, expected.float())


def test_a_bare_log_has_also_bought_lists(shop):
    run = graphrec.fit(shop / "events.csv", "pop", progress=False)
    every = run.related(top=3)
    assert set(every["relation"]) == {"also_bought"}
    assert (every["source"] != every["item"]).all()
    item = every["source"].iloc[-1]
    own = every[every["source"] == item].drop(columns="source").reset_index(drop=True)
    pd.testing.assert_frame_equal(run.related(item, top=3), own)
    with pytest.raises(GraphrecError, match="no categories"):
        run.recommend(history=[], max_per_category=1)


def test_related_items_of_several_equal_single_calls(run):
    both = run.related(["P001", "gone", "P020"], top=2, unknown="skip")
    single = pd.concat([run.related(item, top=2) for item in ("P001", "P020")], ignore_index=True)
    pd.testing.assert_frame_equal(both.drop(columns="source"), single, atol=1e-4)
    assert run.related("gone", unknown="skip").empty


def test_rules_on_the_command_line(command, demo_run, run):
    best = run.recommend("C001", basket=["P001"])["item"][0]
    rows = pd.DataFrame({"user": ["C001"], "item": [best]})
    rows.to_csv("rows.csv", index=False)
    flags = "--user C001 nobody --basket P001 --only new --max-per-category 2 --unknown skip"
    printed = command(
        "recommend", demo_run, *flags.split(), "--block", "rows.csv", "P002", "--format", "csv"
    )
    expected = run.recommend(
        "C001", basket=["P001"], only="new", max_per_category=2, block=[best, "P002"]
    )
    assert pd.read_csv(io.StringIO(printed.out))["item"].tolist() == expected["item"].tolist()
    assert "Skipped 1 unknown user" in printed.err
    assert "in the basket" in command("explain", demo_run, "--basket", "P001", "--item", "P019").out
    command("recommend", demo_run, "--related", "--relation", "also_bought", "--out", "all.csv")
    assert len(pd.read_csv("all.csv")) == len(run.related(relation="also_bought"))
