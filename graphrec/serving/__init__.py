"""A trained run in use: lists, rules, reasons, export and adding."""

from graphrec.serving.recommender import Recommender, load

__all__ = ["Recommender", "load"]
