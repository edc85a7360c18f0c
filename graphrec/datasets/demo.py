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


class Demo(GraphDataset):
    """A small synthetic shop with planted structure. It needs no network.

    After a main product, its ``also_buy`` accessories follow within days, and an ``also_view``
    replacement after months. Each customer leans to a few products and one brand.

    Args:
        num_users: Number of customers.
        **kwargs: The arguments of :class:`GraphDataset`.
    """

    name = "demo"
    ties = "together"
    holdout = "time"

    def __init__(self, num_users: int = 800, **kwargs: Any) -> None:
        self.num_users = num_users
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

        rows = []
        for number in range(1, self.num_users + 1):
            bought: dict[tuple[str, str, str], float] = {}
            favourite = rng.choice(BRANDS)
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
        return Tables(
            pd.DataFrame(rows, columns=["user", "item", "time"]),
            catalogue=items.index,
            titles=items["brand"] + " " + items["category"].str.lower() + " " + items["line"],
            attributes={"category": items["category"], "brand": items["brand"]},
            links=links,
        )
