"""From a bundle to a runner that has checked itself. A backend's library is imported once it is chosen."""

from __future__ import annotations

import logging
from dataclasses import replace

import torch

from omnivoice_rt.kernels.launch import use_triton
from omnivoice_rt.runtime.backends.comparison import LIMITS, Agreement, Case, compare, read_cases
from omnivoice_rt.runtime.backends.gathering import GraphNetworks
from omnivoice_rt.runtime.backends.tensorrt_engines import check_precision
from omnivoice_rt.runtime.checkpoints.bundle import Bundle
from omnivoice_rt.runtime.checkpoints.manifest import PROBES
from omnivoice_rt.runtime.engine.limits import Limits
from omnivoice_rt.runtime.engine.probe import Probe, relative_error
from omnivoice_rt.runtime.engine.runners import ExactRunner, Runner
from omnivoice_rt.runtime.engine.segment import Segment
from omnivoice_rt.runtime.engine.tables import Batch
from omnivoice_rt.runtime.engine.transfer import stock_pinned_pool
from omnivoice_rt.runtime.engine.workspace import Workspace
from omnivoice_rt.runtime.errors import EngineError, InvalidRequest
from omnivoice_rt.runtime.model.model import Model
from omnivoice_rt.runtime.model.placement import Placement

logger = logging.getLogger(__name__)

# Two shapes of one engine differ only by rounding.
_MOST_ERROR_BETWEEN_SHAPES = 0.1


def place_bundle(bundle: Bundle, device: str, backend: str, precision: str) -> tuple[str, Placement]:
    """`auto` takes only what is known to work, which is ONNX Runtime on the CPU."""
    if precision not in ("auto", exported := bundle.manifest.precision):
        raise InvalidRequest(
            "precision", f"{bundle.name} was exported in {exported}; export another for {precision}"
        )
    if backend == "torch":
        raise InvalidRequest("backend", "torch runs a checkpoint, and a bundle runs on onnx or tensorrt")
    chosen = {"auto": "cuda" if backend == "tensorrt" else "cpu"}.get(device, device)
    placement = Placement.choose(chosen, exported)
    if backend == "tensorrt" or placement.device.type == "cuda":
        check_precision(exported)
        if backend == "auto":
            raise InvalidRequest("backend", "to run a bundle on a GPU, name tensorrt or onnx")
        if placement.device.type != "cuda":
            raise InvalidRequest("device", "tensorrt needs a CUDA device")
    if backend == "tensorrt":
        return backend, placement
    if device == "auto" and exported != "int8" and torch.cuda.is_available():
        logger.warning(
            "This bundle runs on the CPU. For the GPU, ask for backend tensorrt, or onnx on device cuda."
        )
    return "onnx", replace(placement, tiles=None)


def open_bundle(bundle: Bundle, backend: str, placement: Placement, limits: Limits, checked: bool) -> Runner:
    """Call it on the thread and the stream that will run it."""
    case = read_cases(bundle.folder / PROBES)[1]
    if backend == "onnx":
        from omnivoice_rt.runtime.backends.onnx_runtime import OnnxNetworks

        networks: GraphNetworks = OnnxNetworks(bundle, placement.device)
        runner: Runner = ExactRunner(Workspace(Model(bundle, placement, networks), limits))
    else:
        runner = _open_tensorrt(bundle, placement, limits, case.probe)
    if checked:
        _self_check(runner.workspace.model, case)
    logger.info(
        "Running the %s bundle with backend %s on %s.", placement.precision, backend, placement.device
    )
    return runner


def _self_check(model: Model, case: Case) -> None:
    """It is to catch a wrong graph, not to grade a right one, so it is more lenient than `verify`."""
    limit = LIMITS[model.placement.precision]
    if failures := compare(model, [case]).failures(Agreement(max(0.2, 2 * limit.error), 0, limit.snr / 2)):
        raise EngineError(
            f"{model.networks.name} on {model.placement.device} disagrees with the bundle's float32 results: "
            f"{'; '.join(failures)}. `omnivoice-rt verify` shows more"
        )


def _open_tensorrt(bundle: Bundle, placement: Placement, limits: Limits, probe: Probe) -> Runner:
    from omnivoice_rt.runtime.backends.tensorrt_networks import TensorRtNetworks, TensorRtRunner

    networks = TensorRtNetworks(bundle, placement.device, limits.max_rows)
    model = Model(bundle, placement, networks)
    workspace = Workspace(model, limits)
    with use_triton(None):
        probed, tables = probe.load(model, padded=False)
        states = probed.states(tables)
        model.head.center_on(states, probed.vectors, tables.targets)
    segment = Segment.start(probe.job, model.config.codebooks)
    segment.grid_rows = range(rows := probe.job.prefix_rows + probe.job.frames)
    batch = Batch([segment])
    runner = (
        ExactRunner(workspace) if placement.tiles is None else TensorRtRunner(workspace, networks, limits)
    )
    if isinstance(runner, TensorRtRunner) and placement.device.type == "cuda":
        runner.compile()
        stock_pinned_pool()
        runner.capture()

    # Every shape is checked, and only after all are captured, since they share their memory.
    for shape in networks.shapes:
        networks.states.zero_()
        if isinstance(runner, TensorRtRunner):
            workspace.grid[:rows], workspace.vectors[:rows] = probed.grid[:rows], probed.vectors[:rows]
            runner.replay(batch, shape)
        else:
            networks.rerun([span.rows for span in batch.spans], shape)
        if not relative_error(networks.states[: len(states)], states) < _MOST_ERROR_BETWEEN_SHAPES:
            raise EngineError(
                f"TensorRT's results for {shape.rows} rows are not finite, or not those for fewer"
            )
    return runner
