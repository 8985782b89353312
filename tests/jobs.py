"""Made-up jobs and engines for the tests below the public API."""

import contextlib
from functools import partial

import numpy as np
import torch

from omnivoice_rt.runtime.backends.choosing import open_runner
from omnivoice_rt.runtime.engine.engine import Engine
from omnivoice_rt.runtime.engine.job import Job
from omnivoice_rt.runtime.engine.limits import Limits
from omnivoice_rt.runtime.engine.readout import Readout
from omnivoice_rt.runtime.engine.scheduler import Scheduler
from omnivoice_rt.runtime.engine.segment import Segment
from omnivoice_rt.runtime.engine.tables import Batch
from omnivoice_rt.runtime.options import Options

FULL = Limits()


def make_job(frames, text=9, voice=7, seed=0, deadline=0.0, live=True, **options):
    random = np.random.default_rng([frames, text, voice])
    codes = random.integers(1024, size=(8, voice), dtype=np.int32) if voice else None
    return Job(
        random.integers(10_000, size=text).tolist(), codes, frames, Options(**options), seed, deadline, live
    )


def running(checkpoint, placement, limits=FULL):
    return contextlib.closing(Engine(partial(open_runner, checkpoint, placement, limits), limits))


def render(engine, jobs):
    return [future.result() for future in [engine.submit(job) for job in jobs]]


def play(runner, arrivals, limits=FULL):
    """Run {pass: jobs} to the end with no wait between passes, as the engine does."""
    scheduler, readouts, turn = Scheduler(limits), [], 0
    while scheduler or turn <= max(arrivals):
        for job in arrivals.get(turn, []):
            scheduler.add(Segment.start(job, 8))
        segments, turn = scheduler.next_pass(0), turn + 1
        for segment in segments:
            if segment.step == 0:
                runner.workspace.admit(segment)
        runner.run_pass(Batch(segments))
        for segment in segments:
            segment.step += 1
            if not segment.passes_left:
                scheduler.discard(segment)
                readouts.append(Readout(runner, segment.target_rows))
    if runner.workspace.grid.is_cuda:
        torch.cuda.synchronize()
    return [readout.result() for readout in readouts]
