"""Graphs kept on disk between jobs. The cache only saves time: no fault of its stops a job."""

import hashlib
import shutil
import sys
import tempfile
import zlib
from contextlib import suppress
from pathlib import Path
from typing import Any

from safetensors import SafetensorError
from torch_geometric.data import HeteroData

from graphrec.data.labels import Labels
from graphrec.data.storage import read_graph, write_graph
from graphrec.io.files import reading


class CachedGraph:
    """The place of one graph: ``<what it is>-<the state of its files>-<checksum>.safetensors``.

    Args:
        files: The graph's sources. When one changes, the new graph replaces the old.
        settings: Whatever else changes the graph. Graphs with other settings are kept apart.
        version: Of the readers.
    """

    def __init__(self, folder: Path, files: list[Path], settings: Any, version: int) -> None:
        self.folder, self.key = folder, _digest([path.resolve() for path in files], settings)
        self.stem = f"{self.key}-{_digest(version, [_state(path) for path in files])}"

    def load(self) -> tuple[HeteroData, Labels] | None:
        """The graph, unless it is missing, out of date or damaged."""
        with suppress(OSError, SafetensorError):
            for path in self.folder.glob(f"{self.stem}-*.safetensors"):
                if path == self._place(path):
                    return read_graph(path)
        return None

    def save(self, graph: HeteroData, labels: Labels) -> None:
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(prefix=".", dir=self.folder) as folder:
                scratch, ordinary = Path(folder, "graph"), Path(folder, "ordinary")
                write_graph(scratch, graph, labels)
                ordinary.touch()
                shutil.copymode(ordinary, scratch)  # safetensors lets only the owner read.
                path = scratch.replace(self._place(scratch))
        except (OSError, SafetensorError) as error:
            reason = getattr(error, "strerror", None) or error
            print(
                f"Cannot write to {self.folder} ({reason}), so the graph is not cached.",
                file=sys.stderr,
            )
            return
        for stale in set(self.folder.glob(f"{self.key}-*.safetensors")) - {path}:
            with suppress(OSError):
                stale.unlink()

    def _place(self, content: Path) -> Path:
        """The path that a file with these bytes must have."""
        checksum = 0
        with content.open("rb") as file:
            while block := file.read(2**20):
                checksum = zlib.crc32(block, checksum)
        return self.folder / f"{self.stem}-{checksum:08x}.safetensors"


def _state(path: Path) -> tuple[int, int, int]:
    with reading(path):
        state = path.stat()
    return state.st_size, state.st_mtime_ns, state.st_ctime_ns


def _digest(*parts: Any) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]
