"""A synthetic shop, generated on the spot."""

import random
from typing import Any

import pandas as pd

from graphrec.datasets.base import GraphDataset
from graphrec.io.tables import Tables

#: Each main product, with the accessories that follow it.
SHELVES = {
    "Espresso machine": ("Coffee beans", "Milk jug"),
    "Road bike": ("Helmet", "Bike lock"),
    "Camera": ("Lens", "Tripod"),
    "Tent": ("Sleeping bag", "Camp stove"),
    "Laptop": ("Mouse", "Laptop sleeve"),
    "Guitar": ("Guitar strings", "Amplifier"),
}
BRANDS = ("Alder", "Borealis", "Crête", "Dunlin", "Ember", "Fjäll")
LINES = ("Mini", "Classic", "Pro")
START = 1_672_531_200  # 1 January 2023
HOUR = 3600


class Demo(GraphDataset):
    """A small synthetic shop with planted structure. It needs no network.

    After a main product, its ``also_buy`` accessories follow within days, and an ``also_view``
    replacement after months. Each customer leans to a few products and one brand.

    Args:
        num_users: Number of customers.
        signals: Add views, carts and returns around the same purchases, which get ratings and
            quantities, with titles' words and each customer's ``club``. This is ``demo-signals``.
        **kwargs: The arguments of :class:`GraphDataset`.
    """

    name = "demo"
    ties = "together"
    holdout = "time"

    def __init__(self, num_users: int = 800, signals: bool = False, **kwargs: Any) -> None:
        self.num_users, self.signals = num_users, signals
        self.name = "demo-signals" if signals else "demo"
        super().__init__(**kwargs)

    def read(self) -> Tables:
        rng = random.Random(0)
        kinds = [kind for main, extras in SHELVES.items() for kind in (main, *extras)]
        products = [(kind, brand, line) for kind in kinds for brand in BRANDS for line in LINES]
        sku = {product: f"P{number:03}" for number, product in enumerate(products, 1)}
        also_buy, also_view = {}, {}
        for kind, brand, line in products:
            if kind in SHELVES:
                rivals = [(kind, other, line) for other in BRANDS if other != brand]
                also_view[kind, brand, line] = rng.sample(rivals, 2)
                also_buy[kind, brand, line] = [
                    (extra, maker, line)
                    for extra in SHELVES[kind]
                    for maker in (brand, rng.choice(BRANDS))
                ]

        rows, clubs = [], {}
        for number in range(1, self.num_users + 1):
            bought: dict[tuple[str, str, str], float] = {}
            favourite = clubs[f"C{number:03}"] = rng.choice(BRANDS)
            for kind in rng.sample(list(SHELVES), rng.choice((1, 2, 2, 3))):
                brand = favourite if rng.random() < 0.6 else rng.choice(BRANDS)
                main, day = (kind, brand, rng.choice(LINES)), rng.uniform(0, 400)
                for _ in range(rng.choice((1, 2, 2))):
                    bought.setdefault(main, day)
                    for extra in rng.sample(also_buy[main], rng.choice((1, 2))):
                        bought.setdefault(extra, day + rng.uniform(0.5, 5))
                    main, day = rng.choice(also_view[main]), day + rng.uniform(120, 300)
            bought.setdefault(rng.choice(products), rng.uniform(0, 500))
            rows += [
                (f"C{number:03}", sku[product], START + int(day * 1440) * 60)
                for product, day in bought.items()
            ]

        items = pd.DataFrame(
            products, index=list(sku.values()), columns=["category", "brand", "line"]
        )
        links = {
            name: pd.DataFrame(
                sorted({(sku[head], sku[tail]) for head in table for tail in table[head]}),
                columns=["head", "tail"],
            )
            for name, table in (("also_buy", also_buy), ("also_view", also_view))
        }
        purchases = pd.DataFrame(rows, columns=["user", "item", "time"])
        return Tables(
            _with_signals(purchases, items) if self.signals else purchases,
            catalogue=items.index,
            titles=items["brand"] + " " + items["category"].str.lower() + " " + items["line"],
            attributes={"category": items["category"], "brand": items["brand"]},
            links=links,
            user_attributes={"club": pd.Series(clubs)} if self.signals else {},
            text_features=self.signals,
        )


def _with_signals(purchases: pd.DataFrame, items: pd.DataFrame) -> pd.DataFrame:
    """Customers view a few products of a category, and put one or two in the cart.

    A product that is replaced within the year was rated badly, and half of those rated 1 go back.
    """
    rng = random.Random(1)
    rows: list[tuple[Any, ...]] = []
    category = purchases["item"].map(items["category"])
    shelves = {name: list(shelf.index) for name, shelf in items.groupby("category")}
    in_order = purchases["time"].sort_values(kind="stable")
    wait = -in_order.groupby([purchases["user"], category]).diff(-1).reindex(purchases.index)
    for (user, item, time), name, seconds in zip(purchases.values, category, wait, strict=True):
        others = rng.sample(shelves[name], rng.choice((1, 2, 3)))
        for viewed in others + [item] * (rng.random() < 0.8):
            rows.append((user, viewed, time - int(rng.uniform(50, 200) * HOUR), "view", None, None))
        for carted in others[: rng.random() < 0.2] + [item] * (rng.random() < 0.6):
            rows.append((user, carted, time - int(rng.uniform(0.1, 50) * HOUR), "cart", None, None))
        is_replaced = name in SHELVES and seconds < 365 * 24 * HOUR
        rating = rng.choice((1, 2, 3) if is_replaced else (3, 4, 4, 5, 5))
        quantity = 1 if name in SHELVES else rng.choice((1, 1, 2, 3))
        rows.append((user, item, time, "buy", rating, quantity))
        if rating == 1 and rng.random() < 0.5:
            back = time + int(rng.uniform(48, 300) * HOUR)
            rows.append((user, item, back, "return", None, -quantity))
    return pd.DataFrame(rows, columns=[*purchases, "event", "rating", "quantity"])
