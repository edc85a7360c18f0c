"""Fetching a publisher's file."""

import sys
from pathlib import Path

import pooch

from graphrec.errors import GraphrecError


def fetch(url: str, path: Path, sha256: str | None = None) -> Path:
    """Downloads ``url`` to ``path``, unless a file is there. A failure leaves nothing behind."""
    if path.exists():
        return path
    print(f"Downloading {url}", file=sys.stderr)
    pooch.get_logger().setLevel("WARNING")
    try:
        pooch.retrieve(url, sha256, path.name, path.parent, progressbar=sys.stderr.isatty())
    except (OSError, ValueError) as error:
        raise GraphrecError(
            f"Could not download {url}: {error}\nFetch it another way, and put it at {path}."
        ) from error
    return path
