"""What a run of an earlier format needs, to give the lists that it gave."""

from typing import Any

from graphrec.models import Trail


def config_of(index: dict[str, Any], kind: type) -> dict[str, Any]:
    """The config in a run's ``run.json``, as today's model of class ``kind`` must read it."""
    if index["format"] >= 3:
        return index["config"]
    return ({"count_outliers": True} if issubclass(kind, Trail) else {}) | index["config"]
