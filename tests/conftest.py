import copy
import os
import warnings
from pathlib import Path

import pytest
import torch

import omnivoice_rt  # noqa: F401  (It turns telemetry off before any test imports ONNX Runtime.)

# Triton reads this as it is imported. With no GPU, kernels that a test asks for run in its interpreter.
if not torch.cuda.is_available():
    os.environ["TRITON_INTERPRET"] = "1"
# What a tuner picks depends on timing, and no test may.
os.environ["OMNIVOICE_TUNE"] = "0"
if "PYTEST_XDIST_WORKER" in os.environ:
    torch.set_num_threads(1)

from omnivoice_rt.runtime.checkpoints.hub import locate
from omnivoice_rt.runtime.checkpoints.random_checkpoint import write_random_checkpoint
from tests.fake_engine import FakeEngine

# A folder or a hub id. With it, only the tests that compare with the reference run, and on that model.
PARITY_MODEL = os.environ.get("OMNIVOICE_PARITY_MODEL")


def pytest_collection_modifyitems(items):
    if PARITY_MODEL:
        items[:] = [item for item in items if "reference" in item.fixturenames]
        for item in items:
            item.add_marker(pytest.mark.timeout(0))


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
def parity_checkpoint(request):
    return locate(PARITY_MODEL) if PARITY_MODEL else request.getfixturevalue("small_checkpoint")


@pytest.fixture(scope="session")
def reference(omnivoice, parity_checkpoint):
    return omnivoice.OmniVoice.from_pretrained(str(parity_checkpoint), dtype=torch.float32).eval()


@pytest.fixture(scope="session")
def tts(parity_checkpoint):
    from omnivoice_rt import Synthesizer

    with Synthesizer(parity_checkpoint, device="cpu", precision="fp32") as synthesizer:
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
