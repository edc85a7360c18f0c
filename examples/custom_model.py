"""A model of your own: ``graphrec fit --model examples.custom_model:DecayedMean``."""

import graphrec
from graphrec.models.base import Model, dot, embedding, lookup
from graphrec.nn import FourierDecay, log_gap
from graphrec.options import ModelConfig
from graphrec.testing import check_model


class DecayedMeanConfig(ModelConfig):
    lr: float = 0.01

    dim: int = 32
    """Size of the embeddings."""


class DecayedMean(Model):
    """Scores a candidate against the history's embeddings, each weighted by its age."""

    Config = DecayedMeanConfig

    def __init__(self, config, graph):
        super().__init__(config, graph)
        self.past = embedding(self.num_items, config.dim)
        self.next = embedding(self.num_items, config.dim)
        self.decay = FourierDecay()

    def score(self, queries, candidates):
        weight = self.decay(log_gap(queries.gap)) * queries.mask[:, :, None]
        query = (weight * lookup(self.past, queries.history)).sum(1)
        return dot(query, lookup(self.next, candidates))


if __name__ == "__main__":
    check_model(DecayedMean)
    recommender = graphrec.fit("demo", DecayedMean, epochs=10)
    hit_rate = recommender.metrics["test"]["full"]["hr@10"]
    print(f"HR@10 {hit_rate:.2f}")
