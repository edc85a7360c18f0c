"""Baskets, query times, unknown ids, and what the model is asked."""

import pandas as pd
import pytest
import torch

import graphrec
from graphrec import GraphrecError
from graphrec.models import Model


class Spy(Model):
    def score(self, queries, candidates):
        self.asked = queries
        return torch.zeros(len(queries), candidates.size(-1)) - candidates


@pytest.fixture(scope="module", params=[0, 7], ids=["no horizon", "horizon"])
def spy(request, shop):
    return graphrec.fit(shop, Spy, horizon=request.param, history=4, split="last", progress=False)


def history(spy, row=0):
    asked = spy.model.asked
    return [spy.items[item] for item in asked.history[row, asked.mask[row]]]


def test_a_basket_stands_before_the_history(spy):
    first, second = spy.users[:2]
    a, b = spy.items[:2]
    spy.recommend(first)
    own = history(spy)
    found = spy.recommend([first, second], basket={first: [a, b, b]}, candidates=spy.items[:3])
    assert history(spy) == [b, a, *own][:4]
    assert spy.model.asked.basket.tolist() == [2, 0]
    assert found.groupby("user")["item"].agg(list).to_dict() == {
        first: spy.items[2:3],
        second: spy.items[:3],
    }
    spy.recommend(basket=spy.items[:9])
    assert (spy.model.asked.user.item(), spy.model.asked.basket.item()) == (-1, 4)
    with pytest.raises(GraphrecError, match="basket for 'typo'"):
        spy.recommend(first, basket={"typo": [a]})


def test_lists_are_for_later_and_baskets_for_now(spy):
    item, user = spy.items[0], spy.users[0]
    calls = [
        ({"user": user}, True),
        ({"history": [(item, "2024-01-01")]}, True),
        ({"user": user, "basket": []}, True),
        ({"history": [item]}, False),
        ({"basket": [item]}, False),
        ({"user": user, "basket": [item]}, False),
    ]
    for arguments, later in calls:
        spy.recommend(**arguments)
        asked = spy.model.asked
        if spy.model.config.horizon:
            assert (asked.later.item(), asked.counts_ties) == (later, True)
            assert later or asked.basket.item() == 1
        else:
            assert (asked.later, asked.counts_ties) == (None, False)
    spy.recommend(history=[])
    assert not spy.model.asked.later


def test_strangers_baskets_equal_single_calls(run):
    baskets = {"one": ["P001", "P020"], "two": ["P100"], "three": []}
    together = run.recommend(basket=baskets)
    for name, basket in baskets.items():
        alone, own = run.recommend(basket=basket), together[together["user"] == name]
        assert own["score"].tolist() == pytest.approx(alone["score"].tolist(), abs=1e-4)
        assert not own["item"].isin(basket).any()


@pytest.mark.parametrize(("at", "date"), [(2024, "2024-01-01"), ("2024-03", "2024-03-01")])
def test_a_year_or_a_month_is_its_start(run, at, date):
    pd.testing.assert_frame_equal(run.recommend("C001", at=at), run.recommend("C001", at=date))


@pytest.mark.parametrize("at", [0, 7, 123456, "2024.5"])
def test_a_small_number_is_no_date(run, at):
    with pytest.raises(GraphrecError, match="Write times as"):
        run.recommend("C001", at=at)


def test_one_event_in_2099_does_not_move_the_query_time(run):
    stray = pd.DataFrame({"user": ["C001"], "item": ["P001"], "time": ["2099-01-01"]})
    later = run.add(stray)
    assert later.now == run.now
    assert "P001" not in set(later.recommend("C001", top=999, only="new")["item"])


def test_unknown_ids_follow_the_policy(run, capsys):
    users, known = ["nobody", "C001", "no one"], run.recommend("C001", basket=["P001"])
    skipped = run.recommend(users, basket=["P001", "gone"], block=["gone"], unknown="skip")
    pd.testing.assert_frame_equal(skipped, known)
    assert "Skipped 2 unknown users, such as 'nobody'" in capsys.readouterr().err

    served = run.recommend(users, unknown="popular").groupby("user")["item"].agg(list)
    assert served["nobody"] == run.recommend(history=[])["item"].tolist()
    assert served["C001"] == run.recommend("C001")["item"].tolist()
    pd.testing.assert_frame_equal(
        run.recommend(history=["gone", "P001"], unknown="skip"), run.recommend(history=["P001"])
    )
    with pytest.raises(GraphrecError, match="--unknown skip"):
        run.recommend(basket=["gone"])
    with pytest.raises(GraphrecError, match="Use error, skip or popular"):
        run.recommend("C001", unknown="ignore")


def test_a_mailing_of_strangers_alone_is_an_empty_file(run, tmp_path):
    run.export(tmp_path / "none.parquet", ["nobody"], unknown="skip", reasons=True)
    found = pd.read_parquet(tmp_path / "none.parquet")
    assert (len(found), list(found)) == (0, list(run.recommend("C001", reasons=True)))
