import math

import pytest

from omnivoice_rt.kernels.choices import Choices
from omnivoice_rt.runtime.backends.pytorch.tuning.stack import default_tiles, products_of
from omnivoice_rt.runtime.checkpoints.random_checkpoint import RandomCheckpoint
from omnivoice_rt.runtime.engine.limits import BUCKETS
from tests.kernels.compile_for import CHIPS, chip_of

CONFIG = RandomCheckpoint("full").backbone


@pytest.mark.parametrize("precision", ["fp16", "int8"])
@pytest.mark.parametrize("sm", CHIPS)
def test_the_default_tiles_keep_most_multiprocessors_busy(sm, precision):
    tiles, count = default_tiles(CONFIG, chip := chip_of(sm), precision), CHIPS[sm][0]
    for op, (outputs, _) in products_of(CONFIG).items():
        for rows in (rows for rows in BUCKETS if rows >= 256):
            tile = tiles.pick(op, rows)
            programs = math.ceil(rows / tile.m) * math.ceil(outputs / tile.n)
            assert programs / (count * math.ceil(programs / count)) > 0.45, (chip, op, rows)


def test_rows_are_grouped_only_where_a_weight_does_not_stay_in_l2():
    orin, l4 = (default_tiles(CONFIG, chip_of(sm), "fp16").pick("swiglu", 1024) for sm in (87, 89))
    assert orin.group * orin.m >= 1024 and l4.group == 1


@pytest.mark.parametrize("sm", CHIPS)
def test_no_bucket_changes_the_order_of_sums(sm):
    tiles = default_tiles(CONFIG, chip_of(sm), "fp16")
    assert len({(tile.n, tile.m // tile.warps) for _, tile in tiles.ops["attention"]}) == 1
    assert not any(tile.cublas for steps in tiles.ops.values() for _, tile in steps)
    assert Choices.from_json(tiles.to_json()) == tiles
