"""Fetching a publisher's file, and discarding one that turns out to be bad.

Beside a download, the folder ``.graphrec`` holds its lock, its unfinished part, and a receipt. A
file with no matching receipt was put there by someone else, and is never deleted or replaced.
"""

import atexit
import hashlib
import os
import shutil
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from http import HTTPStatus
from pathlib import Path

import requests
import urllib3
from filelock import FileLock
from requests.adapters import HTTPAdapter
from tqdm import tqdm

from graphrec.errors import GraphrecError
from graphrec.io.files import reading

TIMEOUT = 30  # Seconds of silence.
ATTEMPTS = 4  # In a row that bring nothing new.
BACKOFF = 0.5  # Seconds; later pauses are longer.


def fetch(urls: Sequence[str], path: Path, sha256: str | None = None) -> Path:
    """The file at ``path``. If there is none, it comes from the first of ``urls`` that works.

    Where ``path`` cannot be written, the file returned is one that lasts as long as the process.
    """
    if os.path.exists(path):
        return path
    target, lock = path, FileLock(_note(path, "lock"))
    try:
        lock.acquire()
    except OSError as error:
        print(
            f"Cannot write to {path.parent} ({error.strerror}), so {path.name} will not be kept.",
            file=sys.stderr,
        )
        with reading("the temporary folder"):
            target = Path(tempfile.mkdtemp(prefix="graphrec-"), path.name)
        atexit.register(shutil.rmtree, target.parent, ignore_errors=True)
        _note(target, "part").parent.mkdir()
    failures = []
    try:
        for url in urls:
            try:
                if not target.exists():  # Another process may have held the lock.
                    _download(url, target, sha256)
                return target
            except (OSError, urllib3.exceptions.HTTPError) as error:
                failures.append(f"Could not download {url}: {error}\n")
    finally:
        if not _note(target, "part").exists():
            _note(target, "version").unlink(missing_ok=True)
        lock.release()
    raise GraphrecError(f"{''.join(failures)}Fetch it another way, and put it at {path}.")


@contextmanager
def reading_download(path: Path) -> Iterator[None]:
    """Reads a file of a download folder. If that fails, the file goes, provided that it is ours."""
    try:
        with reading(path):
            yield
    except GraphrecError as error:
        with suppress(OSError):
            if _note(path, "receipt").read_bytes() == _receipt(path):
                path.unlink()
        if os.path.exists(path):
            advice = f"Replace {path}, or remove it to have it downloaded."
        else:
            advice = "The download was bad, and has been removed. Run this again to fetch it anew."
        raise GraphrecError(f"{error} {advice}") from error


def _note(path: Path, kind: str) -> Path:
    return path.parent / ".graphrec" / f"{path.name}.{kind}"


def _receipt(path: Path) -> bytes:
    state = path.lstat()
    return f"{state.st_size} {state.st_mtime_ns} {state.st_ino}".encode()


def _download(url: str, path: Path, sha256: str | None) -> None:
    print(f"Downloading {url}", file=sys.stderr)
    part = _note(path, "part")
    for _ in range(2):  # A wrong sum may come from one bad transfer, or from an old part.
        _complete(url, part, _note(path, "version"))
        with part.open("rb") as file:
            found = sha256 and hashlib.file_digest(file, "sha256").hexdigest()
        if found == sha256:
            break
        part.unlink()
    else:
        raise OSError(f"its SHA-256 is {found}, and should be {sha256}")
    if os.path.lexists(path):  # Put there by hand meanwhile.
        part.unlink()
    else:
        _note(path, "receipt").write_bytes(_receipt(part))
        part.rename(path)


def _complete(url: str, part: Path, version: Path) -> None:
    """Fills ``part``. urllib3 repeats a failed request, but not a transfer that breaks off."""
    retry = urllib3.Retry(
        ATTEMPTS - 1,
        other=0,  # Such as a lapsed certificate, which waiting will not mend.
        status_forcelist=(408, 429, 500, 502, 503, 504),
        backoff_factor=BACKOFF,
        retry_after_max=TIMEOUT,
        raise_on_status=False,
    )
    with requests.Session() as session:
        for scheme in ("http://", "https://"):
            session.mount(scheme, HTTPAdapter(max_retries=retry))
        most, stalls = _size(part), 0
        while True:
            try:
                return _transfer(session, url, part, version)
            except urllib3.exceptions.HTTPError:
                stalls = 0 if _size(part) > most else stalls + 1
                most = max(most, _size(part))
                if stalls == ATTEMPTS:
                    raise
                time.sleep(BACKOFF * stalls)


def _transfer(session: requests.Session, url: str, part: Path, version: Path) -> None:
    """Continues ``part`` if the server still has the same ``version``, and else starts it again."""
    headers = {"Accept-Encoding": "identity"}
    if start := _size(part):
        headers["Range"] = f"bytes={start}-"
        if version.exists() and (tag := version.read_text("latin-1")):
            headers["If-Range"] = tag
    with session.get(url, headers=headers, stream=True, timeout=TIMEOUT) as response:
        status, given = response.status_code, response.headers
        if start and status == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:
            part.unlink()
            return _transfer(session, url, part, version)
        response.raise_for_status()
        if given.get("Content-Type", "").startswith("text/html"):
            raise OSError("a web page came instead of the file")
        if status != HTTPStatus.PARTIAL_CONTENT:
            start = 0
            part.unlink(missing_ok=True)
            version.write_text(given.get("ETag") or given.get("Last-Modified", ""), "latin-1")
        size = response.raw.length_remaining
        if size == start == 0:
            raise OSError("the file is empty")
        bar = {"initial": start, "total": size and start + size, "disable": None, "leave": False}
        with part.open("ab") as file, tqdm.wrapattr(file, "write", **bar) as shown:
            shutil.copyfileobj(response.raw, shown)


def _size(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0
