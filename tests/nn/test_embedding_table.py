import copy
import pickle

import pytest
import torch
from torch.testing import assert_close

from graphrec.nn import EmbeddingTable, TableConv, embedding, lookup, lookup_or_zero

INDEX = torch.tensor([[4, 1], [1, 0]])


@pytest.mark.parametrize("by_rows", [False, True])
@pytest.mark.parametrize("shape", [(), (3,)])
def test_lookup_is_indexing(shape, by_rows):
    table = embedding(6, *shape)
    expected = table[INDEX]
    (gradient,) = torch.autograd.grad(expected.square().sum(), table)
    if by_rows:
        table.update_by_rows(lr=0.1, weight_decay=0)
    rows = lookup(table, INDEX)
    rows.square().sum().backward()
    assert type(rows) is torch.Tensor
    assert table.grad.is_sparse == by_rows
    assert_close((rows, table.grad.to_dense()), (expected, gradient))


def test_minus_one_reads_zeros_and_teaches_no_row():
    table = embedding(3, 2)
    rows = lookup_or_zero(table, torch.tensor([-1, 2]))
    rows.sum().backward()
    assert_close(rows, torch.stack([torch.zeros(2), table[2]]))
    assert table.grad.tolist() == [[0, 0], [0, 0], [1, 1]]


def test_a_row_update_moves_only_the_rows_that_were_read():
    table = embedding(6, 3)
    before, adam = table.detach().clone(), table.update_by_rows(lr=0.1, weight_decay=0)
    lookup(table, INDEX).sum().backward()
    adam.step(table.grad)
    # Adam's first step is the learning rate, whatever the size of the gradient.
    before[[0, 1, 4]] -= 0.1
    assert_close(table.detach(), before)

    table.grad = None
    table.update_whole()
    lookup(table, INDEX).sum().backward()
    assert not table.grad.is_sparse


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_copy_is_a_table_of_its_own(clone):
    module = torch.nn.Module()
    module.table = module.tied = embedding((2, 3), 4)
    module.table.update_by_rows(lr=0.1, weight_decay=0)
    other = clone(module)
    assert isinstance(other.table, EmbeddingTable)
    assert other.tied is other.table
    assert (other.table.blocks, other.table.row_adam) == ((2, 3), None)
    assert other.table.requires_grad
    assert torch.equal(other.table, module.table)
    other.table.detach().zero_()
    assert module.table.all()


def test_a_table_survives_a_change_of_type_and_loading():
    module = torch.nn.Module()
    module.table = embedding((2, 3), 4)
    module.double().load_state_dict({"table": torch.ones(5, 4)})
    assert isinstance(module.table, EmbeddingTable)
    assert module.table.blocks == (2, 3)
    assert_close(lookup(module.table, INDEX), torch.ones(2, 2, 4, dtype=torch.double))


def test_table_conv_sends_rows_along_edges_and_keeps_row_updates():
    table = embedding(5, 3)
    table.update_by_rows(lr=0.1, weight_decay=0)
    out = TableConv("mean")(table, torch.tensor([[4, 1, 1], [2, 0, 2]]), 4)
    zero = torch.zeros(3)
    assert_close(out, torch.stack([table[1], zero, (table[1] + table[4]) / 2, zero]))
    out.sum().backward()
    assert table.grad.is_sparse
    assert table.grad.to_dense()[:, 0].tolist() == [0, 1.5, 0, 0, 0.5]
