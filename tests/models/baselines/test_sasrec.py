import numpy as np
import pytest

from graphrec.errors import GraphrecError
from graphrec.models.baselines.sasrec import SASRec
from tests.transcriptions import assert_follows, self_attention


def paper(w, config, user, history, item):
    xs = [
        w["item"][j] * config.dim**0.5 + w["position"][len(history) - 1 - place]
        for place, (j, _) in enumerate(history)
    ]
    return self_attention(w, config, xs or [np.zeros(config.dim)]) @ w["item"][item]


@pytest.mark.parametrize("options", [{}, {"layers": 1}, {"layers": 3, "heads": 2}], ids=str)
def test_scores_follow_the_paper(options):
    assert_follows(SASRec, paper, **options)


def test_heads_must_divide_dim():
    with pytest.raises(GraphrecError, match=r"heads \(3\) must divide dim \(64\)"):
        SASRec.Config.parse({"heads": 3})
