"""The two-stage selection, against torch's."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from graphrec.evaluation.top import GROUP, MIN_GROUPS, MIN_SCORES, highest


@given(
    count=st.integers(1, 12),
    more=st.integers(-20, 100),
    levels=st.sampled_from([3, 2_000, 20_000, 2**24]),
    barred=st.sampled_from([0, 0.5, 0.999]),
    seed=st.integers(0, 1000),
)
def test_it_gives_what_topk_gives_even_with_ties(count, more, levels, barred, seed):
    generator, width = torch.Generator().manual_seed(seed), GROUP * MIN_GROUPS * count + more
    scores = torch.randint(levels, (MIN_SCORES // width + 1, width), generator=generator).float()
    scores[torch.rand(scores.shape, generator=generator) < barred] = -torch.inf
    values, columns = highest(scores, count)
    assert torch.equal(values, scores.topk(count).values)
    assert torch.equal(columns, scores.topk(count).indices)


@pytest.mark.parametrize(
    "best", [range(0, 4000, 400), range(6400, 6410)], ids=["in one group", "in no group"]
)
def test_the_best_may_lie_together(best):
    scores = torch.rand(40, GROUP * 400 + 10, generator=torch.Generator().manual_seed(0))
    scores[:, best] = torch.arange(20.0, 10, -1)
    assert highest(scores, 10)[1].tolist() == [list(best)] * 40
