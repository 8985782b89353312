import asyncio
from types import SimpleNamespace

import pytest

from omnivoice_rt.bench.streams import Crowd, Playback, SteadyCrowd, most_held, summarize

QUICK = Crowd(window=0.01, tail=(60, 90))


def heard(asked, *chunks, complete=True):
    playback = Playback(asked, complete=complete)
    for now, seconds in chunks:
        playback.receive(seconds, now)
    return playback


def test_a_chunk_is_late_only_once_all_before_it_have_played():
    assert not heard(0, (0.1, 2), (0.2, 2), (4.1, 1)).starved
    late = heard(0, (0.1, 2), (2.6, 1), (3.5, 1))
    assert late.starved
    assert late.stalled_seconds == pytest.approx(0.5)
    assert late.runs_dry == pytest.approx(4.6)


@pytest.mark.parametrize(
    ("second", "held"),
    [
        (heard(1, (1.2, 3)), True),
        (heard(1, (1.4, 3)), False),
        (heard(1, (1.2, 1), (2.3, 3)), False),
        (heard(1, (1.2, 3), complete=False), False),
        (heard(1, complete=False), False),
        (heard(6, (6.1, 3)), False),
    ],
    ids=["in time", "slow to start", "stalls", "cut off", "silent", "after the first has ended"],
)
def test_what_a_trial_needs_to_hold(second, held):
    assert summarize([heard(0, (0.1, 5)), second])["held"] is held


def test_every_listener_outlasts_the_last_start():
    drawn = Crowd().draw(100)
    starts, lengths = zip(*drawn, strict=True)
    assert min(starts) < 1 < 9 < max(starts) < 10
    assert min(start + seconds for start, seconds in drawn) >= 12
    assert min(lengths) < 5 < 14 < max(lengths)


def test_a_failing_source_starves_its_listener_alone():
    outcomes = iter([None, RuntimeError("full"), None])

    async def source(seconds, error):
        if error:
            raise error
        yield seconds

    trial = asyncio.run(QUICK.listen(3, lambda seconds: source(seconds, next(outcomes))))
    assert (trial["held"], trial["starved"], trial["playing_at_once"]) == (False, 1, 2)
    assert trial["errors"] == ["RuntimeError('full')"]


def test_a_source_that_hangs_is_closed():
    closed = []

    async def source(seconds):
        try:
            yield seconds
            await asyncio.Event().wait()
        finally:
            closed.append(True)

    trial = asyncio.run(Crowd(window=0, tail=(0.1, 0.1), grace=0.4).listen(2, source))
    assert (trial["starved"], closed) == (2, [True, True])


@pytest.mark.parametrize(("capacity", "held"), [(10, 0), (25, 25), (120, 100), (140, 130), (999, 200)])
def test_the_search_takes_three_trials(capacity, held):
    found = most_held([25, 50, 75, 100, 130, 160, 200], lambda n: {"listeners": n, "held": n <= capacity})
    assert (found["held"], len(found["trials"])) == (held, 3)


def test_steady_arrivals_keep_the_count_playing():
    drawn = SteadyCrowd().draw(150)
    playing = [sum(start <= now < start + seconds for start, seconds in drawn) for now in range(17, 30)]
    assert sum(playing) / len(playing) == pytest.approx(150, rel=0.1)
    assert all(0 <= start <= 30 and 2 <= seconds <= 17 for start, seconds in drawn)


def test_a_steady_listener_reads_no_faster_than_it_plays(monkeypatch):
    now, reads, sleep = [0.0], [], asyncio.sleep

    async def skip(seconds):
        now[0] += max(0, seconds)
        await sleep(0)

    async def source(_):
        for _ in range(3):
            reads.append(now[0])
            yield 4.0

    monkeypatch.setattr("omnivoice_rt.bench.streams.time", SimpleNamespace(monotonic=lambda: now[0]))
    monkeypatch.setattr(asyncio, "sleep", skip)
    trial = asyncio.run(SteadyCrowd(window=9).listen(1, source))
    assert [read - reads[0] for read in reads] == pytest.approx([0, 3, 7])
    assert (trial["held"], trial["listeners"], trial["arrivals"]) == (True, 1, 1)
