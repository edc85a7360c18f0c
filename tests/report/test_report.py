import base64
from xml.etree import ElementTree

import pandas as pd
import pytest
from bs4 import BeautifulSoup

import graphrec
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
