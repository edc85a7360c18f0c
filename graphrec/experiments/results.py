"""The outcome of ``compare``: tidy frames, and the tables made from them."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd
import torch
from torch import Tensor

from graphrec.errors import GraphrecError, suggest
from graphrec.evaluation.metrics import gains
from graphrec.evaluation.significance import holm, paired_test
from graphrec.experiments import formats
from graphrec.experiments.store import Result

RANKINGS = ("full", "sampled")
SHOWN = ("ndcg@10", "hr@10", "ndcg@5", "hr@5")
KEYS = ["label", "part", "ranking", "metric"]
LEVEL = 0.05


@dataclass(frozen=True, repr=False)
class Comparison:
    """Several models' results on one split. The first label is the reference of the tests."""

    data: str
    protocol: dict[str, Any]
    """The ``protocol`` of a run's ``metrics.json``, and the number of test ``queries``."""
    models: dict[str, dict[str, Any]]
    """For each label, the ``model``, its own ``notes`` and the first seed's full ``config``."""
    frame: pd.DataFrame
    """``label, model, seed, part, ranking, metric, value``. The parts are ``test``, ``valid``,
    ``test-untied`` and ``valid-untied``."""
    summary: pd.DataFrame
    """``label, part, ranking, metric, mean, std, seeds, seconds``, and on the test part
    ``difference, p, p_holm``."""
    trainings: pd.DataFrame
    """``label, seed, seconds, epochs, best_epoch, device``."""
    notes: list[str]

    @classmethod
    def of(
        cls, data: str, results: dict[str, list[Result]], users: dict[str, Tensor], notes: list[str]
    ) -> "Comparison":
        """``users`` holds the user of each test query, for each ranking."""
        pairs = [(label, result) for label, group in results.items() for result in group]
        frame = pd.DataFrame([row for pair in pairs for row in _values(*pair)])
        trainings = pd.DataFrame([_training(*pair) for pair in pairs])
        summary = frame.groupby(KEYS, sort=False)["value"].agg(mean="mean", std="std", seeds="size")
        summary = summary.join(trainings.groupby("label")["seconds"].mean()).reset_index()
        tests = pd.DataFrame(_tests(results, users), columns=[*KEYS, "difference", "p", "p_holm"])
        summary = summary.merge(tests, how="left", on=KEYS)
        summary = summary.astype(dict.fromkeys(("difference", "p", "p_holm"), float))
        models = {
            label: {key: first.stamp[key] for key in ("model", "config")}
            | {"notes": first.metrics["notes"]}
            for label, (first, *_) in results.items()
        }
        protocol = pairs[0][1].metrics["protocol"] | {"queries": len(users["sampled"])}
        return cls(data, protocol, models, frame, summary, trainings, notes)

    def render(self, format: str = "table", metrics: Sequence[str] = SHOWN) -> str:
        """The results as ``table``, ``markdown``, ``latex``, ``csv`` or ``json``.

        The first three show ``metrics`` on the test events. CSV and JSON hold every metric.
        """
        metrics = check_metrics(metrics)
        if format == "csv":
            return formats.csv(self.summary)
        if format == "json":
            return json.dumps(self._content(), indent=2) + "\n"
        if format not in formats.TABLES:
            known = ", ".join([*formats.TABLES, "csv", "json"])
            raise GraphrecError(f"There is no format {format}. Use one of {known}.")
        return formats.TABLES[format](self._table(metrics))

    def __repr__(self) -> str:
        return self.render()

    def _content(self) -> dict[str, Any]:
        content = {"data": self.data, "protocol": self.protocol, "notes": self.notes}
        content |= {"reference": next(iter(self.models)), "models": self.models}
        frames = {"summary": self.summary, "results": self.frame, "trainings": self.trainings}
        return content | {name: formats.records(frame) for name, frame in frames.items()}

    def _table(self, metrics: list[str]) -> formats.Table:
        found = {tuple(row[key] for key in KEYS): row for row in formats.records(self.summary)}
        rows: list[list[str]] = []
        places: dict[tuple[int, int], int] = {}
        for ranking in RANKINGS:
            for column, metric in enumerate(metrics, start=2):
                means = [found[label, "test", ranking, metric]["mean"] for label in self.models]
                places |= {(len(rows) + row, column): place for row, place in _places(means)}
            for label in self.models:
                cells = [found[label, "test", ranking, metric] for metric in metrics]
                first = cells[0]
                tail = [_p_value(first["p_holm"]), str(first["seeds"]), f"{first['seconds']:.1f}"]
                rows.append([ranking, label, *map(_cell, cells), *tail])
        names = [metric.upper() for metric in metrics]
        header = ["ranking", "model", *names, f"p ({names[0]})", "seeds", "seconds"]
        title = (
            "{data}, test: {queries:,} events, split {split}, ties {ties}; "
            "sampled ranking has {negatives} negatives"
        ).format(data=self.data, **self.protocol)
        return formats.Table(title, header, rows, self._footnotes(), places)

    def _footnotes(self) -> list[str]:
        notes = ["Mean ± standard deviation over seeds. Seconds are for one seed."]
        if len(self.models) > 1:
            notes.append(
                f"A star marks a difference from {next(iter(self.models))} with p below {LEVEL} "
                "(paired t-test over users, Holm's correction)."
            )
        if (count := self.protocol["full_queries"]) < self.protocol["queries"]:
            notes.append(f"Full ranking used a sample of {count:,} queries (see --full-budget).")
        if len(devices := self.trainings["device"].unique()) > 1:
            notes.append(f"The times come from different devices: {', '.join(devices)}.")
        return notes + self.notes


