"""The publishers' and the peers' layouts, on small files written here."""

import hashlib
import json
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from torch_geometric.data import InMemoryDataset

import graphrec
from graphrec import GraphrecError
from graphrec.data import INTERACTS, Split
from graphrec.datasets import Amazon, Demo, MovieLens, ReChorus, Xing, movielens
from graphrec.datasets.amazon import FILES
from graphrec.datasets.amazon_files import read_products
from graphrec.transforms import KCore
from tests.datasets.files import MOVIELENS, amazon_files, write, zipped
from tests.helpers import named_edges, named_events

USER_ATTRIBUTES = ("age", "gender", "occupation")


@pytest.mark.parametrize("name", movielens.RELEASES)
def test_movielens_downloads_once(name, server, tmp_path, monkeypatch):
    files = movielens.RELEASES[name][0]
    archive = server.files[f"{name}.zip"] = zipped(files)
    monkeypatch.setitem(movielens.RELEASES, name, (files, hashlib.sha256(archive).hexdigest()))
    dataset = MovieLens(tmp_path, name)
    assert isinstance(dataset, InMemoryDataset)
    assert len(dataset) == 1
    assert named_events(dataset) == [("1", "8", 100), ("1", "7", 300), ("2", "7", 200)]
    assert dataset[0][INTERACTS].rating.tolist() == [5 if name == "ml-100k" else 4.5, 4, 1]
    assert dataset.titles == ['"Café" (1995)', "unknown"]
    assert named_edges(dataset, "has_genre") == [("7", "Action"), ("7", "Comedy")]
    assert named_edges(dataset, "has_year") == [("7", "1995")]
    assert graphrec.inspect(name, root=tmp_path)["events"] == 3
    assert len(server.requests) == 1


@pytest.mark.parametrize("packed", [False, True])
@pytest.mark.parametrize(
    ("files", "users", "job"),
    [
        (
            movielens.OLDEST,
            ("u.user", "2|17|F|writer|T8H1N\n1|34|M|other|1\n9|9|M|x|1\n"),
            "writer",
        ),
        (movielens.DAT, ("users.dat", "2::F::1::11::48067\n1::M::25::0::70072\n"), "lawyer"),
    ],
)
def test_movielens_users(files, users, job, packed, tmp_path):
    name = "ml-100k" if files == movielens.OLDEST else "ml-1m"
    loose = dict([*zip(files, MOVIELENS[files], strict=True), users])
    write(tmp_path / name / "raw", {f"{name}.zip": zipped(files, [users])} if packed else loose)
    dataset = MovieLens(tmp_path, name)
    assert set(dataset[0].node_types) == {"user", "item", "genre", "year", *USER_ATTRIBUTES}
    assert named_edges(dataset, "has_age") == [("1", "25-34"), ("2", "under 18")]
    assert named_edges(dataset, "has_gender") == [("1", "M"), ("2", "F")]
    assert named_edges(dataset, "has_occupation") == [("1", "other"), ("2", job)]

    filtered = MovieLens(tmp_path, name, min_item_events=2)
    assert filtered[0][INTERACTS].rating.tolist() == [4, 1]
    filtered = MovieLens(tmp_path, name, min_user_events=2)
    assert [filtered.ids[kind] for kind in USER_ATTRIBUTES] == [["25-34"], ["M"], ["other"]]
    assert named_edges(filtered, "has_age") == [("1", "25-34")]


def test_files_placed_by_hand_are_used_as_they_are(server, tmp_path):
    write(tmp_path / "ml-1m" / "raw", {"ml-1m.zip": zipped(movielens.DAT)})
    write(
        tmp_path / "ml-25m" / "raw", dict(zip(movielens.CSV, MOVIELENS[movielens.CSV], strict=True))
    )
    assert named_events(MovieLens(tmp_path, "1M")) == named_events(MovieLens(tmp_path, "ml-25m"))
    assert not server.requests


