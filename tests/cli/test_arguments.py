import shlex
from pathlib import Path

import pytest
import yaml

from graphrec import GraphrecError
from graphrec.cli import main
from graphrec.cli.arguments import parse
from graphrec.cli.positional import DATASET
from graphrec.datasets.movielens import RELEASES
from graphrec.experiments.settings import Settings
from graphrec.models import MODELS
from graphrec.options import DataOptions, Protocol


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("orders.csv", "mine.yaml"):
        Path(name).touch()
    for name in ("run", "kda"):
        Path(name).mkdir()


def parsed(line):
    return parse(shlex.split(line))[1]


@pytest.mark.parametrize("model", MODELS)
def test_no_boolean_flag_swallows_the_data(model):
    fields = DataOptions.model_fields | Protocol.model_fields | MODELS[model].Config.model_fields
    names = [name for name, field in fields.items() if field.annotation in (bool, bool | None)]
    assert "exclude_seen" in names
    for name in names:
        start = f"fit --model {model} --{name.replace('_', '-')}"
        for words, value in (("", "true"), ("False", "False")):
            assert parsed(f"{start} {words} demo") == {"model": model, name: value, "data": "demo"}


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("fit --refit demo", {"refit": True, "data": "demo"}),
        ("fit --no-refit", {"refit": False}),
        (
            "fit --model hiertrans --complement a b",
            {"model": "hiertrans", "complement": ["a", "b"]},
        ),
        (
            "fit --complement a orders.csv --model hiertrans",
            {"model": "hiertrans", "complement": ["a"], "data": "orders.csv"},
        ),
        ("compare --models pop kda ml-100k", {"models": ["pop", "kda"], "data": "ml-100k"}),
        ("compare --models pop kda", {"models": ["pop", "kda"]}),
        ("compare --models pop mine.yaml", {"models": ["pop", "mine.yaml"]}),
        ("recommend --user C1 C2 run", {"user": ["C1", "C2"], "run": Path("run")}),
        ("recommend --history run", {"history": [], "run": Path("run")}),
        ("recommend run --user C1 kda", {"user": ["C1", "kda"], "run": Path("run")}),
    ],
)
def test_a_list_flag_leaves_the_data(line, expected):
    assert parsed(line) == expected


def test_every_dataset_is_known_after_a_list():
    assert all(map(DATASET.fullmatch, RELEASES))


def test_a_missing_run_is_reported():
    with pytest.raises(GraphrecError, match="required: RUN"):
        parsed("recommend --user C1 C2")


@pytest.mark.parametrize(
    "line",
    [
        *(f"fit --model {model}" for model in MODELS),
        "fit --model kda --recipe paper --lr 1e-5 --no-refit",
        "fit --exclude-seen orders.csv --model hiertrans --complement a 'b, c' no 🛒",
        "fit --time-format '%d: #%m' --user-column 007 --item-column 'a\tb\n' --items 'é x.csv'",
    ],
)
def test_a_printed_config_gives_the_same_options(line, capsys):
    def resolved(arguments):
        plain = [arguments.pop(name, None) for name in ("data", "refit")]
        model, recipe = arguments.pop("model", "trail"), arguments.pop("recipe", None)
        settings = Settings.of(model, recipe, arguments)
        groups = DataOptions.parse(settings.data), settings.model.Config.parse(settings.config)
        return plain, settings.name, recipe, [g.model_dump() for g in (*groups, settings.protocol)]

    assert main([*shlex.split(line), "--print-config"]) == 0
    printed = capsys.readouterr().out
    uncommented = "\n".join(row.removeprefix("# ") for row in printed.splitlines())
    assert yaml.safe_load(uncommented).keys() >= Protocol.model_fields.keys()
    for text in (printed, uncommented):
        Path("again.yaml").write_text(text)
        assert resolved(parsed("fit --config again.yaml")) == resolved(parsed(line))
