"""Each refusal and each warning says what will work, and it does."""

import re
import shlex
import zipfile

import pytest

from graphrec import GraphrecError
from tests.io.logs import CLEAN, ITEMS, LOG, WHEN, read, rows, saved

CSV = LOG.to_csv(index=False)
BARE = LOG.assign(rating=4)[["user_id", "item_id", "rating", "timestamp"]]
BARE = BARE.to_csv(index=False, header=False)
PAIRS = LOG.drop(columns="timestamp")
SEQUENCES = "".join(f"{u} {' '.join(i)}\n" for u, i in LOG.groupby("user_id")["item_id"])
IN_ORDER = [(user, item, place) for place, (user, item, _) in enumerate(CLEAN)]
SPREAD = LOG["timestamp"].astype(str)


def follow(message, advice):
    """The options of some advice, which the message must give."""
    flags = shlex.split(advice)
    quoted = [word.split("=")[0] for word in flags]
    assert re.search(".*".join(map(re.escape, quoted)), message), message
    words = [part for word in flags for part in word.split("=")]
    return {k[2:].replace("-", "_"): v for k, v in zip(words[::2], words[1::2], strict=True)}


def refusal(*tables, **options):
    with pytest.raises(GraphrecError) as error:
        read(*tables, **options)
    return str(error.value)


#: A file, the cause to name, and the advice. After "=" stands what only the user can know.
OPTIONS = {
    "no header": (BARE, "no header", "--columns user,item,-,time"),
    "no header, ::": (BARE.replace(",", "::"), "no header", "--columns user,item,-,time"),
    "no header, spaces": (BARE.replace(",", " "), "no header", "--columns user,item,-,time"),
    "separator": (CSV.replace(",", "~"), "no user column", "--separator=~"),
    "user": (CSV.replace("user_id", "who"), "no user column", "--user-column=who"),
    "item": (CSV.replace("item_id", "what"), "no item column", "--item-column=what"),
    "time": (CSV.replace("timestamp", "zeit"), "no time column", "--time-column=zeit"),
    "two times": (
        PAIRS.assign(order_date=WHEN, created_at="2020-01-01 10:00"),
        "several time columns",
        "--time-column=order_date",
    ),
    "one event each": (
        LOG.assign(user_id=LOG.index, email=LOG["user_id"]),
        "every user one event",
        "--user-column email",
    ),
    "two units": (
        LOG.assign(timestamp=LOG["timestamp"] * ([1, 1000] * 20)),
        "different units",
        "--time-format unix",
    ),
    "spreadsheet days": (
        LOG.assign(timestamp=LOG["timestamp"] / 86_400 + 25_569),
        "spreadsheet dates",
        "--time-format excel",
    ),
    "unknown pattern": (
        LOG.assign(timestamp=WHEN.dt.strftime("%Hh%Mm%S %j/%Y")),
        "no date or time",
        "'--time-format=%Hh%Mm%S %j/%Y'",
    ),
}
UNTIMED = {
    "no times": (PAIRS, "no time column", "--time-format order"),
    "pairs": (
        PAIRS.to_csv(index=False, header=False, sep=" "),
        "no times",
        "--columns user,item --time-format order",
    ),
    "sequences": (SEQUENCES, "no times", "--columns user,items --time-format order"),
}


@pytest.mark.parametrize("case", OPTIONS | UNTIMED)
def test_the_advised_options_give_the_clean_log(case, tmp_path):
    content, cause, advice = (OPTIONS | UNTIMED)[case]
    message = refusal(path := saved(tmp_path, content))
    assert cause in message
    tables = read(path, **follow(message, advice))
    assert rows(tables) == (IN_ORDER if case in UNTIMED else CLEAN)
    assert (tables.timed, tables.warnings) == (case in OPTIONS, [])


def with_notes(*notes):
    lines = CSV.splitlines()
    notes = ["note", *notes, *["x"] * 40]
    return "".join(f"{line},{note}\n" for line, note in zip(lines, notes, strict=False))


NUMBERS = LOG["item_id"].astype(int)
#: A file, what its message must say, and the file after that is done.
EDITS = {
    "rounded ids": (LOG.assign(item_id="9.99E+12"), "rounded.*ids as text", LOG),
    "float ids": (LOG.assign(item_id=NUMBERS * 1001.0 + 2**60), "rounded.*ids as text", LOG),
    "floats as ints": (
        LOG.assign(item_id=(NUMBERS * 1001.0 + 2**60).astype("int64")),
        "rounded.*ids as text",
        LOG,
    ),
    "15 digits": (LOG.assign(item_id=NUMBERS * 1000 + 10**17), "rounded.*ids as text", LOG),
    "objects": (LOG.assign(item_id=[{"id": n} for n in NUMBERS]), "one id in each cell", LOG),
    "joined ids": (LOG.assign(item_id=[f"{n}|{n + 1}" for n in NUMBERS]), "one id in each", LOG),
    "uneven lists": (
        LOG.assign(item_id="[1, 2]", timestamp="[" + SPREAD + "]"),
        "differ in length.*a row for each event",
        LOG,
    ),
    "rounded times": (
        LOG.assign(timestamp=(LOG["timestamp"] * 1000).map("{:.5E}".format)),
        "rounded. Export them again",
        LOG,
    ),
    "decades apart": (
        CSV + "1,101,4070908800\n" * 10,
        "2099-01-01.*remove those rows",
        LOG,
    ),
    "open quote": (
        with_notes('"a', "b", 'c"', '"d,e"'),
        "Line 2 .* Close the quote",
        with_notes('"a"', "b", 'c"', '"d,e"'),
    ),
    "extra cell": (with_notes("a", "b,c"), "Line 3 .* quote cells", with_notes("a", '"b,c"')),
}


