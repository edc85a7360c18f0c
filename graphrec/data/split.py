"""Holding events out: the order of ties, the two splits, and sampled candidates."""

import copy
import hashlib
from dataclasses import dataclass

import torch
from torch import Tensor
from torch_geometric.data import HeteroData

from graphrec.data.adjacency import Adjacency, uniform_below
from graphrec.data.events import Events, event_order
from graphrec.data.schema import FROM_EVENTS, INTERACTS, TEST, TRAIN, VALID
from graphrec.errors import GraphrecError
from graphrec.options import Protocol

PROTOCOL_SEED = 2021  # Fixed, so that every model and model seed meets the same queries.
TIME_CUTS = (0.8, 0.9)
MAX_REPEAT_SHARE = 0.01


@dataclass(frozen=True)
class HeldOut:
    """Validation or test queries."""

    index: Tensor
    """``[Q]`` positions of the target events."""
    table: Tensor
    """The graph's ``negatives``. They can be most of its memory, so no part copies its own."""
    rows: Tensor
    """``[Q]`` rows of ``table``."""

    @property
    def negatives(self) -> Tensor:
        """``[Q, K]`` int32 items for sampled ranking; -1 where a user has fewer untouched items."""
        return self.table[self.rows]


@dataclass(frozen=True)
class Split:
    """A graph with its events divided. Models are given ``train_graph`` and nothing else."""

    protocol: Protocol
    """With ``ties`` and ``exclude_seen`` settled."""
    graph: HeteroData
    """All events in their final order, with the part of each in ``split``."""
    train_graph: HeteroData
    events: Events
    valid: HeldOut
    test: HeldOut

    @classmethod
    def of(cls, graph: HeteroData, protocol: Protocol | None = None) -> "Split":
        """Divides a graph's events, in any order, as ``protocol`` says."""
        protocol = protocol or Protocol()
        ties = protocol.ties or getattr(graph, "ties", "together")
        own = "split" in graph[INTERACTS] and protocol.split == "last" and ties != "together"
        ordered, negatives = _order_events(graph, ties, own)
        events = Events.of(ordered)
        if not own:
            ordered[INTERACTS].split = (_by_last if protocol.split == "last" else _by_time)(events)
        if negatives is not None and "eval_negatives" in protocol.model_fields_set:
            negatives = negatives if negatives.size(1) == protocol.eval_negatives else None
        if negatives is None:
            held_out = ordered[INTERACTS].split != TRAIN
            negatives = _untouched(events, events.user[held_out], protocol.eval_negatives)
        ordered.negatives = negatives

        exclude_seen = protocol.exclude_seen
        if exclude_seen is None:
            exclude_seen = Events.of(up_to(ordered, TRAIN)).repeat_share() < MAX_REPEAT_SHARE
        settled = {"ties": ties, "exclude_seen": exclude_seen, "eval_negatives": negatives.size(1)}
        return cls.restore(ordered, protocol.model_copy(update=settled))

    @classmethod
    def whole(cls, graph: HeteroData, protocol: Protocol) -> "Split":
        """A split that holds nothing out, under a settled ``protocol``. Ties keep their order."""
        ordered, _ = _order_events(graph, "together" if protocol.ties == "together" else "input")
        ordered.ties = protocol.ties
        ordered[INTERACTS].split = torch.zeros(ordered[INTERACTS].num_edges, dtype=torch.int8)
        ordered.negatives = torch.empty(0, protocol.eval_negatives, dtype=torch.int32)
        return cls.restore(ordered, protocol)

    @classmethod
    def restore(cls, graph: HeteroData, protocol: Protocol) -> "Split":
        """Rebuilds a split from its own ``graph`` and ``protocol``."""
        part = graph[INTERACTS].split
        held_out = (part != TRAIN).nonzero().squeeze(1)
        valid, test = (
            HeldOut(held_out[rows], graph.negatives, rows.nonzero().squeeze(1))
            for rows in (part[held_out] == VALID, part[held_out] == TEST)
        )
        return cls(protocol, graph, up_to(graph, TRAIN), Events.of(graph), valid, test)

    def fingerprint(self) -> str:
        """A digest of the events, their parts and the candidates. Equal digests compare fairly."""
        digest = hashlib.sha256(f"{self.events.num_items} {self.protocol.exclude_seen}".encode())
        events = self.events
        for tensor in (events.user, events.item, events.time, events.start, self.graph.negatives):
            digest.update(tensor.contiguous().numpy().data)
        digest.update(self.graph[INTERACTS].split.numpy().data)
        return digest.hexdigest()[:16]


