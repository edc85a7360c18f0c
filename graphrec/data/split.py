"""A graph with its events divided: the order of ties, the parts, and sampled candidates."""

import hashlib
from dataclasses import dataclass, field, replace

import torch
from torch import Tensor
from torch_geometric.data import HeteroData

from graphrec.data.adjacency import Adjacency, uniform_below
from graphrec.data.events import Events, event_order
from graphrec.data.holdout import by_last, by_time, fills, shown
from graphrec.data.schema import INTERACTS, TEST, TRAIN, VALID, holdout_of, ties_of
from graphrec.data.statistics import latest_time
from graphrec.data.subgraphs import select_events, up_to, with_events
from graphrec.errors import GraphrecError
from graphrec.options import Protocol

__all__ = ["HeldOut", "Split", "check_held_out", "up_to", "with_events"]

PROTOCOL_SEED = 2021  # Fixed, so that every model and model seed meets the same queries.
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
    """With ``split``, ``ties`` and ``exclude_seen`` settled."""
    graph: HeteroData
    """All events in their final order, with the part of each in ``split``."""
    train_graph: HeteroData
    events: Events
    valid: HeldOut
    test: HeldOut
    notes: list[str] = field(default_factory=list)
    """Sentences for the user, on what was found or chosen while splitting."""

    @classmethod
    def of(cls, graph: HeteroData, protocol: Protocol | None = None) -> "Split":
        """Divides a graph's events, in any order, as ``protocol`` says."""
        protocol = protocol or Protocol()
        ordered, negatives, holdout, notes = _divide(graph, protocol)
        events = Events.of(ordered)
        notes += _record_now(ordered, events)
        if negatives is not None and "eval_negatives" in protocol.model_fields_set:
            negatives = negatives if negatives.size(1) == protocol.eval_negatives else None
        if negatives is None:
            held_out = ordered[INTERACTS].split != TRAIN
            negatives = _untouched(events, events.user[held_out], protocol.eval_negatives)
        ordered.negatives = negatives

        settled = {"split": holdout, "ties": ordered.ties, "eval_negatives": negatives.size(1)}
        split = cls.restore(ordered, protocol)
        if protocol.exclude_seen is None:
            settled["exclude_seen"] = Events.of(split.train_graph).repeat_share() < MAX_REPEAT_SHARE
        return replace(split, protocol=protocol.model_copy(update=settled), notes=notes)

    @classmethod
    def whole(cls, graph: HeteroData, protocol: Protocol) -> "Split":
        """A split that holds nothing out, under a settled ``protocol``. Ties keep their order."""
        ordered, _ = _order_events(graph, "together" if protocol.ties == "together" else "input")
        ordered.ties = protocol.ties
        ordered[INTERACTS].split = torch.zeros(ordered[INTERACTS].num_edges, dtype=torch.int8)
        ordered.negatives = torch.empty(0, protocol.eval_negatives, dtype=torch.int32)
        notes = _record_now(ordered, Events.of(ordered))
        return replace(cls.restore(ordered, protocol), notes=notes)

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
    """Refuses a split with an empty part, and names only options that would fill it."""
    if fills(split.graph[INTERACTS].split):
        return
    protocol, events = split.protocol, split.events
    singly = Events.of(split.graph, baskets=False)
    if protocol.split == "time":
        found = "The events have too few distinct times to hold out the latest"
    else:
        apart = " at different times" if protocol.ties == "together" else ""
        found = f"No user has three events{apart}, so none can be held out"
    dated = " without --test-from" if protocol.test_from else ""
    if fills(by_last(events)):
        advice = f"Use --split last{dated}."
    elif events.timed and fills(by_time(events)):
        advice = f"Use --split time{dated}."
    elif fills(by_last(singly)):
        advice = f"Use --split last{dated} with --ties shuffle, or --ties input if the rows are "
        advice += "in order."
    else:
        advice = "A longer log is needed, in which some users have three events or more."
    raise GraphrecError(f"{found}. {advice}")


def _divide(
    graph: HeteroData, protocol: Protocol
) -> tuple[HeteroData, Tensor | None, str, list[str]]:
    """The sorted graph with its parts, its own negatives, the split that was taken, and notes."""
    ties, asked = protocol.ties or ties_of(graph), protocol.split
    if protocol.test_from is not None:
        if asked == "last" and "split" in protocol.model_fields_set:
            raise GraphrecError("--test-from cuts by time, and --split last does not. Choose one.")
        asked = "time"
    if "split" in graph[INTERACTS] and asked != "time" and ties != "together":
        return *_order_events(graph, ties, own=True), "last", []

    ordered, holdout, notes = _order_events(graph, ties)[0], asked or holdout_of(graph), []
    events = Events.of(ordered)
    parts = by_last(events) if holdout == "last" else by_time(events, protocol.test_from)
    # A default split by time must leave, in each part, an event that has a history.
    if asked is None and holdout == "time" and not fills(parts[events.depth > 0]):
        reason = "The log is too short, or has too few dates, to hold out its latest events."
        if fills(last := by_last(events)):
            parts, holdout = last, "last"
            notes = [f"{reason} Each user's last events are held out instead."]
        elif not fills(parts):
            parts, holdout = last, "last"
            if protocol.ties is None and fills(by_last(Events.of(ordered, baskets=False))):
                ordered = _order_events(graph, "shuffle")[0]
                parts = by_last(Events.of(ordered))
                notes = [
                    f"{reason} Events at one time take a random order instead, and each user's "
                    "last are held out. If the rows are in order, pass --ties input."
                ]
    ordered[INTERACTS].split = parts
    return ordered, None, holdout, notes


def _record_now(graph: HeteroData, events: Events) -> list[str]:
    """Sets ``graph.now``, and warns of the events beyond it."""
    graph.now = latest_time(events)
    if not (count := int((events.time > graph.now).sum())):
        return []
    return [
        f"The log is taken to end on {shown(graph.now)}. {count:,} "
        f"{'event is' if count == 1 else 'events are'} dated far later, up to "
        f"{shown(events.time.max())}. Check {'its date' if count == 1 else 'their dates'}."
    ]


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
    ordered = select_events(graph, order)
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
