"""The item table and the user table: an id in each row, and what the other columns say of it."""

import re
from dataclasses import replace
from functools import cached_property

import pandas as pd

from graphrec.errors import GraphrecError
from graphrec.io.attributes import (
    EMPTY,
    as_attribute,
    attribute_name,
    likeliest_category,
    links_in,
    values_of,
    why_useless,
)
from graphrec.io.cells import TEXT, as_ids, commonest, distinct_ids, one_spelling
from graphrec.io.columns import (
    BASKET,
    CATEGORY,
    EVENT,
    ITEM,
    QUANTITY,
    RATING,
    TIME,
    TITLE,
    USER,
    Role,
    plain,
    words,
)
from graphrec.io.event_times import ENOUGH, is_dated
from graphrec.io.ids import read_ids, spelt_like
from graphrec.io.sources import LEFT_OUT, Source
from graphrec.io.tables import counted

FEATURE = Role("feature", ("feature featurename attribute attributename property key field",))
VALUE = Role("value", ("value featurevalue attributevalue propertyvalue",))
PRODUCT = Role("product", ("handle",))  # Variants' rows leave blank what their product's row says.
TOTALS = ("total", "totals", "grandtotal", "sum")
TITLES = re.compile(r"(^|_)title(_|$)")
DESCRIPTIONS = re.compile(
    r"((product|item|short|long)_)?description|detail_desc|body_html|overview|synopsis"
)
VISITS = re.compile(r"(^|_)(sessions?|users|customers|buyers|reviewers|visitors)(_ids?)?$")
PERSONAL = re.compile(r"^(first_?|last_?|full_?|sur|user_?|customer_)?name$|e_?mail|phone|address")