def check_metrics(metrics: Sequence[str]) -> list[str]:
    """The names in lower case, if a table can show them."""
    known = list(gains(torch.ones(1)))
    names = [name.lower() for name in ([metrics] if isinstance(metrics, str) else metrics)]
    for name in names or ["at all"]:
        if name not in known:
            raise GraphrecError(
                f"There is no metric {name}.{suggest(name, known)} Use {', '.join(known)}."
            )
    return list(dict.fromkeys(names))


def _values(label: str, result: Result) -> Iterator[dict[str, Any]]:
    who = {"label": label, "model": result.stamp["model"], "seed": result.stamp["config"]["seed"]}
    parts = {part: result.metrics[part] for part in ("test", "valid")}
    parts |= {f"{part}-untied": rankings["untied"] for part, rankings in parts.items()}
    for part, rankings in parts.items():
        for ranking in RANKINGS:
            for metric, value in rankings.get(ranking, {}).items():
                yield who | {"part": part, "ranking": ranking, "metric": metric, "value": value}


def _training(label: str, result: Result) -> dict[str, Any]:
    return {
        "label": label,
        "seed": result.stamp["config"]["seed"],
        "seconds": result.metrics["seconds"]["total"],
        "epochs": len(result.metrics["epochs"]),
        "best_epoch": result.metrics["best_epoch"],
        "device": result.metrics["device"],
    }


def _tests(results: dict[str, list[Result]], users: dict[str, Tensor]) -> Iterator[tuple]:
    """Each model against the first. A family is the models of one ranking and metric."""
    first, *others = results
    for ranking, user in users.items():
        means = {label: _mean_gains(group, ranking) for label, group in results.items()}
        for metric, reference in means[first].items():
            raw = [paired_test(means[label][metric], reference, user) for label in others]
            adjusted = holm(torch.tensor(raw, dtype=torch.double)).tolist()
            for label, p, p_holm in zip(others, raw, adjusted, strict=True):
                difference = (means[label][metric] - reference).mean().item()
                yield label, "test", ranking, metric, difference, p, p_holm


def _mean_gains(group: list[Result], ranking: str) -> dict[str, Tensor]:
    ranks = torch.stack([result.ranks[ranking] for result in group])  # [seeds, Q]
    return {metric: gain.mean(0) for metric, gain in gains(ranks).items()}


def _places(means: list[float]) -> list[tuple[int, int]]:
    """The positions of the best and the second, as they are shown. The last earns no place."""
    shown = [round(mean, 4) for mean in means]
    leading = sorted(set(shown), reverse=True)[:-1][:2]
    return [(row, leading.index(mean) + 1) for row, mean in enumerate(shown) if mean in leading]


def _cell(row: dict[str, Any]) -> str:
    spread = "" if row["std"] is None else f" ± {row['std']:.4f}"
    star = "*" if row["p_holm"] is not None and row["p_holm"] < LEVEL else ""
    return f"{row['mean']:.4f}{spread}{star}"


def _p_value(p: float | None) -> str:
    return "" if p is None else "<0.001" if p < 0.001 else f"{p:.3f}"
