"""Tables with a row for each user, item or value, and how a batch reads them."""

import torch
from torch import Tensor


def embedding(*size: int, std: float = 0.01) -> torch.nn.Parameter:
    """A normally initialised table, to be read with :func:`lookup`."""
    return torch.nn.Parameter(torch.empty(size).normal_(std=std))


def set_sparse(table: Tensor, sparse: bool) -> None:
    """Whether reading ``table`` gives a gradient that holds only the rows that were read."""
    vars(table)["sparse_rows"] = sparse


def is_sparse(table: Tensor) -> bool:
    return getattr(table, "sparse_rows", False)


def lookup(table: Tensor, index: Tensor) -> Tensor:
    """``table[index]``, with a gradient that is the same in every run on CPU."""
    if not is_sparse(table):
        rows = table.index_select(0, index.flatten())
    elif table.dim() == 1:
        rows = table.gather(0, index.flatten(), sparse_grad=True)
    else:
        rows = torch.nn.functional.embedding(index.flatten(), table, sparse=True)
    return rows.view(*index.shape, *table.shape[1:])


def lookup_or_zero(table: Tensor, index: Tensor) -> Tensor:
    """Rows of a two-dimensional table, with zeros for the index -1, such as an unknown user's."""
    return lookup(table, index.clamp(min=0)) * (index >= 0)[..., None]
