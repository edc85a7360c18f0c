"""A search's finished trials, which Optuna keeps beside the config file that the search writes."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from graphrec.errors import GraphrecError
from graphrec.experiments.search import Trial, as_optuna, import_optuna, new_study, propose
from graphrec.experiments.shared import digest, make_folder
from graphrec.io.atomic import atomic
from graphrec.io.locks import locked
from graphrec.options import Space

NAME = "graphrec"


class Study:
    """An Optuna study, and the config file ``path`` that holds its best trial.

    Its ``written`` attribute lists the digests of the config files that it wrote, which are the
    only ones that it may replace.
    """

    def __init__(self, study: Any, space: Space, path: Path | None) -> None:
        self.study, self.space, self.path = study, space, path
        self.trials = [Trial(**trial.user_attrs) for trial in study.trials]

    @property
    def best(self) -> Trial | None:
        """The earliest of the trials that validated best."""
        scored = (trial for trial in self.trials if trial.score is not None)
        return max(scored, key=lambda trial: trial.score or 0.0, default=None)

    def propose(self, seed: int) -> dict[str, Any]:
        return propose(self.space, self.study.trials, seed)

    def add(self, trial: Trial) -> None:
        self.study.add_trial(as_optuna(self.space, trial))
        self.trials.append(trial)

    def write(self, config: str | None) -> None:
        """Makes ``config`` the content of the config file, where there are both."""
        if self.path is None or config is None:
            return
        self.check_own()
        self.study.set_user_attr("written", sorted({*self._written, digest(config.encode())}))
        with atomic(self.path) as scratch:
            scratch.write_bytes(config.encode())

    def check_own(self) -> None:
        if self.path is None or not os.path.lexists(self.path):
            return
        if not self.path.is_file() or digest(self.path.read_bytes()) not in self._written:
            raise _not_ours(self.path)

    @property
    def _written(self) -> list[str]:
        return self.study.user_attrs.get("written", [])


@contextmanager
def open_study(path: Path | None, space: Space, stamp: dict[str, Any]) -> Iterator[Study]:
    """The study behind the config file ``path``, held by one process at a time.

    Args:
        stamp: The data, the protocol, the model, its config and the space.
    """
    if path is None:
        yield Study(new_study(), space, None)
        return
    make_folder(path.parent)
    file = path.with_name(f"{path.name}.trials.db")
    with locked(path, f"Another graphrec tune is writing {path}. Choose another --out."):
        if not os.path.lexists(file):
            if os.path.lexists(path):
                raise _not_ours(path)
            with atomic(file) as scratch, _storage(scratch, new=True) as storage:
                new_study(storage=storage, study_name=NAME)
        with _storage(file) as storage:
            study = Study(_load(storage, file, stamp), space, path)
            study.check_own()
            yield study


@contextmanager
def _storage(file: Path, new: bool = False) -> Iterator[Any]:
    """Optuna's tables in SQLite. A database that lacks them is refused, and left as it is."""
    from sqlalchemy.exc import DBAPIError

    optuna = import_optuna()
    try:
        # In a URL, some characters of a path would be syntax.
        with closing(sqlite3.connect(file)) as connection:
            engine = {"creator": lambda: connection}
            yield optuna.storages.RDBStorage("sqlite://", engine, skip_table_creation=not new)
    except (sqlite3.Error, DBAPIError, optuna.exceptions.StorageInternalError) as error:
        raise _unusable(file, str(error.__cause__ or error).partition("\n")[0]) from None


def _load(storage: Any, file: Path, stamp: dict[str, Any]) -> Any:
    try:
        study = import_optuna().load_study(study_name=NAME, storage=storage)
        if not study.trials:  # Until one has finished, the search may still change.
            study.set_user_attr("stamp", stamp)
        held = study.user_attrs["stamp"]
    except KeyError:
        raise _unusable(file, "it holds no search of graphrec's") from None
    for name in held | stamp:
        if held.get(name) != stamp.get(name):
            changes = {"data": "other events or candidates", "space": "another space"}
            change = changes.get(name, f"{name} {held.get(name)}, not {stamp.get(name)}")
            raise GraphrecError(f"{file} holds a search with {change}. Choose another --out.")
    return study


def _unusable(file: Path, cause: str) -> GraphrecError:
    return GraphrecError(
        f"Cannot keep the trials in {file}: {cause}. Move it, or choose another --out."
    )


def _not_ours(path: Path) -> GraphrecError:
    return GraphrecError(
        f"{path} exists, and is not as this search wrote it. Move it, or choose another --out."
    )
