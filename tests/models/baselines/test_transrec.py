import numpy as np
import pytest

from graphrec.models.baselines.transrec import TransRec
from tests.models.baselines.relational import check_contract, check_scores, make


@pytest.mark.parametrize("radius", [None, 0.7])
def test_scores_follow_the_paper(radius):
    model, w = make(TransRec, max_norm=radius)
    points = [v / max(1, np.linalg.norm(v) / radius) if radius else v for v in w["item"]]

    def score(user, time, history, j):
        moved = (points[history[0][0]] if history else 0) + w["shift"] + w["user"][user]
        return w["item_bias"][j] - ((moved - points[j]) ** 2).sum()

    check_scores(model, score)


def test_contract():
    check_contract(TransRec, max_norm=1.0)
