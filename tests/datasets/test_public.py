"""The publishers' and the peers' layouts, on small files written here."""

import gzip
import hashlib
import http.server
import io
import json
import threading
import zipfile
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given
from hypothesis import strategies as st
from torch_geometric.data import InMemoryDataset

import graphrec
from graphrec import GraphrecError
from graphrec.data import INTERACTS, Split
from graphrec.datasets import Amazon, EventTable, MovieLens, RecBole, ReChorus, Xing, movielens
from graphrec.datasets.amazon import FILES
from graphrec.datasets.amazon_files import read_products
from graphrec.transforms import KCore
from tests.helpers import named_edges, named_events

FLAGS = "|0|1|0|0|0|1" + "|0" * 13
MOVIELENS = {
    movielens.OLDEST: (
        b"1\t7\t4\t300\n1\t8\t5\t100\n2\t7\t1\t200\n",
        f'7|"Café" (1995)|01-Jan-1995||url{FLAGS}\n8|unknown|||url|1{"|0" * 18}\n'.encode(
            "latin-1"
        ),
    ),
    movielens.DAT: (
        b"1::7::4::300\n1::8::4.5::100\n2::7::1::200\n",
        '7::"Café" (1995)::Action|Comedy\n8::unknown::(no genres listed)\n'.encode("latin-1"),
    ),
    movielens.CSV: (
        b"userId,movieId,rating,timestamp\n1,7,4.0,300\n1,8,4.5,100\n2,7,1.0,200\n",
        'movieId,title,genres\n7,"""Café"" (1995)",Action|Comedy\n'
        "8,unknown,(no genres listed)\n".encode(),
    ),
}
EVENTS = [("u", "007", 100), ("u", "B2", 200), ("v", "007", 300), ("u", "B2", 400)]
PRODUCTS = {
    2014: [
        {
            "asin": "007",
            "title": "Pen &amp; ink",
            "brand": "NA",
            "price": 1250.0,
            "categories": [["Office", "Pens"], ["Gifts"]],
            "related": {
                "also_bought": ["B2", "gone"],
                "also_viewed": ["B2"],
                "bought_together": ["B2"],
            },
        },
        {"asin": "B2"},
    ],
    2018: [
        {
            "asin": "007",
            "title": "<b>Pen</b> &amp; ink",
            "brand": "NA",
            "price": "$1,200.00 - $1,300.00",
            "category": ["Office", "Pens"],
            "also_buy": ["B2", "gone"],
        },
        {"asin": "B2", "title": '<span class="a"', "price": ".a-box{color:#fff}", "category": []},
    ]
    * 2,
    2023: [
        {
            "parent_asin": "007",
            "title": "Pen & ink",
            "store": "NA",
            "price": 1250,
            "categories": ["Office", "Pens"],
            "bought_together": None,
        },
        {"parent_asin": "B2", "price": None},
    ],
}


def zipped(files):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in zip(files, MOVIELENS[files], strict=True):
            archive.writestr(f"release/{name}", content)
    return buffer.getvalue()


def amazon_files(year, subset):
    name = FILES[year][subset].format("Pens")
    if year == 2023:
        lines = [
            "user_id,parent_asin,rating,timestamp",
            *(f"{u},{i},5.0,{t}999" for u, i, t in EVENTS),
        ]
    elif subset == "all":
        lines = [f"{u},{i},5.0,{t}" if year == 2014 else f"{i},{u},5.0,{t}" for u, i, t in EVENTS]
    else:
        lines = [
            json.dumps(
                {"reviewerID": u, "asin": i, "unixReviewTime": t, "vote": t if t > 100 else "2"}
            )
            for u, i, t in EVENTS
        ]
    products = map(repr if year == 2014 else json.dumps, PRODUCTS[year])
    texts = {name: "\n".join(lines), FILES[year]["meta"].format("Pens"): "\n".join(products)}
    return {
        n: gzip.compress(t.encode()) if n.endswith(".gz") else t.encode() for n, t in texts.items()
    }


def write(folder, files):
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        path = folder / name.rpartition("/")[2]
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder


