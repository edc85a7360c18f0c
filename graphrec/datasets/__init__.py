"""PyG datasets. Each holds one graph, ``dataset[0]``, with raw ``ids`` and ``titles`` beside it."""

from graphrec.datasets.amazon import Amazon
from graphrec.datasets.base import GraphDataset
from graphrec.datasets.demo import Demo
from graphrec.datasets.event_table import EventTable
from graphrec.datasets.movielens import MovieLens
from graphrec.datasets.recbole import RecBole
from graphrec.datasets.rechorus import ReChorus
from graphrec.datasets.xing import Xing

__all__ = [
    "Amazon",
    "Demo",
    "EventTable",
    "GraphDataset",
    "MovieLens",
    "ReChorus",
    "RecBole",
    "Xing",
]
