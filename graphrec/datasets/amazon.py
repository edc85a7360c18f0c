import os
import re
from pathlib import Path
from typing import Any

import pandas as pd

from graphrec.datasets.amazon_files import LINKS, read_products, read_reviews
from graphrec.datasets.base import GraphDataset, Transform, default_root
from graphrec.datasets.downloads import fetch, reading_download
from graphrec.errors import GraphrecError
from graphrec.io.cells import in_bins
from graphrec.io.files import reading
from graphrec.io.tables import Tables

#: Each release's files, under its address: the two subsets of events, and the metadata.
FILES = {
    2014: {"5-core": "reviews_{}_5.json.gz", "all": "ratings_{}.csv", "meta": "meta_{}.json.gz"},
    2018: {
        "5-core": "categoryFilesSmall/{}_5.json.gz",
        "all": "categoryFilesSmall/{}.csv",
        "meta": "metaFiles2/meta_{}.json.gz",
    },
    2023: {
        "5-core": "benchmark/5core/rating_only/{}.csv.gz",
        "all": "benchmark/0core/rating_only/{}.csv.gz",
        "meta": "raw/meta_categories/meta_{}.jsonl.gz",
    },
}
#: Event files that hold whole reviews, which are read from a folder but never downloaded.
REVIEWS = {2014: "reviews_{}.json.gz", 2018: "{}.json.gz", 2023: "{}.jsonl.gz"}
#: Categories of 2023 whose 5-core is empty, so that the publisher has no file for it.
NO_CORE = (
    *("Amazon_Fashion", "Appliances", "Digital_Music", "Handmade_Products"),
    *("Health_and_Personal_Care", "Subscription_Boxes"),
)


class Amazon(GraphDataset):
    """A category of Amazon reviews, with ratings, item links, category, brand and price bins.

    Args:
        root: Downloads go to ``<root>/amazon-<year>/<subset>/raw``. Files may be put there.
        category: As the publisher spells it, such as ``Office_Products``.
        year: The release: 2014, 2018 or 2023. The last has no item links.
        subset: ``5-core``, or ``all`` ratings.
        category_level: The level of each category path to use: 0 is the top, and -1 the leaf.
            A path that is too short gives its nearest level.
        folder: A folder with one category's files, to read in place. It settles ``category``
            and ``year``.
        **kwargs: The other arguments of :class:`GraphDataset`.
    """

    urls = {  # noqa: RUF012
        2014: "https://snap.stanford.edu/data/amazon/productGraph/categoryFiles",
        2018: "https://mcauleylab.ucsd.edu/public_datasets/data/amazon_v2",
        2023: "https://mcauleylab.ucsd.edu/public_datasets/data/amazon_2023",
    }
    ties = "shuffle"
    default_repeats = "last"

    def __init__(
        self,
        root: str | Path | None = None,
        category: str = "Office_Products",
        year: int = 2014,
        transform: Transform | None = None,
        pre_transform: Transform | None = None,
        *,
        subset: str = "5-core",
        category_level: int = -1,
        folder: str | Path | None = None,
        **kwargs: Any,
    ) -> None:
        if year not in FILES or subset not in ("5-core", "all"):
            raise GraphrecError(
                f"Amazon has the years 2014, 2018 and 2023, and the subsets 5-core and all "
                f"(found: {year}, {subset})."
            )
        if folder is not None:
            if (found := self.layout(Path(folder), subset)) is None:
                raise GraphrecError(f"{folder} holds no Amazon events beside a meta_* file.")
            category, year, self.paths = found
        else:
            category = category.replace(" ", "_")
            if not re.fullmatch(r"\w+", category):
                raise GraphrecError(f"{category!r} is no Amazon category, such as Office_Products.")
            raw = default_root(root) / f"amazon-{year}" / subset / "raw"
            self.paths = [self._fetch(raw, category, year, kind) for kind in (subset, "meta")]
        self._reading = reading_download if folder is None else reading
        self.name, self.year, self.level = f"amazon-{year}-{category}", year, category_level
        super().__init__(root, transform, pre_transform, **kwargs)

    @staticmethod
    def layout(folder: Path, subset: str = "5-core") -> tuple[str, int, list[Path]] | None:
        """A folder's category, release, and event and metadata files, preferring ``subset``."""
        categories = sorted({path.name.split(".")[0][5:] for path in folder.glob("meta_*.json*")})
        if len(categories) > 1:
            raise GraphrecError(
                f"{folder} holds several Amazon categories ({', '.join(categories)}). "
                "Give each a folder of its own."
            )
        for category in categories:
            for year, files in FILES.items():
                for events in (files[subset], files["5-core"], files["all"], REVIEWS[year]):
                    names = (Path(name.format(category)).name for name in (events, files["meta"]))
                    paths = [path for name in names if (path := _present(folder / name))]
                    if len(paths) == 2:
                        return category, year, paths
        return None

    def _fetch(self, raw: Path, category: str, year: int, kind: str) -> Path:
        name = FILES[year][kind].format(category)
        if path := _present(raw / Path(name).name):
            return path
        if (year, kind) == (2023, "5-core") and category in NO_CORE:
            raise GraphrecError(
                f"Amazon's 2023 release has no 5-core file for {category}, because that filter "
                "leaves no reviews. Pass --amazon-subset all, and perhaps --min-user-events 3."
            )
        return fetch([f"{self.urls[year]}/{name}"], raw / Path(name).name)

    def sources(self) -> list[Path]:
        return self.paths

    def settings(self) -> Any:
        return self.year, self.level

    def read(self) -> Tables:
        tables = Tables(pd.DataFrame())
        reviews, products = self.paths
        with self._reading(reviews):
            tables.events = read_reviews(reviews, self.year, tables.dropped)
        with self._reading(products):
            self._add_products(tables, products)
        return tables

    def _add_products(self, tables: Tables, path: Path) -> None:
        wanted = set(tables.events["item"].unique())
        titles, brands, prices, categories = {}, {}, {}, {}
        links: dict[str, list[tuple[str, str]]] = {name: [] for name in LINKS}
        for asin, title, brand, price, paths, related in read_products(path, self.year, wanted):
            if asin in titles:
                tables.dropped["repeated products"] += 1
                continue
            titles[asin], brands[asin], prices[asin] = title, brand, price
            categories[asin] = [p[max(min(self.level, len(p) - 1), -len(p))] for p in paths]
            for name, tails in related.items():
                known = [(asin, tail) for tail in tails if tail in wanted]
                links[name] += known
                tables.dropped["links to items outside the catalogue"] += len(tails) - len(known)
        tables.titles = pd.Series(titles, dtype=object)
        tables.attributes = {
            "category": pd.Series(categories, dtype=object).explode().dropna(),
            "brand": pd.Series(brands, dtype=object).dropna(),
            "price": in_bins(pd.Series(prices, dtype=float)),
        }
        tables.links = {name: pd.DataFrame(links[name], columns=["head", "tail"]) for name in links}


def _present(path: Path) -> Path | None:
    """The file, packed or unpacked."""
    plain = path.with_name(path.name.removesuffix(".gz"))
    return next((p for p in (path, plain, Path(f"{plain}.gz")) if os.path.exists(p)), None)
