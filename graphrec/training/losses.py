"""The ranking losses of a batch's scores ``[B, C]``. Each gives ``[N]``, one for each target."""

from torch import Tensor
from torch.nn.functional import softplus

from graphrec.loader import Batch

MASKED = -1e9


def bpr_loss(scores: Tensor, batch: Batch) -> Tensor:
    """The mean ``-log sigmoid(target - negative)`` over each target's negatives."""
    scores, usable = scores.index_select(0, batch.row), ~batch.barred[batch.row]
    pairs = softplus(scores - scores.gather(1, batch.column[:, None])) * usable
    return pairs.sum(1) / usable.sum(1).clamp(min=1)


def softmax_loss(scores: Tensor, batch: Batch) -> Tensor:
    """The cross-entropy of each target among its query's targets and negatives."""
    cell = batch.row * scores.size(1) + batch.column
    masked = batch.barred.flatten().index_fill(0, cell, False).view_as(scores)
    logits = scores - (0 if batch.log_q is None else batch.log_q)
    logits.detach().masked_fill_(masked, MASKED)  # Their gradient is zero in any case.
    return -logits.log_softmax(1).flatten().index_select(0, cell)


def ranking_loss(scores: Tensor, batch: Batch, kind: str) -> Tensor:
    """The mean loss of a batch's targets."""
    losses = (bpr_loss if kind == "bpr" else softmax_loss)(scores, batch)
    weight = batch.weight
    return losses.mean() if weight is None else (losses * weight).sum() / weight.sum()
