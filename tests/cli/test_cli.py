import csv
import io
import json
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import graphrec
from graphrec.cli import main


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(*arguments, status=0):
        assert main(list(map(str, arguments))) == status
        captured = capsys.readouterr()
        return captured.err if status else captured.out

    return run


@pytest.mark.parametrize("arguments", [["--help"], ["fit", "--help"], ["recommend", "--help"]])
def test_help_does_not_import_torch(arguments):
    command = [sys.executable, "-X", "importtime", "-m", "graphrec", *arguments]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "usage: graphrec" in done.stdout
    assert "torch" not in {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}


def test_fit_shows_metrics_and_names_and_never_reuses_a_folder(cli):
    out = cli("fit", "--epochs", 1)
    assert all(word in out for word in ("full", "sampled", "recent-pop", "reason", "days ago"))
    cli("fit", "--epochs", 0)
    assert sorted(path.name for path in Path("runs").iterdir()) == ["demo-trail", "demo-trail-2"]


def test_flags_beat_the_config_file_which_beats_the_recipe(cli):
    Path("config.yaml").write_text(
        "model: kda\nrecipe: paper\nlr: 2e-3\nbatch-size: 99\nepochs: 0\n"
    )
    Path("again.yaml").write_text(
        cli("fit", "--config", "config.yaml", "--batch-size", 50, "--print-config")
    )
    cli("fit", "--config", "again.yaml", "--out", "run")
    index = json.loads(Path("run/run.json").read_text())
    assert (index["config"]["batch_size"], index["config"]["lr"]) == (50, 0.002)
    assert (index["model"], index["protocol"]["ties"]) == ("kda", "input")


def test_inspect(cli, shop):
    facts = json.loads(cli("inspect", shop, "--model", "hiertrans", "--format", "json"))
    assert facts["events"] == len(pd.read_csv(shop / "events.csv"))
    assert facts["edges"]["item/has_price/price"] == facts["items"] == 162
    assert facts["edges"]["category/complement/category"] == 6
    assert facts["edges"]["item/followed_by/item"] > 0
    peaks = {name: r["gaps"].index(max(r["gaps"])) for name, r in facts["relations"].items()}
    assert peaks["also_buy"] < 13 < 16 < peaks["also_view"]
    assert "tied events" in cli("inspect", shop / "events.csv")


def test_evaluate(cli, demo_run):
    saved = json.loads((demo_run / "metrics.json").read_text())
    assert json.loads(cli("evaluate", demo_run, "--format", "json"))["test"] == saved["test"]
    assert f"{saved['test']['full']['ndcg@10']:.4f}" in cli("evaluate", demo_run)


def test_recommend_in_every_format(cli, demo_run):
    rows = json.loads(cli("recommend", demo_run, "--all", "--top", 2, "--format", "json"))
    assert (len(rows), list(rows[0])) == (1600, ["user", "rank", "item", "score", "title"])
    frame = pd.read_csv(
        io.StringIO(cli("recommend", demo_run, "--all", "--top", 2, "--format", "csv"))
    )
    assert frame["item"].tolist() == [row["item"] for row in rows]
    assert rows[0]["title"] in cli("recommend", demo_run, "--user", "C001")
    assert len(json.loads(cli("recommend", demo_run, "--history", "--format", "json"))) == 10


def test_recommend_with_selections_additions_and_a_file(cli, demo_run):
    Path("new.csv").write_text("user,item,time\nnewcomer,P001,2025-01-01\n")
    query = ("recommend", demo_run, "--user", "newcomer", "--add-events", "new.csv", "--top", 99)
    cli(*query, "--allow-categories", "Lens", "--block-categories", "brand=Alder", "--out", "a.csv")
    titles = pd.read_csv("a.csv")["title"]
    assert (len(titles), titles.str.contains("lens").all()) == (15, True)
    assert "--overwrite" in cli(*query, "--out", "a.csv", status=2)
    assert "also_view" in cli("recommend", demo_run, "--related", "P001")


def test_explain(cli, demo_run):
    query = ("explain", demo_run, "--user", "C001", "--item", "P020")
    why = json.loads(cli(*query, "--format", "json"))
    assert sum(part["value"] for part in why["parts"]) == pytest.approx(why["score"], abs=1e-4)
    assert f"scores {why['score']:.3f}" in cli(*query)


def test_a_model_of_your_own(cli):
    shutil.copy(Path(__file__).parents[2] / "examples" / "custom_model.py", "mine.py")
    cli("fit", "--model", "mine:DecayedMean", "--dim", 4, "--epochs", 1, "--out", "run")
    assert "--model" in cli("recommend", "run", "--user", "C001", status=2)
    assert "C001" in cli("recommend", "run", "--user", "C001", "--model", "mine:DecayedMean")
    Path("config.yaml").write_text("model: mine:DecayedMean")
    assert "may not import code" in cli("fit", "--config", "config.yaml", status=2)


def test_users_text_stays_text(cli):
    titles = ["=1+1", "[bold]x[/red] \x1b[2J", "-5", "d", "e", "f"]
    events = pd.DataFrame({"user": "u", "item": range(6), "time": range(6), "title": titles})
    graphrec.fit(events, "pop", out="run", progress=False)
    rows = csv.DictReader(io.StringIO(cli("recommend", "run", "--history", "--format", "csv")))
    assert {"'=1+1", "-5"} < {row["title"] for row in rows}
    table = cli("recommend", "run", "--history")
    assert "[bold]x[/red]" in table
    assert "\x1b" not in table


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("train", "invalid choice"),
        ("fit nowhere.csv", "no file, folder or dataset nowhere.csv"),
        ("fit .", "no known layout"),
        ("fit --model kad", "Did you mean kda?"),
        ("fit --model missing:Class", "Cannot import"),
        ("fit --epoch 3", "Did you mean --epochs?"),
        ("fit --epochs -1", "epochs is '-1'"),
        ("fit --split random", "'last' or 'time'"),
        ("fit --model kda --heads 5", "must divide dim"),
        ("fit --recipe paper", "trail has no recipe paper"),
        ("fit --device tpu", "no device tpu"),
        ("fit --items items.csv", "--items does not apply"),
        ("fit --min-item-events 9999", "No events are left"),
        ("fit --config none.yaml", "Cannot read none.yaml"),
        ("fit --out RUN", "--overwrite"),
        ("evaluate .", "is not a run"),
        ("recommend RUN", "--user"),
        ("recommend RUN --user nobody --format json", "'nobody' is not in this run"),
        ("explain RUN --user C001 --item nothing", "'nothing' is not in this run"),
    ],
)
def test_a_mistake_is_one_message(cli, demo_run, arguments, message):
    error = cli(*(demo_run if word == "RUN" else word for word in arguments.split()), status=2)
    assert message in error
    assert error.count("\n") == 1
