"""Ranking held-out events, and the metrics of the ranks."""

from graphrec.evaluation.evaluator import Evaluator

__all__ = ["Evaluator"]
