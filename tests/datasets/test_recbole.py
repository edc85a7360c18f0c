"""RecBole's atomic files, in the forms that its converters and its users write."""

import pytest

from graphrec import GraphrecError
from graphrec.data import INTERACTS
from graphrec.datasets import RecBole
from tests.datasets.files import write
from tests.helpers import named_edges, named_events

HEADER = ("user_id:token", "item_id:token", "rating:float", "timestamp:float")
T = 1_700_000_000
ROWS = [("u", "B1", 4, T), ("u", "B2", 2.5, T + 1), ("u", "B3", 1, T + 2), ("v", "B1", 5, T + 3)]
EVENTS = [(user, item, time) for user, item, _, time in ROWS]


def table(*rows, separator="\t"):
    return "".join(separator.join(map(str, row)) + "\n" for row in rows)


def with_items(folder, *rows):
    return RecBole(write(folder, {"a.inter": table(HEADER, *ROWS), "a.item": table(*rows)}))


def relations(dataset):
    return {name for _, name, _ in dataset[0].edge_types} - {"interacts"}


@pytest.mark.parametrize("separator", ["\t", ",", ", ", ";", "|", " ", "::", "^"])
def test_the_header_shows_the_separator(separator, tmp_path):
    items = table(("item_id:token", "size:token"), ("B1", 10), ("B2", 20), separator=separator)
    write(tmp_path, {"a.inter": table(HEADER, *ROWS, separator=separator), "a.item": items})
    for dataset in (RecBole(tmp_path), RecBole(tmp_path / "a.inter")):
        assert named_events(dataset) == EVENTS
        assert dataset[0][INTERACTS].rating.tolist() == [4, 2.5, 1, 5]
        assert named_edges(dataset, "has_size") == [("B1", "10"), ("B2", "20")]
        assert not dataset.labels.warnings


@pytest.mark.parametrize("encoding", ["gbk", "utf-16", "utf-8-sig"])
def test_encodings(encoding, tmp_path):
    files = {"a.inter": table(HEADER, *ROWS), "a.item": "item_id:token\ttitle:token\nB1\t茶\n"}
    write(tmp_path, {name: text.encode(encoding) for name, text in files.items()})
    assert RecBole(tmp_path, encoding="gbk" if encoding == "gbk" else None).titles[0] == "茶"


def test_a_refusal_names_the_option_that_settles_it(tmp_path):
    rows = [(user, item, f"0{time - T + 1}/02/2024") for user, item, time in EVENTS]
    write(tmp_path, {"a.inter": table(("who:token", "what:token", "on:token"), *rows)})
    options = {}
    for name, value in {
        "item_column": "what",
        "user_column": "who:token",
        "time_column": "on",
        "time_format": "day-first",
    }.items():
        with pytest.raises(GraphrecError, match=rf"a\.inter.*--{name.replace('_', '-')}"):
            RecBole(tmp_path, **options)
        options[name] = value
    assert named_events(RecBole(tmp_path, **options))[0] == ("u", "B1", 1_706_745_600)


def test_small_times_are_an_order(tmp_path):
    write(tmp_path, {"a.inter": table(HEADER, ("u", 1, 1, 5.0), ("u", 2, 1, 3.0))})
    assert named_events(RecBole(tmp_path)) == [("u", "2", 3), ("u", "1", 5)]
    assert RecBole(tmp_path)[0].timed is False
    assert "timed" not in RecBole(tmp_path, time_format="seconds")[0]


@pytest.mark.parametrize("timed", [True, False])
@pytest.mark.parametrize(
    "names", ["a.train a.valid a.test", "a_train a_dev a_test", "a.part1 a.part2 a.part3"]
)
def test_parts_keep_their_split(names, timed, tmp_path):
    width = 4 if timed else 2
    for name, rows in zip(names.split(), ([ROWS[3], ROWS[0]], ROWS[1:2], ROWS[2:3]), strict=True):
        write(tmp_path, {f"{name}.inter": table(*(row[:width] for row in (HEADER, *rows)))})
    write(tmp_path, {"a.item": "item_id:token\ttitle:token\nB1\tTea\n"})
    if not timed:
        with pytest.raises(GraphrecError, match="--time-format order"):
            RecBole(tmp_path)
    dataset = RecBole(tmp_path, time_format=None if timed else "order")
    assert named_edges(dataset, "interacts") == [event[:2] for event in EVENTS]
    assert dataset[0][INTERACTS].split.tolist() == [0, 1, 2, 0]
    assert (dataset.name, dataset.titles[0]) == ("a", "Tea")


def test_with_no_validation_part_the_test_part_is_kept(tmp_path):
    train = table(HEADER, ROWS[1], ROWS[3], ROWS[0])
    dataset = RecBole(
        write(tmp_path, {"a.train.inter": train, "a.test.inter": table(HEADER, ROWS[2])})
    )
    assert dataset[0][INTERACTS].split.tolist() == [0, 1, 2, 0]
    assert "no validation file" in dataset.labels.warnings[0]


