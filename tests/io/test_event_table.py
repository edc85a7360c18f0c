import bz2
import gzip
import lzma
import zipfile

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import graphrec
from graphrec import GraphrecError
from graphrec.data.schema import check
from graphrec.datasets import EventTable
from graphrec.io import files
from tests.helpers import named_edges, named_events

NAMES = ("events", "items", "relations")
EVENTS = pd.DataFrame({"user": ["a"] * 3, "item": ["1", "2", "3"], "time": [10**9] * 3})


def table(tmp_path, text, **options):
    (tmp_path / "events.csv").write_text(text, encoding="utf-8")
    return EventTable(tmp_path / "events.csv", **options)


def dates(pattern):
    def save(frame, path):
        if "date" in frame:
            frame = frame.assign(date=pd.to_datetime(frame["date"]).dt.strftime(pattern))
        frame.to_csv(path, index=False)

    return save


def text(change=str, encoding="utf-8", **form):
    return lambda frame, path: path.write_bytes(
        change(frame.to_csv(index=False, **form)).encode(encoding)
    )


def packed(module):
    return lambda frame, path: path.write_bytes(module.compress(frame.to_csv(index=False).encode()))


def european(frame, path):
    if "price" in frame:
        frame = frame.assign(price=frame["price"].astype(float).map("{:_.2f} €".format))
        frame["price"] = frame["price"].str.replace(".", ",").str.replace("_", ".")
    dates("%d.%m.%Y")(frame, path)
    pd.read_csv(path, dtype=str).to_csv(path, sep=";", index=False, encoding="cp1252")


SAVED_AS = {
    "semicolons.csv": text(sep=";"),
    "tabs.tsv": text(sep="\t"),
    "bom.csv": text(encoding="utf-8-sig"),
    "utf-16.txt": text(encoding="utf-16", sep="\t"),
    "windows-1252.csv": text(encoding="cp1252"),
    "crlf.csv": text(lineterminator="\r\n"),
    "title.csv": text(lambda t: "Shop export, all products\nItem\n\n" + t),
    "empty-rows.csv": text(lambda t: t.replace("\n", "\n\n,,\n  \n", 3) + "\n\n"),
    "spaces.csv": text(lambda t: t.replace(",", ", "), quoting=1),
    "upper-case.csv": lambda f, path: f.rename(columns=str.upper).to_csv(path, index=False),
    "shuffled.csv": lambda f, path: f.sample(frac=1, random_state=0).to_csv(path, index=False),
    "day-first.csv": dates("%d/%m/%Y"),
    "month-first.csv": dates("%m/%d/%y 12:00 AM"),
    "month-names.csv": dates("%d %b %Y"),
    "zones.csv": dates("%Y-%m-%dT02:00:00+02:00"),
    "compact.csv": dates("%Y%m%d"),
    "european.csv": european,
    "gzip.csv.gz": packed(gzip),
    "bzip.csv.bz2": packed(bz2),
    "lzma.csv.xz": packed(lzma),
    "zip.csv.zip": lambda f, path: f.to_csv(path, index=False),
    "columns.parquet": lambda f, path: f.to_parquet(path),
    "lines.jsonl": lambda f, path: f.to_json(path, orient="records", lines=True),
    "array.json": lambda f, path: f.to_json(path, orient="records"),
    "workbook.xlsx": lambda f, path: f.to_excel(path, index=False, startrow=2),
}


def recommendations(events, items, relations):
    fitted = graphrec.fit(
        events, items=items, relations=relations, epochs=1, progress=False, device="cpu"
    )
    return fitted.recommend(fitted.users)


@pytest.fixture(scope="module")
def clean(shop):
    return recommendations(*(shop / f"{name}.csv" for name in NAMES))


@pytest.mark.parametrize("form", SAVED_AS)
def test_the_shop_saved_another_way_gives_the_same_recommendations(form, shop, clean, tmp_path):
    for name in NAMES:
        SAVED_AS[form](pd.read_csv(shop / f"{name}.csv", dtype=str), tmp_path / f"{name}-{form}")
    pd.testing.assert_frame_equal(
        recommendations(*(tmp_path / f"{n}-{form}" for n in NAMES)), clean
    )


def test_dataframes_give_the_same_recommendations(shop, clean):
    events, items, relations = (pd.read_csv(shop / f"{name}.csv", dtype=str) for name in NAMES)
    events["date"], items["price"] = pd.to_datetime(events["date"]), items["price"].astype(float)
    items["tags"] = items["tags"].str.split("|")
    pd.testing.assert_frame_equal(recommendations(events, items.set_index("sku"), relations), clean)
    assert clean["title"].str.contains("Fjäll").any()


def test_ids_are_text(tmp_path):
    dataset = table(tmp_path, "Customer ID,SKU,Time\n17850.0,000123,1\n17850,123,2\nNA,1.50,3\n")
    assert named_events(dataset) == [("NA", "1.50", 3), ("17850", "000123", 1), ("17850", "123", 2)]


