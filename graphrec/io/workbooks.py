"""Excel workbooks."""

from collections.abc import Sequence
from typing import BinaryIO

import pandas as pd
from python_calamine import SheetTypeEnum, load_workbook

from graphrec.io.columns import Role
from graphrec.io.headers import HEADER_WITHIN, Form, check_width, find_header, matched


def read_workbook(
    file: BinaryIO, source: object, roles: Sequence[Role], form: Form
) -> pd.DataFrame:
    """The sheet with the best header, and any others that continue it under the same one."""
    with load_workbook(file) as book:
        sheets = [
            book.get_sheet_by_name(sheet.name, load_merged_cells=False).to_python()
            for sheet in book.sheets_metadata
            if sheet.typ == SheetTypeEnum.WorkSheet
        ]
    tops = [[[str(cell).strip() for cell in row] for row in s[:HEADER_WITHIN]] for s in sheets]

    def fit(top: list[list[str]]) -> tuple[int, int]:
        return max(((matched(row, roles), sum(map(bool, row))) for row in top), default=(0, 0))

    best = max(tops, key=fit, default=[])
    start, header = find_header(best, roles, form, source)
    if tuple(header) == form.names:
        check_width(form, len(best[0]), source)
    rows = []
    for sheet, top in zip(sheets, tops, strict=True):
        if top is best or header in top:
            rows += sheet[start if top is best else top.index(header) + 1 :]
        elif form.names and top:
            form.warnings.append(f"{source} has no header, so only one of its sheets was read.")
    return pd.DataFrame(rows, columns=header, dtype=object)
