"""Choosing a device, and seeding its generators."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from graphrec.errors import GraphrecError


def find_device(name: str | torch.device) -> torch.device:
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    kind, _, index = str(name).partition(":")
    count = torch.cuda.device_count()
    if name == "cpu" or name == torch.device("cpu"):
        return torch.device("cpu")
    if kind == "cuda" and (index or "0").isdecimal() and int(index or 0) < count:
        return torch.device(name)
    found = ", ".join(["auto", "cpu", *(f"cuda:{number}" for number in range(count))])
    raise GraphrecError(f"There is no device {name} here. Use one of {found}.")


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seeds torch's global generators, and gives the caller's back afterwards."""
    with torch.random.fork_rng(devices=range(torch.cuda.device_count())):
        torch.manual_seed(seed)
        yield
