"""Choosing a device, and seeding its generators. Neither touches a device that is not asked for."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from graphrec.errors import GraphrecError

CPU = torch.device("cpu")


def find_device(name: str | torch.device) -> torch.device:
    """``auto`` never takes ``mps``, which is untested."""
    name = str(name)
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    if name == "cpu":
        return CPU
    found = [f"cuda:{number}" for number in range(torch.cuda.device_count())]
    found += ["mps:0"] * torch.backends.mps.is_available()
    if name in found or f"{name}:0" in found:
        return torch.device(name)
    choices = ", ".join(["auto", "cpu", *found])
    raise GraphrecError(f"There is no device {name} here. Use one of {choices}.")


@contextmanager
def seeded(seed: int, device: torch.device = CPU) -> Iterator[None]:
    """Seeds the global generators of the CPU and ``device``, and gives the caller's back after."""
    others = [] if device.type == "cpu" else [device]
    with torch.random.fork_rng(others, device_type=device.type):
        torch.default_generator.manual_seed(seed)
        for other in others:
            state = torch.Generator(other).manual_seed(seed).get_state()
            torch.get_device_module(other).set_rng_state(state, other)
        yield
