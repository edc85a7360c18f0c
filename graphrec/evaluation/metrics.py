"""Ranks from scores, and metrics from ranks."""

import torch
from torch import Tensor

CUTOFFS = (1, 5, 10, 20)


def rank(scores: Tensor, target: Tensor) -> Tensor:
    """The rank, from 1, of column ``target`` in each row. A tie never favours the target.

    A score of minus infinity marks an excluded item; an excluded target's rank is infinite.
    """
    own = scores.gather(1, target[:, None])
    ranks = (scores >= own).sum(1, dtype=torch.int32).double()
    return ranks.masked_fill_(own[:, 0].isneginf(), torch.inf)


def gains(ranks: Tensor) -> dict[str, Tensor]:
    """Each metric's value for each query."""
    out = {}
    for k in CUTOFFS:
        out[f"hr@{k}"] = (ranks <= k).double()
        out[f"ndcg@{k}"] = out[f"hr@{k}"] / (ranks + 1).log2()
    out["mrr"] = 1 / ranks
    return out


def metrics(ranks: Tensor) -> dict[str, float]:
    """HR and NDCG at each cutoff, and MRR. With no queries there are no metrics."""
    return {name: gain.mean().item() for name, gain in gains(ranks).items()} if len(ranks) else {}


def by_group(ranks: Tensor, count: Tensor) -> list[dict[str, float]]:
    """NDCG@10 for up to five groups of queries, cut at the quantiles of a count of theirs."""
    cuts = count.sort().values[torch.arange(1, 5) * (len(count) - 1) // 5].unique()
    group, gain = torch.bucketize(count, cuts), gains(ranks)["ndcg@10"]
    return [
        {
            "from": int(count[members].min()),
            "to": int(count[members].max()),
            "queries": int(members.sum()),
            "ndcg@10": gain[members].mean().item(),
        }
        for members in group == group.unique()[:, None]
    ]


def intervals(ranks: Tensor, population: int) -> dict[str, float]:
    """Half-widths of the 95% intervals of metrics on a sample of ``population`` queries."""
    factor = 1.96 * ((1 - len(ranks) / population) / len(ranks)) ** 0.5
    return {name: factor * gain.std().item() for name, gain in gains(ranks).items()}