@pytest.mark.parametrize(("events", "items"), [("a.train", "a"), ("a_test", "a_test")])
def test_a_lone_file_finds_its_items(events, items, tmp_path):
    titles = "item_id:token\ttitle:token\nB1\tTea\n"
    write(tmp_path, {f"{events}.inter": table(HEADER, *ROWS), f"{items}.item": titles})
    dataset = RecBole(tmp_path)
    assert (dataset.name, dataset.titles[0]) == (items, "Tea")
    assert "split" not in dataset[0][INTERACTS]


def test_several_datasets_in_a_folder(tmp_path):
    write(tmp_path, dict.fromkeys(["a.inter", "b.inter", "a.user"], table(HEADER, *ROWS)))
    with pytest.raises(GraphrecError, match=r"a\.inter, b\.inter\)\. Name the file"):
        RecBole(tmp_path)
    dataset = RecBole(tmp_path / "a.inter")
    assert named_events(dataset) == EVENTS
    assert dataset.labels.warnings == [f"{tmp_path / 'a.user'} is not read."]


def test_rows_of_histories_are_not_taken_for_events(tmp_path):
    header = ("user_id:token", "item_id_list:token_seq", "item_id:token")
    write(tmp_path, {"a.inter": table(header, ("u", "1 2", 3), ("u", 1, 2))})
    with pytest.raises(GraphrecError, match="a history in each row"):
        RecBole(tmp_path, time_format="order")


def test_a_row_with_too_many_cells_is_named(tmp_path):
    with pytest.raises(GraphrecError, match=r"Line 3 of .*a\.item"):
        with_items(tmp_path, ("item_id:token", "title:token"), ("B1", "Tea"), ("B2", "A", "cup"))


def test_amazon_fields(tmp_path):
    dataset = with_items(
        tmp_path,
        (
            *("item_id:token", "title:token", "categories:token_seq", "price:float"),
            *("brand:token", "also_buy:token_seq", "blurb:token_seq"),
        ),
        ("B1", '"Pen, 5"" long"', "'Arts, Crafts', \"Kids' Pens\"", 2.5, "Blue Ink", "B2 B9", ""),
        ("B2", "Ink", "'Arts, Crafts'", "nan", "nan", "B1", "It is the best ink there is."),
    )
    assert dataset.titles == ['Pen, 5" long', "Ink", None]
    assert relations(dataset) == {"belongs_to", "has_price", "has_brand", "also_buy"}
    assert sorted(named_edges(dataset, "belongs_to")) == [
        ("B1", "Arts, Crafts"),
        ("B1", "Kids' Pens"),
        ("B2", "Arts, Crafts"),
    ]
    assert named_edges(dataset, "has_price") == [("B1", "2.5")]
    assert named_edges(dataset, "has_brand") == [("B1", "Blue Ink")]
    assert named_edges(dataset, "also_buy") == [("B1", "B2"), ("B2", "B1")]


def test_movielens_fields(tmp_path):
    dataset = with_items(
        tmp_path,
        ("item_id:token", "movie_name:token_seq", "release_year:token", "type:token_seq"),
        ("B1", '"A film', 1995, "Action Sci-Fi"),
        ("B2", "B", "a.k.a. C", "(no genres listed)"),
        ("B3", 'D"', 1996, "Action"),
    )
    assert dataset.titles == ['"A film', "B", 'D"']
    assert relations(dataset) == {"has_release_year", "has_type"}
    assert named_edges(dataset, "has_release_year") == [("B1", "1995"), ("B3", "1996")]
    assert named_edges(dataset, "has_type") == [
        ("B1", "Action"),
        ("B1", "Sci-Fi"),
        ("B3", "Action"),
    ]
    assert dataset[0].category_attribute == "type"


@pytest.mark.parametrize("item", ["business_id", "shop"])
def test_yelp_fields(item, tmp_path):
    header = ("review_id:token", "user_id:token", f"{item}:token", "stars:float", "date:float")
    items = table(
        f"{item}:token item_name:token_seq address:token_seq city:token_seq "
        "categories:token_seq".split(),
        ("B1", "Joe's Diner", "1 Main St", "Las Vegas", "Fast Food, Bars"),
        ("B2", "The Spa", "2 Main St", "Reno", "Day Spas"),
        ("B3", "Other", "", "Reno", "None"),
    )
    events = table(header, *((f"r{n}", *row) for n, row in enumerate(ROWS)))
    dataset = RecBole(write(tmp_path, {"yelp.inter": events, "yelp.item": items}))
    assert named_events(dataset) == EVENTS
    assert dataset[0][INTERACTS].rating.tolist() == [4, 2.5, 1, 5]
    assert dataset.titles == ["Joe's Diner", "The Spa", "Other"]
    assert relations(dataset) == {"belongs_to", "has_city"}
    assert dataset.ids["city"] == ["Reno", "Las Vegas"]
    assert dataset.ids["category"] == ["Bars", "Day Spas", "Fast Food"]
