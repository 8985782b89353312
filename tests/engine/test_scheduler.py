import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from omnivoice_rt.runtime.engine.active import ActiveJob, fill_schedule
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
        waiting = [segment.job.deadline for segment in live if segment.grid_rows and segment not in segments]
        for segment in segments:
            assert segment.job.deadline <= min(waiting, default=5)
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
