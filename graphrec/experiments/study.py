"""A search's finished trials, kept as JSON beside the config file that it writes."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ValidationError

from graphrec.errors import GraphrecError
from graphrec.experiments.shared import digest, make_folder
from graphrec.io.atomic import atomic
from graphrec.io.locks import locked


class Trial(BaseModel):
    values: dict[str, Any]
    """Of the searched options."""
    score: float | None = None
    """Sampled NDCG@5 on the validation events, unless the trial failed."""
    best_epoch: int = 0
    seconds: float = 0.0
    error: str | None = None


class Study(BaseModel):
    format: Literal[1] = 1
    stamp: dict[str, Any]
    """The data, the protocol, the model, its config and the space."""
    trials: list[Trial] = []
    written: list[str] = []
    """Digests of the config files that it wrote, which are the only ones it may replace."""

    @property
    def best(self) -> Trial | None:
        """The earliest of the trials that validated best."""
        scored = (trial for trial in self.trials if trial.score is not None)
        return max(scored, key=lambda trial: trial.score or 0.0, default=None)

    def save(self, path: Path, config: str | None) -> None:
        """Stores the trials, then makes ``config`` the content of ``path``."""
        if config is not None and digest(config.encode()) not in self.written:
            self.written.append(digest(config.encode()))
        with atomic(_trials_file(path)) as scratch:
            scratch.write_bytes(self.model_dump_json(indent=1).encode())
        if config is not None:
            self.check_own(path)
            with atomic(path) as scratch:
                scratch.write_bytes(config.encode())

    def check_own(self, path: Path) -> None:
        if os.path.lexists(path) and not (
            path.is_file() and digest(path.read_bytes()) in self.written
        ):
            raise GraphrecError(
                f"{path} exists, and is not as this search wrote it. Move it, or choose another "
                "--out."
            )


@contextmanager
def open_study(path: Path | None, stamp: dict[str, Any]) -> Iterator[Study]:
    """The study behind the config file ``path``, held by one process at a time."""
    if path is None:
        yield Study(stamp=stamp)
        return
    make_folder(path.parent)
    with locked(path, f"Another graphrec tune is writing {path}. Choose another --out."):
        study = _read(_trials_file(path), stamp)
        study.check_own(path)
        yield study


def _trials_file(path: Path) -> Path:
    return path.with_name(f"{path.name}.trials.json")


def _read(path: Path, stamp: dict[str, Any]) -> Study:
    if not path.exists():
        return Study(stamp=stamp)
    damaged = GraphrecError(
        f"{path} is damaged, or is not a search's trials. Move it, or choose another --out."
    )
    try:
        study = Study.model_validate_json(path.read_bytes())
    except ValidationError:
        raise damaged from None
    for name in study.stamp | stamp:
        if study.stamp.get(name) != stamp.get(name):
            change = f"{name} {study.stamp.get(name)}, not {stamp.get(name)}"
            change = {"data": "other events or candidates", "space": "another space"}.get(
                name, change
            )
            raise GraphrecError(f"{path} holds a search with {change}. Choose another --out.")
    if any(trial.values.keys() != stamp["space"].keys() for trial in study.trials):
        raise damaged
    return study
