"""Names, digests and checks that ``compare`` and ``tune`` share."""

import hashlib
import json
import os
from pathlib import Path
from typing import Any

from graphrec.errors import GraphrecError


def digest(content: bytes | dict[str, Any]) -> str:
    if isinstance(content, dict):
        content = json.dumps(content, sort_keys=True).encode()
    return hashlib.sha256(content).hexdigest()[:16]


def short_name(model: str) -> str:
    """A model's name, or the class of ``module:Class``."""
    return model.rpartition(":")[2].rpartition(".")[2]


def check_count(name: str, value: Any) -> int:
    if isinstance(value, bool) or not isinstance(value, int) or value < 1:
        raise GraphrecError(f"{name} is {value!r}. It must be a whole number, at least 1.")
    return value


def make_folder(folder: Path) -> None:
    """Creates a folder for results, so that a bad place is known before training."""
    nearest = next(path for path in (folder, *folder.resolve().parents) if path.exists())
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise GraphrecError(f"{nearest} is not a writable folder. Choose another --out.")
    folder.mkdir(parents=True, exist_ok=True)
