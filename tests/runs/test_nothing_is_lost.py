import os
import shutil
import stat
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest
import torch

import graphrec
from graphrec import GraphrecError
from graphrec.cli import main
from graphrec.io import locks
from graphrec.runs import files
from graphrec.runs import run as run_module
from graphrec.runs.folder import holding
from graphrec.runs.run import Run

EVENTS = pd.DataFrame(
    [(f"u{user}", f"i{(3 * user + n) % 30}", 1_700_000_000 + 9000 * (user + 20 * n))
     for user in range(20) for n in range(8)],
    columns=["user", "item", "time"],
)  # fmt: skip
NEW = pd.DataFrame({"user": ["newcomer"], "item": ["i1"], "time": [1_710_000_000]})


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def fit(out="run", model="bpr", **options):
    settings = {"epochs": 4, "split": "last", "progress": False, "device": "cpu"}
    return graphrec.fit(EVENTS, model, out=out, **settings | options)


def snapshot(folder="."):
    return {str(path): path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def refused(message, **options):
    """Asserts that the fit is refused, and changes no file."""
    before = snapshot()
    with pytest.raises(GraphrecError, match=message):
        fit(**options)
    assert snapshot() == before


def add_an_event():
    graphrec.load("run").add(events=NEW).save("run", overwrite=True)


def zero_some(path):
    content = bytearray(Path(path).read_bytes())
    assert any(content[-400:])
    content[-400:] = bytes(400)
    Path(path).write_bytes(content)


def test_files_beside_the_run_are_left_alone():
    for name in ("uv.lock", ".uv.lock", ".uv.0123abcd.old/run.json", ".uv.0123abcd.part/notes"):
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text("mine")
    before = snapshot()
    fit("uv", "pop")
    fit("uv", "pop", overwrite=True)
    shutil.rmtree("uv")
    assert snapshot() == before


@pytest.mark.parametrize("flag", ["overwrite", "resume"])
@pytest.mark.parametrize(
    ("name", "message"),
    [("run/run.json", "holds other files"), ("run.checkpoint", "not a checkpoint")],
)
def test_a_users_file_with_a_name_of_ours_is_kept(name, message, flag):
    Path("run").mkdir()
    Path(name).write_text('{"format": 1, "model": "mine"}')
    refused(message, **{flag: True})


@pytest.mark.parametrize("name", ["report.html", "tested.safetensors"])
def test_a_users_file_inside_a_run_is_kept(name):
    fit(model="pop")
    Path("run", name).write_text("<!doctype html><title>Mine</title>")
    refused(f"also holds {name}", overwrite=True)


def test_a_report_of_ours_goes_with_its_run(demo_run):
    shutil.copytree(demo_run, "run")
    assert main(["report", "run"]) == 0
    files.check_report(Path("run/report.html"))
    fit(model="pop", overwrite=True)
    assert not Path("run/report.html").exists()
    with pytest.raises(GraphrecError, match="not a report"):
        files.check_report(Path("run/metrics.json"))


def test_ctrl_c_while_overwriting_keeps_the_old_run_until_the_new_one_is_done(stop, capsys):
    EVENTS.to_csv("events.csv", index=False)
    command = "fit events.csv --model bpr --split last --epochs 4 --out run --overwrite"
    fit(model="pop")
    before = snapshot("run")
    for epoch, flag in ((2, []), (3, ["--resume"])):
        stop(KeyboardInterrupt, epoch)
        assert main([*command.split(), *flag]) == 130
        assert snapshot("run") == before
        said = capsys.readouterr().err
        assert ("is kept" in said, "Saved" in said) == (True, False)
    assert main([*command.split()[:-1], "--resume"]) == 0
    assert len(graphrec.load("run").metrics["epochs"]) == 4
    assert sorted(os.listdir()) == ["events.csv", "run"]


def test_each_ctrl_c_of_one_training_saves_its_progress(stop):
    for epoch in (2, 4):
        stop(KeyboardInterrupt, epoch)
        fit(resume=True)
        assert len(graphrec.load("run").metrics["epochs"]) == epoch - 1


def test_a_mistake_keeps_the_checkpoint(stop):
    stop(MemoryError, 3)
    with pytest.raises(MemoryError):
        fit()
    refused("nothing", overwrite=True, time_column="nothing")
    refused("No events are left", overwrite=True, min_item_events=999)
    refused("model was bpr and is now pop", resume=True, model="pop")
    zero_some("run.checkpoint")
    refused("is damaged", resume=True)
    assert len(fit(overwrite=True).metrics["epochs"]) == 4


@pytest.mark.parametrize("model", ["bpr", "pop"])
def test_resuming_a_finished_run_keeps_what_was_added(model):
    fit(model=model)
    add_an_event()
    before = snapshot()
    assert "newcomer" in fit(model=model, resume=True).users
    assert snapshot() == before


@pytest.mark.parametrize("overwrites", [False, True])
def test_resuming_never_discards_added_events(overwrites, stop):
    if overwrites:
        fit()
    stop(KeyboardInterrupt, 3)
    fit(overwrite=overwrites)
    add_an_event()
    refused("would be lost", resume=True)
    refused("would be lost", resume=True, overwrite=True)
    Path("run.checkpoint").unlink()
    if not overwrites:
        refused("would be lost", resume=True)


def test_every_file_is_checked():
    run = fit(None).run
    run = replace(run, tested={name: 2 * w for name, w in run.model.state_dict().items()})
    run.save(Path("whole"))
    torch.testing.assert_close(Run.open(Path("whole")).tested, run.tested, rtol=0, atol=0)
    assert len({stat.S_IMODE(path.stat().st_mode) for path in Path("whole").iterdir()}) == 1
    assert len(os.listdir("whole")) == 5
    for name in os.listdir("whole"):
        path = shutil.copytree("whole", Path(f"without {name}")) / name
        if name.endswith(".json"):
            path.write_text(path.read_text().replace('"last"', '"time"', 1))
        else:
            zero_some(path)
        with pytest.raises(GraphrecError, match=f"{name} does not match its checksum"):
            graphrec.load(path.parent)
        path.unlink()
        with pytest.raises(GraphrecError, match=f"damaged.*{name}|has no run.json"):
            graphrec.load(path.parent)


def test_only_the_holder_of_a_run_can_save_it():
    run = fit(model="pop")
    with holding(Path("run")), ThreadPoolExecutor(1) as other:
        for _ in range(2):
            with pytest.raises(GraphrecError, match="Another graphrec"):
                other.submit(run.save, "run", overwrite=True).result()
            add_an_event()
    assert os.listdir() == ["run"]


def test_windows_is_left_to_remove_the_lock(monkeypatch):
    monkeypatch.setattr(locks, "os", type("os", (), {"name": "nt"}))
    with locks.locked(Path("run"), "busy"):
        monkeypatch.setattr(Path, "unlink", lambda *_, **__: pytest.fail("It is still open."))
    assert locks.lock_file(Path("run")).exists()


def test_a_reader_gets_a_whole_run_at_every_moment_of_a_save(monkeypatch):
    fit(model="pop")
    newer, rename, seen = fit(None), Path.rename, []

    def rename_and_read(self, target):
        rename(self, target)
        seen.append(graphrec.load("run").run.name)

    monkeypatch.setattr(Path, "rename", rename_and_read)
    newer.save("run", overwrite=True)
    assert seen == ["pop", "bpr"]


def test_a_run_that_is_replaced_in_the_middle_of_reading_is_read_again(monkeypatch):
    fit(seed=1)
    newer, read_graph = fit(None, seed=2), run_module.read_graph

    def replace_and_read(path):
        monkeypatch.setattr(run_module, "read_graph", read_graph)
        newer.save("run", overwrite=True)
        return read_graph(path)

    monkeypatch.setattr(run_module, "read_graph", replace_and_read)
    assert graphrec.load("run").model.config.seed == 2


def test_an_open_run_outlives_its_files():
    fit()
    opened = graphrec.load("run")
    before = opened.recommend("u1")
    fit(model="pop", overwrite=True)
    pd.testing.assert_frame_equal(opened.recommend("u1"), before)


def test_a_kill_between_the_two_renames_loses_no_run():
    fit(model="pop")
    shutil.copytree("run", ".run.0123abcd.graphrec-new")
    Path("run").rename(".run.0123abcd.graphrec-old")
    assert graphrec.load("run").run.name == "pop"
    with pytest.raises(GraphrecError, match="holds a run"):
        fit()
    assert os.listdir() == ["run"]
