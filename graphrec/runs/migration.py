"""What a run of an earlier format needs, to give the lists that it gave."""

from typing import Any

import torch
from torch import Tensor

from graphrec.models import HierTrans, Trail
from graphrec.models.baselines import RCF, Chorus, ItemKNN, TransFM

#: A model, the last format whose runs may lack some of its options, and the values they had.
LACKING: list[tuple[type, int, dict[str, Any]]] = [
    (HierTrans, 1, {"level": "category"}),
    (Trail, 2, {"count_outliers": True}),
    (RCF, 3, {"activation": "relu"}),
    (TransFM, 3, {"distances": "subtracted", "time_scale": "range"}),
    (ItemKNN, 4, {"neighbours_of": "past"}),
]
#: What stood in TRAIL itself up to format 3, and now stands in its reader.
READER = ("position", "age", "norm", "pool", "state", "in_basket", "later")


def config_of(index: dict[str, Any], kind: type) -> dict[str, Any]:
    """The config in a run's ``run.json``, as today's model of class ``kind`` must read it."""
    config = index["config"]
    for model, last, options in LACKING:
        if issubclass(kind, model) and index["format"] <= last:
            config = options | config
    return config


def weights_of(index: dict[str, Any], kind: type, weights: dict[str, Tensor]) -> dict[str, Tensor]:
    """A run's weights, as today's model of class ``kind`` holds them."""
    if issubclass(kind, Chorus) and index["format"] <= 3:
        return weights | {"relation_change": torch.zeros_like(weights["relation"])}
    if issubclass(kind, Trail) and index["format"] <= 3:
        return {"reader." * (name.split(".")[0] in READER) + name: w for name, w in weights.items()}
    return weights
