"""What the columns of item and user tables become."""

import pandas as pd
import pytest

from tests.io.logs import ITEMS, LOG, WHEN, read, roles

IDS = ITEMS["item_id"]
NEXT = [[str(101 + (n + step) % 12) for step in (1, 2)] for n in range(12)]


def attribute(name, cells, **options):
    return read(LOG, ITEMS.assign(**{name: cells}), **options).attributes[name.lower()]


@pytest.mark.parametrize("name", ["Book-Title", "prod_name", "title_en", "Bezeichnung"])
def test_a_title_is_kept_and_is_no_attribute(name):
    tables = read(LOG, ITEMS.assign(**{name: "Blue lamp " + IDS}))
    assert (tables.titles["101"], tables.attributes) == ("Blue lamp 101", {})


def test_the_named_title_wins_and_the_other_is_no_attribute():
    tables = read(LOG, ITEMS.assign(title=IDS, label="x" + IDS), title_column="label")
    assert (tables.titles["101"], tables.attributes) == ("x101", {})


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("details", "Soft top; number " + IDS),
        ("blurb", "A very good thing to have at home " + IDS),
        ("picture", "https://example.invalid/" + IDS),
        ("hours", [{"Monday": "9-17"}] * 12),
        ("meta", '{"wifi": true}'),
        ("last_sold_at", WHEN[:12]),
        ("user_id", "1"),
        ("order_id", "7"),
        ("fans", [list(LOG["user_id"][LOG["item_id"] == item]) for item in IDS]),
    ],
)
def test_a_column_is_left_out_and_counted(name, cells):
    tables = read(LOG, ITEMS.assign(title="x", **{name: cells}))
    assert (tables.attributes, roles(tables, "items")[name]) == ({}, "left out")
    assert +tables.dropped == {f"cells of the item column {name}": 12}


@pytest.mark.parametrize("name", ["section_no", "categoryId", "department"])
def test_codes_are_not_cut_into_bins(name):
    assert attribute(name, range(12)).nunique() == 12


@pytest.mark.parametrize(
    ("name", "cell", "values"),
    [
        ("publisher", "House &amp; Sons", ["House & Sons"]),
        ("author", "Smith, Jo", ["Smith, Jo"]),
        ("tags", "home, gift", ["home", "gift"]),
        ("tags", "{home,gift}", ["home", "gift"]),
        ("path", [["Home", "Lamps, small"]], ["Home", "Lamps, small"]),
        ("genres", "[{'id': 1, 'name': 'Drama'}]", ["Drama"]),
        ("tags", "101|102", ["101", "102"]),
    ],
)
def test_a_cells_values(name, cell, values):
    assert list(attribute(name, [cell] * 12).loc[["101"]]) == values


@pytest.mark.parametrize(
    ("name", "cells", "relation"),
    [
        ("similar_books", NEXT, "similar_books"),
        ("pairs_well", list(map("|".join, NEXT)), "pairs_well"),
        ("related", [{"also_bought": ids} for ids in NEXT], "also_buy"),
    ],
)
def test_lists_of_items_are_links(name, cells, relation):
    tables = read(LOG, ITEMS.assign(**{name: cells}))
    assert tables.attributes == {}
    assert tables.links[relation].to_numpy().tolist()[:2] == [["101", "102"], ["101", "103"]]


def test_a_table_in_long_form():
    wide = ITEMS.assign(genre=list("abc") * 4, weight=range(12))
    tables = read(LOG, wide.melt("item_id", var_name="feature"))
    assert {name: v.nunique() for name, v in tables.attributes.items()} == {"genre": 3, "weight": 5}


def test_a_log_as_its_own_item_table_gives_nothing_away():
    log = LOG.assign(
        visit=LOG.index // 2, event_type="view", brand=LOG["item_id"].str[-1], user_session="s"
    )
    log["country"] = LOG["user_id"].map({"1": "SE"}).fillna("UK")
    assert list(read(log, log).attributes) == ["brand"]


def test_variants_take_their_products_cells():
    items = pd.DataFrame(
        {"Handle": "lamp", "Title": ["Lamp", ""], "Type": ["Lights", ""], "Variant SKU": IDS[:2]}
    )
    tables = read(LOG, items)
    assert (tables.titles["102"], tables.attributes["type"]["102"]) == ("Lamp", "Lights")


def test_the_id_column_that_holds_the_events_items_is_the_key():
    items = pd.DataFrame({"product_id": range(12), "sku": IDS})
    assert roles(read(LOG, items), "items")["sku"] == "item"


@pytest.mark.parametrize(
    ("columns", "category"),
    [
        (["brand", "product_category", "type"], "product_category"),
        (["brand", "Product Type"], "product_type"),
        (["category_id", "category_name"], "category_name"),
        (["artist", "genres"], "genres"),
        (["brand", "colour"], None),
    ],
)
def test_the_category_is_the_column_most_like_one(columns, category):
    assert read(LOG, ITEMS.assign(**dict.fromkeys(columns, "x"))).category == category


def test_the_named_category_is_never_binned():
    tables = read(LOG, ITEMS.assign(category="x", shelf=range(12)), category_column="Shelf")
    assert (tables.category, tables.attributes["shelf"].nunique()) == ("shelf", 12)


def test_users_have_attributes_of_their_own():
    users = pd.DataFrame({"id": range(1, 11), "country": "SE", "age": 30, "email": "a@b.invalid"})
    tables = read(LOG, ITEMS.assign(country="JP"), users=users)
    assert {k: len(v) for k, v in tables.user_attributes.items()} == {"user_country": 10, "age": 10}
    assert len(tables.users) == 10


def test_added_items_get_the_runs_roles_and_bins():
    known = {"item": list(IDS), "price": ["1 to 5", "6 to 9"], "style": ["Retro", "Oak"]}
    cells = {"price": ["$7", "ask"], "style": "retro, oak", "serial": "a", "also_buy": "101"}
    tables = read(None, pd.DataFrame({"sku": ["X1", "X2"]} | cells), known=known)
    assert tables.attributes["price"].to_dict() == {"X1": "6 to 9"}
    assert list(tables.attributes["style"]["X1"]) == ["Retro", "Oak"]
    assert (list(tables.links), roles(tables, "items")["serial"]) == (["also_buy"], "left out")
