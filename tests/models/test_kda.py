"""KDA against a transcription of its paper, one number at a time."""

import cmath
import math

import numpy as np
import pytest
import torch
from torch.testing import assert_close

import graphrec
from graphrec.data import Events
from graphrec.data.schema import attribute_type
from graphrec.models import KDA
from graphrec.testing import random_graph
from tests.helpers import history_of, pairs_of, scrambled

GRAPH = random_graph()
QUERIES = Events.of(GRAPH).queries(torch.arange(1, 9), 5)


def make(**options):
    torch.manual_seed(0)
    model = KDA(KDA.Config(dim=8, heads=2, history=5, **options), GRAPH)
    model.initialize(GRAPH)
    return scrambled(model)


def softmax(values):
    exps = np.exp(np.array(values) - max(values))
    return exps / exps.sum()


def is_related(past, relation, item):
    if relation < 3:
        name = [None, "also_buy", "also_view"][relation]
        return name is None or (past, item) in pairs_of(GRAPH, ("item", name, "item"))
    pairs = pairs_of(GRAPH, attribute_type(["brand", "category"][relation - 3]))
    return any((past, value) in pairs for owner, value in pairs if owner == item)


class Paper:
    def __init__(self, model):
        self.config = model.config
        self.w = {name: weight.detach().numpy() for name, weight in model.named_parameters()}

    def rel(self, head, relation, tail):  # Eq. 24, and section 6.4
        q = self.w["item"]
        if self.config.score_function == "distmult":
            return q[head] @ np.diag(relation) @ q[tail]
        return -np.linalg.norm(q[head] + relation - q[tail])

    def decay(self, relation, seconds):  # Eq. 1, 17 and 19
        t, n = math.log2(max(seconds, 60) / 60), self.config.dft_points
        if self.config.decay == "none":
            return 1
        if self.config.decay == "weibull":
            k = 1 + math.exp(self.w["conv.decay.log_shape"][relation])
            mode = math.exp(self.w["conv.decay.log_mode"][relation])
            scale = mode / (1 - 1 / k) ** (1 / k)
            at, peak = (x ** (k - 1) * math.exp(-((x / scale) ** k)) for x in (max(t, 0.5), mode))
            return at / peak
        own = relation if self.config.decay == "fourier" else 0
        spectrum, total = self.w["conv.decay.spectrum"][own], 0
        for k in range(n // 2):
            f, omega = complex(spectrum[k], -spectrum[n // 2 + k]), 2 * math.pi * k / n
            total += f * cmath.exp(1j * omega * t) + f.conjugate() * cmath.exp(-1j * omega * t)
        return min(max(total.real / n, 0), 1)

    def relation(self, relation, item):  # Eq. 23
        attributes = {
            3: (("item", "has_brand", "brand"), 0),
            4: (("item", "belongs_to", "category"), 9),
        }
        vector = self.w["conv.relation"][relation]
        if not self.config.relation_values:
            return vector
        if relation in attributes:
            edge_type, first = attributes[relation]
            values = [
                self.w["value"][first + v] for i, v in pairs_of(GRAPH, edge_type) if i == item
            ]
            return vector + (np.mean(values, axis=0) if values else 0)
        return vector + self.w["no_value"]

    def weights(self, history, item, relation):  # Eq. 15, times the decay
        vector = self.relation(relation, item)
        intensity = softmax([self.rel(j, vector, item) for j, _ in history])
        if self.config.intensity == "hard":
            related = np.array([is_related(j, relation, item) for j, _ in history])
            intensity = related / max(related.sum(), 1)
        return [
            a * self.decay(relation, gap) for a, (_, gap) in zip(intensity, history, strict=True)
        ]

    def layer(self, s):  # Eq. 4-10
        w = self.w
        q, k, v = (s @ matrix.T for matrix in np.split(w["attention.qkv.weight"], 3))
        heads = []
        for part in np.split(np.arange(8), self.config.heads):
            logits = q[:, part] @ k[:, part].T / math.sqrt(len(part))
            heads.append(np.array([softmax(row) for row in logits]) @ v[:, part])
        hidden = np.maximum(
            np.hstack(heads) @ w["attention.hidden.weight"].T + w["attention.hidden.bias"], 0
        )
        x = s + hidden @ w["attention.out.weight"].T + w["attention.out.bias"]
        x = (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + 1e-5)
        return w["attention.norm.weight"] * x + w["attention.norm.bias"]

    def score(self, user, history, item):
        w, s = self.w, np.zeros((5, 8))
        for relation in range(5 if history else 0):  # Eq. 3
            for weight, (j, _) in zip(self.weights(history, item, relation), history, strict=True):
                s[relation] += weight * w["item"][j]
        for _ in range(self.config.layers):
            s = self.layer(s)
        if self.config.pooling == "attention":  # Eq. 13-14
            hidden = (w["user"][user] * w["conv.relation"]) @ w["relation_attention.0.weight"].T
            logits = (
                np.tanh(hidden + w["relation_attention.0.bias"])
                @ w["relation_attention.2.weight"][0]
            )
            m = softmax(logits) @ s
        else:  # Eq. 11-12
            m = s.mean(0) if self.config.pooling == "average" else s.max(0)
        return (w["user"][user] + m) @ w["item"][item] + w["item_bias"][item]  # Eq. 2


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"pooling": "max", "layers": 3},
        {"pooling": "attention", "dft_points": 32},
        {"score_function": "transe", "frequencies": "random"},
        {"execution": "scatter", "layers": 2},
        {"execution": "scatter", "decay": "none", "relation_values": False},
        {"decay": "none", "layers": 0},
        {"decay": "global", "relation_values": False},
        {"decay": "weibull"},
        {"intensity": "hard"},
    ],
    ids=str,
)
def test_scores_follow_the_paper(options):
    model = make(**options)
    paper = Paper(model)
    expected = torch.tensor(
        [
            [paper.score(user, history_of(QUERIES, row), item) for item in range(14)]
            for row, user in enumerate(QUERIES.user.tolist())
        ]
    )
    for count in (2, 14):  # Without a gradient, many candidates take the factored attention.
        assert_close(model(QUERIES, torch.arange(count)), expected[:, :count])
        with torch.no_grad():
            assert_close(model(QUERIES, torch.arange(count).expand(8, -1)), expected[:, :count])


