"""Typed settings. Each field is a keyword of ``graphrec.fit`` and a flag of ``graphrec fit``.

This module does not import torch, so the command line can show its help at once.
"""

from pathlib import Path
from typing import Any, ClassVar, Literal, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    ValidationError,
)

from graphrec.errors import GraphrecError, suggest

Ties = Literal["together", "shuffle", "input"]
#: For each option, a list of choices, or the two ends of a range that is searched on a log scale.
Space = dict[str, list[Any] | tuple[float, float]]


class Options(BaseModel):
    """A frozen group of settings that refuses unknown names."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, use_attribute_docstrings=True, allow_inf_nan=False
    )

    @classmethod
    def parse(cls, values: dict[str, Any]) -> Self:
        """Validates ``values``, and reports the first mistake in one sentence."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            first = error.errors()[0]
            if not first["loc"]:
                raise GraphrecError(first["msg"].removeprefix("Value error, ")) from None
            name = str(first["loc"][0])
            if first["type"] == "extra_forbidden":
                hint = suggest(name, cls.model_fields)
                raise GraphrecError(f"There is no option {name}.{hint}") from None
            raise GraphrecError(f"{name} is {first['input']!r}. {first['msg']}.") from None


class DataOptions(Options):
    """How the data is read and filtered."""

    items: Path | None = None
    """Item table, for an event table: an item column, a title, and attributes."""
    relations: Path | None = None
    """Table of item links, for an event table: head, relation, tail."""
    user_column: str | None = None
    """Column of user ids, where the usual names do not settle it."""
    item_column: str | None = None
    """Column of item ids."""
    time_column: str | None = None
    """Column of event times."""
    time_format: str | None = None
    """How times are written: day-first, month-first, seconds, milliseconds, unix (any
    unit, by size), excel, or a strftime pattern."""
    min_item_events: NonNegativeInt = 0
    """Drop items with fewer events."""
    min_user_events: NonNegativeInt = 0
    """Drop users with fewer events."""
    repeats: Literal["keep", "last"] | None = None
    """Keep repeated (user, item) events, or only the last. Public datasets keep the last."""
    amazon_subset: Literal["5-core", "all"] = "5-core"
    """Which of an Amazon category's event files to read."""
    category_level: int = -1
    """Which level of Amazon's category path is the category: 0 is the top, -1 the leaf."""
    root: Path | None = None
    """Folder for downloads and caches. By default, the user's cache folder."""


class Protocol(Options):
    """How events are held out and ranked."""

    split: Literal["last", "time"] = "last"
    """Hold out each user's last two events, or all events after two global cuts."""
    ties: Ties | None = None
    """Events at one time: a basket, a seeded order, or the file's order. By default, what
    suits the source."""
    eval_negatives: PositiveInt = 99
    """Items that the target is ranked against in sampled ranking."""
    exclude_seen: bool | None = None
    """Leave a user's earlier items out of rankings. By default, yes where under 1% of training
    events are repeats."""
    full_budget: PositiveInt = 200_000_000
    """Most (query, item) pairs that full ranking scores. Past it, queries are sampled."""


class ModelConfig(Options):
    """How a model is trained. Each model extends this with its own fields and defaults."""

    recipes: ClassVar[dict[str, dict[str, Any]]] = {}
    """Named sets of model, protocol and data options."""
    space: ClassVar[Space] = {"lr": (3e-4, 1e-2), "weight_decay": (1e-7, 3e-4)}
    """What ``graphrec tune`` searches."""

    seed: int = Field(default=0, ge=0, lt=2**32)
    """Seed of initialisation, batches and negatives. It never changes the split."""
    epochs: NonNegativeInt = 200
    """Most passes over the training events."""
    patience: PositiveInt = 10
    """Stop after this many epochs without a better validation NDCG@5."""
    pretrain_epochs: NonNegativeInt = 0
    """Epochs of pre-training, for a model that has it."""
    batch_size: PositiveInt = 256
    """Queries in a step."""
    lr: PositiveFloat = 1e-3
    """Adam's learning rate."""
    weight_decay: NonNegativeFloat = 1e-6
    """L2 penalty on all weights but biases."""
    loss: Literal["bpr", "softmax"] = "bpr"
    """Pairwise loss, or sampled softmax."""
    negatives: PositiveInt = 1
    """Uniformly drawn negative items for each example, or for the batch if they are shared."""
    shared_negatives: bool = False
    """Score one set of candidates for the whole batch: its targets and the drawn negatives."""
    averaging: NonNegativeFloat = 0.0
    """Validate and keep a moving average of the weights over about this many epochs."""
    history: PositiveInt = 20
    """Most recent events that the model reads."""
