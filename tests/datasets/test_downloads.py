"""Downloads from a server on loopback that fails in the usual ways."""

import gzip
import hashlib
from concurrent.futures import ThreadPoolExecutor

import pytest

from graphrec import GraphrecError
from graphrec.datasets import Amazon, MovieLens, movielens
from graphrec.datasets.downloads import ATTEMPTS, fetch
from tests.datasets.files import amazon_files, write, zipped
from tests.helpers import named_events

CONTENT = bytes(range(100))
SHA256 = hashlib.sha256(CONTENT).hexdigest()


@pytest.fixture
def get(server, tmp_path):
    server.files["file"] = CONTENT
    return lambda sha256=None: fetch([f"{server.url}/file"], tmp_path / "file", sha256)


def spans(server):
    return [span for _, span in server.requests]


def test_a_download_has_ordinary_permissions(get, tmp_path):
    (tmp_path / "ordinary").touch()
    assert get().stat().st_mode == (tmp_path / "ordinary").stat().st_mode


def test_a_download_resumes_for_as_long_as_it_gains(get, server):
    server.faults = [503, 429, *["cut"] * 6, "silent"]
    assert get(SHA256).read_bytes() == CONTENT
    assert spans(server) == [None] * 3 + [f"bytes={n}0-" for n in (1, 2, 3, 4, 5, 6, 6)]


@pytest.mark.parametrize(
    ("content", "faults", "asked"),
    [
        (CONTENT, [], ["bytes=10-"]),
        (CONTENT, ["no ranges"], ["bytes=10-"]),
        (CONTENT, [416], ["bytes=10-", None]),
        (CONTENT[::-1], [], ["bytes=10-"]),
    ],
    ids=["resumed", "no ranges", "range refused", "file changed"],
)
def test_the_next_job_takes_up_an_unfinished_download(
    content, faults, asked, get, server, tmp_path
):
    server.faults = ["cut", *["silent"] * ATTEMPTS]
    with pytest.raises(GraphrecError, match="IncompleteRead"):
        get()
    assert not (tmp_path / "file").exists()
    server.files["file"], server.faults, server.requests = content, faults, []
    assert get().read_bytes() == content
    assert spans(server) == asked


def test_one_garbled_transfer_is_repeated(get, server):
    server.faults = [lambda content: content[::-1]]
    assert get(SHA256).read_bytes() == CONTENT


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        (404, "404"),
        (503, "503"),
        ("page", "web page"),
        (lambda content: b"", "empty"),
        (lambda content: content[::-1], "SHA-256"),
    ],
)
def test_a_failed_download_says_why_and_is_not_kept(fault, cause, get, server, tmp_path):
    server.faults = [fault] * ATTEMPTS
    with pytest.raises(GraphrecError, match=cause) as error:
        get(SHA256)
    assert f"{server.url}/file" in str(error.value)
    assert f"put it at {tmp_path / 'file'}" in str(error.value)
    assert not [path for path in tmp_path.rglob("*") if path.is_file() and path.stat().st_size]
    server.faults = []
    assert get(SHA256).read_bytes() == CONTENT


def test_jobs_share_one_download(get, server):
    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(lambda _: get().read_bytes(), range(4))) == {CONTENT}
    assert len(server.requests) == 1


def test_a_file_put_there_during_a_download_stays(get, server, tmp_path):
    server.faults = [lambda content: write(tmp_path, {"file": "mine"}) and content]
    assert get().read_text() == "mine"


@pytest.mark.parametrize("first", [None, b"another file"])
def test_movielens_has_a_second_source(first, server, tmp_path, monkeypatch):
    archive = zipped(movielens.DAT)
    release = movielens.DAT, hashlib.sha256(archive).hexdigest()
    monkeypatch.setitem(movielens.RELEASES, "ml-1m", release)
    server.files = {"ml-1m.zip": first, "mirror/ml-1m.zip": archive + b" "}
    with pytest.raises(GraphrecError, match=r"(?s)\d/ml-1m\.zip.*mirror/ml-1m\.zip: its SHA-256"):
        MovieLens(tmp_path, "ml-1m")
    server.files["mirror/ml-1m.zip"] = archive
    assert len(named_events(MovieLens(tmp_path, "ml-1m"))) == 3


def test_a_folder_that_cannot_be_written_stops_no_download(server, tmp_path, capsys):
    server.files = amazon_files(2014, "5-core") | {"ml-latest-small.zip": zipped(movielens.CSV)}
    root = write(tmp_path, {"file": "mine"}) / "file"
    for dataset in (Amazon(root, "Pens"), MovieLens(root, "ml-latest-small")):
        assert len(named_events(dataset)) == 3
    assert len(server.requests) == 3
    assert "ml-latest-small.zip will not be kept" in capsys.readouterr().err


@pytest.mark.parametrize("spoil", [lambda whole: whole[:-9], lambda _: gzip.compress(b"Busy")])
@pytest.mark.parametrize("bad", [0, 1])
def test_only_the_unreadable_download_is_fetched_again(bad, spoil, server, tmp_path):
    server.files, server.faults = amazon_files(2014, "5-core"), [None] * bad + [spoil]
    with pytest.raises(GraphrecError, match="has been removed"):
        Amazon(tmp_path, "Pens")
    assert len(named_events(Amazon(tmp_path, "Pens"))) == 3
    assert server.requests[2:] == [server.requests[bad]]


def test_an_unreadable_archive_is_fetched_again(server, tmp_path):
    server.files["ml-latest-small.zip"] = zipped(movielens.CSV)
    server.faults = [lambda _: b"Busy"]
    with pytest.raises(GraphrecError, match="has been removed"):
        MovieLens(tmp_path, "ml-latest-small")
    assert len(named_events(MovieLens(tmp_path, "ml-latest-small"))) == 3


@pytest.mark.parametrize("over_a_download", [False, True])
def test_an_unreadable_file_of_the_users_is_never_deleted(over_a_download, server, tmp_path):
    server.files["ml-latest-small.zip"] = zipped(movielens.CSV)
    if over_a_download:
        MovieLens(tmp_path, "ml-latest-small")
    raw = write(tmp_path / "ml-latest-small" / "raw", {"ml-latest-small.zip": "mine"})
    with pytest.raises(GraphrecError, match="remove it to have it downloaded"):
        MovieLens(tmp_path, "ml-latest-small", force_reload=True)
    assert (raw / "ml-latest-small.zip").read_text() == "mine"
    (raw / "ml-latest-small.zip").unlink()
    assert len(named_events(MovieLens(tmp_path, "ml-latest-small"))) == 3
