import runpy
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parent.parent / "examples"


@pytest.mark.parametrize("name", ["link_prediction", "lightgcn_kda", "custom_model"])
def test_recommenders_beat_chance_by_far(name):
    result = runpy.run_path(str(EXAMPLES / f"{name}.py"), run_name="__main__")
    assert result["hit_rate"] > 5 * 10 / 324


def test_the_decay_finds_the_informative_age():
    assert 12 < runpy.run_path(str(EXAMPLES / "temporal_edge_weights.py"))["peak_hours"] < 48
