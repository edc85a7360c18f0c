"""The command line's grammar. Flags come from the fields of the option classes."""

import argparse
import types
import typing
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any, Literal, NoReturn

import yaml

from graphrec.errors import GraphrecError, suggest
from graphrec.options import DataOptions, ModelConfig, Options, Protocol

COMMANDS = {
    "fit": "Train a model, test it, and save the run.",
    "inspect": "Show what a dataset holds.",
    "evaluate": "Rank a run's held-out events again.",
    "recommend": "Recommend items from a run.",
    "explain": "Show the causes of one item's score.",
    "report": "Write a run's report, as RUN/report.html.",
}
SELECTIONS = {
    "--candidates": "Rank just these items, seen or not.",
    "--allow": "Recommend only these items, and those of --allow-categories.",
    "--block": "Never recommend these items.",
    "--allow-categories": "Categories, or other values as in brand=Acme.",
    "--block-categories": "Never recommend the items of these.",
}
DATA = "A dataset (demo, ml-100k, amazon-2014/Electronics), a folder, or an event table."
MODEL = "trail (the default), kda, hiertrans, pop, recent-pop, own-pop, or module:Class."


class Parser(argparse.ArgumentParser):
    """Leaves out every option that was not given, so that the library's defaults apply."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(argument_default=argparse.SUPPRESS, allow_abbrev=False, **kwargs)

    def error(self, message: str) -> NoReturn:
        raise GraphrecError(f"{message}. See `{self.prog} --help`.")


def parse(argv: Sequence[str]) -> tuple[str, dict[str, Any]]:
    """The command's name, and the keyword arguments of its function."""
    if not argv or argv[0] not in COMMANDS:
        _no_command(argv)
    command, rest = argv[0], argv[1:]
    parser = Parser(prog=f"graphrec {command}", description=COMMANDS[command])
    from_file: dict[str, Any] = {}
    if command in ("fit", "inspect"):
        from_file = _add_training(parser, command, rest)
    else:
        _add_serving(parser, command)
    formats = ["table", "json", "csv"] if command == "recommend" else ["table", "json"]
    if command != "report":
        parser.add_argument("--format", choices=formats, help="How to print. (default: table)")
    if command != "inspect":
        parser.add_argument("--device", help="auto (the default), cpu, cuda or cuda:N.")
    arguments, unknown = parser.parse_known_args(rest)
    if unknown:
        hint = suggest(unknown[0].partition("=")[0], parser._option_string_actions)
        raise GraphrecError(f"There is no argument {unknown[0]}.{hint} See `{parser.prog} --help`.")
    given = from_file | vars(arguments)
    given.pop("config", None)
    return command, given


def _no_command(argv: Sequence[str]) -> NoReturn:
    parser = Parser(prog="graphrec", description="A relation- and time-aware recommender.")
    parser.add_argument("--version", action="version", version=version("graphrec"))
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name, summary in COMMANDS.items():
        commands.add_parser(name, help=summary)
    parser.parse_args(argv or ["--help"])
    parser.error("the command must come first")


def _add_training(parser: Parser, command: str, argv: Sequence[str]) -> dict[str, Any]:
    """Adds the options of the data, the protocol and the model. Returns the config file's."""
    scout = Parser(prog=parser.prog, add_help=False)
    for each in (parser, scout):
        each.add_argument("--model", help=f"{MODEL} With --help, lists that model's options.")
        each.add_argument("--config", type=Path, help="A YAML or JSON file of options.")
    early = vars(scout.parse_known_args(argv)[0])
    from_file = _read_config(early["config"]) if "config" in early else {}
    parser.add_argument("data", nargs="?", metavar="DATA", help=f"{DATA} (default: demo)")
    parser.add_argument("--recipe", help="paper: the settings and filtering of the model's paper.")
    if command == "fit":
        parser.add_argument("--out", type=Path, help="The run's folder. (default: under runs/)")
        parser.add_argument("--overwrite", action="store_true", help="Replace a run in --out.")
        parser.add_argument("--resume", action="store_true", help="Continue the training in --out.")
        parser.add_argument("--refit", action="store_true", help="Then train again on all events.")
        parser.add_argument(
            "--print-config",
            "--print_config",
            action="store_true",
            help="Print the options as YAML, and stop.",
        )
    _add_fields(parser, "data", DataOptions)
    _add_fields(parser, "protocol", Protocol)
    model = (from_file | early).get("model")
    if model is None and {"-h", "--help"} & set(argv):
        _add_fields(parser, "training (each model has defaults of its own)", ModelConfig, False)
    else:
        from graphrec.runs.settings import find_model  # Imports torch.

        _add_fields(parser, "model", find_model(model or "trail")[1].Config)
    return from_file


def _add_serving(parser: Parser, command: str) -> None:
    parser.add_argument("run", type=Path, metavar="RUN", help="A folder that fit wrote.")
    parser.add_argument("--model", help="module:Class, for a run of your own model.")
    if command in ("evaluate", "report"):
        return
    who = parser.add_mutually_exclusive_group(required=True)
    many: dict[str, Any] = {"nargs": "+", "action": "extend"} if command == "recommend" else {}
    who.add_argument("--user", metavar="ID", help="A user of the run.", **many)
    who.add_argument(
        "--history", metavar="ID", nargs="*", action="extend", help="Items, the oldest first."
    )
    if command == "recommend":
        who.add_argument("--all", dest="everyone", action="store_true", help="Every user.")
        who.add_argument("--related", metavar="ID", help="The items related to this item.")
        parser.add_argument("--relation", metavar="NAME", help="With --related, only this one.")
        for flag, summary in SELECTIONS.items():
            parser.add_argument(flag, metavar="X", help=summary, **many)
        for table in ("events", "items", "relations"):
            parser.add_argument(f"--add-{table}", metavar="FILE", help=f"New {table} to count.")
        parser.add_argument("--out", type=Path, help="Write a .csv, .json or .parquet file.")
        parser.add_argument("--overwrite", action="store_true", help="Replace the file in --out.")
        parser.add_argument("--top", type=int, metavar="N", help="Items a user. (default: 10)")
        parser.add_argument(
            "--shortlist", type=int, metavar="N", help="For KDA: rank only N cheaply chosen items."
        )
    else:
        parser.add_argument("--item", metavar="ID", required=True, help="The item to explain.")
    parser.add_argument("--at", metavar="TIME", help="Query time. (default: the data's latest)")


def _add_fields(parser: Parser, title: str, options: type[Options], defaults: bool = True) -> None:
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


def _read_config(path: Path) -> dict[str, Any]:
    try:
        content = yaml.safe_load(path.read_bytes()) or {}
    except (OSError, yaml.YAMLError) as error:
        raise GraphrecError(f"Cannot read {path}: {' '.join(str(error).split())}") from error
    if not isinstance(content, dict):
        raise GraphrecError(f"{path} must hold option names and values, such as `epochs: 5`.")
    options = {str(name).replace("-", "_"): value for name, value in content.items()}
    if ":" in str(options.get("model")):
        raise GraphrecError(
            f"{path} may not import code. Pass --model {options['model']} yourself."
        )
    return options
