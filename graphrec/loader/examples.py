"""A pass over the training events: which are asked for, in what order, and how."""

import math
from enum import IntEnum

import torch
from torch import Tensor

from graphrec.data import Events
from graphrec.data.adjacency import counts_to_ptr, uniform_below
from graphrec.data.statistics import DAY, usual_events
from graphrec.errors import GraphrecError
from graphrec.options import ModelConfig

STRANGERS = 0.5  # The share of part-filled baskets that are asked without their user's history.


class Field(IntEnum):
    """The columns of a plan, which has a row for each example of a pass."""

    BEGIN = 0
    """The position of its first event."""
    SIZE = 1
    """Its number of target events: one, or a basket's."""
    TIME = 2
    """When it is asked."""
    END = 3
    """The position after its history's last event."""
    GIVEN = 4
    """How many of its events are shown to the model, and so are no targets."""
    FIRST = 5
    """Which of its events is shown first. The others follow in a circle."""


class Examples:
    """An example is a query and its targets: one event, or all of a basket.

    With a ``horizon`` in the config, they are asked as a served model is: some at a random time
    before their event, and some beside a random part of their own basket. Events at stray
    times, and most of a bot's, make no examples.

    Args:
        targets: The sorted positions of the events to predict. Any whose role is not that of a
            target is left out.
        weight: For each event, how often it is drawn. By default a pass has each example once.
        passes: With ``weight``, the length of a pass, as a share of all examples.
    """

    def __init__(
        self,
        events: Events,
        targets: Tensor,
        config: ModelConfig,
        weight: Tensor | None = None,
        passes: float = 1.0,
    ) -> None:
        self.events, self.config = events, config
        is_target, targets = events.is_target, targets.to(events.start.device)
        self._members = None
        if not is_target.all():  # The targets' positions, and how many come before each position.
            self._members = is_target.nonzero().squeeze(1), counts_to_ptr(is_target.long())
        self.begin = events.start[targets[is_target[targets]]].unique_consecutive()
        self.begin = self.begin[usual_events(events)[self.member(self.begin, 0)]]
        if not len(self.begin):
            raise GraphrecError(
                "No user has training events at two different times, so there is no history to "
                "learn from. If the rows are in order, try --ties input."
            )
        self.size = events.start[is_target].bincount()[self.begin]
        self.weight = None if weight is None else weight.to(self.begin.device)[self.begin].double()
        self.count = math.ceil(passes * len(self.begin))
        self.baskets = bool(self.size.max() > 1)
        self.mean_size, self.most_given = float(self.size.double().mean()), 0
        if config.horizon and config.basket_share:
            self.most_given = min(int(self.size.max()) - 1, config.history)

    def __len__(self) -> int:
        return self.count

    def member(self, begin: Tensor, number: Tensor | int) -> Tensor:
        """The position of a target of the basket at ``begin``, by its ``number`` there."""
        if self._members is None:
            return begin + number
        positions, before = self._members
        return positions[before[begin] + number]

    def item_share(self) -> Tensor:
        """``[items]``: how many times each item is a target of one drawn example."""
        events, weight = self.events, self.weight
        weight = torch.ones_like(self.begin).double() if weight is None else weight
        chance = weight.new_zeros(len(events)).index_copy_(0, self.begin, weight / weight.sum())
        chance = chance[events.start] * events.is_target
        return events.item.bincount(chance, minlength=events.num_items)

    def plan(self, generator: torch.Generator) -> Tensor:
        """``[len(self), len(Field)]``: one pass, in a random order."""
        events, config, device = self.events, self.config, self.begin.device

        def uniform() -> Tensor:
            return torch.rand(len(self), generator=generator, device=device, dtype=torch.double)

        order = torch.randperm(len(self), generator=generator, device=device)
        if self.weight is not None:  # Evenly spaced draws, so that none is drawn needlessly twice.
            total = self.weight.cumsum(0)
            order = torch.searchsorted(total, (order + uniform()[0]) / len(self) * total[-1])
            order.clamp_(max=len(total) - 1)
        begin, size = self.begin[order], self.size[order]
        user, time, end = events.user[begin], events.time[begin], begin
        given, first = torch.zeros_like(begin), torch.zeros_like(begin)
        if self.most_given:
            # Uniform in its logarithm, from 1 to all but one.
            given = (size.clamp(max=self.most_given + 1) ** uniform()).long().minimum(size - 1)
            given *= uniform() < config.basket_share
            first = uniform_below(size, generator)
            end = torch.where((given > 0) & (uniform() < STRANGERS), events.ptr[user], end)
        if config.horizon and config.later_share:
            later = (given == 0) & (uniform() < config.later_share)
            time = time - later * (1 + uniform() * config.horizon * DAY).long()
            end = torch.where(later, events.end_at(user, time), end)
        return torch.stack([begin, size, time, end, given, first], dim=1)