@pytest.mark.parametrize("count", [2, 14])
@pytest.mark.parametrize("score_function", ["distmult", "transe"])
def test_executions_have_equal_gradients(count, score_function):
    gradients = []
    for execution in ("batched", "scatter"):
        model = make(execution=execution, score_function=score_function)
        model(QUERIES, torch.arange(count)).sin().sum().backward()
        gradients.append({name: weight.grad for name, weight in model.named_parameters()})
    assert_close(*gradients)


def test_relation_loss_follows_the_paper():
    model = make(gamma=0.7)
    paper, terms = Paper(model), []
    triplets = model.triplets(32, torch.Generator().manual_seed(0))
    for heads, tails, relation, value in zip(*(t.tolist() for t in triplets), strict=True):
        vector = paper.w["conv.relation"][relation + 1] + (
            paper.w["value"][value] if value >= 0 else paper.w["no_value"]
        )
        margin = paper.rel(heads[0], vector, tails[0]) - paper.rel(heads[1], vector, tails[1])
        terms.append(-math.log(1 / (1 + math.exp(-margin))))  # Eq. 25
    loss = model.auxiliary_loss(32, torch.Generator().manual_seed(0))
    assert loss.item() == pytest.approx(0.7 * np.mean(terms))


def test_explanation_is_intensity_times_decay():
    model, history = make(), history_of(QUERIES, 3)
    parts = model.explain(QUERIES[3:4], torch.tensor([6]))
    assert len(parts) == 5 * len(history) > 0
    for part in parts:
        weights = Paper(model).weights(history, 6, model.relation_names.index(part.relation))
        assert part.value == pytest.approx(weights[part.event])


@pytest.fixture(scope="module")
def trained():
    return graphrec.fit("demo", "kda", recipe="paper", epochs=8, progress=False, device="cpu")


def test_a_shortlist_keeps_exact_scores_and_finds_most_of_the_top(trained, capsys):
    users, keys = trained.users[:100], ["user", "item"]
    exact = trained.recommend(users, top=324)
    assert not capsys.readouterr().err
    short = trained.recommend(users, shortlist=60)
    assert "shortlist of 60 of 322" in capsys.readouterr().err
    both = short.merge(exact, on=keys)
    assert len(both) == 1000  # None is a seen item, which the exact ranking leaves out.
    assert both["score_x"].tolist() == pytest.approx(both["score_y"].tolist(), abs=1e-4)
    assert (both["rank_y"] <= 10).mean() > 0.9
    with pytest.raises(graphrec.GraphrecError, match="at least top"):
        trained.recommend(users, shortlist=5)


def test_decay_peaks_earlier_for_complements_than_for_substitutes(trained):
    model = trained.model
    slots = torch.arange(0, 21, 0.25)
    peaks = dict(zip(model.relation_names, slots[model.conv.decay(slots).argmax(0)], strict=True))
    days = {name: 2 ** slot.item() / 1440 for name, slot in peaks.items()}
    assert days["also_buy"] < 7
    assert days["also_view"] > 60
