"""Made-up jobs and engines for the tests below the public API."""

import contextlib

import numpy as np

from omnivoice_rt.runtime.backends.check import PROBE_LIMITS, Case
from omnivoice_rt.runtime.backends.choosing import choose_backend
from omnivoice_rt.runtime.checkpoints.random_checkpoint import RandomCheckpoint
from omnivoice_rt.runtime.engine.active import ActiveJob
from omnivoice_rt.runtime.engine.engine import Engine
from omnivoice_rt.runtime.engine.job import Job
from omnivoice_rt.runtime.engine.limits import Limits
from omnivoice_rt.runtime.engine.scheduler import Scheduler
from omnivoice_rt.runtime.engine.tables import PackedPass
from omnivoice_rt.runtime.options import Options

FULL = Limits()
CONFIG = RandomCheckpoint("small").backbone


def make_job(frames, text=9, voice=7, seed=0, deadline=0.0, live=True, **options):
    random = np.random.default_rng([frames, text, voice])
    codes = random.integers(1024, size=(8, voice), dtype=np.int32) if voice else None
    return Job(
        random.integers(10_000, size=text).tolist(), codes, frames, Options(**options), seed, deadline, live
    )


def backend_for(checkpoint, device="cpu", precision="fp32"):
    return choose_backend(checkpoint, device, "auto", precision)


def running(backend, limits=FULL):
    return contextlib.closing(Engine(backend, limits))


def render(engine, jobs):
    return [future.result() for future in [engine.submit(job) for job in jobs]]


def log_probabilities(backend, probe):
    with backend.open(PROBE_LIMITS, checked=False):
        return Case.of(backend, probe).log_probabilities


def play(backend, arrivals, limits=FULL):
    """Run {pass: jobs} to the end with no wait between passes, as the engine does."""
    scheduler, readouts, turn, start = Scheduler(limits), [], 0, backend.fence()
    while scheduler or turn <= max(arrivals):
        for job in arrivals.get(turn, []):
            scheduler.add(ActiveJob.start(job, backend.config))
        jobs, turn = scheduler.next_pass(0), turn + 1
        for active in jobs:
            if active.step == 0:
                backend.admit(active)
        backend.run_pass(PackedPass(jobs))
        for active in jobs:
            active.step += 1
            if not active.passes_left:
                scheduler.discard(active)
                readouts.append(backend.read_out(active.target_rows))
    backend.fence().seconds_since(start)
    return [readout() for readout in readouts]