@pytest.mark.parametrize("case", EDITS)
def test_the_advised_edit_gives_the_clean_log(case, tmp_path):
    content, advice, edited = EDITS[case]
    assert re.search(advice, refusal(saved(tmp_path, content)))
    assert rows(read(saved(tmp_path, edited))) == CLEAN


def test_a_first_row_cannot_be_named_as_the_header(tmp_path):
    names = dict(
        zip(["user_column", "item_column", "time_column"], map(str, CLEAN[0]), strict=True)
    )
    assert "no header" in refusal(saved(tmp_path, BARE), **names)


@pytest.mark.parametrize(
    ("columns", "advice"),
    [
        ("user,item,time", "names 3 columns.*has 4"),
        ("user,item,-,-,time", "names 5 columns.*has 4"),
        ("user,iten,-,time", "Did you mean item"),
        ("user,item,item,time", "item twice"),
        ("-,item,-,time", "must name a user"),
    ],
)
def test_columns_must_fit_the_file(columns, advice, tmp_path):
    path = saved(tmp_path, BARE)
    assert re.search(advice, refusal(path, columns=columns))
    assert rows(read(path, columns=["user", "item", "rating", "time"])) == CLEAN


@pytest.mark.parametrize("header", ["wer,was,wann", "user_id,item_id,timestamp"])
def test_columns_never_make_a_header_an_event(header, tmp_path):
    text = f"{header}\n{LOG.to_csv(index=False, header=False)}"
    tables = read(saved(tmp_path, text), columns="user,item,time")
    assert rows(tables) == CLEAN
    assert "header" in tables.warnings[0]


def test_a_zip_of_several_tables_is_unpacked(tmp_path):
    with zipfile.ZipFile(tmp_path / "log.zip", "w") as archive:
        archive.writestr("log/day1.csv", LOG[:20].to_csv(index=False))
        archive.writestr("log/day2.csv", LOG[20:].to_csv(index=False))
        archive.extractall(tmp_path)
    assert "Unpack it, and name the folder" in refusal(tmp_path / "log.zip")
    assert rows(read(tmp_path / "log")) == CLEAN


def test_a_part_without_a_column_is_moved_out(tmp_path):
    saved(tmp_path, LOG, "part-1.csv")
    odd = saved(tmp_path, PAIRS, "part-2.csv")
    assert re.search("part-2.csv lacks the column timestamp.*move", refusal(tmp_path))
    odd.unlink()
    assert rows(read(tmp_path)) == CLEAN


@pytest.mark.parametrize("others", [{}, {"id": range(12)}])
def test_item_key_names_the_item_tables_ids(others):
    items = ITEMS.rename(columns={"item_id": "ref"}).assign(brand="Acme", **others)
    tables = read(LOG, items, **follow(refusal(LOG, items), "--item-key=ref"))
    assert list(tables.attributes["brand"].index) == list(ITEMS["item_id"])


@pytest.mark.parametrize("role", ["title", "category", "event", "basket"])
def test_a_named_column_must_be_there(role):
    message = refusal(LOG.assign(x="a"), ITEMS, **{f"{role}_column": "y"})
    tables = read(LOG.assign(x="a"), ITEMS, **follow(message, f"--{role}-column=x"))
    assert tables.columns[3]["role"] == role


@pytest.mark.parametrize(
    ("title", "encoding", "damage"), [("水壶", "gbk", b""), ("Café", "utf-8", b"\xff")]
)
def test_the_advised_encoding_gives_the_titles(title, encoding, damage, tmp_path):
    text = LOG.assign(title=title, note="x").to_csv(index=False)
    path = saved(tmp_path, text.encode(encoding).rstrip() + damage)
    (warning,) = read(path).warnings
    assert "read as Windows-1252" in warning
    tables = read(path, **follow(warning, f"--encoding {encoding}"))
    assert set(tables.titles) == {title}
    assert ["line 41" in warning for warning in tables.warnings] == [True] * bool(damage)


@pytest.mark.parametrize(("option", "value"), [("encoding", "zip"), ("separator", '"')])
def test_an_impossible_option_is_refused_before_reading(option, value):
    assert f"{option} is {value!r}. Use" in refusal("missing.csv", **{option: value})
