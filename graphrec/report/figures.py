"""The report's figures, each as the address of an embedded SVG, or none if it has no data."""

import base64
import io
import math
import warnings
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any

import matplotlib
import networkx as nx
import numpy as np
import torch
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from torch import Tensor
from torch_geometric.data import HeteroData

from graphrec.data import Relations
from graphrec.data.gaps import gap_histogram, neighbour_gaps, own_gaps
from graphrec.data.kinds import kinds_of
from graphrec.data.labels import Labels
from graphrec.data.schema import category_of
from graphrec.errors import printable
from graphrec.evaluation.time_effects import SLOTS, own_lift, related_lift, supported_gaps
from graphrec.models import KDA, HierTrans
from graphrec.nn.fourier_decay import log_gap
from graphrec.transforms import category_graph

if TYPE_CHECKING:
    from graphrec.serving import Recommender

BLUE, ORANGE, GREY = "#1f62b0", "#d9730d", "#c3c9d1"
WIDTH = 9.6
MINUTES = {
    "1 min": 1,
    "1 hour": 60,
    "1 day": 1440,
    "1 month": 43_830,
    "1 year": 525_960,
}
MAX_PANELS, MAX_EDGES = 9, 30


def style() -> AbstractContextManager[None]:
    return matplotlib.rc_context(
        {
            "svg.fonttype": "none",  # The browser's fonts cover more scripts than matplotlib's.
            "text.parse_math": False,
            "font.size": 9,
            "axes.spines.top": False,
            "axes.spines.right": False,
            "legend.frameon": False,
            "figure.constrained_layout.use": True,
        }
    )


def learning_curve(metrics: dict[str, Any]) -> str | None:
    epochs = [epoch for epoch in metrics["epochs"] if not epoch.get("pretraining")]
    if not epochs:
        return None
    figure = Figure((WIDTH, 2.4))
    titles = {"loss": "Training loss", "valid_ndcg@5": "Validation NDCG@5, sampled"}
    for axes, (key, title) in zip(figure.subplots(1, 2), titles.items(), strict=True):
        axes.plot(range(1, len(epochs) + 1), [epoch[key] for epoch in epochs], ".-", color=BLUE)
        axes.axvline(metrics["best_epoch"], color=GREY, linestyle="--", label="the epoch kept")
        axes.set(title=title, xlabel="epoch")
        axes.xaxis.get_major_locator().set_params(integer=True)
    axes.legend()
    return _embed(figure)


def by_group(results: dict[str, Any]) -> str:
    figure = Figure((WIDTH, 2.7))
    titles = {
        "by_history": "events in the history",
        "by_popularity": "training events of the target",
    }
    panels = figure.subplots(1, 2, sharey=True)
    for axes, (key, title) in zip(panels, titles.items(), strict=True):
        for shift, colour, (name, result) in zip(
            (-0.2, 0.2), (BLUE, GREY), results.items(), strict=False
        ):
            places, groups = np.arange(len(result[key])), result[key]
            axes.bar(places + shift, [g["ndcg@10"] for g in groups], 0.4, color=colour, label=name)
        spans = (f"{g['from']}" + f" to {g['to']}" * (g["to"] > g["from"]) for g in groups)
        axes.set_xticks(
            places, [f"{s}\nn = {g['queries']:,}" for s, g in zip(spans, groups, strict=True)]
        )
        axes.set_xlabel(title)
    panels[0].set_ylabel("full NDCG@10")
    figure.legend(*axes.get_legend_handles_labels(), loc="outside upper center", ncols=2)
    return _embed(figure)


@torch.no_grad()
def time_effects(recommender: "Recommender") -> str | None:
    """Each relation's learned effect over its observed gaps (KDA's Figures 2 and 7)."""
    events, relations = recommender.run.split.events, Relations.of(recommender.run.split.graph)
    observed = neighbour_gaps(events, relations) if events.timed else []
    supported = dict(enumerate(map(supported_gaps, observed)))
    shown = [number for number, gaps in supported.items() if gaps][:MAX_PANELS]
    if not shown:
        return None
    counts = torch.stack([gap_histogram(gaps, SLOTS) for gaps in observed])
    used = counts[shown].any(0).nonzero()
    columns = min(len(shown), 3)
    rows = math.ceil(len(shown) / columns)
    figure, names = Figure((WIDTH, 2.3 * rows)), ["any earlier event", *relations.names]
    ticks = {name: math.log2(minutes) for name, minutes in MINUTES.items()}
    for place, number in enumerate(shown):
        # One scale for all, or the noise of a level curve would fill its panel.
        axes = figure.add_subplot(rows, columns, place + 1, sharey=next(iter(figure.axes), None))
        behind = axes.twinx()
        behind.bar(range(SLOTS), counts[number].numpy(), 0.92, align="edge", color=GREY)
        behind.set_axis_off()
        axes.set(zorder=1, facecolor="none", title=_short(names[number]))
        label, curve = effect_curve(recommender, relations, number, supported[number])
        axes.plot(np.arange(SLOTS) + 0.46, curve, ".-", color=BLUE, linewidth=2)
        axes.set_xticks(
            list(ticks.values()), [name.replace(" ", "\n") for name in ticks], fontsize=8
        )
        axes.set_xlim(int(used.min()), int(used.max()) + 1)
        axes.axhline(0, color="#555e69", linewidth=0.6)
        axes.set_ylabel(label if place % columns == 0 else "")
    return _embed(figure)


