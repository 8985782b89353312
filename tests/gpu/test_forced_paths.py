"""The paths that other cards take, at the real widths."""

import contextlib
import dataclasses

import pytest

from benchmarks.forced_paths import forced
from omnivoice_rt.runtime.backends.check import LIMITS, compare
from omnivoice_rt.runtime.backends.pytorch import exact
from omnivoice_rt.runtime.checkpoints.random_checkpoint import RandomCheckpoint
from omnivoice_rt.runtime.engine.limits import BUCKETS
from tests.jobs import FULL, backend_for, make_job, play, render, running

pytestmark = pytest.mark.gpu


def two_layers(outliers=False):
    checkpoint = RandomCheckpoint("full", outliers)
    checkpoint.backbone = dataclasses.replace(checkpoint.backbone, layers=2)
    return checkpoint


@pytest.mark.parametrize("path", ["formula", "cublas", "no-triton", "int8", "first-start"])
def test_each_passes_its_own_check_and_verify(path, monkeypatch, caplog):
    monkeypatch.setattr(exact, "_FRAMES", (12, 150))
    cases = exact.exact_cases(checkpoint := two_layers(outliers=True))
    with (
        forced(path) as settings,
        backend_for(checkpoint, "cuda", settings.get("precision", "auto")).open(FULL) as backend,
    ):
        assert len(backend.hindrances) == (path == "no-triton") and backend.runner.buckets, backend.hindrances
        assert not compare(backend, cases).failures(LIMITS[backend.precision]) and not caplog.messages


@pytest.mark.parametrize(("path", "precision"), [(None, "fp16"), ("formula", "fp16"), ("int8", "int8")])
def test_a_seed_gives_the_same_codes_in_every_bucket_as_others_come_and_go(path, precision):
    job = make_job(19, seed=5, num_step=6)
    with (
        forced(path) if path else contextlib.nullcontext(),
        backend_for(two_layers(), "cuda", precision).open(FULL) as backend,
    ):
        (alone,) = play(backend, {0: [job]})
        for bucket in BUCKETS[1:]:
            count = 1 + bucket // 700
            others = [
                make_job(((bucket - 64) // count - 16) // 2, seed=n, num_step=2, deadline=-1)
                for n in range(count)
            ]
            # They are ahead of it in the first two passes and the last two, and so move its rows.
            results = play(backend, {0: [*others, job], 4: others})
            (ours,) = (result for result in results if result.codes.shape[1] == 19)
            assert (ours.codes == alone.codes).all() and (ours.audio == alone.audio).all(), bucket


def test_cancelling_its_neighbours_changes_nothing():
    with running(backend_for(two_layers(), "cuda", "fp16")) as engine:
        (alone,) = render(engine, [job := make_job(19, seed=5, num_step=256, t_shift=1.0)])
        ours = engine.submit(job)
        while not ours.done():
            neighbours = [engine.submit(make_job(frames, num_step=256)) for frames in (30, 300, 700)]
            render(engine, [make_job(1, num_step=2)])
            for neighbour in neighbours:
                neighbour.cancel()
        assert (ours.result().codes == alone.codes).all()
