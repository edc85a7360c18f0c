"""A trained run in use: lists, rules, reasons, export, and changes to the run."""

from graphrec.serving.recommender import Recommender, load

__all__ = ["Recommender", "load"]
