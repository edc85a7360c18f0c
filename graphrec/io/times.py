"""Event times, however they are written, as Unix seconds. Times without a zone are UTC."""

import re
import warnings
from contextlib import suppress

import numpy as np
import pandas as pd
import pyarrow as pa

from graphrec.errors import GraphrecError

ORDERS = ("day-first", "month-first")
PER_SECOND = {"seconds": 1, "milliseconds": 1000}
EXCEL_EPOCH = 25_569  # Days from a spreadsheet's day 0 to 1970.
EXCEL_RANGE = (20_000, 80_000)  # The years 1954 to 2119.
COMPACT = {8: "%Y%m%d", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}
NUMERIC_DATE = r"^(\d{1,2})([./-]) ?(\d{1,2})[./-] ?(\d{4}|\d{2})(?!\d),?(.*)$"
UNIT_FROM = (1e11, 1e14, 1e17)  # Milliseconds, microseconds and nanoseconds, from 1973 on.
REAL_FROM = 10**8  # Smaller numbers of seconds fall before 1973.
#: What the date parser misreads or refuses, and what to give it instead.
RESPELT = {
    r"(/\d{4}):(?=\d\d:)": r"\1 ",  # A web server's 31/Jan/2024:14:00
    r"\s*[(\[][^()]*[)\]]$": "",  # (Central European Time)
    r"(?:GMT|UTC) ?([-+])(\d)(:\d\d)?\b": r"\g<1>0\2\3",
    r"(?:GMT|UTC) ?(?=[-+]\d)": " ",  # The parser takes GMT+2 for two hours behind.
    r"([-+]\d\d:?\d\d) (?:[A-Z]{3,5}|[-+]\d+)(?: m=\S+)?$": r"\1",  # +0200 CEST
}
WHOLE_DATE = r"\d{4}\D+\d{1,2}\D+\d|[A-Za-z]{3}.*\d{4}|\d[- ][A-Za-z]{3,}[- ]\d\d"


def as_seconds(cells: pd.Series, time_format: str | None, where: str) -> np.ndarray:
    """Reads a column that has no empty cell.

    Args:
        time_format: The ``--time-format`` option.
        where: The column and its file, for messages.
    """
    check_format(time_format)
    if cells.empty:
        return np.empty(0, np.int64)
    if pd.api.types.is_datetime64_any_dtype(cells):
        return _seconds(pd.to_datetime(cells, utc=True))
    if not pd.api.types.is_numeric_dtype(cells):
        cells = cells.astype("string[pyarrow]").str.strip()
    if "%" not in (time_format or "") and (numbers := as_numbers(cells)) is not None:
        return _from_numbers(numbers, time_format, where)
    if "%" not in (time_format or "") and (seconds := _from_iso(cells)) is not None:
        return seconds
    codes, distinct = pd.factorize(cells)
    return _from_text(pd.Series(distinct).astype(str), time_format, where)[codes]


def check_format(time_format: str | None) -> None:
    known = (None, "unix", "excel", "order", *ORDERS, *PER_SECOND)
    if time_format not in known and "%" not in str(time_format):
        raise GraphrecError(
            f"--time-format is {time_format!r}. Use day-first, month-first, seconds, "
            "milliseconds, unix, excel, order, or a strftime pattern such as '%d.%m.%Y %H:%M'."
        )


def as_numbers(cells: pd.Series) -> np.ndarray | None:
    """A column of text or numbers as numbers; none unless all are."""
    column = pa.array(cells)
    for kind in (pa.int64(), pa.float64()):
        with suppress(pa.ArrowInvalid):
            column[:100].cast(kind)  # Fails at once on a column of dates.
            return np.asarray(column.cast(kind))
    return None


def _from_iso(cells: pd.Series) -> np.ndarray | None:
    """The fast way, for a column of ISO dates that all have a zone or all have none."""
    column = pa.array(cells)
    for kind in (pa.timestamp("us"), pa.timestamp("us", "UTC")):
        with suppress(pa.ArrowInvalid):
            column[:100].cast(kind)
            return np.asarray(column.cast(kind).cast(pa.int64())) // 10**6
    return None


