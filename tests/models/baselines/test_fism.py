import pytest

from graphrec.models.baselines.fism import FISM
from tests.transcriptions import assert_follows


def paper(w, config, user, history, item):
    similarities = [w["past"][j] @ w["item"][item] for j, _ in history]
    return w["item_bias"][item] + sum(s * len(history) ** -config.alpha for s in similarities)


@pytest.mark.parametrize("alpha", [0, 0.5, 1])
def test_scores_follow_the_paper(alpha):
    assert_follows(FISM, paper, alpha=alpha)
