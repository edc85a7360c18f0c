import json
import shutil
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import optuna
import pandas as pd
import pytest
import torch
import yaml

import graphrec
from graphrec.data import INTERACTS
from graphrec.evaluation import Evaluator
from graphrec.experiments.search import Trial, as_optuna, propose
from graphrec.experiments.study import open_study
from tests.helpers import graph_of

QUICK = "tune SHOP --model kda --dim 8 --negatives 2 --epochs 1"
DEFAULT = Path("runs/example-shop-tune/kda-tuned.yaml")


def tune(data, **options):
    defaults = {"trials": 3, "epochs": 1, "dim": 8, "negatives": 2, "progress": False}
    return graphrec.tune(data, "kda", **defaults | options)


def test_fit_and_compare_reproduce_the_best_trial(cli):
    options = "--recipe paper --min-item-events 2 --split time --eval-negatives 20 --seed 3"
    found = json.loads(cli(f"{QUICK} {options} --trials 4 --out best.yaml --format json"))
    scores = [trial["valid_ndcg@5"] for trial in found["trials"]]
    assert found["score"] == max(scores) == scores[found["best_trial"] - 1] > scores[0]
    fitted = json.loads(cli("fit SHOP --config best.yaml --format json"))
    assert fitted["valid"]["sampled"]["ndcg@5"] == found["score"]
    assert (fitted["protocol"]["split"], fitted["protocol"]["negatives"]) == ("time", 20)
    compared = json.loads(cli("compare SHOP --models best.yaml --seeds 1 --format json"))
    values = {(r["label"], r["part"], r["metric"]): r["value"] for r in compared["results"]}
    assert values["best", "valid", "ndcg@5"] == found["score"]


def test_the_first_trial_has_the_defaults_and_fixed_options_are_not_searched(shop, trained):
    space = {"lr": (0.01, 0.1), "layers": (1, 3), "pooling": ["max"], "dim": [4, 12]}
    result = tune(shop, space=space)
    first, *others = (trainer.config for trainer in trained)
    assert (first.lr, first.layers, first.pooling) == (5e-3, 2, "average")
    assert all(0.01 <= c.lr <= 0.1 and c.pooling == "max" and c.dim == 8 for c in others)
    assert list(result.trials)[:5] == ["trial", "lr", "layers", "pooling", "valid_ndcg@5"]
    assert not list(Path().iterdir())
    refitted = graphrec.fit(shop, **result.options, progress=False)
    assert refitted.metrics["valid"]["sampled"]["ndcg@5"] == result.score


def test_test_events_change_nothing(trained, monkeypatch):
    monkeypatch.setattr(Evaluator, "results", pytest.fail)
    generator = torch.Generator().manual_seed(0)
    items = torch.rand(40, 30, generator=generator).argsort()[:, :6]
    negatives = torch.randint(30, (80, 10), generator=generator)
    results = []
    for shift in (0, 1):
        items[:, -1] = (items[:, -1] + shift) % 30
        rows = [(u, item, 100 * t) for u, row in enumerate(items) for t, item in enumerate(row)]
        graph = graph_of(rows, num_users=40, num_items=30)
        graph[INTERACTS].split = torch.tensor([0, 0, 0, 0, 1, 2] * 40)
        graph.negatives = negatives
        results.append(tune(graph, trials=8, epochs=2))
    assert trained[0].split.fingerprint() != trained[8].split.fingerprint()
    assert results[0].options == results[1].options
    pd.testing.assert_frame_equal(*(result.trials.drop(columns="seconds") for result in results))
    for one, other in zip(trained[:8], trained[8:], strict=True):
        torch.testing.assert_close(one.model.state_dict(), other.model.state_dict(), rtol=0, atol=0)


def test_a_resumed_search_ends_as_an_unbroken_one(shop, trained, interrupt):
    interrupt(at=6)
    with pytest.raises(KeyboardInterrupt):
        tune(shop, trials=8, epochs=2, out="a.yaml")
    assert "of 2," in Path("a.yaml").read_text()
    resumed = tune(shop, trials=8, epochs=2, out="a.yaml")
    assert len(trained) == 9
    unbroken = tune(shop, trials=8, epochs=2, out="b.yaml")
    pd.testing.assert_frame_equal(*(r.trials.drop(columns="seconds") for r in (resumed, unbroken)))
    Path("a.yaml").unlink()
    tune(shop, trials=8, epochs=2, out="a.yaml")
    assert (len(trained), Path("a.yaml").read_text()) == (17, Path("b.yaml").read_text())


def test_a_search_with_no_finished_trial_may_change(shop, interrupt):
    interrupt(at=1)
    with pytest.raises(KeyboardInterrupt):
        tune(shop, trials=1, out="a.yaml")
    assert tune(shop, trials=1, dim=4, out="a.yaml").options["dim"] == 4


def test_proposals_follow_the_seed_and_the_scores():
    space = {"lr": (1e-4, 1.0)}
    assert propose(space, [], 0) == propose(space, [], 0) != propose(space, [], 1)
    rates = torch.logspace(-4, 0, 30, dtype=torch.double).clamp(1e-4, 1).tolist()
    trials = [Trial(values={"lr": lr}, score=1 - lr if lr < 0.01 else None) for lr in rates]
    trials = [as_optuna(space, trial) for trial in trials]
    assert all(propose(space, trials, seed)["lr"] < 0.01 for seed in range(5))


