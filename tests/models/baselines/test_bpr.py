from graphrec.models.baselines.bpr import BPR
from tests.transcriptions import assert_follows


def paper(w, config, user, history, item):
    return w["item_bias"][item] + (w["user"][user] @ w["item"][item] if user >= 0 else 0)


def test_scores_follow_the_paper():
    assert_follows(BPR, paper)
