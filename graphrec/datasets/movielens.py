import io
import zipfile
from pathlib import Path
from typing import Any

import pandas as pd

from graphrec.datasets.base import GraphDataset, Transform, default_root
from graphrec.datasets.downloads import fetch
from graphrec.errors import GraphrecError
from graphrec.io.cells import as_ids
from graphrec.io.files import utf8
from graphrec.io.tables import Tables

OLDEST, DAT, CSV = (
    ("u.data", "u.item"),
    ("ratings.dat", "movies.dat"),
    ("ratings.csv", "movies.csv"),
)
RELEASES = {
    "ml-100k": (OLDEST, "50d2a982c66986937beb9ffb3aa76efe955bf3d5c6b761f4e3a7cd717c6a3229"),
    "ml-1m": (DAT, "a6898adb50b9ca05aa231689da44c217cb524e7ebd39d264c56e2832f2c54e20"),
    "ml-10m": (DAT, "813c411ccb6122564edfe752e7f80c4dcc5aa25fa94c93622f6877a7ba252862"),
    "ml-20m": (CSV, "96f243c338a8665f6bcc89c53edf6ee39162a846940de6b7c8c48aeada765ff3"),
    "ml-25m": (CSV, "8b21cfb7eb1706b4ec0aac894368d90acf26ebdfb6aced3ebd4ad5bd1eb9c6aa"),
    "ml-32m": (CSV, "e4a68655d7386b8f95f2f2424b2ff975dfdd15ffd59e0d864a14dca43e99d6ee"),
    "ml-latest-small": (CSV, None),  # The publisher may replace it at any time.
}
#: ML-100K's genre flags, after the first, which means unknown.
GENRES = (
    *("Action", "Adventure", "Animation", "Children's", "Comedy", "Crime", "Documentary"),
    *("Drama", "Fantasy", "Film-Noir", "Horror", "Musical", "Mystery", "Romance", "Sci-Fi"),
    *("Thriller", "War", "Western"),
)


class MovieLens(GraphDataset):
    """A MovieLens release, with each rating as an event, and ``genre`` and ``year`` attributes.

    Args:
        root: Downloads go to ``<root>/<name>/raw``. The zip, or its files, may be put there.
        name: ``ml-100k``, ``ml-1m``, ``ml-10m``, ``ml-20m``, ``ml-25m``, ``ml-32m`` or
            ``ml-latest-small``.
        folder: An unpacked release to read in place. It settles ``name``.
        **kwargs: The other arguments of :class:`GraphDataset`.
    """

    url = "https://files.grouplens.org/datasets/movielens"
    default_repeats = "last"

    def __init__(
        self,
        root: str | Path | None = None,
        name: str = "ml-100k",
        transform: Transform | None = None,
        pre_transform: Transform | None = None,
        *,
        folder: str | Path | None = None,
        **kwargs: Any,
    ) -> None:
        if folder is not None:
            self.folder, self.name = Path(folder), Path(folder).resolve().name
            if (files := self.layout(self.folder)) is None:
                raise GraphrecError(f"{folder} holds no MovieLens ratings and movies.")
        else:
            self.name = "ml-" + name.lower().removeprefix("ml-")
            if self.name not in RELEASES:
                raise GraphrecError(f"There is no {name}. MovieLens has {', '.join(RELEASES)}.")
            self.folder, files = default_root(root) / self.name / "raw", RELEASES[self.name][0]
        self.files = files
        super().__init__(root, transform, pre_transform, **kwargs)

    @staticmethod
    def layout(folder: Path) -> tuple[str, str] | None:
        """The names of a folder's ratings and movies, if it holds a release."""
        whole = (pair for pair in (OLDEST, DAT, CSV) if all((folder / f).exists() for f in pair))
        return next(whole, None)

    def sources(self) -> list[Path]:
        if self.layout(self.folder) == self.files:
            return [self.folder / name for name in self.files]
        archive = f"{self.name}.zip"
        return [fetch(f"{self.url}/{archive}", self.folder / archive, RELEASES[self.name][1])]

    def read(self) -> Tables:
        ratings, movies = (self._content(name) for name in self.files)
        separator = {OLDEST: "\t", DAT: "\t", CSV: ","}[self.files]
        frame = pd.read_csv(
            io.BytesIO(ratings.replace(b"::", b"\t")),
            sep=separator,
            header=0 if self.files == CSV else None,
            engine="pyarrow",
        )
        if frame.shape[1] != 4 or frame.isna().any(axis=None):
            raise GraphrecError(f"{self.files[0]} must have four cells in every row.")
        user, item, _, time = (frame[column] for column in frame)
        events = pd.DataFrame(
            {"user": as_ids(user), "item": as_ids(item), "time": time.astype(int)}
        )
        titles, genres, years = self._movies(utf8(movies))
        attributes = {"genre": genres, "year": years.dropna()}
        return Tables(events, titles=titles, attributes=attributes)

    def _content(self, name: str) -> bytes:
        if (source := self.sources()[0]).suffix != ".zip":
            return (self.folder / name).read_bytes()
        with zipfile.ZipFile(source) as archive:
            for member in archive.namelist():
                if Path(member).name == name:
                    return archive.read(member)
        raise GraphrecError(f"{source} holds no {name}. Remove it to download it again.")

    def _movies(self, content: bytes) -> tuple[pd.Series, pd.Series, pd.Series]:
        """Titles, genres and years, indexed by movie."""
        form: dict[str, Any] = {"sep": ","}
        if self.files != CSV:
            form = {"sep": "|" if self.files == OLDEST else "\t", "header": None, "quoting": 3}
            content = content.replace(b"\t", b" ").replace(
                b"::", b"\t" if self.files == DAT else b"::"
            )
        frame = pd.read_csv(io.BytesIO(content), dtype=str, na_filter=False, **form)
        if frame.shape[1] != (6 + len(GENRES) if self.files == OLDEST else 3):
            raise GraphrecError(f"{self.files[1]} does not have MovieLens's columns.")
        frame = frame.set_index(frame.columns[0])
        titles = frame.iloc[:, 0].str.strip()
        if self.files == OLDEST:
            movie, genre = (frame.iloc[:, -len(GENRES) :] == "1").to_numpy().nonzero()
            genres = pd.Series([GENRES[flag] for flag in genre], index=frame.index[movie])
            return titles, genres, frame.iloc[:, 1].str.extract(r"(\d{4})$")[0]
        genres = frame.iloc[:, 1].str.split("|").explode()
        genres = genres[~genres.isin(["", "(no genres listed)"])]
        return titles, genres, titles.str.extract(r"\((\d{4})\)+$")[0]
