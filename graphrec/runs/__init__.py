"""Training a run, saving it, and asking it for recommendations."""

from graphrec.runs.fitting import fit
from graphrec.runs.inspection import inspect
from graphrec.runs.recommender import Recommender, load

__all__ = ["Recommender", "fit", "inspect", "load"]
