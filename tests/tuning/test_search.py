"""The search on a made-up device, with a made-up clock."""

from collections import namedtuple

import pytest

from omnivoice_rt.kernels.choices import Choices
from omnivoice_rt.runtime.backends.pytorch.tuning.search import Trial, search
from omnivoice_rt.runtime.errors import EngineError

Way = namedtuple("Way", "small large error bits", defaults=(0.01, 0))


class FakeStack:
    """Each op's first way is its default. A trial takes a second."""

    margin, built_at_once = 0.02, 2

    def __init__(self, **ops):
        self.ops, self.now, self.tried = ops, 0, set()
        self.candidates = {op: list(ways) for op, ways in ops.items()}
        self.default = Choices({}).replacing(**{op: ways[0] for op, ways in self.candidates.items()})

    def build(self, choices):
        pass

    def run(self, choices):
        self.now += 1
        small, large = (
            [ways[choices.pick(op, rows)] for op, ways in self.ops.items()] for rows in (256, 1024)
        )
        self.tried |= {choices.pick(op) for op in self.ops}
        if None in small:
            raise RuntimeError("a page of output\nout of shared memory")
        seconds = {256: sum(way.small for way in small), 1024: sum(way.large for way in large)}
        return Trial(max(way.error for way in small), tuple(way.bits for way in small), seconds)

    def picks(self, op, seconds=1000):
        choices, self.gains = search(self, seconds, lambda: self.now)
        return [choices.pick(op, rows) for rows in (64, 256, 320, 4096)]


def test_each_bucket_gets_its_fastest():
    stack = FakeStack(out={"usual": Way(10, 40), "narrow": Way(8, 50), "wide": Way(12, 30)})
    assert stack.picks("out") == ["narrow", "narrow", "wide", "wide"]
    assert [(gain.rows, round(gain.saved, 2)) for gain in stack.gains] == [(256, 0.2), (1024, 0.25)]


def test_the_default_stays_unless_another_clearly_wins():
    stack = FakeStack(out={"usual": Way(10, 40), "close": Way(9.9, 39.5), "wide": Way(10, 30)})
    assert stack.picks("out") == ["usual", "usual", "wide", "wide"]
    stack = FakeStack(out={"usual": Way(10, 40), "close": Way(9.9, 39.5, bits=1)})
    assert set(stack.picks("out")) == {"usual"} and not stack.gains


@pytest.mark.parametrize(("large", "winner"), [(41, "library"), (60, "usual")])
def test_another_order_of_sums_is_taken_for_all_buckets_or_for_none(large, winner):
    assert set(FakeStack(out={"usual": Way(10, 40), "library": Way(7, large, bits=1)}).picks("out")) == {
        winner
    }


def test_what_is_wrong_or_fails_is_dropped_with_a_warning_and_what_is_rougher_is_not_taken(caplog):
    ways = {
        "wrong": Way(1, 1, 1.0),
        "nan": Way(1, 1, float("nan")),
        "unbuilt": None,
        "rough": Way(1, 1, 0.02),
    }
    assert set(FakeStack(out={"usual": Way(10, 40), **ways, "good": Way(9, 35)}).picks("out")) == {"good"}
    assert [line.partition(":")[0] for line in caplog.messages] == [
        f"The tuner drops out {name}" for name in ("wrong", "nan", "unbuilt")
    ]
    assert caplog.messages[-1].endswith(": out of shared memory")


def test_the_next_serves_where_a_default_is_wrong():
    stack = FakeStack(
        out={"usual": Way(1, 1), "other": Way(2, 2)}, down={"wrong": Way(1, 1, 1.0), "slow": Way(5, 5)}
    )
    assert set(stack.picks("down")) == {"slow"}
    with pytest.raises(EngineError, match="no candidate"):
        FakeStack(out={"wrong": Way(1, 1, 1.0), "unbuilt": None}).picks("out")


def test_it_ends_in_time_and_every_op_gets_its_share():
    stack = FakeStack(
        **{op: {f"{op}{index}": Way(99 - index, 99) for index in range(50)} for op in ("a", "b")}
    )
    stack.picks("a", seconds=20)
    assert 15 < stack.now <= 20 and {"a5", "b5"} <= stack.tried
