import pytest
import torch

import graphrec
from graphrec import GraphrecError
from graphrec.testing import random_graph
from graphrec.training.devices import find_device, seeded


def test_the_cpu_never_starts_cuda(monkeypatch, tmp_path):
    def old_driver():
        raise RuntimeError("The NVIDIA driver on your system is too old")

    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "_lazy_init", old_driver)
    monkeypatch.setattr(torch.cuda.random, "_lazy_init", old_driver)
    graphrec.fit(random_graph(), epochs=1, out=tmp_path / "run", device="cpu", progress=False)
    run = graphrec.load(tmp_path / "run", device="cpu")
    assert len(run.recommend(run.users[0], top=2)) == 2


@pytest.mark.parametrize("available", [True, False])
def test_mps_is_offered_where_torch_has_it_and_never_chosen(available, monkeypatch):
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: available)
    assert find_device("auto").type != "mps"
    if available:
        assert find_device("mps") == torch.device("mps")
    else:
        with pytest.raises(GraphrecError, match="no device mps"):
            find_device("mps")


@pytest.mark.parametrize("name", ["cpu", "cuda"])
def test_seeding_repeats_and_gives_the_generator_back(name):
    if name == "cuda" and not torch.cuda.is_available():
        pytest.skip("needs a GPU")
    device = torch.device(name)
    torch.manual_seed(5)
    expected = [torch.rand(3, device=device) for _ in range(2)]
    torch.manual_seed(5)
    torch.rand(3, device=device)
    with seeded(5, device):
        assert torch.equal(torch.rand(3, device=device), expected[0])
        torch.rand(9, device=device)
    assert torch.equal(torch.rand(3, device=device), expected[1])
