"""Known counts of real files. These tests skip where the files are absent."""

from collections import Counter

import pytest

import graphrec
from graphrec.datasets.amazon_files import read_products, read_reviews

COUNTS = {
    "ml-100k": (943, 1682, 100_000),
    "ml-latest-small": (610, 9724, 100_836),
    "ml-1m-part": (2999, 3615, 487_650),
    "recbole-ml-100k": (943, 1682, 100_000),
    "office": (4905, 2420, 53_258),
    "grocery": (14_681, 8713, 151_254),
    "phones-part": (27_879, 10_429, 138_681),
    "amazon2018-magazines": (348, 157, 2302),
    "online-retail": (4372, 3684, 406_829),
}


@pytest.mark.parametrize("name", COUNTS)
def test_known_counts(name, real_data):
    facts = graphrec.inspect(real_data / name)
    assert (facts["users"], facts["items"], facts["events"]) == COUNTS[name]


def test_the_papers_movielens(real_data):
    facts = graphrec.inspect(real_data / "ml-100k", "kda", recipe="paper")
    assert (facts["users"], facts["items"], facts["events"]) == (943, 1349, 99_287)


def test_office_links(real_data):
    edges = graphrec.inspect(real_data / "office")["edges"]
    assert (edges["item/also_buy/item"], edges["item/also_view/item"]) == (38_071, 18_345)


def test_every_amazon_sample_parses(real_data):
    counts = {}
    for path in (real_data / "amazon-samples").iterdir():
        year = int(path.name[:4])
        if "meta" in path.name:
            counts[path.name] = len(list(read_products(path, year)))
        else:
            events = read_reviews(path, year, Counter())
            assert events["time"].between(8e8, 1.8e9).all()
            counts[path.name] = len(events)
    assert len(counts) == 6
    assert all(counts.values())
    assert (counts["2014-meta-books.json"], counts["2023-reviews.jsonl"]) == (1000, 10)
