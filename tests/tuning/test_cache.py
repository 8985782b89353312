import json

import pytest

from omnivoice_rt.kernels.choices import Choices, Tile
from omnivoice_rt.runtime.backends.pytorch.tuning import cache
from omnivoice_rt.runtime.backends.pytorch.tuning.cache import TuningFile, conditions
from omnivoice_rt.runtime.model.placement import Placement
from tests.jobs import CONFIG

FIRST = Choices({"out": [(256, Tile(64, 32, 64, prefetch=True)), (4096, Tile(128, 128, 64))]})
SECOND = Choices({}).replacing(product="onednn")


@pytest.fixture
def file(tmp_path):
    return TuningFile({"device": "one"}, tmp_path / "cache")


def test_a_later_start_measures_nothing(file):
    assert file.settle(lambda: FIRST) == FIRST == file.settle(pytest.fail)
    assert TuningFile({"device": "another"}, file.path.parent).read() is None


def test_of_two_replicas_the_first_to_write_decides(file):
    assert file.settle(lambda: file.settle(lambda: FIRST) and SECOND) == FIRST == file.read()


@pytest.mark.parametrize(
    "damage",
    [lambda text: text[:40], lambda text: "[]", lambda text: text.replace("128", "127"), lambda text: "\xff"],
)
def test_a_damaged_file_is_measured_again_and_replaced(file, caplog, damage):
    file.settle(lambda: FIRST)
    file.path.write_text(damage(file.path.read_text()), encoding="latin-1")
    assert file.settle(lambda: SECOND) == SECOND == file.read() and "cannot be used" in caplog.text


def test_a_cache_that_cannot_be_written_stops_nothing(file, caplog):
    file.path.parent.write_text("not a folder")
    assert file.settle(lambda: FIRST) == FIRST and "cannot be kept" in caplog.text


def test_the_key_follows_the_kernels_source_the_precision_and_the_threads(monkeypatch, tmp_path):
    def key(precision="fp32"):
        return json.dumps(conditions(CONFIG, Placement.choose("cpu", precision)))

    keys = [key(), key("int8")]
    assert key() == keys[0]
    monkeypatch.setattr(cache.torch, "get_num_threads", lambda: 999)
    keys.append(key())
    monkeypatch.setattr(cache.kernels, "__file__", str(tmp_path / "__init__.py"))
    assert len({*keys, key()}) == 4