class SideReader:
    """Reads the table of items or of users into ``source.into``, after the events."""

    def __init__(self, source: Source) -> None:
        self.source, self.into, self.options = source, source.into, source.options
        self.owner = source.kind.removesuffix("s")
        self.other = "user" if self.owner == "item" else "item"
        self.roles: dict[str, tuple[str, str]] = {}
        self.is_log = False
        """Whether the rows are events, which repeat what is true of their item or user."""

    @cached_property
    def ids(self) -> pd.Index:
        """The ids that the events, and the run that they add to, already have."""
        known = (self.source.known or {}).get(self.owner, [])
        return pd.Index(
            [*distinct_ids(self.into.events[self.owner]), *known], dtype=object
        ).unique()

    def read(self) -> None:
        role = self._key_role()
        frame = self.source.read([role, TITLE] if self.owner == "item" else [role])
        key = self._find_key(role, frame)
        frame = self._rows(_inherit(frame, key), key)
        self.roles[key] = (self.owner, "")
        columns = self._columns(frame)
        rows_per_id = len(frame) / max(frame.index.nunique(), 1)
        self.is_log = any(
            (rows_per_id > 1 and self._names_events(name))
            or (rows_per_id > 1.5 and is_dated(name, cells.head(100)))
            for name, cells in columns
        )
        title, category = None, None
        if self.owner == "item":
            self.into.catalogue = frame.index.unique()
            title, category = self._find_title(columns), self._named(CATEGORY, columns)
        else:
            self.into.users = frame.index.unique()
        for name, cells in columns:
            if name == title:
                titles = as_ids(self._per_id(cells)[0]).dropna().astype(object)
                self.into.titles = pd.concat([self.into.titles, titles])
                self.roles[name] = ("title", "")
            if name not in (title, category) and self._is_description(name):
                self.into.descriptions = as_ids(self._per_id(cells)[0]).dropna().astype(object)
                self.roles[name] = ("description", "")
            elif name != title or name == category:
                self._add(name, cells, name == category)
        if self.owner == "item":
            self._set_category(category)
        self.source.describe(self.roles, "")

    def _key_role(self) -> Role:
        usual = ITEM if self.owner == "item" else USER
        named = self.options.item_column if self.owner == "item" else self.options.user_column
        own = [plain(name) for name in (named, self._event_column(self.owner)) if name]
        vague = 3 if self.owner == "item" else 2  # From here on, a column called id is likelier.
        own = [name for name in own if named or name not in " ".join(usual.tiers[vague:]).split()]
        tiers = (*own, *usual.tiers[:vague], "id", *usual.tiers[vague:])
        if self.owner == "user":
            return replace(usual, tiers=tiers, option=None)
        return replace(usual, tiers=tiers, option="--item-key", chosen=self.options.item_key)

    def _event_column(self, role: str) -> str | None:
        found = (c for c in self.into.columns if (c["table"], c["role"]) == ("events", role))
        return next((column["name"] for column in found), None)

    def _find_key(self, role: Role, frame: pd.DataFrame) -> str:
        """The likeliest column by name, unless another such column holds far more of the ids."""
        role = self.source.role(role, role.chosen)
        names = role.candidates(frame)
        if len(names) > 1 and not frame.columns[frame.columns.isin(names)].has_duplicates:
            held = {name: self._held(frame[name]) for name in names}
            names = [name for name in names if held[name] > max(held.values()) / 2] or names
        return role.find([c for c in frame if c in names] or frame, str(self.source))

    def _held(self, cells: pd.Series) -> int:
        """How many of the known ids a column holds."""
        held = as_ids(cells).cat.categories.str.lstrip("0")
        return int(self.ids.str.lstrip("0").isin(held).sum())

    def _rows(self, frame: pd.DataFrame, key: str) -> pd.DataFrame:
        """The other columns, indexed by id as the events spell it."""
        source, owner, dropped = self.source, self.owner, self.into.dropped
        ids = spelt_like(read_ids(frame[key], "id", source), self.ids, source, f"known {owner}s")
        rows = source.complete(ids.to_frame(owner), f"{owner} rows", (key,))[owner]
        if len(rows) and plain(rows.iloc[-1]) in TOTALS:
            rows = rows[:-1]
            dropped["rows of totals"] += 1
        index = pd.Index(rows, dtype=object)
        if source.known is None and len(index) and len(self.ids):
            self._check_overlap(index, key)
        return frame.loc[rows.index].set_axis(index).drop(columns=key)

    def _check_overlap(self, index: pd.Index, key: str) -> None:
        missing, where = self.ids[~self.ids.isin(index)], self.source.where(key)
        advice = "Check that both tables write ids in the same way" + (
            ", or name another column with --item-key." if self.owner == "item" else "."
        )
        if len(missing) == len(self.ids):
            raise GraphrecError(
                f"No id in column {key} of {self.source} (such as {index[0]!r}) is one of the "
                f"events' {self.owner}s (such as {missing[0]!r}). {advice}"
            )
        if len(missing) > len(self.ids) / 2 and index.isin(self.ids).mean() < 0.5:
            self.source.warn(
                f"{where} lacks {len(missing):,} of the events' {len(self.ids):,} {self.owner}s, "
                f"such as {missing[0]!r}. {advice}"
            )

    def _columns(self, frame: pd.DataFrame) -> list[tuple[str, pd.Series]]:
        """The columns. In long form, each row names a column and gives a value of it."""
        feature, value = FEATURE.matches(frame), VALUE.matches(frame)
        if not len(feature) == len(value) == 1:
            return list(frame.items())
        self.roles[feature[0]] = ("attribute", "long form: the names of attributes")
        self.roles[value[0]] = ("attribute", "long form: their values")
        names = as_ids(frame[feature[0]]).to_numpy(object)
        long = [(str(name), cells) for name, cells in frame[value[0]].groupby(names)]
        return [*frame.drop(columns=feature + value).items(), *long]

    def _named(self, role: Role, columns: list[tuple[str, pd.Series]]) -> str | None:
        """The column that the role's option names. The events may hold it instead."""
        chosen = getattr(self.options, f"{role.name}_column")
        names = [name for name, _ in columns]
        if chosen is None or not role.named(chosen).matches(names):
            return None
        return role.named(chosen).find(names, str(self.source))

    def _find_title(self, columns: list[tuple[str, pd.Series]]) -> str | None:
        if named := self._named(TITLE, columns):
            return named
        if self.options.title_column and self._event_column("title"):
            return None
        cells = dict(columns)
        others = [name for name in cells if TITLES.search(words(name))]
        likely = sorted(TITLE.candidates(cells) + others, key=lambda n: plain(n) == "description")
        likely = likely or [name for name in cells if self._is_like_titles(name, cells[name])]
        if self.is_log:
            likely = [name for name in likely if self._per_id(cells[name])[1]]
        return next(iter(likely), None)

    def _is_description(self, column: str) -> bool:
        is_first = self.owner == "item" and self.into.descriptions is None
        return is_first and bool(DESCRIPTIONS.fullmatch(words(column)))

    def _is_like_titles(self, column: str, cells: pd.Series) -> bool:
        """Whether a column of any name gives each item a few words of its own."""
        known = self.source.known
        if likeliest_category([column]) or attribute_name(column) in (known or ()):
            return False
        texts = pd.Series([cell for cell in cells.head(1000) if isinstance(cell, str)], dtype=TEXT)
        worded = texts.str.fullmatch(r"[^\[{<|]\S* [^<|]{1,200}") & texts.str.contains(r"[^ -@]{3}")
        enough = ENOUGH if known is None else 1
        distinct = texts.nunique() >= max(0.9 * cells.head(1000).index.nunique(), enough)
        return bool(distinct and worded.mean() > 0.5 and column != self.options.category_column)

    def _add(self, column: str, cells: pd.Series, is_category: bool) -> None:
        name, known = self._name(column), self.source.known
        theirs = (known or {}).get(f"{name}_value" if name in ("user", "item") else name, [])
        label = f"cells of the {self.owner} column {name or 'without a name'}"
        wanted = is_category or bool(theirs)
        reason = None if wanted else self._why_barred(column)
        if reason is None:
            own, steady = self._per_id(cells)
            values = values_of(column, own, theirs)
            if not wanted:
                if not steady or self._lists_events(values):
                    reason = self._leaks
                elif self._add_links(column, own, values):
                    return
                else:
                    untrained = None if known is None else "the run was trained without it"
                    reason = why_useless(column, own, values) or untrained
        if reason is not None:
            self.roles[column] = (LEFT_OUT, reason)
            self.into.dropped[label] += 0 if reason == EMPTY else int(as_ids(cells).count())
            return
        kept, binned = (
            (one_spelling(values, theirs), False)
            if is_category
            else as_attribute(column, values, theirs)
        )
        self.into.dropped[f"{label} that are no number"] += len(values) - len(kept)
        into = self.into.attributes if self.owner == "item" else self.into.user_attributes
        into[name] = pd.concat([into.get(name), kept])
        self.roles[column] = ("attribute", counted(kept.nunique(), "bin" if binned else "value"))

    def _name(self, column: str) -> str:
        """An attribute's name. Users and items never share one."""
        name = attribute_name(column)
        taken = name in self.into.attributes or f"user_{name}" in (self.source.known or {})
        return f"user_{name}" if self.owner == "user" and taken else name

    @property
    def _leaks(self) -> str:
        return f"it describes events and not {self.owner}s, and would give held-out events away"

    def _per_id(self, cells: pd.Series) -> tuple[pd.Series, bool]:
        """The cells, with one for each id of a log, and whether they describe their ids."""
        if not self.is_log:
            return cells, True
        return commonest(as_ids(cells.index.to_series().astype(TEXT)), as_ids(cells))

    def _why_barred(self, column: str) -> str | None:
        """Why a column of this name must not become an attribute, if that is so."""
        of_event = any(role.matches([column]) for role in (EVENT, QUANTITY, RATING, TIME))
        if self._names_events(column) or (self.is_log and of_event):
            return self._leaks
        if self.owner == "user":
            return "it is personal" if PERSONAL.search(words(column)) else None
        is_title = (
            TITLES.search(words(column)) or plain(column) in " ".join(TITLE.tiers[:-1]).split()
        )
        return "it is a second title" if is_title else None

    def _names_events(self, column: str) -> bool:
        role = USER if self.owner == "item" else ITEM
        named = (self._event_column(self.other), getattr(self.options, f"{self.other}_column"))
        usual = role.matches([column]) or BASKET.matches([column]) or VISITS.search(words(column))
        return bool(usual) or column in (*named, self._event_column("basket"))

    def _lists_events(self, values: pd.Series) -> bool:
        """Whether a column of any name pairs its rows with those that they have events with."""
        events = self.into.events
        if len(values) < ENOUGH or events.empty:
            return False
        others = events[self.other].cat.categories
        if (
            values.head(1000).isin(others).mean() < 0.9
            or len(events) > len(others) * len(self.ids) / 2
        ):
            return False
        pairs = pd.MultiIndex.from_arrays([events[self.owner], events[self.other]])
        return bool(pd.MultiIndex.from_arrays([values.index, values]).isin(pairs).mean() >= 0.9)

    def _add_links(self, column: str, cells: pd.Series, values: pd.Series) -> bool:
        if self.owner != "item":
            return False
        links = links_in(column, cells, values, self.ids.union(self.into.catalogue, sort=False))
        for name, tails in links.items():
            tails = tails[tails != tails.index]
            pairs = pd.DataFrame({"head": tails.index, "tail": tails.to_numpy()})
            self.into.links[name] = pd.concat([self.into.links.get(name), pairs])
            self.roles[column] = ("links", ", ".join(links))
        return bool(links)

    def _set_category(self, named: str | None) -> None:
        if named is None and self.into.category is None:
            kept = [c for c in self.roles if attribute_name(c) in self.into.attributes]
            named = likeliest_category(c for c in kept if self.roles[c][0] == "attribute")
        if named is not None:
            self.into.category = attribute_name(named)
            self.roles[named] = ("category", self.roles[named][1])


def _inherit(frame: pd.DataFrame, key: str) -> pd.DataFrame:
    """Fills the blanks in the rows of a product's variants from its earlier rows."""
    product = PRODUCT.matches(frame)
    if len(product) != 1 or product == [key] or frame.empty or frame.columns.has_duplicates:
        return frame
    blank = frame.apply(lambda cells: as_ids(cells).isna())
    filled = frame.mask(blank).groupby(as_ids(frame[product[0]]), observed=True).ffill()
    return frame.mask(blank & (frame.columns != key), filled)
