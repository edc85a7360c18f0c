"""Carrying a model's weights over to a graph with more or fewer events and nodes."""

from collections.abc import Mapping
from itertools import chain, permutations, product
from typing import NamedTuple

import torch
from torch import Tensor
from torch_geometric.data import HeteroData

from graphrec.data import INTERACTS, Queries
from graphrec.data.events import columns_of
from graphrec.errors import GraphrecError
from graphrec.models.base import Model

MAX_SPARE = 2  # Rows of a table that stand for no node, such as one for padding.
PROBES = 16


class Block(NamedTuple):
    """A table's rows for one kind of node, before and after."""

    before: int
    after: int
    kept: Tensor
    """The old rows that stay. They become the first rows."""


type Layout = tuple[Block, ...]
type Sizes = tuple[int, int]


def grown(
    model: Model,
    graph: HeteroData,
    to_train: bool = False,
    kept: Mapping[str, Tensor] | None = None,
) -> Model:
    """A model of ``graph``, on the CPU, with the weights of ``model``. New nodes get zeros.

    A table may hold users and items together, or a row for padding. Unless its ``blocks`` say
    where each begins, it is taken to have the layout that best keeps the model's scores.

    Args:
        graph: The old nodes that it has come first in it, in their order.
        to_train: Count and mine ``graph`` afresh, as training and removing need. A model with no
            weights always does, since counting is all that it has.
        kept: Which of the old users, or which of the old items, ``graph`` has. By default, all.
    """
    new = type(model)(model.config, graph)
    weights = dict(model.named_parameters(remove_duplicate=False))
    recount = to_train or not weights
    if recount:
        new.initialize(graph)
    tensors = new.state_dict(keep_vars=True)
    carried = {
        name: (old.detach().cpu(), _axes(old, tensors[name]))
        for name, old in model.state_dict(keep_vars=True).items()
        if not recount or name in weights or name in model.calibrated
    }
    users = _block(model.num_users, new.num_users, (kept or {}).get("user"))
    items = _block(model.num_items, new.num_items, (kept or {}).get("item"))
    layouts = {
        sizes: _layouts(name, sizes, users, items)
        for name, (_, axes) in carried.items()
        for sizes in chain(*axes)
    }

    def carry(choice: tuple[Layout, ...]) -> None:
        chosen = dict(zip(layouts, choice, strict=True))
        for name, (old, axes) in carried.items():
            target = tensors[name].detach()
            blocks = [[block for sizes in axis for block in chosen[sizes]] for axis in axes]
            _copy(old, target.zero_() if name in weights else target, blocks)

    def drift(choice: tuple[Layout, ...]) -> float:
        carry(choice)
        after = _probe(new.eval(), graph, *(torch.arange(len(b.kept)) for b in (users, items)))
        return float((after - _probe(model, graph, users.kept, items.kept)).abs().sum())

    choices = list(product(*layouts.values()))
    carry(choices[0] if len(choices) == 1 else min(choices, key=drift))
    return new.train()


def _block(before: int, after: int, kept: Tensor | None = None) -> Block:
    return Block(before, after, torch.arange(before) if kept is None else kept.nonzero().squeeze(1))


def _axes(old: Tensor, new: Tensor) -> list[list[Sizes]]:
    """For each axis, the sizes of its stretches: a table's ``blocks``, or else the whole axis."""
    axes = [[sizes] for sizes in zip(old.shape, new.shape, strict=True)]
    if blocks := getattr(old, "blocks", None):
        axes[0] = list(zip(blocks, new.blocks, strict=True))  # type: ignore[attr-defined]
    return axes


def _layouts(name: str, sizes: Sizes, users: Block, items: Block) -> list[Layout]:
    """The ways in which users, items and spare rows can make up a stretch of these sizes."""
    before, after = sizes
    for spare in range(MAX_SPARE + 1) if before != after else ():
        found = [
            layout
            for kinds in ([users], [items], [users, items])
            if sizes == (spare + sum(b.before for b in kinds), spare + sum(b.after for b in kinds))
            for layout in permutations(kinds + [_block(spare, spare)] * bool(spare))
        ]
        if found:
            return found
    if before > after:
        raise GraphrecError(
            f"It is unclear which rows of the model's table {name} stand for the removed users or "
            "items. Give each kind of row a block, as in embedding((num_users, num_items), dim)."
        )
    return [(_block(before, after),)]


def _copy(old: Tensor, new: Tensor, axes: list[list[Block]]) -> None:
    """Puts each block's kept rows at the start of that block in ``new``."""
    if old.shape == new.shape:
        new.copy_(old)
        return
    targets = []
    for axis, blocks in enumerate(axes):
        sources = torch.arange(old.size(axis)).split([block.before for block in blocks])
        places = torch.arange(new.size(axis)).split([block.after for block in blocks])
        rows = [
            (s[b.kept], p[: len(b.kept)]) for s, p, b in zip(sources, places, blocks, strict=True)
        ]
        source, target = map(torch.cat, zip(*rows, strict=True))
        old = old.index_select(axis, source)
        targets.append(target)
    new[torch.meshgrid(targets, indexing="ij")] = old


@torch.no_grad()
def _probe(model: Model, graph: HeteroData, users: Tensor, items: Tensor) -> Tensor:
    """Scores ``[PROBES, PROBES]`` of a few of ``items``, for a few of ``users`` who had one.

    The first and the last are among them, since a wrong layout may move only those.
    """
    device = next(iter(model.state_dict().values())).device
    user, item = (
        nodes[torch.arange(PROBES) * (len(nodes) - 1) // (PROBES - 1)].to(device)
        for nodes in (users, items)
    )
    time, history = torch.full_like(user, int(graph[INTERACTS].time.max())), item[:, None]
    columns = {name: column.to(device) for name, column in columns_of(graph).items()}
    gap, mask = torch.zeros_like(history), torch.ones_like(history, dtype=torch.bool)
    return model(Queries(user, time, history, gap, mask, columns=columns), item).cpu()