@pytest.mark.parametrize("subset", ["5-core", "all"])
@pytest.mark.parametrize("year", FILES)
def test_amazon(year, subset, server, tmp_path):
    server.files = amazon_files(year, subset)
    downloaded = Amazon(tmp_path, "Pens", year, subset=subset)
    for dataset in (downloaded, Amazon(folder=write(tmp_path / "own", server.files))):
        assert named_events(dataset) == [("u", "007", 100), ("u", "B2", 400), ("v", "007", 300)]
        assert dataset[0][INTERACTS].rating.tolist() == [1, 4, 3]
        assert dataset.titles == [None, "Pen & ink"]
        assert named_edges(dataset, "has_brand") == [("007", "NA")]
        assert named_edges(dataset, "has_price") == [("007", "1250")]
        assert ("007", "Pens") in named_edges(dataset, "belongs_to")
        assert dataset[0].ties == "shuffle"
    links = {2014: ["also_buy", "also_view", "bought_together"], 2018: ["also_buy"], 2023: []}
    assert sorted(t[1] for t in dataset[0].edge_types if t[0] == t[2]) == links[year]
    top = Amazon(tmp_path, "Pens", year, subset=subset, category_level=0)
    assert ("007", "Office") in named_edges(top, "belongs_to")
    facts = graphrec.inspect(
        f"amazon-{year}/Pens",
        "kda",
        recipe="paper",
        min_item_events=2,
        root=tmp_path,
        amazon_subset=subset,
    )
    assert (facts["events"], facts["ties"]) == (2, "input")


@pytest.mark.parametrize(
    ("tail", "bullets"),
    [
        (["Imported", "100% Cotton"], ["Imported", "100% Cotton"]),
        (["Soft &amp; <b>warm</b>", "Imported"], ["Soft & warm"]),
        (["Makes a great gift for anyone!", "Imported"], []),
        (["word " * 20], None),
    ],
)
def test_marketing_text_is_no_category(tail, bullets, tmp_path):
    path = ["Clothing, Shoes & Jewelry", "Made in the U.S.", "Socks"]
    line = json.dumps({"asin": "a", "category": path + tail, "feature": bullets})
    (product,) = read_products(write(tmp_path, {"meta.json": line}) / "meta.json", 2018)
    assert product.paths == [path]


def test_a_category_with_no_core_names_the_subset_that_exists(server, tmp_path):
    files = amazon_files(2023, "all")
    server.files = {name.replace("Pens", "Appliances"): files[name] for name in files}
    with pytest.raises(GraphrecError, match=r"no 5-core file for Appliances.*--amazon-subset all"):
        graphrec.inspect("amazon-2023/Appliances", root=tmp_path)
    assert not server.requests
    assert len(named_events(Amazon(tmp_path, "Appliances", 2023, subset="all"))) == 3


def test_a_review_with_no_rating_is_still_an_event(tmp_path):
    files = amazon_files(2014, "all") | {"ratings_Pens.csv": "u,007,,1\nu,B2,3,2\nu,B3,5,\n"}
    ratings = Amazon(folder=write(tmp_path, files))[0][INTERACTS].rating
    assert ratings.nan_to_num(-1).tolist() == [-1, 3]


def test_amazon_metadata_is_never_run(tmp_path):
    marker = tmp_path / "ran"
    write(tmp_path, {"meta.json": f"{{'asin': 'a', 'title': open({str(marker)!r}, 'w')}}"})
    with pytest.raises(GraphrecError, match="Line 1 of"):
        list(read_products(tmp_path / "meta.json", 2014))
    assert not marker.exists()


values = st.recursive(
    st.none() | st.floats() | st.text(max_size=4), lambda v: st.lists(v, max_size=2)
)
fields = st.sampled_from(
    ["title", "price", "brand", "categories", "category", "related", "also_buy"]
)


@given(record=st.dictionaries(fields, values), year=st.sampled_from([2014, 2018]))
def test_any_product_is_read_or_refused(tmp_path_factory, record, year):
    line = (repr if year == 2014 else json.dumps)(record | {"asin": "a"})
    try:
        products = list(
            read_products(write(tmp_path_factory.mktemp("meta"), {"m": line}) / "m", year)
        )
    except GraphrecError:
        return
    assert [product.asin for product in products] == ["a"]


