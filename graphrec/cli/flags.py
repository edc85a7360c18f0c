"""Flags that are made from the fields of an option class."""

import types
import typing
from argparse import ArgumentParser
from typing import Any, Literal

from graphrec.options import ModelConfig, Options


def add_fields(
    parser: ArgumentParser, title: str, options: type[Options], defaults: bool = True
) -> None:
    """Adds a flag for each field. Values stay text here: the option class validates them."""
    group = parser.add_argument_group(title)
    for name, field in options.model_fields.items():
        text = field.description or ModelConfig.model_fields.get(name, field).description or ""
        if defaults and field.default is not None:
            text += f" (default: {field.default})"
        kind = field.annotation
        if typing.get_origin(kind) in (typing.Union, types.UnionType):
            kind = typing.get_args(kind)[0]
        form: dict[str, Any] = {"metavar": "X"}
        if typing.get_origin(kind) is Literal:
            form["metavar"] = "|".join(map(str, typing.get_args(kind)))
        elif typing.get_origin(kind) is list:
            form["nargs"] = "+"
        elif kind is bool:
            form = {"metavar": "true|false", "nargs": "?", "const": True}
        group.add_argument("--" + name.replace("_", "-"), help=text.replace("%", "%%"), **form)
