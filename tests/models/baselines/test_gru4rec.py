from graphrec.models.baselines.gru4rec import GRU4Rec
from tests.transcriptions import assert_follows, gru_states


def paper(w, config, user, history, item):
    states = gru_states(w, [w["item"][j] * config.dim**0.5 for j, _ in history])
    return states[-1] @ w["item"][item] + w["item_bias"][item]


def test_scores_follow_the_paper():
    assert_follows(GRU4Rec, paper)