def check_held_out(split: Split) -> None:
    if len(split.valid.index) and len(split.test.index):
        return
    if split.protocol.split == "time":
        raise GraphrecError(
            "The events have too few distinct times to hold out the last fifth. Use --split last."
        )
    apart = " at different times" if split.protocol.ties == "together" else ""
    advice = " Try --split time" + (", or --ties input." if apart else ".")
    raise GraphrecError(f"No user has three events{apart}, so none can be held out.{advice}")


def up_to(graph: HeteroData, part: int) -> HeteroData:
    """The graph without any trace of the events in later parts."""
    events = graph[INTERACTS]
    keep = events.split <= part
    return with_events(graph, events.edge_index[:, keep], events.time[keep])


def with_events(graph: HeteroData, edge_index: Tensor, time: Tensor) -> HeteroData:
    """A shallow copy with other events, and nothing that was derived from the old ones."""
    out = copy.copy(graph)
    for edge_type in (INTERACTS, *FROM_EVENTS):
        del out[edge_type]
    del out.negatives
    out[INTERACTS].edge_index, out[INTERACTS].time = edge_index, time
    return out


def _order_events(
    graph: HeteroData, ties: str, own: bool = False
) -> tuple[HeteroData, Tensor | None]:
    """Sorts the events. With ``own``, carries the graph's own split and negatives along."""
    events = graph[INTERACTS]
    (user, item), time = events.edge_index, events.time
    tiebreak = None
    if ties == "shuffle":
        tiebreak = torch.randperm(len(user), generator=_generator())
    elif ties == "together":  # A hash, so that the order of a file's rows changes nothing.
        tiebreak = (item + 1) * ((user * 7919 + time) % 1_000_003 + 104_729) * 7_919 % 1_000_033
        tiebreak = tiebreak * graph["item"].num_nodes + item
    order = event_order(user, time, tiebreak)
    ordered = with_events(graph, events.edge_index[:, order], time[order])
    ordered.ties = ties
    if not own:
        return ordered, None

    # Parts and negatives belong to positions, so they stay where they are under a shuffle.
    order = event_order(user, time, events.split)
    part = ordered[INTERACTS].split = events.split[order]
    if ((user[order].diff() == 0) & (part.diff() < 0)).any():
        raise GraphrecError(
            "The data's own split holds out an event that is earlier than one it trains on, for "
            "the same user. Split it by time with --split time."
        )
    if "negatives" not in graph:
        return ordered, None
    row = (events.split != TRAIN).cumsum(0) - 1
    return ordered, graph.negatives[row[order][part != TRAIN]]


def _by_last(events: Events) -> Tensor:
    """Each user's last basket tests and the one before validates, if a third is left to train."""
    basket = (events.start == torch.arange(len(events))).cumsum(0)
    last = basket[events.ptr[events.user + 1] - 1]
    enough = last - basket[events.ptr[events.user]] >= 2
    return ((TEST - (last - basket)).clamp(min=TRAIN) * enough).to(torch.int8)


def _by_time(events: Events) -> Tensor:
    """Events up to and including the first cut train; those after the second test."""
    times = events.time.sort().values
    cuts = times[[int(share * (len(times) - 1)) for share in TIME_CUTS]]
    return torch.bucketize(events.time, cuts).to(torch.int8)


def _untouched(events: Events, users: Tensor, count: int) -> Tensor:
    """For each user, ``count`` distinct items that they never touched, by Floyd's algorithm."""
    touched = Adjacency(events.user, events.item, (len(events.ptr) - 1, events.num_items))
    count, generator = min(count, events.num_items), _generator()
    out = torch.empty(len(users), count, dtype=torch.int32)
    for chunk, target in zip(users.split(4096), out.split(4096), strict=True):
        available = touched.num_absent(chunk)
        rank = torch.empty(count, len(chunk), dtype=torch.int32)
        for step in range(count):
            top = (available - count + step).clamp(min=-1)
            draw = uniform_below(top + 1, generator).int()
            rank[step] = torch.where((rank[:step] == draw).any(0) | (top < 0), top, draw)
        rank = rank.t().contiguous()
        target.copy_(touched.absent(chunk[:, None], rank.long()).masked_fill_(rank < 0, -1))
    return out


def _generator() -> torch.Generator:
    return torch.Generator().manual_seed(PROTOCOL_SEED)
