"""A folder whose files are the parts of one table."""

import re
from pathlib import Path

SPLITS = ("train", "valid", "validation", "val", "dev", "test")


def is_hidden(name: Path) -> bool:
    """Such as ``_SUCCESS``, ``.DS_Store``, and what is under ``__MACOSX``."""
    return any(part.startswith(("_", ".", "~$")) for part in name.parts)


def stem_of(path: Path) -> str:
    return path.name.split(".")[0].lower()


def are_parts(files: list[Path]) -> bool:
    """Whether names differ only as parts' do: by a number, a date, or being train and test."""

    def shape(path: Path) -> str:
        if stem_of(path) in SPLITS:
            return "split" + path.suffix
        name = re.sub(r"^part[-_].*|[0-9a-f-]{16,}", "0", stem_of(path))
        return re.sub(r"\d+", "0", name) + path.suffix

    shapes = set(map(shape, files))
    return len(shapes) == 1 and (len(files) > 1 or shape(files[0]).startswith(("0.", "split")))


def in_order(files: list[Path]) -> list[Path]:
    """Part 2 before part 10, and train before test."""

    def key(path: Path) -> tuple[int, str]:
        split = SPLITS.index(stem_of(path)) if stem_of(path) in SPLITS else 0
        return split, re.sub(r"\d+", lambda number: number[0].zfill(20), str(path))

    return sorted(files, key=key)
