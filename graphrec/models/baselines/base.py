"""What the baselines share. Their settings are common, so that none is a straw man."""

from typing import Any, ClassVar, Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from graphrec.models.base import Model
from graphrec.options import ModelConfig, Space


class BaselineConfig(ModelConfig):
    recipes: ClassVar[dict[str, dict[str, Any]]] = {
        "paper": {  # As KDA's paper trains all its baselines.
            "dim": 64,
            "history": 20,
            "batch_size": 256,
            "lr": 1e-3,
            "weight_decay": 1e-6,
            "dropout": 0.0,
            "loss": "bpr",
            "negatives": 1,
            "shared_negatives": False,
            "averaging": 0.0,
            "patience": 10,
            "ties": "input",
            "min_item_events": 5,
            "repeats": "last",
            "category_level": 0,
        }
    }
    space: ClassVar[Space] = ModelConfig.space | {"dropout": [0.0, 0.1, 0.2, 0.3, 0.5, 0.7]}

    batch_size: PositiveInt = 512
    patience: PositiveInt = 4
    lr: PositiveFloat = 3e-3
    weight_decay: NonNegativeFloat = 1e-5
    averaging: NonNegativeFloat = 1.0
    loss: Literal["bpr", "softmax"] = "softmax"
    negatives: PositiveInt = 256
    shared_negatives: bool = True

    dim: PositiveInt = 64
    """Size of the embeddings."""
    dropout: float = Field(default=0.3, ge=0, lt=1)
    """Share of activations that are dropped in training."""


class Baseline(Model):
    """A model of events, links and item attributes alone."""

    reads = frozenset()
