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
from graphrec.training.checkpoint import Checkpoint, State
from graphrec.training.losses import RankingLoss

Epoch = dict[str, Any]
#: Called with the finished epochs, the current epoch's step, and its number of steps.
OnStep = Callable[[list[Epoch], int, int], None]

METRIC = "valid_ndcg@5"
AVERAGING_UPDATES = 16  # Updates of the moving average in an epoch.


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seeds torch's global generators, and gives the caller's back afterwards."""
    with torch.random.fork_rng(devices=range(torch.cuda.device_count())):
        torch.manual_seed(seed)
        yield


class Trainer:
    """Trains a model on a split, and leaves it with the weights that validated best.

    Each epoch is seeded by its number, so training that resumes from a checkpoint ends as an
    unbroken run does.
    """

    def __init__(
        self, model: Model, split: Split, device: torch.device, checkpoint: Checkpoint | None = None
    ) -> None:
        self.model, self.config, self.device = model.to(device), model.config, device
        self.split, self.evaluator, self.checkpoint = split, Evaluator(split, device), checkpoint
        self.weights = list(model.parameters())
        self.epochs: list[Epoch] = []
        self.best: dict[str, Tensor] = {}
        self.average: list[Tensor] = []
        self.interrupted = False

    @property
    def best_epoch(self) -> int:
        """Counted from 1 after pre-training; 0 before any epoch has been validated."""
        scores = [epoch[METRIC] for epoch in self.epochs if METRIC in epoch]
        return scores.index(max(scores)) + 1 if scores else 0

    def fit(self, on_step: OnStep = lambda *_: None) -> list[Epoch]:
        """Pre-trains, trains until validation stops improving, and returns each epoch's record.

        Ctrl-C ends training and sets ``interrupted``, once there is a validated model to keep.
        """
        try:
            self._train(self.config.epochs, on_step, validate=True)
        except KeyboardInterrupt:
            if not self.best:
                raise
            self.interrupted = True
        if self.best:
            self.model.load_state_dict(self.best)
        self.model.calibrate(lambda: self.evaluator.validate(self.model))
        self.model.freeze()
        return self.epochs

    def repeat(self, epochs: int, on_step: OnStep = lambda *_: None) -> None:
        """Pre-trains, then trains for a number of epochs that was chosen elsewhere."""
        self._train(epochs, on_step, validate=False)
        self._swap_average()
        self.model.freeze()

    def _train(self, epochs: int, on_step: OnStep, validate: bool) -> None:
        if not self.weights or not epochs:
            return
        events, lead = (
            Events.of(self.split.train_graph).to(self.device),
            self.config.pretrain_epochs,
        )
        loss = RankingLoss(self.model, events, bool(self.split.protocol.exclude_seen))
        optimizer = self._restore()
        while (done := len(self.epochs) - lead) < epochs:
            if validate and done - self.best_epoch >= self.config.patience:
                break
            self.model.pretraining = done < 0
            if done == 0:  # Pre-training's moments belong to another objective.
                optimizer = self._optimizer()
                self.average = [w.detach().clone() for w in self.weights if self.config.averaging]
            began = time.perf_counter()
            record: Epoch = {"loss": self._epoch(loss, optimizer, on_step)}
            record |= {"train_seconds": time.perf_counter() - began, "valid_seconds": 0.0}
            if done < 0:
                record["pretraining"] = True
            elif validate:
                self._validate(record)
            self.epochs.append(record)
            if self.checkpoint:
                self.checkpoint.write(self._state(optimizer), self.epochs)

    def _validate(self, record: Epoch) -> None:
        began = time.perf_counter()
        self._swap_average()
        record[METRIC] = self.evaluator.validate(self.model)
        if all(record[METRIC] > epoch.get(METRIC, -1) for epoch in self.epochs):
            self.best = copy.deepcopy(self.model.state_dict())
        self._swap_average()
        record["valid_seconds"] = time.perf_counter() - began

    def _state(self, optimizer: torch.optim.Optimizer) -> State:
        moments = {f"adam {n}": state for n, state in optimizer.state_dict()["state"].items()}
        average = {str(number): tensor for number, tensor in enumerate(self.average)}
        return {"model": self.model.state_dict(), "best": self.best, "average": average} | moments

    def _restore(self) -> torch.optim.Optimizer:
        """Takes up the checkpoint's state, if there is one, and returns the optimizer."""
        optimizer = self._optimizer()
        state, self.epochs = self.checkpoint.read() if self.checkpoint else ({}, [])
        if state:
            self.model.load_state_dict(state.pop("model"))
            self.best, average = state.pop("best", {}), state.pop("average", {})
            self.average = [average[str(n)].to(self.device) for n in range(len(average))]
            moments = {int(name.split()[1]): tensors for name, tensors in state.items()}
            optimizer.load_state_dict(optimizer.state_dict() | {"state": moments})
        return optimizer

    def _epoch(self, loss: RankingLoss, optimizer: torch.optim.Optimizer, on_step: OnStep) -> float:
        self.model.train()
        number = len(self.epochs) + 1
        seed = (self.config.seed * 1_000_003 + 2 * number) % 2**32
        generator = torch.Generator(self.device).manual_seed(seed)
        order = torch.randperm(len(loss), generator=generator, device=self.device)
        batches = order.split(self.config.batch_size)
        losses = torch.empty(len(batches), device=self.device)
        trained = len(self.epochs) - self.config.pretrain_epochs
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
                    self._update_average(every / len(batches), trained + step / len(batches))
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

    def _swap_average(self) -> None:
        """Exchanges the weights with their moving average, if there is one."""
        for average, weight in zip(self.average, self.weights, strict=False):
            average.data, weight.data = weight.data, average.data
