"""On a padded batch, a whole model compiles as one graph."""

import copy

import pytest
import torch
from torch._dynamo.testing import CompileCounterWithBackend
from torch.testing import assert_close

from graphrec.data import Events
from graphrec.loader import Examples, Loader
from graphrec.models import MODELS
from graphrec.testing import random_graph
from tests.helpers import scrambled

GRAPH = random_graph()
CASES = [
    *((name, {}) for name, kind in MODELS.items() if "capturable" in vars(kind)),
    ("trail", {"repeat_history": 9, "shared_negatives": False}),
    ("kda", {"intensity": "hard", "pooling": "attention", "negatives": 1}),
    ("kda", {"execution": "scatter", "layers": 0}),
    ("hiertrans", {"head": "attention", "combine": "concat"}),
]


def case(name, options):
    """A model in training mode, and three padded batches."""
    kind, events, generator = MODELS[name], Events.of(GRAPH), torch.Generator().manual_seed(0)
    small = {"dim": 8, "history": 3, "batch_size": 16, "negatives": 12, "dropout": 0}
    model = kind(kind.Config(**small | options), GRAPH)
    model.initialize(GRAPH)
    examples = Examples(events, model.targets(GRAPH), model.config)
    loader = Loader(examples, model.history_length, exclude_seen=True, padded=True)
    batches = [loader(plan, generator) for plan in loader.plan(generator)[:3]]
    torch.compiler.reset()
    return scrambled(model, 0.1).train(), [(b.queries, b.candidates) for b in batches]


def scores_and_gradients(model, batch):
    scores = model(*batch)
    return scores, torch.autograd.grad(scores.sin().sum(), [*model.parameters()], allow_unused=True)


@pytest.mark.parametrize(("name", "options"), CASES)
def test_one_graph_gives_the_scores_and_gradients_of_eager(name, options):
    model, batches = case(name, options)
    backend = CompileCounterWithBackend("aot_eager")
    compiled = torch.compile(copy.deepcopy(model), fullgraph=True, backend=backend)
    for batch in batches:
        assert_close(scores_and_gradients(compiled, batch), scores_and_gradients(model, batch))
    assert backend.frame_count in (1, 2)  # The first call may also build an index.


@pytest.mark.parametrize("name", ["trail", "kda", "hiertrans"])
def test_a_frozen_model_compiles(name):
    model, (batch, *_) = case(name, {})
    compiled = torch.compile(model.freeze(), fullgraph=True, backend="aot_eager")
    with torch.no_grad():
        assert_close(compiled(*batch), model(*batch))


@pytest.mark.parametrize("name", ["trail", "hiertrans", "sasrec"])
def test_dropout_and_row_updates_compile(name):
    model, (batch, *_) = case(name, {"dropout": 0.5})
    model.item.update_by_rows(lr=0.1, weight_decay=0)
    compiled = torch.compile(model, fullgraph=True, backend="aot_eager")
    scores = compiled(*batch)
    scores.sum().backward()
    assert model.item.grad.to_dense().any()
    assert not torch.allclose(scores, compiled(*batch))
