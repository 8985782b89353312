"""The backend whose buckets are a TensorRT engine's profiles."""

from __future__ import annotations

from collections.abc import Sequence
from typing import cast

from omnivoice_rt.runtime.backends.check import Case, relative_error, require_agreement
from omnivoice_rt.runtime.backends.gathering import halved_to_fit
from omnivoice_rt.runtime.backends.pytorch.graphs import GraphBackend
from omnivoice_rt.runtime.backends.pytorch.runners import BucketRunner
from omnivoice_rt.runtime.backends.pytorch.workspace import Workspace
from omnivoice_rt.runtime.backends.tensorrt.networks import TensorRtNetworks
from omnivoice_rt.runtime.engine.active import ActiveJob
from omnivoice_rt.runtime.engine.limits import Limits
from omnivoice_rt.runtime.engine.tables import PackedPass, PassShape
from omnivoice_rt.runtime.errors import EngineError

# Two shapes of one engine differ only by rounding.
_MOST_ERROR_BETWEEN_SHAPES = 0.1


class TensorRtRunner(BucketRunner):
    """A pass that fits no profile runs in parts."""

    def __init__(self, workspace: Workspace) -> None:
        self.networks = cast(TensorRtNetworks, workspace.networks)
        super().__init__(workspace, list(self.networks.shapes))

    def run_pass(self, packed: PackedPass) -> None:
        # The last profile is slow, so it is left to the long sequences that need it.
        def fits(jobs: Sequence[ActiveJob]) -> bool:
            return any(rows < self.buckets[-1] for rows in self._holding(PackedPass(jobs)))

        for jobs in halved_to_fit(packed.jobs, fits):
            super().run_pass(PackedPass(jobs))

    def shape_for(self, packed: PackedPass) -> PassShape:
        return PassShape.bucket(self._holding(packed)[0])

    def run_in(self, shape: PassShape, packed: PackedPass) -> None:
        if packed.spans:
            self.networks.select([span.rows for span in packed.spans], shape.rows)
        super().run_in(shape, packed)

    def _holding(self, packed: PackedPass) -> list[int]:
        lengths = [span.rows for span in packed.spans]
        return [rows for rows, shape in self.networks.shapes.items() if shape.holds(lengths)]


class TensorRtBackend(GraphBackend):
    name = "tensorrt"
    _score_copies = 2  # Its largest profile pads two sequences.

    def _networks(self, limits: Limits) -> TensorRtNetworks:
        return TensorRtNetworks(self.checkpoint, self._format.device, limits.max_rows)

    def _bucket_runner(self, limits: Limits) -> TensorRtRunner:
        return TensorRtRunner(self.workspace)

    def _check(self, expected: Case) -> None:
        """Every shape is checked, and only after all are captured, since they share their memory."""
        require_agreement(self, expected)
        runner = cast(TensorRtRunner, self.runner)
        states = runner.networks.states[: expected.probe.job.rows]
        checked = states.cpu().clone()  # What the check above left.
        for shape in runner.passes:
            states.zero_()
            runner.run_in(shape, expected.probe.admitted(self))
            if not relative_error(states.cpu(), checked) < _MOST_ERROR_BETWEEN_SHAPES:
                raise EngineError(
                    f"TensorRT's results for {shape.rows} rows are not finite, or not those for fewer"
                )
