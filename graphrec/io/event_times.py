"""Which of an event table's columns hold its times, and the checks that they can be times."""

import re
from contextlib import suppress
from itertools import pairwise

import numpy as np
import pandas as pd

from graphrec.errors import GraphrecError
from graphrec.io.cells import TEXT, as_id
from graphrec.io.columns import TIME, Role, words
from graphrec.io.ids import NOTHING
from graphrec.io.sources import Source
from graphrec.io.tables import counted
from graphrec.io.times import REAL_FROM, WHOLE_DATE, are_few, as_numbers, as_seconds

DAY, YEAR = 86_400, 31_557_600
ENOUGH = 10  # Events, for what they have in common to be no chance.
TIME_NAME = re.compile(r"(^|_)(dt|dat|ts|day|when|epoch)(_|$)|time|date|_(at|on)$|^created$")
#: Times of the user, the item or the order's later life, and spans of time.
OTHER_TIME = re.compile(
    r"birth|sign_?up|regist|join|releas|publish|launch|expir|ship|deliver|updat|modif|cancel|"
    r"refund|return|fulfil|estimat|upload|export|first|duration|spent|(watch|play|dwell)_?time"
)
COUNTER = re.compile(r"(^|_)(id|no|nr|num|number|rank|position|seq|sequence|index|step|order)$")
DATED = rf"{WHOLE_DATE}|^\d\d?[./-] ?\d\d?[./-] ?\d\d|^(?:19|20)\d{{6}}|^1\d{{9}}|^\d\.\d+[eE]\+"
HOUR = re.compile(r"^((order|event)_)?hour(_of_day)?$")
CLOCK = r"\d\d?:\d\d"
NO_TIME = ("", "NA", "-", "0000-00-00", "0000-00-00 00:00:00", *NOTHING)
#: The days that databases and spreadsheets write for no date.
NO_DATE = np.array(
    ["0001-01-01", "1753-01-01", "1899-12-30", "1900-01-01", "1970-01-01", "9999-12-31"], "M8[D]"
).astype(np.int64)


def holds(cells: pd.Series, pattern: str = DATED) -> bool:
    """Whether most of a sample's cells look like dates, or like another pattern."""
    texts = cells.explode().dropna().astype(object).map(as_id).astype(TEXT)
    texts = texts[~texts.isin(NO_TIME) & (texts.str.len() < 80)]
    return bool(len(texts) and texts.str.contains(pattern).mean() > 0.5)


def is_dated(name: str, cells: pd.Series) -> bool:
    """Whether a column's name and its first cells both say that it holds dates."""
    return bool(TIME_NAME.search(words(name))) and holds(cells)


def time_columns(role: Role, source: Source, taken: list[str]) -> list[str]:
    """The column of times, or the column of dates and then that of the time of day."""
    sample = source.sample.drop(columns=taken)
    if role.chosen is not None or len(usual := role.matches(sample)) > len(set(usual)):
        named = role.find(source.sample, str(source))
        if named in taken:
            return [named]
    sample = sample.loc[:, ~sample.columns.duplicated()]
    likely = [c for c in sample if TIME_NAME.search(words(c)) and not OTHER_TIME.search(words(c))]
    likely = list(dict.fromkeys(TIME.candidates(sample) + likely))
    dated = [column for column in likely if holds(sample[column])]
    clocks = [column for column in likely if holds(sample[column], f"^{CLOCK}")]
    clocks = [column for column in clocks if "time" in words(column)]
    clocks += [c for c in sample if HOUR.search(words(c)) and holds(sample[c], r"^[012]?\d$")]

    if role.chosen is not None:
        if not (dated and holds(sample[named], f"^{CLOCK}")):
            if finer := _finer(named, dated, clocks, sample, source):
                source.warn(
                    f"{source.where(named)} has only days, and {finer[-1]} has the time of day "
                    "too. To use that, leave out --time-column."
                )
            return [named]
        dated, clocks = [c for c in dated if c != named] or dated, [named]
    best = TIME.matches(dated) or (role.chosen is None and TIME.matches(set(sample) - {*clocks}))
    best = [c for c in sample if c in (best or dated)]
    if not best:
        return [role.find(source.sample, str(source))]
    for column in best:
        finer = _finer(column, dated, clocks, sample, source)
        if finer and set(best) <= {column, *finer}:
            return finer
    if len(best) > 1:
        raise GraphrecError(
            f"{source} has several time columns ({', '.join(best)}). Name one with --time-column."
        )
    return best + clocks if role.chosen is not None else best