def test_xing(tmp_path):
    def rows(table, header, *lines):
        names = "\t".join(f"recsys_{table}.{name}" for name in header.split())
        return "\n".join([names, *(line.replace(" ", "\t") for line in lines)]) + "\n"

    interactions = rows(
        "i",
        "user_id item_id interaction_type created_at",
        "1 5 0 10",
        "1 5 1 20",
        "2 6 1 30",
        *("2 5 1 NULL", "2 5 1 ", "null 5 1 40", "2 5 0 null"),
    )
    items = rows(
        "j",
        "id title career_level discipline_id industry_id region",
        "5 1,2 3 4 7 0",
        "6 3 0 4 8 2",
    )
    dataset = Xing(write(tmp_path, {"interactions.csv": interactions, "items.csv": items}))
    assert named_events(dataset) == [("1", "5", 20), ("2", "6", 30)]
    assert named_edges(dataset, "has_region") == [("6", "2")]
    assert named_edges(dataset, "has_discipline") == [("5", "4"), ("6", "4")]
    assert graphrec.inspect(tmp_path)["dropped"] == {
        "interactions that are not clicks": 2,
        "clicks with no user, item or time": 3,
    }


def test_rechorus_keeps_its_split_and_negatives(tmp_path):
    header = "user_id\titem_id\ttime"
    files = {
        "train.csv": f"{header}\n2\t1\t5\n1\t2\t5\n",
        "dev.csv": f"{header}\tneg_items\n2\t3\t5\t[4, 4]\n1\t1\t6\t[5, 4]\n",
        "test.csv": f"{header}\tneg_items\n1\t3\t7\t[4, 5]\n2\t2\t5\t[5, 5]\n",
        "item_meta.csv": "item_id\ti_category\tr_complement\n1\t0\t[2, 3]\n2\t9\t[]\n6\t9\t[1]\n",
    }
    dataset = ReChorus(write(tmp_path, files))
    split = Split.of(dataset[0])
    assert dataset.ids["item"] == list("123456")
    assert set(dataset[0][INTERACTS].keys()) == {"edge_index", "time", "split"}
    assert (split.events.item[split.test.index] + 1).tolist() == [3, 2]
    assert (split.valid.negatives + 1).tolist() == [[5, 4], [4, 4]]
    assert (split.test.negatives + 1).tolist() == [[4, 5], [5, 5]]
    assert named_edges(dataset, "also_buy") == [("1", "2"), ("1", "3"), ("6", "1")]
    assert named_edges(dataset, "belongs_to") == [("2", "9"), ("6", "9")]
    assert graphrec.inspect(tmp_path, "kda", recipe="paper")["events"] == 6
    (tmp_path / "dev.csv").unlink()
    with pytest.raises(GraphrecError, match=r"dev\.csv"):
        ReChorus(tmp_path)
    (tmp_path / "test.csv").unlink()
    assert "split" not in ReChorus(tmp_path)[0][INTERACTS]


@pytest.mark.parametrize(
    ("files", "holds"),
    [
        ({"train.csv": "user_id\titem_id\ttime\n"}, True),
        ({"train.csv": "u,i,t\n", "dev.csv": "", "test.csv": ""}, True),
        ({"train.csv": "user_id,item_id,time\n", "test.csv": ""}, False),
        ({"train.csv": "user_id,item_id,timestamp\n"}, False),
        ({"item_meta.csv": ""}, False),
    ],
)
def test_which_folders_are_rechorus(files, holds, tmp_path):
    assert ReChorus.holds(write(tmp_path, files)) == holds


def test_a_graph_names_its_default_split(tmp_path):
    folder = write(tmp_path, {"train.csv": "user_id,item_id,time\n1,1,1\n1,2,2\n"})
    assert ReChorus(folder)[0].holdout == "last"
    assert Demo(20, min_item_events=2)[0].holdout == "time"

    class Untimed(Demo):
        def read(self):
            return replace(super().read(), timed=False)

    assert Untimed(20)[0].holdout == "last"


def test_labels_follow_transforms(tmp_path):
    folder = write(
        tmp_path, {"train.csv": "user_id,item_id,time\n1,4,1\n1,5,2\n2,5,3\n3,4,1\n3,6,2\n"}
    )
    dataset = ReChorus(folder, pre_transform=KCore(0, 2))
    assert (dataset.ids["item"], dataset.labels.filtered["item"]) == (["4", "5"], ["6"])
    assert graphrec.inspect(ReChorus(folder, transform=KCore(0, 2)))["events"] == 4