def test_long_ids_survive_a_missing_one(tmp_path):
    users = pd.array([2**60 + 1, 2**60 + 2, None], dtype="Int64")
    EVENTS.assign(user=users).to_parquet(tmp_path / "events.parquet")
    assert EventTable(tmp_path / "events.parquet").ids["user"] == [str(2**60 + 1), str(2**60 + 2)]


def test_dropped_rows_are_counted_by_reason(tmp_path):
    dataset = table(
        tmp_path, "user,item,time\na,1,5\n,1,5\n,,6\na,,5\na,2\n,,\nuser,item,time\na,1,6\n"
    )
    assert len(named_events(dataset)) == 2
    assert dataset.labels.dropped == {
        "empty rows": 1,
        "repeated headers": 1,
        "events with no user": 2,
        "events with no item": 1,
        "events with no time": 1,
    }


def test_item_columns_become_attributes():
    items = pd.DataFrame(
        {
            "id": range(1, 11),
            "Product Name": list("abcdefghij"),
            "Brand": ["NA", "", None, *"xxxxxxx"],
            "type": ["a|b", "a; c", "['b', \"d, e\"]", *[""] * 7],
            "Price": ["$1,250.00", "n/a", *(f"{n}.50" for n in range(8))],
            "shelf_id": range(10),
            "description": "words",
        }
    )
    dataset = EventTable(EVENTS, items)
    assert dataset.titles == list("abcdefghij")
    assert named_edges(dataset, "has_brand")[:2] == [("1", "NA"), ("4", "x")]
    assert [value for _, value in named_edges(dataset, "has_type")] == [*"abacb", "d, e"]
    prices = dict(named_edges(dataset, "has_price"))
    assert (prices["1"], prices["3"], "2" in prices) == ("7.5 to 1250", "0.5 to 1.5", False)
    assert (len(dataset.ids["price"]), len(dataset.ids["shelf_id"])) == (5, 10)
    assert dataset.labels.dropped == {
        "cells of the item column price that are no number": 1,
    }
    assert graphrec.inspect(dataset, "kda")["items"] == 10


def test_a_spreadsheets_habits_do_not_become_items_or_values():
    items = pd.DataFrame(
        {
            "item": [*"123456", "Total"],
            "brand": ["Acme Co", "ACME\u00a0CO", "Acme Co", "", "", "", ""],
            "price": ["1", "2", "3", "4", "#DIV/0!", "ask us", "10"],
        }
    )
    dataset = EventTable(EVENTS, items)
    assert dataset.ids["item"] == list("123456")
    assert (dataset.ids["brand"], dataset.ids["price"]) == (["Acme Co"], list("1234"))
    assert sum(dataset.labels.dropped.values()) == 3


def test_relations_are_named_and_checked():
    links = [("1", "Also Buy", "2"), ("1", "also_buy", "2"), ("2", "fits", "3"), ("2", "fits", "9")]
    dataset = EventTable(
        EVENTS, relations=pd.DataFrame(links, columns=["head", "relation", "tail"])
    )
    assert (named_edges(dataset, "also_buy"), named_edges(dataset, "fits")) == (
        [("1", "2")],
        [("2", "3")],
    )
    assert dataset.labels.dropped == {
        "repeated links": 1,
        "links to items outside the catalogue": 1,
    }


@pytest.mark.parametrize(
    ("cell", "time_format"),
    [
        ("1706709600", None),
        ("1706709600.75", None),
        ("1706709600000", None),
        ("1706709600000000000", None),
        ("2024-01-31 14:00", None),
        ("2024-01-31T09:00:00-05:00", None),
        ("2024-01-31 14:00:00 UTC", None),
        ("2024/1/31 14:00", None),
        ("20240131140000", None),
        ("31.01.2024 14:00", None),
        ("1/31/2024 2:00 PM", None),
        ("January 31, 2024 14:00", None),
        ("31-Jan-24 14:00", None),
        ("45322.58333333", "excel"),
        ("14h 31/01/24", "%Hh %d/%m/%y"),
    ],
)
def test_times(cell, time_format):
    dataset = EventTable(EVENTS.assign(time=cell), time_format=time_format)
    assert named_events(dataset)[0][2] == 1706709600


def test_times_with_and_without_zones_in_one_column():
    times = ["2024-01-31T15:00+01:00", "2024-01-31 14:00", "2024-01-31T14:00Z"]
    assert {time for *_, time in named_events(EventTable(EVENTS.assign(time=times)))} == {
        1706709600
    }


def test_a_date_column_and_a_clock_column_make_one_time(tmp_path):
    assert (
        named_events(table(tmp_path, "user,item,date,time\na,1,2024-01-31,14:00\n"))[0][2]
        == 1706709600
    )


