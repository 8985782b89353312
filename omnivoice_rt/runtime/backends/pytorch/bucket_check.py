"""Checking every bucket as it will be run: captured, full of jobs, and over what the others left behind."""

from __future__ import annotations

from dataclasses import replace

from omnivoice_rt.kernels.tables import QUERY_TILE
from omnivoice_rt.runtime.backends.check import Case, require_likely_codes
from omnivoice_rt.runtime.backends.pytorch.runners import BucketRunner
from omnivoice_rt.runtime.engine.active import ActiveJob
from omnivoice_rt.runtime.engine.tables import PackedPass


def check_buckets(runner: BucketRunner, case: Case) -> None:
    workspace, (job, codes) = runner.workspace, case.probe
    for shape in runner.passes:
        # With a cache, a pass that fills nothing stores the prefix, and the second reads it.
        fills = [0, codes.size] if shape.cache_keys else [codes.size]
        own = replace(job, options=replace(job.options, prefix_refresh=len(fills)))
        template = ActiveJob.start(own, workspace.model.config)
        template.first_grid[job.prefix_rows :], size = codes.T, len(template.first_grid)
        count = min(shape.rows // job.rows, (shape.tiles - shape.rows // QUERY_TILE) // 2)
        if shape.cache_keys:
            count = min(count, shape.cache_keys // job.prefix_rows)
        jobs = [
            replace(
                template, fills=fills, grid_rows=_nth(index, size), cache_rows=_nth(index, own.cached_rows)
            )
            for index in range(count)
        ]
        for active in jobs:
            workspace.admit(active)
        for step in range(len(fills)):
            runner.run_in(shape, PackedPass([replace(active, step=step) for active in jobs]))
        for grid in workspace.grid[: count * size].cpu().numpy().reshape(count, size, -1):
            require_likely_codes(grid[job.prefix_rows :], case, f"the pass of {shape.rows} rows")


def _nth(index: int, size: int) -> range:
    return range(index * size, (index + 1) * size)