def _finer(
    column: str, dated: list[str], clocks: list[str], sample: pd.DataFrame, source: Source
) -> list[str]:
    """Where a column has only days, the column or columns that also give the time of day."""

    def seconds(name: str) -> pd.Series:
        cells = time_cells(sample, [name], None).dropna()
        # Which of day and month comes first matters only when the whole column is read.
        for time_format in (source.options.time_format, "day-first"):
            with suppress(GraphrecError):
                return pd.Series(as_seconds(cells, time_format, ""), cells.index)
        return pd.Series(dtype=np.int64)

    others = [other for other in dated if other != column]
    if column not in dated or not (others or clocks) or (days := seconds(column)).empty:
        return []
    if (days % DAY).any():
        return []
    for other in others:
        times = seconds(other)
        # The two may be in different zones.
        if (times % DAY).any() and (times - days).dropna().between(-DAY, 2 * DAY).mean() > 0.9:
            return [other]
    return [column, clocks[0]] if clocks else []


def time_cells(frame: pd.DataFrame, columns: list[str], time_format: str | None) -> pd.Series:
    """The times as they are written, with empty ones missing, and a clock joined to its date."""
    cells = frame[columns[0]]
    if not (pd.api.types.is_numeric_dtype(cells) or pd.api.types.is_datetime64_any_dtype(cells)):
        cells = cells.astype(TEXT)
        if "%" not in (time_format or "") and len(columns) == 1 and not cells.hasnans:
            numbers = as_numbers(cells)
            if numbers is not None:
                return pd.Series(numbers, cells.index)
        cells = cells.str.strip()
        cells = cells.mask(cells.isin(NO_TIME))
    if len(columns) == 1:
        return cells
    day = cells.astype(TEXT).str.replace(r"[ T]00:00(:00)?(\.0+)?Z?$|\.0$", "", regex=True)
    day = day.str.replace(r"^((?:19|20)\d\d)(\d\d)(\d\d)$", r"\1-\2-\3", regex=True)
    clock = frame[columns[1]].astype(TEXT).str.strip()
    clock = clock.str.replace(r"^(\d\d?)(\.0)?$", r"\1:00", regex=True)
    return day + " " + clock.mask(clock.isin(NO_TIME)).fillna("00:00")


def read_times(cells: pd.Series, column: str, source: Source) -> np.ndarray:
    """Times in seconds; or ranks, where the numbers can only give the order of the events."""
    time_format, where = source.options.time_format, source.where(column)
    numeric = len(cells) and not pd.api.types.is_datetime64_any_dtype(cells)
    numbers = as_numbers(cells) if numeric and "%" not in (time_format or "") else None
    if numbers is None:
        source.into.timed = time_format != "order"
        return as_seconds(cells, time_format, where)
    name = words(column)
    if time_format == "order" or (
        time_format is None and COUNTER.search(name) and not TIME_NAME.search(name)
    ):
        whole = np.abs(numbers).max() < 2**38 and not (numbers % 1).any()
        seconds = numbers.astype(np.int64) if whole else np.unique(numbers, return_inverse=True)[1]
    else:
        seconds = as_seconds(pd.Series(numbers, copy=False), time_format, where)
        if time_format is not None:
            return seconds
        if seconds.max() >= REAL_FROM:
            _check_rounding(seconds, source.sample[column], source, where)
            return seconds
    source.into.timed = False
    if time_format is None:
        source.warn(
            f"{where} holds numbers from {numbers.min()} to {numbers.max()}, which give an order "
            "and not a time, so gaps and trend are off. If they are seconds, pass --time-format "
            "seconds."
        )
    return seconds


