"""One update of the weights: plain, replayed from a CUDA graph, or shared among processes."""

import itertools

import torch
from torch import Tensor
from torch.nn.parallel import DistributedDataParallel

from graphrec.data.shapes import fixed_shapes
from graphrec.training.losses import RankingLoss
from graphrec.training.optimizer import Optimizer
from graphrec.training.processes import Processes

WARM_UP = 2  # Steps before a capture, in which Adam and CUDA's libraries make their state.


class Objective(torch.nn.Module):
    """The ranking loss and the model's own, as the one module that DDP needs."""

    def __init__(self, loss: RankingLoss, generator: torch.Generator) -> None:
        super().__init__()
        self.model, self.loss, self.generator = loss.model, loss, generator

    def forward(self, examples: Tensor, room: int | None = None) -> Tensor:
        value = self.loss(examples, self.generator, room)
        auxiliary = self.model.auxiliary_loss(len(examples), self.generator)
        return value if auxiliary is None else value + auxiliary


class Steps:
    """Takes a batch of examples, updates the weights, and returns the loss."""

    def __init__(self, objective: Objective, optimizer: Optimizer) -> None:
        self.objective, self.optimizer = objective, optimizer

    def plan(self, order: Tensor) -> None:
        """Sees an epoch's examples before its first step."""

    def __call__(self, examples: Tensor) -> Tensor:
        return self._descend(self.objective(examples))

    def _descend(self, loss: Tensor) -> Tensor:
        self.optimizer.step(loss)
        return loss.detach()


class SharedSteps(Steps):
    """Each process takes a part of the batch, and DDP averages their gradients."""

    def __init__(self, objective: Objective, optimizer: Optimizer, processes: Processes) -> None:
        super().__init__(objective, optimizer)
        self.processes = processes
        self.parallel = DistributedDataParallel(
            objective, broadcast_buffers=False, find_unused_parameters=True
        )

    def __call__(self, examples: Tensor) -> Tensor:
        # An epoch's last batch may be shorter than the processes, and each must take a step.
        own = examples[self.processes.rank % len(examples) :: self.processes.size]
        return self._descend(self.parallel(own))


class FixedSteps(Steps):
    """Steps in which the host never waits for the device."""

    room = 0

    def plan(self, order: Tensor) -> None:
        self.room = max(self.room, self.objective.loss.room(order))

    def __call__(self, examples: Tensor) -> Tensor:
        with fixed_shapes():
            return self._descend(self.objective(examples, self.room))


class CapturedSteps(FixedSteps):
    """Replays a step's several hundred small kernels as one CUDA graph."""

    def __init__(self, objective: Objective, optimizer: Optimizer, device: torch.device) -> None:
        super().__init__(objective, optimizer)
        self.stream = torch.cuda.Stream(device)
        self.examples = objective.loss.begin.new_empty(objective.model.config.batch_size)
        self.graph: torch.cuda.CUDAGraph | None = None
        self.layout: list[int] = []
        self.warmed = 0

    def plan(self, order: Tensor) -> None:
        """A graph holds shapes and addresses, so it is captured again when one has changed."""
        super().plan(order)
        model = self.objective.model
        tensors = itertools.chain(model.parameters(), model.buffers())
        layout = [self.room, *(tensor.data_ptr() for tensor in tensors)]
        if layout != self.layout:
            self.layout, self.graph, self.warmed = layout, None, 0

    def __call__(self, examples: Tensor) -> Tensor:
        if len(examples) != len(self.examples):
            return super().__call__(examples)
        self.examples.copy_(examples)
        if self.warmed < WARM_UP:
            self.warmed += 1
            self.stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(self.stream):
                self.loss = super().__call__(self.examples)
            torch.cuda.current_stream().wait_stream(self.stream)
            return self.loss
        if self.graph is None:
            self.graph = torch.cuda.CUDAGraph()
            self.graph.register_generator_state(self.objective.generator)
            with torch.cuda.graph(self.graph, stream=self.stream):
                self.loss = super().__call__(self.examples)
        self.graph.replay()
        return self.loss


def steps_for(objective: Objective, processes: Processes) -> Steps:
    """The fastest kind for this model and these devices, with a fresh optimizer."""
    model, device = objective.model, processes.device
    optimizer = Optimizer(model, sparse=device.type == "cpu" and processes.size == 1)
    if processes.size > 1:
        return SharedSteps(objective, optimizer, processes)
    if device.type == "cuda" and "capturable" in vars(type(model)) and model.capturable:
        return CapturedSteps(objective, optimizer, device)
    return Steps(objective, optimizer)
