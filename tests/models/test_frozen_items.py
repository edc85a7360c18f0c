"""What ``freeze`` encodes never goes stale."""

import copy

import pytest
import torch
from torch.testing import assert_close

from graphrec.data import Events
from graphrec.models import MODELS, Model
from graphrec.testing import random_graph
from tests.helpers import scrambled

GRAPH = random_graph()
QUERIES = Events.of(GRAPH).queries(torch.arange(1, 9), 4)
ENCODERS = [name for name, kind in MODELS.items() if kind.encode_items is not Model.encode_items]


@pytest.fixture(params=ENCODERS)
def model(request):
    kind = MODELS[request.param]
    return scrambled(kind(kind.Config(dim=8), GRAPH)).freeze()


def load(model):
    model.load_state_dict(scrambled(copy.deepcopy(model)).state_dict())


def scale_in_place(model):
    with torch.no_grad():
        model.item.mul_(2)


def replace_data(model):
    model.item.data = model.item.data * 2


def adam_step(model):
    model(QUERIES).square().sum().backward()
    torch.optim.Adam(model.parameters(), lr=0.1, fused=True).step()


def row_update(model):
    adam = model.item.update_by_rows(lr=0.1, weight_decay=0)
    adam.step(torch.ones_like(model.item).to_sparse(1))


@pytest.mark.parametrize("change", [load, scale_in_place, replace_data, adam_step, row_update])
def test_scores_follow_weights_that_change_after_freezing(model, change):
    with torch.no_grad():
        assert model.catalogue() is not None
        before = model(QUERIES)
    change(model)
    with torch.no_grad():
        after = model(QUERIES)
        assert_close(after, model.freeze()(QUERIES))
    assert not torch.allclose(after, before)


def test_gradients_of_a_frozen_model_reach_its_tables(model):
    thawed = copy.deepcopy(model).eval()
    for each in (model, thawed):
        each(QUERIES).square().sum().backward()
    assert model.item.grad.any()
    assert_close(*({n: w.grad for n, w in each.named_parameters()} for each in (model, thawed)))
