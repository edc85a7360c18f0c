"""Batches whose shapes do not depend on their content.

On CPU it is cheapest to drop padding and misses. On a GPU each such drop makes the host wait for
a count, and rules out a CUDA graph. Under :func:`fixed_shapes` they stay, and count for nothing.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import torch
from torch import Tensor

_FIXED = ContextVar("fixed_shapes", default=False)


@contextmanager
def fixed_shapes() -> Iterator[None]:
    token = _FIXED.set(True)
    try:
        yield
    finally:
        _FIXED.reset(token)


def shapes_are_fixed() -> bool:
    return _FIXED.get()


def distinct(values: Tensor) -> tuple[Tensor, Tensor]:
    """The sorted distinct ``values`` ``[N]``, and the place of each value among them.

    Under fixed shapes the repeats stay, and a value's place is that of its first copy.
    """
    if not shapes_are_fixed():
        return values.unique(return_inverse=True)
    ordered = values.sort().values
    return ordered, torch.searchsorted(ordered, values.contiguous())


def real_cells(mask: Tensor) -> tuple[Tensor, Tensor]:
    """The rows and columns where ``mask`` is true.

    Under fixed shapes it gives every cell, and the row of a false one is -1.
    """
    if not shapes_are_fixed():
        row, column = mask.nonzero(as_tuple=True)
        return row, column
    cell = torch.arange(mask.numel(), device=mask.device)
    return torch.where(mask.flatten(), cell // mask.size(1), -1), cell % mask.size(1)
