import os
from pathlib import Path

import hypothesis
import pytest
import torch

import graphrec

hypothesis.settings.register_profile(
    "quick", max_examples=40, deadline=None, derandomize=True, database=None
)
hypothesis.settings.load_profile("quick")
torch.set_num_threads(1)

REPOSITORY = Path(__file__).parent.parent


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cache")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(folder))
        patch.setattr("platformdirs.user_cache_path", lambda name: folder / name)
        yield


@pytest.fixture(scope="session")
def real_data():
    folder = Path(os.environ.get("GRAPHREC_TEST_DATA", REPOSITORY.parent / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("the public datasets may not be redistributed; set GRAPHREC_TEST_DATA")
    return folder


@pytest.fixture(scope="session")
def shop():
    return REPOSITORY / "datasets" / "example-shop"


@pytest.fixture(scope="session")
def demo_run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs") / "demo"
    graphrec.fit("demo", epochs=2, out=folder, progress=False, device="cpu")
    return folder
