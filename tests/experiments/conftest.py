import pytest

from graphrec.cli import main
from graphrec.training import Trainer


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def trained(monkeypatch):
    """The trainer of each training, as it begins."""
    trainers, fit = [], Trainer.fit
    monkeypatch.setattr(Trainer, "fit", lambda self, *a: trainers.append(self) or fit(self, *a))
    return trainers


@pytest.fixture
def interrupt(monkeypatch):
    """Arranges one Ctrl-C, at the start of the given epoch of all trainings together."""

    def arrange(at):
        epoch, count = Trainer._pass, iter(range(1, 999))

        def interrupted(*arguments):
            if next(count) == at:
                raise KeyboardInterrupt
            return epoch(*arguments)

        monkeypatch.setattr(Trainer, "_pass", interrupted)

    return arrange


@pytest.fixture
def cli(capsys, shop):
    def run(line, status=0):
        assert main([str(shop) if word == "SHOP" else word for word in line.split()]) == status
        captured = capsys.readouterr()
        return captured.err if status else captured.out

    return run
