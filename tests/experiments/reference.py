"""The statistics, transcribed in plain float64."""

import math
import statistics
from collections import defaultdict

import numpy as np


def plain_paired_test(gain, reference, user):
    totals = defaultdict(float)
    for one, other, unit in zip(gain, reference, user, strict=True):
        totals[unit] += one - other
    values, df = list(totals.values()), len(totals) - 1
    t = statistics.mean(values) / statistics.stdev(values) * math.sqrt(len(values))
    # With x = sqrt(df) tan(angle), Student's density is proportional to cos(angle) ** (df - 1).
    edges = np.linspace(math.atan(abs(t) / math.sqrt(df)), math.pi / 2, 200_001)
    tail = (np.cos((edges[1:] + edges[:-1]) / 2) ** (df - 1)).sum() * (edges[1] - edges[0])
    return 2 * tail * math.exp(math.lgamma((df + 1) / 2) - math.lgamma(df / 2)) / math.sqrt(math.pi)


def plain_holm(p_values):
    ordered = sorted(p_values)
    return [
        min(1, max((len(ordered) - n) * q for n, q in enumerate(ordered) if q <= p))
        for p in p_values
    ]
