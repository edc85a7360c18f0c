"""A relation- and time-aware sequential recommender on PyTorch Geometric.

The verbs and ``Recommender`` import torch when they are first used.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from graphrec.errors import GraphrecError

if TYPE_CHECKING:
    from graphrec.experiments.comparing import compare
    from graphrec.experiments.tuning import tune
    from graphrec.runs import Recommender, fit, inspect, load

__all__ = ["GraphrecError", "Recommender", "compare", "fit", "inspect", "load", "tune"]

_MODULES = {"compare": "graphrec.experiments.comparing", "tune": "graphrec.experiments.tuning"}


def __getattr__(name: str) -> Any:
    if name in __all__:
        return getattr(import_module(_MODULES.get(name, "graphrec.runs")), name)
    raise AttributeError(f"module 'graphrec' has no attribute {name!r}")
