"""TRAIL's settings, and the defaults that follow the data."""

from typing import Any, ClassVar, Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from graphrec.data import Events
from graphrec.data.split import MAX_REPEAT_SHARE
from graphrec.data.statistics import repeat_share
from graphrec.options import ModelConfig, Space

MIN_STEPS = 100  # A small log gets smaller batches, so that an epoch has about this many.
DENSE_FROM = 30  # Training events an item from which less regularisation validates better.
LARGE_BASKET = 5


class TrailConfig(ModelConfig):
    space: ClassVar[Space] = ModelConfig.space | {
        "dropout": [0.1, 0.2, 0.3, 0.5, 0.7],
        "history": [10, 20, 30, 50],
        "mined_links": [0, 10, 30],
    }

    patience: PositiveInt = 3
    lr: PositiveFloat = 3e-3
    weight_decay: NonNegativeFloat = 1e-5
    loss: Literal["bpr", "softmax"] = "softmax"
    negatives: PositiveInt = 256
    shared_negatives: bool = True
    averaging: NonNegativeFloat = 1.0
    later_share: float = Field(default=0.7, ge=0, le=1)
    basket_share: float = Field(default=0.3, ge=0, le=1)

    dim: PositiveInt = 64
    """Size of the embeddings."""
    dropout: float = Field(default=0.5, ge=0, lt=1)
    """Dropout on the history's events and on the query."""
    links: bool = True
    """Send history events along the graph's item links."""
    hop: bool = True
    """Add the linked items' embeddings to each item's."""
    shared_values: bool = True
    """Send history events to the items that share an attribute value."""
    trend: bool = True
    """Score each item's decayed counts of earlier events."""
    trend_units: PositiveInt = 8
    """Hidden units of the trend."""
    features: bool = True
    """Read the words of titles, ``x``, and users' attributes, where the data has them."""
    id_dropout: float = Field(default=0.2, ge=0, lt=1)
    """With item features, the share of items that go without their own embedding in a step."""
    count_outliers: bool = False
    """Let the trend count duplicate rows, stray times and all of a bot's events."""
    mined_links: NonNegativeInt = 30
    """Links for each item that are mined from the training events; 0 for none."""
    mining_window: PositiveInt = 5
    """How many events apart a user's two items may be to count as a mined pair."""
    repeat_history: NonNegativeInt = 0
    """Events searched for the candidate itself. It is 500 where users repeat items."""
    kinds: bool = True
    """Tell history events apart by their kind, where they have one."""
    ratings: bool = True
    """Read the ratings of history events, where they have them."""
    quantities: bool = True
    """Read the quantities of history events, where they have them."""


def defaults_for(events: Events) -> dict[str, Any]:
    targets = events.targets()
    queries = len(targets.start.unique_consecutive())
    basket = len(targets) / max(queries, 1)
    batch_size = min(queries // MIN_STEPS, round(256 / basket))
    defaults: dict[str, Any] = {"batch_size": max(batch_size, 32)}
    if len(targets) >= DENSE_FROM * len(targets.item.unique()):
        defaults |= {"dropout": 0.2, "weight_decay": 1e-6, "history": 30, "patience": 5}
    if basket >= LARGE_BASKET:
        defaults |= {"history": 50, "mining_window": 20, "mined_links": 60, "basket_share": 0.5}
    # A purchase after a view is no repeat to the protocol, but it takes the same route.
    repeats = repeat_share(events)
    if (repeats if targets is events else max(repeats, repeat_share(targets))) >= MAX_REPEAT_SHARE:
        defaults["repeat_history"] = 500
    if not events.timed:
        defaults["trend"] = False
    return defaults
