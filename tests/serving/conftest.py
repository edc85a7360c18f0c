import pytest

import graphrec
from graphrec.cli import main


@pytest.fixture(scope="module")
def run(demo_run):
    return graphrec.load(demo_run)


@pytest.fixture
def command(capsys, tmp_path, monkeypatch):
    """Runs the command line in an empty folder, and gives what it printed."""
    monkeypatch.chdir(tmp_path)

    def call(*arguments, status=0):
        capsys.readouterr()
        assert main(list(map(str, arguments))) == status
        return capsys.readouterr()

    return call
