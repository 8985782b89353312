import copy
import os
import warnings
from pathlib import Path

import pytest
import torch

# Triton reads this as it is imported. With no GPU, kernels that a test asks for run in its interpreter.
if not torch.cuda.is_available():
    os.environ["TRITON_INTERPRET"] = "1"
if "PYTEST_XDIST_WORKER" in os.environ:
    torch.set_num_threads(1)

from omnivoice_rt.runtime.checkpoints.random_checkpoint import write_random_checkpoint
from tests.fake_engine import FakeEngine


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("needs a CUDA device")


@pytest.fixture(scope="session")
def shared():
    folder = Path(__file__).parents[2] / "shared"
    if not folder.is_dir():
        pytest.skip("needs the published tokenizer and tensor lists, in a folder beside the checkout")
    return folder


@pytest.fixture(scope="session")
def small_checkpoint(tmp_path_factory):
    return write_random_checkpoint(tmp_path_factory.mktemp("small"))


@pytest.fixture(scope="session")
def outlier_checkpoint(tmp_path_factory):
    return write_random_checkpoint(tmp_path_factory.mktemp("outliers"), outliers=True)


@pytest.fixture(scope="session")
def omnivoice():
    """The authors' package, which is the oracle."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return pytest.importorskip(
            "omnivoice", reason="needs the reference: pip install --no-deps omnivoice==0.2.1"
        )


@pytest.fixture(scope="session")
def reference(omnivoice, small_checkpoint):
    return omnivoice.OmniVoice.from_pretrained(str(small_checkpoint), dtype=torch.float32).eval()


@pytest.fixture(scope="session")
def tts(small_checkpoint):
    from omnivoice_rt import Synthesizer

    with Synthesizer(small_checkpoint, device="cpu", precision="fp32") as synthesizer:
        yield synthesizer


@pytest.fixture
def engine():
    return FakeEngine()


@pytest.fixture
def quick(tts, engine):
    """The synthesizer on the fake engine."""
    synthesizer = copy.copy(tts)
    synthesizer.engine = engine
    return synthesizer
