import pytest

from graphrec.experiments.progress import Progress


@pytest.fixture
def stop(monkeypatch):
    """Raises once, in the middle of the given epoch."""

    def arrange(error, epoch):
        real = Progress.step

        def step(self, epochs, *_):
            if len(epochs) + 1 == epoch:
                monkeypatch.setattr(Progress, "step", real)
                raise error

        monkeypatch.setattr(Progress, "step", step)

    return arrange
