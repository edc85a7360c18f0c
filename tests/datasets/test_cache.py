"""The cache of graphs saves time, and changes nothing else."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import pytest
from safetensors import SafetensorError

from graphrec.datasets import EventTable, ReChorus
from graphrec.transforms import KCore
from tests.datasets.files import write
from tests.helpers import named_events

EVENTS = [("1", "1", 1), ("1", "2", 2), ("1", "3", 3)]


@pytest.fixture
def log(tmp_path):
    return write(tmp_path / "data", {"train.csv": "user_id,item_id,time\n1,1,1\n1,2,2\n1,3,3\n"})


def test_the_cache_follows_files_and_options(tmp_path, monkeypatch):
    folder = write(tmp_path / "data", {"train.csv": "user_id,item_id,time\n1,1,1\n1,1,2\n"})
    root = tmp_path / "cache"
    assert len(named_events(ReChorus(folder, root=root))) == 2
    assert len(named_events(ReChorus(folder, root=root, repeats="last"))) == 1
    write(folder, {"train.csv": "user_id,item_id,time\n1,1,1\n1,2,2\n1,3,3\n"})
    assert len(named_events(ReChorus(folder, root=root))) == 3
    cached = [path for path in root.rglob("*") if path.is_file()]
    assert [path.suffix for path in cached] == [".safetensors"] * 2
    monkeypatch.setattr(ReChorus, "read", None)
    assert len(named_events(ReChorus(folder, root=root))) == 3


def test_readers_can_share_a_cache(shop, tmp_path):
    def read(number):
        return named_events(EventTable(shop / "events.csv", root=tmp_path, force_reload=number % 2))

    with ThreadPoolExecutor(4) as pool:
        first, *others = pool.map(read, range(12))
    assert all(other == first for other in others)
    assert len(list((tmp_path / "processed").iterdir())) == 1


def test_a_cache_that_is_damaged_anywhere_is_rebuilt(log, tmp_path):
    ReChorus(log, root=tmp_path)
    (path,) = (tmp_path / "processed").iterdir()
    whole = path.read_bytes()
    starts = range(0, len(whole), 64)
    zeroed = (
        whole[:start] + bytes(len(whole[start:][:64])) + whole[start + 64 :] for start in starts
    )
    for damaged in (b"", whole[:-1], *zeroed):
        path.write_bytes(damaged)
        assert named_events(ReChorus(log, root=tmp_path)) == EVENTS
        assert path.read_bytes() == whole


def test_a_cache_folder_that_cannot_be_made_stops_nothing(log, tmp_path, capsys):
    (tmp_path / "file").write_text("mine")
    assert named_events(ReChorus(log, root=tmp_path / "file")) == EVENTS
    assert "not cached" in capsys.readouterr().err
    assert (tmp_path / "file").read_text() == "mine"


def test_a_full_disk_stops_nothing(log, tmp_path, monkeypatch):
    def write_graph(path, *_):
        path.write_bytes(b"half")
        raise SafetensorError("No space left on device")

    monkeypatch.setattr("graphrec.datasets.cache.write_graph", write_graph)
    assert named_events(ReChorus(log, root=tmp_path)) == EVENTS
    assert not list((tmp_path / "processed").iterdir())


def test_a_cached_graph_has_ordinary_permissions(log, tmp_path):
    ReChorus(log, root=tmp_path)
    (path,) = (tmp_path / "processed").iterdir()
    assert path.stat().st_mode == (log / "train.csv").stat().st_mode


def test_pickles_that_pyg_would_load_are_left_alone(log, tmp_path):
    class Toucher:
        def __reduce__(self):
            return (tmp_path / "ran").touch, ()

    names = ("pre_transform.pt", "pre_filter.pt", "data.pt")
    folder = write(tmp_path / "processed", dict.fromkeys(names, pickle.dumps(Toucher())))
    for _ in range(2):
        assert named_events(ReChorus(log, root=tmp_path, pre_transform=KCore(1, 1))) == EVENTS
    assert not (tmp_path / "ran").exists()
    assert sorted(path.name for path in folder.glob("*.pt")) == sorted(names)
