"""A table as text. Users' labels are never markup, a control code or a formula."""

import re
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import pandas as pd

from graphrec.errors import printable
from graphrec.serving.export import as_cells

LATEX = {character: "\\" + character for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "`": r"\textasciigrave{}",
    "±": r"$\pm$",
}


MARKDOWN_PLACES = {1: "**%s**", 2: "_%s_"}
LATEX_PLACES = {1: r"\textbf{%s}", 2: r"\underline{%s}"}


class Table(NamedTuple):
    """Rows of plain text, grouped by their first cell."""

    title: str
    header: list[str]
    rows: list[list[str]]
    notes: list[str]
    places: dict[tuple[int, int], int]
    """By (row, column): 1 for the best cells of a group's column, and 2 for the next best."""


def terminal(table: Table) -> str:
    body = _grid(_frame(table, printable, {}), "simple")
    return _text([printable(table.title), body, "", *map(printable, table.notes)])


def markdown(table: Table) -> str:
    body = _grid(_frame(table, _markdown_text, MARKDOWN_PLACES), "pipe")
    notes = map(_markdown_text, [*_legend(table, "in italics"), *table.notes])
    return _text([_markdown_text(table.title), "", body, "", *notes])


def latex(table: Table) -> str:
    """A ``table`` environment with the rules of the booktabs package."""
    frame = _frame(table, _latex_text, LATEX_PLACES)
    frame.iloc[1:, 0] = [
        group if group == above else rf"\midrule {group}"
        for above, group in pairwise(frame.iloc[:, 0])
    ]
    caption = " ".join([table.title + ".", *_legend(table, "underlined"), *table.notes])
    return frame.style.hide().to_latex(
        caption=_latex_text(caption), hrules=True, position_float="centering"
    )


TABLES = {"table": terminal, "markdown": markdown, "latex": latex}


def csv(frame: pd.DataFrame) -> str:
    return frame.assign(label=as_cells(frame["label"])).to_csv(index=False, lineterminator="\n")


def records(frame: pd.DataFrame) -> list[dict[str, Any]]:
    """Rows for JSON, at full precision and with None for a missing value."""
    return frame.astype(object).where(frame.notna(), None).to_dict("records")


def _frame(table: Table, escape: Callable[[str], str], marks: dict[int, str]) -> pd.DataFrame:
    """The cells, escaped and then marked. pandas's own escaping misses ``<``, ``|`` and more."""
    frame = pd.DataFrame(table.rows, columns=list(map(escape, table.header))).map(escape)
    for cell, place in table.places.items():
        frame.iat[cell] = marks.get(place, "%s") % frame.iat[cell]
    return frame


def _legend(table: Table, second: str) -> list[str]:
    if 2 in table.places.values():
        return [f"The best mean is in bold, and the second {second}."]
    return ["The best mean is in bold."] if table.places else []


def _grid(frame: pd.DataFrame, style: str) -> str:
    """The cells as they are: a label such as ``007`` is no number."""
    return frame.to_markdown(index=False, tablefmt=style, disable_numparse=True)


def _markdown_text(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|~&$#]", r"\\\g<0>", printable(text))


def _latex_text(text: str) -> str:
    escaped = "".join(LATEX.get(character, character) for character in printable(text))
    return re.sub("-(?=-)", "-{}", escaped)  # Two hyphens would join into a dash.


def _text(lines: Sequence[str]) -> str:
    return "\n".join(lines) + "\n"
