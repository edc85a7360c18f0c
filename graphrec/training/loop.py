"""The one training loop."""

import copy
import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor

from graphrec.data import Events, Split
from graphrec.errors import GraphrecError
from graphrec.evaluation import Evaluator
from graphrec.models import Model
from graphrec.training.losses import RankingLoss

Epoch = dict[str, Any]
#: Called with the finished epochs, the current epoch's step, and its number of steps.
OnStep = Callable[[list[Epoch], int, int], None]

AVERAGING_UPDATES = 16  # Updates of the moving average in an epoch.


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seeds torch's global generators, and gives the caller's back afterwards."""
    with torch.random.fork_rng(devices=range(torch.cuda.device_count())):
        torch.manual_seed(seed)
        yield


class Trainer:
    """Trains a model on a split, and leaves it with the weights that validated best."""

    def __init__(self, model: Model, split: Split, device: torch.device) -> None:
        self.model, self.config, self.device = model.to(device), model.config, device
        self.split, self.evaluator = split, Evaluator(split, device)
        self.epochs: list[Epoch] = []
        self.best = copy.deepcopy(model.state_dict())
        self.weights = list(model.parameters())
        self.average: list[Tensor] = []

    def fit(self, on_step: OnStep = lambda *_: None) -> list[Epoch]:
        """Pre-trains, trains until validation stops improving, and returns each epoch's record."""
        if self.weights and self.config.epochs:
            events = Events.of(self.split.train_graph).to(self.device)
            loss = RankingLoss(self.model, events, bool(self.split.protocol.exclude_seen))
            self._stage(loss, self.config.pretrain_epochs, True, on_step)
            self._stage(loss, self.config.epochs, False, on_step)
            self.model.load_state_dict(self.best)
        self.model.calibrate(lambda: self.evaluator.validate(self.model))
        self.model.freeze()
        return self.epochs

    def _stage(self, loss: RankingLoss, epochs: int, pretraining: bool, on_step: OnStep) -> None:
        self.model.pretraining = pretraining
        optimizer, best, since_best = self._optimizer(), -math.inf, 0
        if self.config.averaging:
            self.average = [weight.detach().clone() for weight in self.weights]
        for _ in range(epochs):
            began = time.perf_counter()
            record: Epoch = {"loss": self._epoch(loss, optimizer, on_step)}
            record |= {"train_seconds": time.perf_counter() - began, "valid_seconds": 0.0}
            if pretraining:
                self.epochs.append(record | {"pretraining": True})
                continue
            began, since_best = time.perf_counter(), since_best + 1
            with self._averaged():
                record["valid_ndcg@5"] = self.evaluator.validate(self.model)
                if record["valid_ndcg@5"] > best:
                    best, since_best = record["valid_ndcg@5"], 0
                    self.best = copy.deepcopy(self.model.state_dict())
            self.epochs.append(record | {"valid_seconds": time.perf_counter() - began})
            if since_best >= self.config.patience:
                break

    def _epoch(self, loss: RankingLoss, optimizer: torch.optim.Optimizer, on_step: OnStep) -> float:
        self.model.train()
        number = len(self.epochs) + 1
        seed = (self.config.seed * 1_000_003 + 2 * number) % 2**32
        generator = torch.Generator(self.device).manual_seed(seed)
        order = torch.randperm(len(loss), generator=generator, device=self.device)
        batches = order.split(self.config.batch_size)
        losses = torch.empty(len(batches), device=self.device)
        every = max(len(batches) // AVERAGING_UPDATES, 1)
        with seeded(seed + 1):
            for step, examples in enumerate(batches):
                value = loss(examples, generator)
                auxiliary = self.model.auxiliary_loss(len(examples), generator)
                value = value if auxiliary is None else value + auxiliary
                optimizer.zero_grad()
                value.backward()
                optimizer.step()
                losses[step] = value.detach()
                if self.average and (len(batches) - 1 - step) % every == 0:
                    self._update_average(every / len(batches), number - 1 + step / len(batches))
                on_step(self.epochs, step + 1, len(batches))
        if not losses.isfinite().all():
            step = int((~losses.isfinite()).nonzero()[0]) + 1
            raise GraphrecError(
                f"The loss is not finite at step {step} of epoch {number}. Try a lower --lr."
            )
        return losses.mean().item()

    def _optimizer(self) -> torch.optim.Optimizer:
        named = list(self.model.named_parameters())
        groups: list[dict[str, Any]] = [
            {"params": [weight for name, weight in named if "bias" not in name]},
            {"params": [weight for name, weight in named if "bias" in name], "weight_decay": 0.0},
        ]
        return torch.optim.Adam(
            groups, lr=self.config.lr, weight_decay=self.config.weight_decay, fused=True
        )

    @torch.no_grad()
    def _update_average(self, elapsed: float, trained: float) -> None:
        """Both are in epochs. Early on the horizon is shorter, so that the start is forgotten."""
        horizon = min(self.config.averaging, trained / 4 + 1e-9)
        for average, weight in zip(self.average, self.weights, strict=True):
            average.lerp_(weight, -math.expm1(-elapsed / horizon))

    @contextmanager
    def _averaged(self) -> Iterator[None]:
        """Puts the moving average, if there is one, in the weights' place."""

        def swap() -> None:
            for average, weight in zip(self.average, self.weights, strict=False):
                average.data, weight.data = weight.data, average.data

        swap()
        try:
            yield
        finally:
            swap()
