import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from graphrec.evaluation.significance import holm, paired_test
from tests.experiments.reference import plain_holm, plain_paired_test


@pytest.mark.parametrize(("users", "effect"), [(2, 0.0), (7, 0.1), (60, 0.0), (60, -0.1)])
def test_paired_test_is_a_t_test_on_users_totals(users, effect):
    random = np.random.default_rng(users)
    user, reference = 3 * random.integers(users, size=200), random.random(200)
    gain = reference + effect + random.normal(scale=0.4, size=200)
    found = paired_test(*map(torch.tensor, (gain, reference, user)))
    assert found == pytest.approx(plain_paired_test(gain, reference, user), rel=1e-6)


def test_repeating_a_users_queries_adds_no_evidence():
    gain, reference = torch.rand(2, 30, generator=torch.Generator().manual_seed(0))
    once = (gain, reference, torch.arange(30))
    assert paired_test(*(x.repeat(20) for x in once)) == pytest.approx(paired_test(*once))


def test_differences_without_spread():
    gain, user = torch.full((50,), 0.3, dtype=torch.double), torch.arange(50)
    assert paired_test(gain, gain, user) == 1
    assert paired_test(gain, torch.full_like(gain, 0.1 + 0.2), user) == 1
    assert paired_test(gain, 0 * gain, user) == 0
    assert math.isnan(paired_test(gain, 0 * gain, 0 * user))


@given(st.lists(st.floats(0, 1), max_size=8))
def test_holm(p_values):
    *found, untested = holm(torch.tensor([*p_values, math.nan], dtype=torch.double)).tolist()
    assert found == pytest.approx(plain_holm(p_values))
    assert math.isnan(untested)
