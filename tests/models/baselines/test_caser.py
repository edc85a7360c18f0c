import numpy as np
import pytest

from graphrec.models.baselines.caser import Caser
from tests.transcriptions import assert_follows, linear


def paper(w, config, user, history, item):
    image, features = np.zeros((config.history, config.dim)), []
    for row, (j, _) in enumerate(reversed(history)):
        image[row] = w["past"][j] * config.dim**0.5
    for height in range(1, min(config.history, config.max_height) + 1):
        name = f"horizontal.{height - 1}"
        for kernel, bias in zip(w[f"{name}.weight"], w[f"{name}.bias"], strict=True):
            windows = [image[top : top + height] for top in range(config.history - height + 1)]
            features.append(max(max(kernel @ window.flatten() + bias, 0) for window in windows))
    for column in image.T:
        features.extend(kernel @ column for kernel in w["vertical.weight"])
    z = np.maximum(linear(w, "hidden", np.array(features)), 0)
    p = w["user"][user] if user >= 0 else np.zeros(config.dim)
    return w["item"][item] @ np.concatenate([z, p]) + w["item_bias"][item]


@pytest.mark.parametrize("options", [{}, {"max_height": 2}, {"history": 3}], ids=str)
def test_scores_follow_the_paper(options):
    assert_follows(Caser, paper, horizontal_filters=3, vertical_filters=2, **options)
