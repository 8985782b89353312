"""Checking every bucket as it will be run: captured, full of jobs, and over what the others left behind."""

from __future__ import annotations

from dataclasses import replace

from omnivoice_rt.kernels.tables import QUERY_TILE
from omnivoice_rt.runtime.backends.check import Case, Probe, require_likely_codes
from omnivoice_rt.runtime.backends.pytorch.runners import BucketRunner
from omnivoice_rt.runtime.checkpoints.config import BackboneConfig
from omnivoice_rt.runtime.engine.active import ActiveJob
from omnivoice_rt.runtime.engine.job import Job
from omnivoice_rt.runtime.engine.tables import PackedPass, PassShape
from omnivoice_rt.runtime.options import Options


def check_buckets(runner: BucketRunner, case: Case) -> None:
    workspace = runner.workspace
    for shape in runner.passes:
        copies = _copies(case.probe, shape, workspace.config)
        end, spare_rows = copies[-1].grid_rows.stop, shape.rows - len(copies) * case.probe.job.rows
        jobs = list(copies)
        if spare_rows > 1:  # In the middle, so that the bucket's first and last rows are both checked.
            job = Job([0], None, spare_rows - 1, Options(guidance_scale=0), seed=0)
            filler = ActiveJob.start(job, workspace.config)
            filler.fills, filler.grid_rows = [0, 0], range(end, end + spare_rows)
            jobs.insert(len(jobs) // 2, filler)
        for active in jobs:
            workspace.admit(active)
        for step in range(len(copies[0].fills)):
            runner.run_in(shape, PackedPass([replace(active, step=step) for active in jobs]))
        grid = workspace.grid[:end].cpu().numpy()
        for active in copies:
            require_likely_codes(grid[active.target_rows], case, f"the pass of {shape.rows} rows")


def _copies(probe: Probe, shape: PassShape, config: BackboneConfig) -> list[ActiveJob]:
    """As many as fit, each to have all of its cells filled."""
    # With a cache, a pass that fills nothing stores the prefix, and the second reads it.
    fills = [0, probe.codes.size] if shape.cache_keys else [probe.codes.size]
    job = replace(probe.job, options=replace(probe.job.options, prefix_refresh=len(fills)))
    first = ActiveJob.start(job, config)
    first.first_grid[job.prefix_rows :] = probe.codes.T
    count = min(shape.rows // job.rows, (shape.tiles - shape.rows // QUERY_TILE - 2) // 2)
    count = min(count, shape.cache_keys // job.prefix_rows) if shape.cache_keys else count

    def nth(index: int, size: int) -> range:
        return range(index * size, (index + 1) * size)

    return [
        replace(
            first,
            fills=fills,
            grid_rows=nth(index, len(first.first_grid)),
            cache_rows=nth(index, job.cached_rows),
        )
        for index in range(count)
    ]
