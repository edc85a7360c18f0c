"""Whether two models' gains on the same queries differ by more than chance."""

import math

import torch
from scipy.stats import ttest_1samp
from torch import Tensor


def paired_test(gain: Tensor, reference: Tensor, user: Tensor) -> float:
    """The two-sided p-value of a paired t-test on each user's total gain.

    One user's queries are not independent, so the user is the unit. Totals, unlike each user's
    mean, weigh the queries as the reported metric does. With one user the result is NaN.

    Shapes:
        - ``gain``, ``reference`` and ``user``: ``[Q]``, one value for each query
    """
    users, unit = user.unique(return_inverse=True)
    if len(users) < 2:
        return math.nan
    totals = torch.zeros(len(users), dtype=torch.double)
    totals.index_add_(0, unit, gain.double() - reference.double())
    # Averaging over seeds leaves rounding errors, which must not pass for an effect.
    totals = totals.round(decimals=12)
    if (totals == totals[0]).all():
        return float(totals[0] == 0)
    return float(ttest_1samp(totals.numpy(), 0.0).pvalue)


def holm(p_values: Tensor) -> Tensor:
    """Holm's step-down adjustment of one family of p-values ``[N]``. NaN stays NaN."""
    tested = int(p_values.isfinite().sum())
    order = p_values.argsort()[:tested]
    adjusted = p_values.clone()
    adjusted[order] = (p_values[order] * torch.arange(tested, 0, -1)).cummax(0).values.clamp(max=1)
    return adjusted