def _check_rounding(seconds: np.ndarray, sample: pd.Series, source: Source, where: str) -> None:
    texts = sample.dropna().astype(str).str.strip()
    short = len(texts) and texts.str.fullmatch(r"\d(?:\.\d{0,7})?[eE]\+?\d+").all()
    if short or sample.dtype == np.float32:
        raise GraphrecError(
            f"{where} holds times such as {texts.iloc[0]}, which a spreadsheet or a float has "
            "rounded. Export them again in full, or pass --time-format unix to use them as they "
            "are."
        )
    first = np.unique(seconds[:1000])
    if len(first) >= ENOUGH and not (first % 1000).any() and (first % 60).any():
        source.warn(
            f"{where} holds only multiples of 1,000 seconds. If a spreadsheet rounded these "
            "times, export them again in full."
        )


def stand_for_no_time(seconds: np.ndarray) -> np.ndarray | None:
    """Which times are a placeholder such as year 1, in a log of real dates; none if none are."""
    if not len(seconds) or REAL_FROM <= seconds.min() <= seconds.max() < (NO_DATE[-1] - 1) * DAY:
        return None
    # A zone may move a placeholder to the day before.
    nothing = np.isin(seconds // DAY, [*NO_DATE, *(NO_DATE - 1)])
    return (
        nothing
        if nothing.any() and seconds[~nothing].min(initial=2**62) >= REAL_FROM and not nothing.all()
        else None
    )


def without_strays(seconds: np.ndarray, source: Source, where: str) -> np.ndarray:
    """The times, with a few that lie years from all the rest moved to the nearest end of those.

    This reads only the number of events on each day, which adds up block by block.
    """
    if len(seconds) < 3 or not 2 * YEAR < seconds.max() - seconds.min() < 2**39:
        return seconds
    first_day = seconds.min() // DAY
    counts = np.bincount(seconds // DAY - first_day)
    days, before = np.flatnonzero(counts), np.concatenate([[0], counts.cumsum()])
    low, high = np.searchsorted(before, np.array([0.26, 0.74]) * len(seconds))
    wide = (
        np.clip(2 * (high - low) * DAY, 2 * YEAR, 10 * YEAR)
        if len(seconds) >= ENOUGH
        else 40 * YEAR
    )
    runs = pairwise([0, *(np.flatnonzero(np.diff(days) * DAY > wide) + 1), len(days)])
    start, end = max(runs, key=lambda run: counts[days[run[0] : run[1]]].sum())
    count = len(seconds) - int(counts[days[start:end]].sum())
    if not count:
        return seconds
    day = seconds // DAY - first_day
    main = (day >= days[start]) & (day <= days[end - 1])
    first, last = seconds[main].min(), seconds[main].max()
    moved = seconds.clip(first, last)
    distance = np.abs(seconds - moved)
    found = (
        f"{where} holds {counted(count, 'time')}, such as {_date(seconds[distance.argmax()])}, "
        f"years outside the rest, {_date(first)} to {_date(last)}."
    )
    decades = distance[~main].min() > 20 * YEAR
    if are_few(count, len(seconds)) or (decades and count <= len(seconds) / 10):
        source.warn(f"{found} Each such event was kept, and given the nearer of those two dates.")
        return moved
    if decades and len(seconds) >= ENOUGH and source.options.time_format is None:
        raise GraphrecError(
            f"{found} Correct or remove those rows. If they are right, name their form with "
            "--time-format."
        )
    return seconds


def _date(seconds: np.integer) -> str:
    return str(np.datetime64(int(seconds) // DAY, "D"))