@pytest.fixture(autouse=True)
def server(monkeypatch):
    """Stands in for the publishers, on loopback."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            served.requests.append(self.path)
            if (content := served.files.get(self.path[1:])) is None:
                return self.send_error(404)
            self.send_response(200)
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            self.wfile.write(content[: len(content) // 2] if served.truncate else content)

        def log_message(self, *_):
            pass

    served = http.server.HTTPServer(("127.0.0.1", 0), Handler)
    served.files, served.requests, served.truncate = {}, [], False
    served.url = f"http://127.0.0.1:{served.server_port}"
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(MovieLens, "url", served.url)
    monkeypatch.setattr(Amazon, "urls", dict.fromkeys(FILES, served.url))
    threading.Thread(target=served.serve_forever, args=(0.01,), daemon=True).start()
    yield served
    served.shutdown()
    served.server_close()


@pytest.mark.parametrize("name", movielens.RELEASES)
def test_movielens_downloads_once(name, server, tmp_path, monkeypatch):
    files = movielens.RELEASES[name][0]
    archive = server.files[f"{name}.zip"] = zipped(files)
    monkeypatch.setitem(movielens.RELEASES, name, (files, hashlib.sha256(archive).hexdigest()))
    dataset = MovieLens(tmp_path, name)
    assert isinstance(dataset, InMemoryDataset)
    assert len(dataset) == 1
    assert named_events(dataset) == [("1", "8", 100), ("1", "7", 300), ("2", "7", 200)]
    assert dataset.titles == ['"Café" (1995)', "unknown"]
    assert named_edges(dataset, "has_genre") == [("7", "Action"), ("7", "Comedy")]
    assert named_edges(dataset, "has_year") == [("7", "1995")]
    assert graphrec.inspect(name, root=tmp_path)["events"] == 3
    assert len(server.requests) == 1


@pytest.mark.parametrize(
    ("name", "fault", "cause"),
    [
        ("ml-1m", "checksum", "SHA256"),
        ("ml-1m", "missing", "404"),
        ("ml-latest-small", "truncated", "Incomplete"),
    ],
)
def test_a_failed_download_says_where_to_put_the_file(name, fault, cause, server, tmp_path):
    server.truncate = fault == "truncated"
    if fault != "missing":
        server.files[f"{name}.zip"] = zipped(movielens.DAT)
    with pytest.raises(GraphrecError, match=cause) as error:
        MovieLens(tmp_path, name)
    assert f"{server.url}/{name}.zip" in str(error.value)
    assert str(tmp_path / name / "raw" / f"{name}.zip") in str(error.value)
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]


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
        "i", "user_id item_id interaction_type created_at", "1 5 0 10", "1 5 1 20", "2 6 1 30"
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
    assert graphrec.inspect(tmp_path)["dropped"] == {"interactions that are not clicks": 1}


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


def test_recbole(tmp_path):
    files = {
        "a.inter": "user_id:token\titem_id:token\ttimestamp:float\nu\t1\t5.0\nu\t2\t3.0\n",
        "a.item": "item_id:token\ttitle:token_seq\tclass:token_seq\tprice:float\n"
        '1\t"A b\tx y\t2.5\n2\tC\t\t\n',
    }
    dataset = RecBole(write(tmp_path, files))
    assert named_events(dataset) == [("u", "2", 3), ("u", "1", 5)]
    assert dataset.titles == ['"A b', "C"]
    assert named_edges(dataset, "has_class") == [("1", "x"), ("1", "y")]
    assert named_edges(dataset, "has_price") == [("1", "2.5")]


def test_the_cache_follows_files_and_options_and_holds_no_pickle(tmp_path, monkeypatch):
    folder = write(tmp_path / "data", {"train.csv": "user_id,item_id,time\n1,1,1\n1,1,2\n"})
    root = tmp_path / "cache"
    assert len(named_events(ReChorus(folder, root=root))) == 2
    assert len(named_events(ReChorus(folder, root=root, repeats="last"))) == 1
    write(folder, {"train.csv": "user_id,item_id,time\n1,1,1\n1,2,2\n1,3,3\n"})
    assert len(named_events(ReChorus(folder, root=root))) == 3
    cached = [path for path in root.rglob("*") if path.is_file()]
    assert [path.suffix for path in cached] == [".safetensors"] * 2
    for path in cached:
        path.write_bytes(b"damaged")
    assert len(named_events(ReChorus(folder, root=root))) == 3
    monkeypatch.setattr(ReChorus, "read", None)
    assert len(named_events(ReChorus(folder, root=root))) == 3


def test_readers_can_share_a_cache(shop, tmp_path):
    def read(number):
        return named_events(EventTable(shop / "events.csv", root=tmp_path, force_reload=number % 2))

    with ThreadPoolExecutor(4) as pool:
        first, *others = pool.map(read, range(12))
    assert all(other == first for other in others)
    assert len(list((tmp_path / "processed").iterdir())) == 1


def test_labels_follow_transforms(tmp_path):
    folder = write(
        tmp_path, {"train.csv": "user_id,item_id,time\n1,4,1\n1,5,2\n2,5,3\n3,4,1\n3,6,2\n"}
    )
    dataset = ReChorus(folder, pre_transform=KCore(0, 2))
    assert (dataset.ids["item"], dataset.labels.filtered["item"]) == (["4", "5"], ["6"])
    assert graphrec.inspect(ReChorus(folder, transform=KCore(0, 2)))["events"] == 4
