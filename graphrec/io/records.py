"""JSON Lines, JSON arrays and lines of Python literals, from UTF-8 bytes."""

import ast
import json
from contextlib import suppress
from typing import Any

import pandas as pd

from graphrec.errors import GraphrecError

_decode = json.JSONDecoder(parse_int=str, parse_float=str).decode  # Numbers keep their spelling.


def literal(text: str) -> Any:
    """JSON, or a Python literal. Neither can run code."""
    try:
        return _decode(text)
    except json.JSONDecodeError:
        with suppress(SyntaxError, ValueError, TypeError, MemoryError):
            return ast.literal_eval(text.strip())
        raise


def read_records(content: bytes, source: object) -> pd.DataFrame:
    """One object a line, or one array of objects."""
    if content.lstrip()[:1] == b"[":
        records = _decode(content.decode())
    else:
        records = []
        for number, line in enumerate(content.splitlines(), 1):
            try:
                records += [literal(line.decode())] if line.strip() else []
            except json.JSONDecodeError as error:
                raise GraphrecError(
                    f"Cannot read line {number} of {source}: {error.msg} at character "
                    f"{error.colno}. Write one JSON object on each line, or one array of them."
                ) from error
    if not all(isinstance(record, dict) for record in records):
        raise GraphrecError(f"{source} must hold one JSON object for each row.")
    return pd.DataFrame(records, dtype=object).rename(columns=str)
