import base64
from xml.etree import ElementTree

import pandas as pd
import pytest
import torch
from bs4 import BeautifulSoup

import graphrec
from graphrec.evaluation.time_effects import supported_gaps
from tests.helpers import graph_of

TEXT = "<script>x</script> $\\frac{ 靴"


def report(recommender, tmp_path):
    recommender.report(tmp_path / "report.html")
    page = BeautifulSoup((tmp_path / "report.html").read_text(encoding="utf-8"), "html.parser")
    prefix = "data:image/svg+xml;base64,"
    figures = [
        ElementTree.fromstring(base64.b64decode(i["src"].removeprefix(prefix))) for i in page("img")
    ]
    return page, [" ".join(figure.itertext()) for figure in figures]


@pytest.mark.parametrize("model", ["trail", "kda", "hiertrans"])
def test_the_page_is_whole_and_users_text_stays_text(model, shop, tmp_path):
    items = pd.read_csv(shop / "items.csv", dtype=str)
    items = items.assign(name=TEXT, category=items["category"].replace("Lens", TEXT))
    fitted = graphrec.fit(shop, model, items=items, epochs=1, progress=False)
    page, figures = report(fitted, tmp_path)
    assert len(figures) == 4
    assert not page(["script", "link", "a"])
    assert TEXT in page.text
    assert f"{fitted.metrics['test']['full']['ndcg@10']:.4f}" in page.text
    assert "also_buy" in figures[1]
    assert TEXT in figures[3]


def test_a_run_with_next_to_nothing_still_reports(tmp_path):
    graph = graph_of([(0, 0, 1), (0, 1, 1), (0, 2, 1)])
    page, figures = report(graphrec.fit(graph, "pop", progress=False), tmp_path)
    assert len(figures) == 1
    assert "no related categories" in page.text


def test_the_page_leads_with_the_backtest(shop, tmp_path):
    events = pd.read_csv(shop / "events.csv")
    events = events.sort_values(events.columns[2])
    run = graphrec.fit(events[:-100], "pop", progress=False)
    backtest = run.metrics["backtest"] = run.evaluate(events)["backtest"]
    page = report(run, tmp_path)[0]
    assert page.h2.find_next("p").text == backtest["verdict"]
    assert f"± {backtest['results']['favourites']['interval']:.1%}" in page.table.text


def test_a_curve_is_asked_only_about_gaps_that_are_common():
    day = 86_400
    gaps = torch.tensor([5] * 3 + [day] * 40 + [2 * day] * 10 + [90 * day] * 30 + [60 * day] * 10)
    supported = supported_gaps(gaps)
    assert {slot: set(own.tolist()) for slot, own in supported.items()} == {
        10: {day},
        16: {60 * day, 90 * day},
    }
    assert (supported[16] == 60 * day).float().mean() == 0.25


def test_a_log_without_times_has_no_time_curves(shop, tmp_path):
    events = pd.read_csv(shop / "events.csv").iloc[:, :2]
    run = graphrec.fit(events, "pop", time_format="order", progress=False)
    assert "Relations over time" not in report(run, tmp_path)[0].text
    (tmp_path / "mine.html").write_text("<p>Mine")
    with pytest.raises(graphrec.GraphrecError, match="not a report"):
        run.report(tmp_path / "mine.html")