def test_a_failed_trial_does_not_end_the_search(shop):
    result = tune(shop, space={"lr": [1e30], "weight_decay": (1e-7, 1e-6)}, epochs=2)
    assert result.trials["error"].str.contains("finite").tolist()[1:] == [True, True]
    assert (result.best_trial, result.options["lr"]) == (1, 5e-3)
    assert "must divide" in tune(shop, space={"heads": [3]}).trials["error"][1]
    with pytest.raises(graphrec.GraphrecError, match="Every trial failed"):
        tune(shop, lr=1e30, epochs=2, out="none.yaml")
    assert not Path("none.yaml").exists()


def test_other_data_or_settings_are_not_mixed_in(cli, shop):
    assert cli(f"{QUICK} --trials 1").splitlines()[-1] == str(DEFAULT)
    assert "patience 3, not 2" in cli(f"{QUICK} --patience 2", status=2)
    assert "another space" in cli(f"{QUICK} --lr 0.001", status=2)
    with pytest.raises(graphrec.GraphrecError, match="other events"):
        tune(shop / "events.csv", out=DEFAULT)


@pytest.mark.parametrize("name", ["best.yaml", "best.yaml.trials.db"])
def test_a_file_of_the_users_is_left_alone(cli, trained, name):
    Path(name).write_text("{}")
    assert name in cli(f"{QUICK} --out best.yaml", status=2)
    assert (Path(name).read_text(), trained) == ("{}", [])
    assert [path.name for path in Path().iterdir()] == [name]


@pytest.mark.parametrize("owner", ["sqlite", "optuna"])
def test_a_database_of_the_users_is_left_alone(cli, trained, owner):
    file = Path("best.yaml.trials.db")
    with closing(sqlite3.connect(file)) as connection:
        connection.execute("create table mine (x)")
    if owner == "optuna":
        optuna.create_study(storage=f"sqlite:///{file}")
    before = file.read_bytes()
    error = cli(f"{QUICK} --out best.yaml", status=2)
    assert f"Cannot keep the trials in {file}" in error
    assert (file.read_bytes(), trained) == (before, [])


def test_optuna_can_open_the_trials_under_any_name(shop):
    result = tune(shop, space={"lr": (1e-3, 1e-2)}, out="50%20 a?b#.yaml")
    shutil.move("50%20 a?b#.yaml.trials.db", "moved.db")
    study = optuna.load_study(study_name="graphrec", storage="sqlite:///moved.db")
    assert [trial.params["lr"] for trial in study.trials] == result.trials["lr"].tolist()
    assert study.best_value == result.score


def test_an_edited_config_is_left_alone(cli):
    cli(f"{QUICK} --trials 1")
    DEFAULT.write_text(edited := DEFAULT.read_text() + "# Mine.\n")
    assert "not as this search wrote it" in cli(f"{QUICK} --trials 2", status=2)
    assert DEFAULT.read_text() == edited


def test_one_process_at_a_time(cli):
    with open_study(DEFAULT, {}, {}):
        assert "Another graphrec tune" in cli(QUICK, status=2)


def test_a_model_of_your_own_must_be_named_beside_its_config(cli):
    shutil.copy(Path(__file__).parents[2] / "examples" / "custom_model.py", "tunable.py")
    model = "tunable:DecayedMean"
    cli(f"tune SHOP --model {model} --epochs 1 --trials 1 --out own.yaml")
    assert yaml.safe_load(Path("own.yaml").read_text())["model"] == model
    assert "may not import code" in cli("fit SHOP --config own.yaml", status=2)
    cli(f"fit SHOP --config own.yaml --model {model}")
    assert "DecayedMean" in cli(f"compare SHOP --models {model} own.yaml --seeds 1")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--model pop", "pop has no weights"),
        ("--trials 0", "trials is 0"),
        ("--epochs 0", "nothing to tune"),
        ("--model hiertrans --category colour", "no attribute colour"),
    ],
)
def test_a_mistake_is_one_message_before_any_training(cli, trained, arguments, message):
    error = cli(f"tune SHOP {arguments}", status=2)
    assert message in error
    assert (error.count("\n"), trained, list(Path().iterdir())) == (1, [], [])


@pytest.mark.parametrize(
    ("space", "message"),
    [
        ({"layer": [1]}, "Did you mean layers"),
        ({"seed": [1]}, "no option seed to search"),
        ({"lr": (0, 1)}, "0 < low < high"),
        ({"lr": []}, "list of choices"),
        ({"dropout": [0.5, 2]}, "dropout is 2"),
        ({"dim": [4]}, "Nothing is left to search"),
    ],
)
def test_a_bad_space_is_refused(shop, space, message):
    with pytest.raises(graphrec.GraphrecError, match=message):
        tune(shop, space=space)


def test_only_tune_needs_optuna(cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "optuna", None)
    assert "graphrec[tune]" in cli(QUICK, status=2)
    cli("compare SHOP --models pop")
