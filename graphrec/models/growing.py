"""Carrying a model's weights over to a graph with more events or nodes."""

from torch import Tensor
from torch_geometric.data import HeteroData

from graphrec.errors import GraphrecError
from graphrec.models.base import Model
from graphrec.nn import EmbeddingTable


def grown(model: Model, graph: HeteroData, to_train: bool = False) -> Model:
    """A model of ``graph``, on the CPU, with the weights of ``model``. New nodes get zeros.

    Args:
        graph: The old nodes keep their numbers in it.
        to_train: Count and mine ``graph`` afresh, as training needs. A model with no weights
            always does, since counting is all that it has.
    """
    new = type(model)(model.config, graph)
    recount = to_train or not list(model.parameters())
    if recount:
        new.initialize(graph)
    weights, tensors = dict(model.named_parameters()), new.state_dict(keep_vars=True)
    for name, old in model.state_dict(keep_vars=True).items():
        tensor = tensors[name]
        if recount and name not in weights and name not in model.calibrated:
            continue
        if isinstance(tensor, EmbeddingTable) and tensor.blocks:
            tensor.copy_rows(old)
            continue
        _check_rows(name, old, tensor, model)
        if name in weights:
            tensor.data.zero_()
        tensor.data[tuple(map(slice, old.shape))] = old.data
    return new


def _check_rows(name: str, old: Tensor, new: Tensor, model: Model) -> None:
    """Refuses a table of users and items together, whose second kind would slip out of place."""
    both = model.num_users + model.num_items
    if old.dim() and len(old) != len(new) and len(old) in (both, both + 1):
        raise GraphrecError(
            f"The model's table {name} holds users and items together, and does not say where "
            "each begins. Make it with embedding((num_users, num_items), dim)."
        )
