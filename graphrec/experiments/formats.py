"""A table as text. Users' labels are never markup, a control code or a formula."""

import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import pandas as pd
from rich.cells import cell_len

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


class Table(NamedTuple):
    """Rows of plain text, grouped by their first cell."""

    title: str
    header: list[str]
    rows: list[list[str]]
    notes: list[str]


def terminal(table: Table) -> str:
    header, *rows = _aligned(table, printable)
    rule = ["-" * cell_len(cell) for cell in header]
    lines = ["  ".join(row).rstrip() for row in (header, rule, *rows)]
    return _text([printable(table.title), *lines, "", *map(printable, table.notes)])


def markdown(table: Table) -> str:
    header, *rows = _aligned(table, _markdown_text)
    rule = ["-" * cell_len(cell) for cell in header]
    lines = [f"| {' | '.join(row)} |" for row in (header, rule, *rows)]
    return _text([_markdown_text(table.title), "", *lines, "", *map(_markdown_text, table.notes)])


def latex(table: Table) -> str:
    """A ``table`` environment with the rules of the booktabs package."""
    header, *rows = (" & ".join(row) + r" \\" for row in _aligned(table, _latex_text))
    caption = _latex_text(" ".join([table.title + ".", *table.notes]))
    lines = [r"\begin{table}", r"\centering", rf"\caption{{{caption}}}"]
    lines += [rf"\begin{{tabular}}{{{'l' * len(table.header)}}}", r"\toprule", header]
    for number, row in enumerate(rows):
        if number == 0 or table.rows[number][0] != table.rows[number - 1][0]:
            lines.append(r"\midrule")
        lines.append(row)
    return _text([*lines, r"\bottomrule", r"\end{tabular}", r"\end{table}"])


TABLES = {"table": terminal, "markdown": markdown, "latex": latex}


def csv(frame: pd.DataFrame) -> str:
    return frame.assign(label=as_cells(frame["label"])).to_csv(index=False, lineterminator="\n")


def records(frame: pd.DataFrame) -> list[dict[str, Any]]:
    """Rows for JSON, at full precision and with None for a missing value."""
    return frame.astype(object).where(frame.notna(), None).to_dict("records")


def _aligned(table: Table, escape: Callable[[str], str]) -> list[list[str]]:
    rows = [list(map(escape, row)) for row in (table.header, *table.rows)]
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
    return [
        [cell + " " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True)]
        for row in rows
    ]


def _markdown_text(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|~&$#]", r"\\\g<0>", printable(text))


def _latex_text(text: str) -> str:
    escaped = "".join(LATEX.get(character, character) for character in printable(text))
    return re.sub("-(?=-)", "-{}", escaped)  # Two hyphens would join into a dash.


def _text(lines: Sequence[str]) -> str:
    return "\n".join(lines) + "\n"
