"""A trained model with its data, and the folder that it is saved in."""

import json
import os
import shutil
import uuid
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor

from graphrec.data import Split
from graphrec.data.labels import Labels
from graphrec.data.schema import check
from graphrec.data.storage import read_graph, write_graph
from graphrec.errors import GraphrecError
from graphrec.models import MODELS, Model
from graphrec.models.finding import find_model
from graphrec.options import Protocol
from graphrec.training import seeded

FORMAT = 2  # The options that format 1 lacks default to what its models did.
REPORT, TESTED = "report.html", "tested.safetensors"
INDEX, METRICS, GRAPH, WEIGHTS = (
    "run.json",
    "metrics.json",
    "graph.safetensors",
    "weights.safetensors",
)


@dataclass
class Run:
    """Everything that a run folder holds."""

    name: str
    """The model's name."""
    model: Model
    split: Split
    labels: Labels
    source: dict[str, Any]
    """The data's name, the options that it was read with, and the recipe."""
    metrics: dict[str, Any]
    tested: dict[str, Tensor] | None = None
    """The weights that were tested, if the model has since caught up with the held-out events."""

    def save(self, folder: Path, overwrite: bool = False) -> None:
        """Writes the folder whole or not at all."""
        check_free(folder, overwrite)
        folder = folder.resolve()
        scratch = folder.with_name(f".{folder.name}.{uuid.uuid4().hex[:8]}.part")
        scratch.mkdir(parents=True)
        try:
            index = {
                "format": FORMAT,
                "model": self.name,
                "config": self.model.config.model_dump(mode="json"),
                "protocol": self.split.protocol.model_dump(mode="json"),
                "source": self.source,
            }
            for name, content in ((INDEX, index), (METRICS, self.metrics)):
                (scratch / name).write_text(json.dumps(content, indent=2, default=str) + "\n")
            write_graph(scratch / GRAPH, self.split.graph, self.labels)
            weights = self.model.state_dict()
            save_file(
                {k: v.cpu().contiguous().clone() for k, v in weights.items()}, scratch / WEIGHTS
            )
            if self.tested is not None:
                tested = {k: v.cpu().contiguous().clone() for k, v in self.tested.items()}
                save_file(tested, scratch / TESTED)
            for name in (GRAPH, WEIGHTS):  # safetensors writes files that only the owner can read.
                shutil.copymode(scratch / INDEX, scratch / name)
            _put_in_place(scratch, folder, overwrite)
        except (OSError, SafetensorError) as error:
            raise GraphrecError(f"Cannot save the run in {folder}: {error}") from error
        finally:
            shutil.rmtree(scratch, ignore_errors=True)

    @classmethod
    def open(cls, folder: Path, model: str | type[Model] | None = None) -> "Run":
        """Reads a folder, on the CPU. It never imports a model that the caller did not name."""
        if not (folder / INDEX).is_file():
            raise GraphrecError(f"{folder} is not a run: it has no {INDEX}.")
        try:
            index = json.loads((folder / INDEX).read_text())
            if index["format"] > FORMAT:
                raise GraphrecError(
                    f"{folder} has format {index['format']}, and this graphrec reads up to "
                    f"{FORMAT}. Upgrade graphrec."
                )
            if model is None and index["model"] not in MODELS:
                raise GraphrecError(
                    f"{folder} holds the model {index['model']}, which is not part of graphrec. "
                    f"If you trust that code, name it with --model, or model= in Python."
                )
            kind = find_model(index["model"] if model is None else model)[1]
            graph, labels = read_graph(folder / GRAPH)
            check(graph)
            split = Split.restore(graph, Protocol.model_validate(index["protocol"]))
            with seeded(0):
                trained = kind(kind.Config.model_validate(index["config"]), split.train_graph)
            trained.load_state_dict(load_file(folder / WEIGHTS))
            metrics = json.loads((folder / METRICS).read_text())
            tested = load_file(folder / TESTED) if (folder / TESTED).exists() else None
            return cls(index["model"], trained, split, labels, index["source"], metrics, tested)
        except GraphrecError:
            raise
        except (
            OSError,
            ValueError,
            LookupError,
            TypeError,
            RuntimeError,
            SafetensorError,
        ) as error:
            reason = " ".join(str(error).split())[:200]
            raise GraphrecError(f"The run in {folder} is damaged: {reason}") from error


def check_free(folder: Path, overwrite: bool) -> None:
    """Refuses a place that a run cannot go, so that it is known before training."""
    if folder.is_dir() and (found := {path.name for path in folder.iterdir()}):
        if INDEX not in found:
            raise GraphrecError(f"{folder} holds other files. Choose a new or empty folder.")
        if not overwrite:
            raise GraphrecError(
                f"{folder} holds a run. Choose another folder, or pass --overwrite."
            )
        if others := sorted(found - {INDEX, METRICS, GRAPH, WEIGHTS, TESTED, REPORT}):
            raise GraphrecError(f"{folder} also holds {others[0]}. Move it before overwriting.")
    elif folder.exists() and not folder.is_dir():
        raise GraphrecError(f"{folder} is a file. Choose a new or empty folder.")
    parent = next(path for path in folder.resolve().parents if path.exists())
    if not parent.is_dir() or not os.access(parent, os.W_OK):
        raise GraphrecError(f"Cannot create {folder}: {parent} is not a writable folder.")


def _put_in_place(scratch: Path, folder: Path, overwrite: bool) -> None:
    """Renaming fails if the folder is not empty, so of two racing runs one is refused."""
    old = scratch.with_suffix(".old")
    if overwrite and (folder / INDEX).exists():
        folder.rename(old)
    try:
        if folder.is_dir():
            folder.rmdir()
        scratch.rename(folder)
    except OSError:
        if old.exists():
            old.rename(folder)
        raise
    shutil.rmtree(old, ignore_errors=True)
