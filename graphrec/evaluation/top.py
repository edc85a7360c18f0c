"""The highest few of many scores."""

import torch
from torch import Tensor

GROUP = 16  # Columns that one maximum stands for.
MIN_GROUPS = 32  # For each score wanted. With fewer, a second stage gains little...
MIN_SCORES = 2**17  # ...as it does with fewer scores than this.


def highest(scores: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """``scores.topk(count)`` of ``scores`` ``[B, C]``, which hold no NaN.

    On CPU a maximum is far cheaper than a selection, and the highest scores lie in the groups
    with the highest maxima. So only those groups are searched.
    """
    groups = scores.size(1) // GROUP
    if not scores.is_cpu or groups < MIN_GROUPS * count or scores.numel() < MIN_SCORES:
        return scores.topk(count)
    # Group g has the columns g, g + groups, g + 2 groups, ..., and the last few are in none.
    maxima = scores[:, : GROUP * groups].unflatten(1, (GROUP, groups)).amax(1)
    best = maxima.topk(count + 1, sorted=False).indices  # One more, to see a tie for last place.
    members = (best[:, :, None] + groups * torch.arange(GROUP)).flatten(1)
    rest = torch.arange(GROUP * groups, scores.size(1)).expand(len(scores), -1)
    searched = torch.cat([members, rest], dim=1)
    values, place = scores.gather(1, searched).topk(count + 1)
    columns = searched.gather(1, place[:, :count])
    # Equal scores take topk's order, so that a row's list does not depend on its batch's size.
    tied = (values[:, 1:] == values[:, :-1]).any(1).nonzero().squeeze(1)
    columns[tied] = scores[tied].topk(count).indices
    return values[:, :count], columns