def test_the_option_settles_day_and_month(tmp_path):
    rows = "user,item,date\na,1,01/02/1970\n"
    with pytest.raises(GraphrecError, match=r"'01/02/1970'.*--time-format day-first"):
        table(tmp_path, rows)
    assert named_events(table(tmp_path, rows, time_format="day-first"))[0][2] == 31 * 86_400
    assert named_events(table(tmp_path, rows, time_format="month-first"))[0][2] == 86_400
    with pytest.raises(GraphrecError, match="'31/01/1970', which is no date"):
        table(tmp_path, rows + "a,1,31/01/1970\n", time_format="month-first")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("user,item,time\n", "no events"),
        (
            "customer,sku,qty\na,1,2\n",
            r"no time column \(found: customer, sku, qty\).*--time-column",
        ),
        ("user_id,customer_id,item,time\na,b,1,2\n", r"several user columns.*--user-column"),
        ("user,item,item,time\na,b,1,2\n", "several item columns"),
        ("user,item,time\na,1,2\na,x,y,3\n", r"Line 3 of .* has 4 cells"),
        ("user,item,time\na,1,yesterday\n", "'yesterday', which is no date"),
        ("user,item,time\na,1,14:30\n", "'14:30', which is no date"),
        ("user,item,time\na,1,45322\n", "--time-format excel"),
        ("user,item,time\na,1,24-01-31\n", "cannot be told apart"),
        ("user,item,time\na,1,13/01/2024\na,1,01/13/2024\n", "cannot be told apart"),
        ("user,item,time\na,1,1706709600\na,1,1706709600000\n", "different units"),
        ("user,item,time\na,1,inf\n", "which is no time"),
        ('user,item,time,name\na,1,5,"x\nb,2,6,y\nc,3,7\n', "Line 2 .* quote"),
    ],
)
def test_a_bad_table_gets_a_message_with_the_cause(content, message, tmp_path):
    with pytest.raises(GraphrecError, match=message):
        table(tmp_path, content)


def test_limits(tmp_path, monkeypatch):
    with pytest.raises(GraphrecError, match="65 relations and attributes"):
        EventTable(EVENTS, pd.DataFrame({"item": ["1"]} | {f"a{n}": "x" for n in range(65)}))
    with pytest.raises(GraphrecError, match="3,000 values of tags"):
        EventTable(EVENTS, pd.DataFrame({"item": ["1"], "tags": [[f"t{n}" for n in range(3000)]]}))
    with pytest.raises(GraphrecError, match="line of over 16 MiB"):
        table(tmp_path, "user,item,time\n" + "a" * 2**25)
    monkeypatch.setattr(files, "MAX_BYTES", 1000)
    EVENTS.to_excel(tmp_path / "events.xlsx")
    with pytest.raises(GraphrecError, match="holds over"):
        EventTable(tmp_path / "events.xlsx")
    with zipfile.ZipFile(tmp_path / "events.zip", "w") as archive:
        archive.writestr("events.csv", "user,item,time\n" + "a,1,2\n" * 1000)
    with pytest.raises(GraphrecError, match="holds over"):
        EventTable(tmp_path / "events.zip")


cells = st.text(st.sampled_from('ab1 2.,;"-/:\té\n'), max_size=8) | st.sampled_from(
    ["1", "1700000000", "2024-01-31", "1e999", "3/4/2024"]
)


@given(
    st.lists(st.lists(cells, min_size=2, max_size=4), max_size=4) | st.binary(max_size=30),
    st.sampled_from(["csv", "csv", "csv", "jsonl", "xlsx", "parquet", "csv.gz"]),
)
def test_any_file_gives_a_graph_or_a_message(tmp_path_factory, rows, suffix):
    path = tmp_path_factory.mktemp("any") / f"events.{suffix}"
    body = rows if isinstance(rows, bytes) else "\n".join(map(",".join, rows)).encode()
    path.write_bytes(b"user,item,time\n" + body)
    try:
        dataset = EventTable(path, items=path)
    except GraphrecError:
        return
    check(dataset[0])
    assert named_events(dataset)


ids = st.text(st.characters(exclude_categories=["Cs", "Cc"]), min_size=1, max_size=5).map(
    "<{}>".format
)


@given(
    st.lists(st.tuples(ids, ids, st.integers(10**9, 2 * 10**9)), min_size=1, max_size=6),
    st.sampled_from(",;\t"),
)
def test_any_text_survives_as_an_id(tmp_path_factory, rows, separator):
    content = pd.DataFrame(rows, columns=["user", "item", "time"]).to_csv(
        index=False, sep=separator
    )
    assert sorted(named_events(table(tmp_path_factory.mktemp("ids"), content))) == sorted(rows)


def test_keeping_the_last_of_repeats_keeps_each_kind():
    rows = [("a", "x", "buy"), ("a", "x", "view"), ("a", "x", "view"), ("b", "y", "buy")]
    events = pd.DataFrame(rows, columns=["user", "item", "event"])
    dataset = EventTable(events.assign(time=pd.date_range("2024-01-01", periods=4)), repeats="last")
    assert dataset.labels.dropped == {"repeated events": 1}