def _from_numbers(numbers: np.ndarray, time_format: str | None, where: str) -> np.ndarray:
    low, high = numbers.min(), numbers.max()
    if not -9e18 < low <= high < 9e18:
        raise GraphrecError(f"{where} holds {high if abs(low) < 9e18 else low}, which is no time.")
    if time_format == "excel":
        return np.round((numbers - EXCEL_EPOCH) * 86_400.0).astype(np.int64)
    if time_format in PER_SECOND:
        return (numbers // PER_SECOND[time_format]).astype(np.int64)
    if low == 0 and high > 1e7 and numbers.min(where=numbers != 0, initial=high) > 1e7:
        seconds = np.zeros(len(numbers), np.int64)  # Among dates, 0 stands for none in any unit.
        seconds[numbers != 0] = _from_numbers(numbers[numbers != 0], time_format, where)
        return seconds
    whole = numbers.dtype.kind == "i" or not (numbers % 1).any()
    for digits, pattern in COMPACT.items():
        if whole and 19 * 10 ** (digits - 2) <= low <= high < 21 * 10 ** (digits - 2):
            text = pd.Series(numbers.astype(np.int64).astype(str))
            dates = pd.to_datetime(text, format=pattern, utc=True, errors="coerce")
            if dates.notna().mean() > 0.9:  # Few Unix times spell a date.
                return _from_text(text, pattern, where)
    like_days = EXCEL_RANGE[0] <= low <= high <= EXCEL_RANGE[1] or (high < 1e8 and not whole)
    if like_days and time_format != "unix":
        raise GraphrecError(
            f"{where} holds numbers such as {high}, which may be spreadsheet dates or seconds. "
            "Say which with --time-format excel or --time-format seconds. If they only rank the "
            "events, name the column with --time-column and pass --time-format order."
        )
    least, most = np.searchsorted(UNIT_FROM, [low, high], side="right")
    if least == most:
        return (numbers // 1000 ** int(most)).astype(np.int64)
    units = np.searchsorted(UNIT_FROM, np.abs(numbers), side="right")
    counts = np.bincount(units)
    if time_format != "unix" and not are_few(len(units) - int(counts.max()), len(units)):
        raise GraphrecError(
            f"{where} holds both {low} and {high}, which look like different units. Pass "
            "--time-format unix to read each by its size, or --time-format milliseconds if all "
            "are milliseconds."
        )
    return (numbers // 1000**units).astype(np.int64)


def are_few(count: int, total: int) -> bool:
    """Whether so many times can be slips: one in a hundred, or a handful in a short log."""
    return count <= max(total / 100, min(5, total / 10), total > 2)


def _from_text(text: pd.Series, time_format: str | None, where: str) -> np.ndarray:
    if time_format and "%" in time_format:
        tidy, patterns = text, [time_format]
    else:
        tidy = _year_first(text, time_format, where)
        # A time without a whole date would be completed from today's.
        tidy = tidy.where(tidy.str.contains(WHOLE_DATE) | tidy.str.match(r"\d{8}T"))
        patterns = ["ISO8601", "mixed"]
    seconds, unread = np.zeros(len(text), np.int64), np.ones(len(text), bool)
    for pattern in patterns:
        if pattern == "mixed":
            for written, plain in RESPELT.items():
                tidy[unread] = tidy[unread].str.replace(re.compile(written), plain, regex=True)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            try:
                dates = pd.to_datetime(tidy[unread], format=pattern, utc=True, errors="coerce")
            except (ValueError, OverflowError) as error:
                raise GraphrecError(f"{where} cannot be read as dates: {error}") from error
        read = dates.dropna()
        seconds[read.index], unread[read.index] = _seconds(read), False
    if unread.any():
        raise GraphrecError(
            f"{where} holds {text[unread].iloc[0][:60]!r}, which is no date or time that can be "
            "read. Correct it, or give a strftime pattern with --time-format."
        )
    return seconds


def _year_first(text: pd.Series, time_format: str | None, where: str) -> pd.Series:
    """Rewrites dates such as 31/01/2024, where the column or the option settles their order."""
    numeric = text[text.str.match(r"\d{1,2}[./-]")]
    parts = numeric.str.extract(NUMERIC_DATE).dropna(subset=0)
    if parts.empty:
        return text
    first, second, year = parts[0].astype(int), parts[2].astype(int), parts[3].astype(int)
    if time_format not in ORDERS:
        could_lead = (parts[1] == "-") & (year < 100)  # 24-01-31
        if (
            (first > 12).any() == (second > 12).any() and (first != second).any()
        ) or could_lead.any():
            example = text[parts.index[(first != second).argmax()]]
            raise GraphrecError(
                f"{where} holds dates such as {example!r}, whose day and month cannot be told "
                "apart. Pass --time-format day-first or --time-format month-first."
            )
        time_format = "day-first" if (first > 12).any() else "month-first"
    day, month = (parts[0], parts[2]) if time_format == "day-first" else (parts[2], parts[0])
    year += np.select([year < 69, year < 100], [2000, 1900], 0)
    valid = month.astype(int) <= 12  # Or the parser would swap the two.
    iso = year.astype(str) + "-" + month.str.zfill(2) + "-" + day.str.zfill(2) + parts[4]
    return text.mask(text.index.isin(parts.index), iso.where(valid, ""))


def _seconds(dates: pd.Series) -> np.ndarray:
    return dates.dt.tz_localize(None).to_numpy().astype("datetime64[s]").astype(np.int64)
