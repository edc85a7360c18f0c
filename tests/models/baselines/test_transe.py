from graphrec.models.baselines.transe import TransERec
from tests.models.baselines.relational import check_contract, check_scores, make


def test_scores_follow_the_paper():
    model, w = make(TransERec)

    def score(user, time, history, j):
        previous = w["item"][history[0][0]] if history else 0
        return -((previous + w["shift"] - w["item"][j]) ** 2).sum()

    check_scores(model, score)


def test_contract():
    check_contract(TransERec)
