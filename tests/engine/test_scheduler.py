import dataclasses

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from omnivoice_rt.runtime.engine.active import ActiveJob, _times, fill_schedule
from omnivoice_rt.runtime.engine.limits import Limits
from omnivoice_rt.runtime.engine.scheduler import Scheduler
from omnivoice_rt.runtime.engine.tables import PackedPass
from tests.jobs import CONFIG, make_job

LIMITS = Limits(512, 512)
quick = settings(derandomize=True, deadline=None, max_examples=150)

jobs = st.builds(
    make_job,
    frames=st.integers(1, 3) | st.integers(1, 150),
    text=st.integers(1, 100),
    voice=st.sampled_from([0, 100]),
    deadline=st.floats(-5, 5),
    live=st.booleans(),
    num_step=st.integers(1, 6),
    guidance_scale=st.sampled_from([0, 2]),
    preset=st.sampled_from(["exact", "fast"]),
)


def queued(*jobs):
    scheduler, segments = Scheduler(LIMITS), [ActiveJob.start(job, CONFIG) for job in jobs]
    for segment in segments:
        scheduler.add(segment)
    return scheduler, segments


def assert_disjoint(ranges, size):
    rows = [row for taken in ranges for row in taken]
    assert len(rows) == len(set(rows))
    assert all(0 <= row < size for row in rows)


@quick
@given(st.lists(st.lists(jobs, max_size=8) | st.integers(0, 30), max_size=20))
def test_any_arrivals_and_cancellations_end_with_every_segment_done_and_no_row_shared(events):
    scheduler, live = Scheduler(LIMITS), []
    while events or live:
        event = events.pop() if events else []
        if isinstance(event, list):
            for job in event:
                live.append(ActiveJob.start(job, CONFIG))
                scheduler.add(live[-1])
        elif live:
            scheduler.discard(live.pop(event % len(live)))

        segments = scheduler.next_pass(now=0)
        assert bool(segments) == bool(live)
        assert PackedPass(segments).shape(LIMITS.buckets).rows >= sum(segment.rows for segment in segments)
        assert_disjoint([segment.grid_rows for segment in live], LIMITS.grid_rows)
        assert_disjoint([segment.cache_rows for segment in live], LIMITS.cache_rows)
        waiting = [segment.job for segment in live if segment.grid_rows and segment not in segments]
        for segment in segments:
            assert all(
                segment.job.deadline <= job.deadline for job in waiting if job.live == segment.job.live
            )
            segment.step += 1
            if not segment.passes_left:
                scheduler.discard(segment)
                live.remove(segment)
    assert not scheduler


@pytest.mark.parametrize(("deadline", "live"), [(20, True), (20, False), (-20, False)])
def test_a_conversation_takes_the_passes_from_a_book_and_gives_them_back(deadline, live):
    scheduler, book = queued(*(make_job(100, deadline=deadline + index, live=live) for index in range(5)))
    assert scheduler.next_pass(now=0) == book[:2]
    reply = ActiveJob.start(make_job(10, deadline=0.1), CONFIG)
    scheduler.add(reply)
    assert scheduler.next_pass(now=0) == [reply]
    scheduler.discard(reply)
    assert scheduler.next_pass(now=0) == book[:2]


def test_a_segment_that_waits_for_the_cache_is_not_overtaken():
    scheduler, (holder,) = queued(make_job(5, text=150, deadline=1, preset="fast"))
    scheduler.next_pass(now=0)
    large, small = (
        ActiveJob.start(make_job(5, text=text, deadline=0, preset="fast"), CONFIG) for text in (200, 10)
    )
    scheduler.add(large)
    scheduler.add(small)
    assert scheduler.next_pass(now=0) == [holder]
    scheduler.discard(holder)
    assert scheduler.next_pass(now=0) == [large, small]


def run(scheduler, passes):
    """Every finished job is followed by another like it. Gives each pass's (rows, jobs)."""
    history = []
    for turn in range(passes):
        jobs = scheduler.next_pass(now=turn)
        history.append((sum(active.rows for active in jobs), jobs))
        for active in jobs:
            active.step += 1
            if not active.passes_left:
                scheduler.discard(active)
                scheduler.add(ActiveJob.start(dataclasses.replace(active.job, deadline=turn - 1), CONFIG))
    return history


@pytest.mark.parametrize("preset", ["exact", "fast"])
@pytest.mark.parametrize(("streams", "frames"), [(1, 5), (3, 100), (12, 20)])
def test_work_with_no_listener_gets_a_tenth_of_the_rows_in_short_passes(streams, frames, preset):
    behind = [make_job(10, text=40, deadline=-9, num_step=8, preset=preset)] * streams
    waiting = [make_job(frames, text=120, deadline=5, num_step=8, live=False, preset=preset)] * 4
    history = run(queued(*behind, *waiting)[0], 4000)
    unheard = [(rows, jobs) for rows, jobs in history if not jobs[0].job.live]
    assert 0.07 < sum(rows for rows, _ in unheard) / sum(rows for rows, _ in history) < 0.13
    assert all(len(jobs) == 1 or rows < LIMITS.batch_rows / 2 for rows, jobs in unheard)
    assert all(len({active.job.live for active in jobs}) == 1 for _, jobs in history)


@pytest.mark.parametrize("preset", ["exact", "fast"])
@pytest.mark.parametrize("deadline", [0, 10])
def test_a_fast_book_leaves_room_for_a_reply(preset, deadline):
    scheduler, book = queued(*[make_job(3, text=50, deadline=5, live=False, preset="fast")] * 9)
    assert scheduler.next_pass(now=0) == book[:3]
    reply = ActiveJob.start(make_job(10, text=50, deadline=deadline, preset=preset), CONFIG)
    scheduler.add(reply)
    assert reply in scheduler.next_pass(now=0)


def test_the_most_segments_of_the_worst_shape_still_fit_the_largest_bucket():
    scheduler, _ = queued(*[make_job(1, text=1, voice=0)] * 100)
    segments = scheduler.next_pass(now=0)
    assert len(segments) == LIMITS.batch_jobs
    assert PackedPass(segments).shape(LIMITS.buckets).rows <= LIMITS.max_rows


@quick
@given(st.integers(1, 12_000), st.integers(1, 256), st.floats(0.001, 100))
def test_a_schedule_fills_every_cell_once(cells, num_step, t_shift):
    fills = fill_schedule(cells, num_step, t_shift)
    assert sum(fills) == cells
    assert min(fills) > 0
    assert len(fills) <= num_step


@pytest.mark.parametrize("t_shift", [0.1, 1.0, 1.5])
def test_the_schedules_times_are_pytorchs_float32_ones(t_shift):
    for num_step in range(1, 257):
        times = torch.linspace(0, 1, num_step + 1)
        expected = t_shift * times / (1 + (t_shift - 1) * times)
        # PyTorch's own last bit depends on whether the processor fuses a multiply and an add.
        np.testing.assert_allclose(
            _times(num_step, t_shift), expected, rtol=0, atol=2e-6 if num_step != 32 else 0
        )
