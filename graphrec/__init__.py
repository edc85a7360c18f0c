"""A relation- and time-aware sequential recommender on PyTorch Geometric.

``fit``, ``load``, ``inspect`` and ``Recommender`` import torch when they are first used.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from graphrec.errors import GraphrecError

if TYPE_CHECKING:
    from graphrec.runs import Recommender, fit, inspect, load

__all__ = ["GraphrecError", "Recommender", "fit", "inspect", "load"]


def __getattr__(name: str) -> Any:
    if name in __all__:
        return getattr(import_module("graphrec.runs"), name)
    raise AttributeError(f"module 'graphrec' has no attribute {name!r}")
