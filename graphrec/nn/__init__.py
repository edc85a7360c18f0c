"""Layers and score functions. They take tensors, and depend only on torch and PyG."""

from graphrec.nn.adaptive_translation import AdaptiveTranslation
from graphrec.nn.cross_relation_attention import CrossRelationAttention
from graphrec.nn.embedding_table import EmbeddingTable
from graphrec.nn.fourier_decay import FourierDecay, fourier_basis, log_gap
from graphrec.nn.history_pooling import HistoryPooling
from graphrec.nn.kge import DistMult, TransE
from graphrec.nn.linked_history_conv import LinkedHistoryConv
from graphrec.nn.relational_history_conv import RelationalHistoryConv
from graphrec.nn.trend_score import TrendScore
from graphrec.nn.weibull_decay import WeibullDecay

__all__ = [
    "AdaptiveTranslation",
    "CrossRelationAttention",
    "DistMult",
    "EmbeddingTable",
    "FourierDecay",
    "HistoryPooling",
    "LinkedHistoryConv",
    "RelationalHistoryConv",
    "TransE",
    "TrendScore",
    "WeibullDecay",
    "fourier_basis",
    "log_gap",
]