def effect_curve(
    recommender: "Recommender", relations: Relations, number: int, supported: dict[int, Tensor]
) -> tuple[str, np.ndarray]:
    """What the curve shows, and its mean in each slot: NaN where too few gaps fall."""
    model, gaps = recommender.model, torch.stack(list(supported.values()))
    if isinstance(model, KDA) and model.config.decay != "none":
        decay = model.conv.decay(log_gap(gaps.to(recommender.device))).mean(1).cpu()
        label, means = "learned decay", decay.expand(-1, len(model.relation_names))[:, number]
    else:
        events, now = recommender.events, recommender.now
        label, means = "lift in score", related_lift(model, events, relations, number, gaps, now)
    curve = np.full(SLOTS, np.nan)
    curve[list(supported)] = means.numpy()
    return label, curve


@torch.no_grad()
def kind_effects(recommender: "Recommender") -> str | None:
    """What an event of each kind does for its own item, over the gaps at which that was seen."""
    events, names = recommender.run.split.events, kinds_of(recommender.run.split.graph)
    if len(names) < 2 or not events.timed or not getattr(recommender.model.config, "kinds", False):
        return None
    before, seconds = own_gaps(events)
    figure, kind = Figure((WIDTH, 2.7)), events.columns["event"][before]
    axes = figure.subplots()
    for code in kind[kind >= 0].long().bincount().argsort(descending=True)[:MAX_PANELS].tolist():
        if supported := supported_gaps(seconds[kind == code]):
            gaps, curve = torch.stack(list(supported.values())), np.full(SLOTS, np.nan)
            model, now = recommender.model, recommender.now
            lift = own_lift(model, recommender.events, before[kind == code], gaps, now)
            curve[list(supported)] = lift.numpy()
            axes.plot(np.arange(SLOTS) + 0.46, curve, ".-", linewidth=2)
            axes.lines[-1].set_label(" " + _short(names[code]))  # A leading _ would hide it.
    if not axes.lines:
        return None
    limits = axes.get_xlim()
    axes.set_xticks([math.log2(minutes) for minutes in MINUTES.values()], list(MINUTES))
    axes.set(xlim=limits, ylabel="lift in score")
    figure.legend(loc="outside right upper")
    return _embed(figure)


def categories(graph: HeteroData, labels: Labels) -> str | None:
    """The heaviest edges between different categories in HierTrans's category graph."""
    if (kind := category_of(graph)) is None:
        return None
    whole = category_graph(HierTrans.extend_graph(HierTrans.Config(), graph), category=kind)
    edges = [edge for edge in whole.edges(keys=True, data="weight") if edge[0] != edge[1]]
    edges = sorted(edges, key=lambda edge: -edge[3])[:MAX_EDGES]
    if not edges:
        return None
    drawn = nx.Graph(edge[:2] for edge in edges)
    # On a circle, with each connected group together, no label hides another.
    places = nx.circular_layout(list(nx.dfs_preorder_nodes(drawn)))
    figure, colours = Figure((WIDTH, 4.8)), {"complement": BLUE, "substitute": ORANGE}
    axes = figure.subplots()
    for head, tail, relation, weight in edges:
        (x, y), (to_x, to_y) = places[head], places[tail]
        turn = -np.sign(x * to_y - y * to_x)  # Arcs bend inwards, away from the labels.
        nx.draw_networkx_edges(
            nx.DiGraph([(head, tail)]),
            places,
            ax=axes,
            width=0.6 + 2.4 * weight / edges[0][3],
            edge_color=colours[relation],
            connectionstyle=f"arc3,rad={turn * (0.35 if relation == 'complement' else 0.5)}",
            alpha=0.7,
        )
    nx.draw_networkx_nodes(drawn, places, ax=axes, node_size=50, node_color="#333")
    for node, (x, y) in places.items():
        side = "left" if x > 0.1 else "right" if x < -0.1 else "center"
        axes.text(1.05 * x, 1.1 * y, _short(labels.ids[kind][node]), ha=side, va="center")
    axes.legend([Line2D([], [], color=c) for c in colours.values()], colours, loc="upper left")
    axes.set(xlim=(-1.7, 1.7), ylim=(-1.2, 1.2))
    axes.set_axis_off()
    return _embed(figure)


def _short(text: str) -> str:
    return printable(text[:29] + "…" if len(text) > 30 else text)


def _embed(figure: Figure) -> str:
    content = io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")
        figure.savefig(content, format="svg")
    return "data:image/svg+xml;base64," + base64.b64encode(content.getvalue()).decode()
