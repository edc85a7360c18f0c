from statistics import NormalDist

import numpy as np
import pytest
import torch

from graphrec.models.baselines.chorus import TRIPLETS_AN_EXAMPLE, Chorus
from graphrec.training.optimizer import Optimizer
from tests.models.baselines.relational import (
    QUERIES,
    RELATIONS,
    VALUES,
    check_contract,
    check_scores,
    make,
    mean_of,
    relations_of,
)


@pytest.mark.parametrize("attributes", [True, False])
def test_scores_follow_the_paper(attributes):
    model, w = make(Chorus, time_scale=5, lr_scale=0.4, attribute_relations=attributes)
    names = RELATIONS.names if attributes else list(RELATIONS.links)
    relation = w["relation"] + 0.4 * w["relation_change"]

    def kernel(name, t, beta, mu, sigma):
        if name == "also_buy":
            return NormalDist(0, beta).pdf(t)
        if name == "also_view":
            return NormalDist(mu, sigma).pdf(t) - NormalDist(0, beta).pdf(t)
        return beta * np.exp(-beta * t)

    def score(user, time, history, j):
        categories = [value - RELATIONS.offsets[1] for value in VALUES[1][j]]
        shapes = np.exp(mean_of(w["kernel"], categories) + w["kernel_bias"]).reshape(-1, 3)
        moved = item = w["item"][j] + 0.4 * w["item_change"][j]
        for r, name in enumerate([*names, "repeat"]):
            holds = [i == j if name == "repeat" else relations_of(i, j)[r] for i, _ in history]
            if any(holds):
                weight = kernel(name, history[holds.index(True)][1] / (5 * 86_400), *shapes[r])
                moved = moved + np.clip(weight, -1, 1) * (item + relation[r])
        return (w["user"][user] + w["user_bias"]) @ moved + w["item_bias"][j]

    check_scores(model, score)


def test_pretraining_is_transe_alone():
    model, w = make(Chorus, margin=0.8)
    assert model.auxiliary_loss(8, torch.Generator()) is None
    model.pretraining = True
    drawn = model.triplets(8 * TRIPLETS_AN_EXAMPLE, torch.Generator().manual_seed(0))
    moved = w["item"][drawn.tail] + w["relation"][drawn.relation][:, None]
    true, false = ((moved - w["item"][drawn.head]) ** 2).sum(2).T
    loss = model.auxiliary_loss(8, torch.Generator().manual_seed(0))
    assert loss.item() == pytest.approx(np.maximum(0, 0.8 + true - false).mean())
    model(QUERIES).sum().backward()
    assert [name for name, p in model.named_parameters() if p.grad is not None] == ["item_bias"]


def test_what_was_pretrained_learns_at_the_scaled_rate():
    model, w = make(Chorus, lr_scale=0.1)

    def vectors():
        moved = {name: w[name] + 0.1 * w[f"{name}_change"] for name in ("item", "relation")}
        return moved | {"user": w["user"].copy()}

    before, adam = vectors(), torch.optim.Adam(model.parameters(), lr=0.01)
    model(QUERIES).sum().backward()
    adam.step()
    steps = {name: np.abs(after - before[name]).max() for name, after in vectors().items()}
    assert steps == pytest.approx({"item": 0.001, "relation": 0.001, "user": 0.01})


def test_by_default_no_decay_undoes_the_scaled_changes():
    model, w = make(Chorus)
    before = w["item_change"].copy()
    assert before.any()
    Optimizer(model, lr=0.01).step(0 * model(QUERIES).sum())
    assert np.array_equal(w["item_change"], before)


@pytest.mark.parametrize("attributes", [True, False])
def test_contract(attributes):
    check_contract(Chorus, pretrain_epochs=1, attribute_relations=attributes)
