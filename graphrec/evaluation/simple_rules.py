"""The few lines of SciPy that a shop would write, and that a model has to beat."""

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor

from graphrec.data import Events
from graphrec.data.statistics import DAY

SHRINKAGE = 10  # Users added to an item's count in a cosine.
TIE_BREAK = 1e-9


class SimpleRules:
    """Three scores of every item, from the target events up to the time ``now``."""

    def __init__(self, events: Events, now: int) -> None:
        events = events.targets()
        user, item = events.user.cpu().numpy(), events.item.cpu().numpy()
        days = (now - events.time.cpu().numpy()).clip(min=0) / DAY
        shape = (len(events.ptr) - 1, events.num_items)

        def by_user(weight: np.ndarray) -> csr_array:
            return csr_array((weight.astype(np.float32), (user, item)), shape=shape)

        self.recent = np.bincount(item, 0.5 ** (days / 14), events.num_items)
        self.own, self.weighted = by_user(0.5 ** (days / 90)), by_user(1 / (1 + days / 30))
        had = by_user(np.ones_like(days)).sign()
        users = had.sum(0)
        # The product of two columns is the cosine of their items.
        self.columns = (had * (users + SHRINKAGE) ** -0.5).tocsr()
        self.rows, self.self_cosine = self.columns.T.tocsr(), users / (users + SHRINKAGE)

    def __call__(self, users: Tensor) -> dict[str, Tensor]:
        """Each rule's scores ``[len(users), items]``."""
        rows = users.cpu().numpy()
        weighted = self.weighted[rows]
        near = (weighted @ self.rows @ self.columns - weighted * self.self_cosine).toarray()
        near += 0.02 * near.mean(1, keepdims=True) + TIE_BREAK
        scores = {
            "recent popularity": np.tile(self.recent, (len(rows), 1)),
            "favourites": (self.own[rows].toarray() + TIE_BREAK) * self.recent**0.25,
            "item neighbours": near * (self.recent + 0.1),
        }
        return {name: torch.from_numpy(score) for name, score in scores.items()}
