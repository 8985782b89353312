"""The backend whose buckets are a TensorRT engine's profiles."""

from __future__ import annotations

from collections.abc import Sequence

import torch

from omnivoice_rt.runtime.backends.check import Case, relative_error
from omnivoice_rt.runtime.backends.gathering import Gathered, halved_to_fit
from omnivoice_rt.runtime.backends.pytorch.graphs import GraphBackend
from omnivoice_rt.runtime.backends.pytorch.runners import BucketRunner
from omnivoice_rt.runtime.backends.pytorch.transfer import upload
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

    def __init__(self, workspace: Workspace, networks: TensorRtNetworks) -> None:
        super().__init__(workspace, [shape.rows for shape in networks.shapes])
        self._networks = networks

    def run_pass(self, packed: PackedPass) -> None:
        def fits(jobs: Sequence[ActiveJob]) -> bool:
            return self._networks.fits([span.rows for span in PackedPass(jobs).spans])

        for jobs in halved_to_fit(packed.jobs, fits):
            self.replay(PackedPass(jobs))

    def replay(self, packed: PackedPass, shape: Gathered | None = None) -> None:
        bucket = PassShape.bucket(self._networks.select([span.rows for span in packed.spans], shape).rows)
        upload(torch.from_numpy(packed.pack(bucket)), self.pass_buffer)
        self.passes[bucket]()


class TensorRtBackend(GraphBackend):
    name = "tensorrt"
    _score_copies = 2  # Its largest profile pads two sequences.

    def _networks(self, limits: Limits) -> TensorRtNetworks:
        return TensorRtNetworks(self.checkpoint, self._format.device, limits.max_rows)

    def _bucket_runner(self, limits: Limits) -> TensorRtRunner:
        networks = self.workspace.model.networks
        assert isinstance(networks, TensorRtNetworks)
        return TensorRtRunner(self.workspace, networks)

    def _check(self, expected: Case) -> None:
        """Every shape is checked, and only after all are captured, since they share their memory."""
        super()._check(expected)
        networks, packed = self.workspace.model.networks, expected.probe.admitted(self)
        assert isinstance(networks, TensorRtNetworks)
        states = self.workspace.states(self.workspace.tables(packed, self.runner.buckets))[
            : packed.rows
        ].cpu()
        for shape in networks.shapes:
            networks.states.zero_()
            if isinstance(self.runner, TensorRtRunner):
                self.runner.replay(expected.probe.admitted(self), shape)
            else:
                networks.rerun([span.rows for span in packed.spans], shape)
            if not relative_error(networks.states[: len(states)].cpu(), states) < _MOST_ERROR_BETWEEN_SHAPES:
                raise EngineError(
                    f"TensorRT's results for {shape.rows} rows are not finite, or not those for fewer"
                )
