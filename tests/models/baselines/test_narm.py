import numpy as np

from graphrec.models.baselines.narm import NARM
from tests.transcriptions import assert_follows, gru_states, linear, sigmoid


def paper(w, config, user, history, item):
    states = gru_states(w, [w["item"][j] * config.dim**0.5 for j, _ in history])
    last, local = states[-1], np.zeros(config.hidden_dim)
    for h in states[1:]:
        local += linear(w, "attention", sigmoid(linear(w, "query", last) + linear(w, "key", h))) * h
    return w["item"][item] @ w["decoder.weight"] @ np.concatenate([last, local])


def test_scores_follow_the_paper():
    assert_follows(NARM, paper, hidden_dim=6)
