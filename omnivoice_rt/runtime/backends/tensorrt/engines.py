"""Building a bundle's TensorRT engines and keeping them in it. `tensorrt` and `tensorrt-rtx` both serve."""

from __future__ import annotations

import hashlib
import importlib
import importlib.util
import logging
import re
import threading
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import torch
from tqdm import tqdm

from omnivoice_rt.runtime.atomic import atomic_file
from omnivoice_rt.runtime.backends.gathering import Gathered
from omnivoice_rt.runtime.backends.tensorrt.accumulation import sum_in_float32
from omnivoice_rt.runtime.checkpoints.bundle import Bundle
from omnivoice_rt.runtime.checkpoints.manifest import check_gpu_precision, graph_files
from omnivoice_rt.runtime.engine.limits import CODEC_WINDOWS
from omnivoice_rt.runtime.errors import EngineError

logger = logging.getLogger(__name__)

Profile = Mapping[str, tuple[int, ...]]
"""One fixed shape for each input of a graph."""

_ANY_RTX = "any-rtx"
# Raise it when an engine would now be built differently, so that stored ones are built again.
_RECIPE = 2
_USUAL_SHAPES = (
    Gathered(256, 2, 192),
    Gathered(512, 2, 320),
    Gathered(704, 2, 448),
    Gathered(1024, 8, 448),
    Gathered(1536, 2, 1024),
    Gathered(2048, 12, 512),
    Gathered(3840, 20, 512),
)


def backbone_shapes(max_rows: int) -> list[Gathered]:
    """No two have the same rows. The last holds any one segment."""
    return [*(shape for shape in _USUAL_SHAPES if shape.rows < max_rows), Gathered(max_rows, 2, max_rows)]


def profiles(bundle: Bundle, max_rows: int) -> dict[str, list[Profile]]:
    return {
        "backbone": [
            {
                "x": (rows, bundle.backbone.width),
                "positions": (rows,),
                "members": (sequences, longest),
                "lengths": (sequences,),
                "slots": (rows,),
            }
            for rows, sequences, longest in backbone_shapes(max_rows)
        ],
        "decoder": [
            {"latents": (frames, bundle.codec.latent_width), "length": (1,)} for frames in CODEC_WINDOWS
        ],
    }


@cache
def library() -> tuple[Any, Any]:
    """The module, and the one logger that it takes for the life of the process."""
    only_rtx = not importlib.util.find_spec("tensorrt") and importlib.util.find_spec("tensorrt_rtx")
    trt = importlib.import_module("tensorrt_rtx" if only_rtx else "tensorrt")
    if trt.__name__ == "tensorrt" and int(trt.__version__.partition(".")[0]) < 10:
        raise EngineError(f"TensorRT 10 or later is needed, and this is {trt.__version__}")
    return trt, trt.Logger(trt.Logger.ERROR)


class EngineFiles:
    """A bundle's engines for the current CUDA device; with none, for any card that tensorrt-rtx serves."""

    def __init__(self, bundle: Bundle) -> None:
        check_gpu_precision(bundle.manifest.precision)
        self._bundle, self._folder, self._gpu = bundle, bundle.folder / "engines", target_gpu()
        self._trt, self._logger = library()

    def path(self, graph: str, shapes: Sequence[Profile], gpu: str | None = None) -> Path:
        """GRAPH.ROWS.GPU.KEY.engine, where the key covers all else that would make it stale."""
        hashes = [self._bundle.manifest.sha256[name] for name in graph_files(graph)]
        key = hashlib.sha256(
            repr((_RECIPE, self._trt.__name__, self._trt.__version__, hashes, shapes)).encode()
        )
        rows = next(iter(shapes[-1].values()))[0]
        return self._folder / f"{graph}.{rows}.{gpu or self._gpu}.{key.hexdigest()[:16]}.engine"

    def load(self, runtime: Any, graph: str, shapes: Sequence[Profile]) -> Any:
        """One that is missing, stale or damaged is built anew."""
        for path in (self.path(graph, shapes), self.path(graph, shapes, _ANY_RTX)):
            if path.is_file() and (engine := runtime.deserialize_cuda_engine(path.read_bytes())) is not None:
                return engine
        plan, timings = self._build(graph, shapes)
        try:
            self._save(self.path(graph, shapes), plan, timings)
        except OSError as error:
            logger.warning("The engine cannot be kept (%s), so it will be built at every start.", error)
        if (engine := runtime.deserialize_cuda_engine(plan)) is None:
            raise EngineError(f"TensorRT cannot load the {graph} engine that it has built; see its messages")
        return engine

    def ensure(self, graph: str, shapes: Sequence[Profile]) -> Path:
        if not (path := self.path(graph, shapes)).is_file():
            self._save(path, *self._build(graph, shapes))
        return path

    @property
    def _timings_path(self) -> Path:
        return self._folder / f"{self._gpu}.{self._trt.__version__}.timings"

    def _save(self, path: Path, plan: Any, timings: Any) -> None:
        for destination, content in ((path, plan), (self._timings_path, timings)):
            with atomic_file(destination) as file:
                file.write(content)
        for stale in set(self._folder.glob(f"{path.name.rsplit('.', 2)[0]}.*.engine")) - {path}:
            stale.unlink(missing_ok=True)

    def _build(self, graph: str, shapes: Sequence[Profile]) -> tuple[Any, Any]:
        """The serialized engine and timing cache."""
        trt, source = self._trt, self._bundle.folder / graph_files(graph)[0]
        logger.info(
            "Building the %s engine for %s with %s %s.", graph, self._gpu, trt.__name__, trt.__version__
        )
        builder = trt.Builder(self._logger)
        network = builder.create_network(1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED))
        parser = trt.OnnxParser(network, self._logger)
        with self._bundle.unchanged():
            parsed = parser.parse_from_file(str(source))
        if not parsed:
            cause = parser.get_error(0).desc() if parser.num_errors else "see its messages"
            raise EngineError(
                f"TensorRT {trt.__version__} cannot read {source} ({cause}); before 10.15 it needs a bundle "
                "exported with --operators plain"
            )

        sum_in_float32(trt, network)
        for layer in network:
            # Otherwise the build fails where attention has no kernel of its own, as in fp32.
            if layer.type.name == "ATTENTION_INPUT":
                layer.__class__ = trt.IAttentionInputLayer
                layer.attention.decomposable = True
        config = builder.create_builder_config()
        if self._bundle.manifest.precision != "fp16":  # TF32 holds an fp16 value exactly.
            config.clear_flag(trt.BuilderFlag.TF32)
        config.max_aux_streams = 0
        if hasattr(trt.BuilderFlag, "REQUIRE_USER_ALLOCATION"):  # tensorrt-rtx cannot be captured without it.
            config.set_flag(trt.BuilderFlag.REQUIRE_USER_ALLOCATION)
        if hasattr(config, "set_compute_capability") and self._gpu != _ANY_RTX:
            config.num_compute_capabilities = 1
            config.set_compute_capability(trt.ComputeCapability.CURRENT, 0)
        for inputs in shapes:
            profile = builder.create_optimization_profile()
            for name, shape in inputs.items():
                profile.set_shape(name, shape, shape, shape)
            config.add_optimization_profile(profile)
        timings = config.create_timing_cache(
            self._timings_path.read_bytes() if self._timings_path.is_file() else b""
        )
        if timings is None or not config.set_timing_cache(timings, ignore_mismatch=False):
            config.set_timing_cache(timings := config.create_timing_cache(b""), ignore_mismatch=False)
        config.progress_monitor = _monitor = _progress_monitor(trt)
        with self._bundle.unchanged():
            plan = builder.build_serialized_network(network, config)
        if plan is None:
            raise EngineError(
                f"TensorRT could not build {source}; see its messages, or try a lower max_memory"
            )
        return plan, timings.serialize()


def target_gpu() -> str:
    trt, _ = library()
    if torch.cuda.is_available():
        major, minor = torch.cuda.get_device_capability()
        return re.sub(r"[^a-z0-9]+", "-", f"{torch.cuda.get_device_name()} sm{major}{minor}".lower())
    if trt.__name__ == "tensorrt":
        raise EngineError("TensorRT builds on the GPU that is to run its engines, and PyTorch sees none here")
    return _ANY_RTX


def _progress_monitor(trt: Any) -> Any:
    class Bars(trt.IProgressMonitor):
        """A bar for each open phase, on a terminal. The builder calls from several threads."""

        def __init__(self) -> None:
            trt.IProgressMonitor.__init__(self)
            self._lock = threading.Lock()
            self._bars: dict[str, tqdm] = {}

        def phase_start(self, phase_name: str, parent_phase: str | None, num_steps: int) -> None:
            with self._lock:
                self._bars[phase_name] = tqdm(desc=phase_name, total=num_steps, leave=False, disable=None)

        def step_complete(self, phase_name: str, step: int) -> bool:
            with self._lock:
                if (bar := self._bars.get(phase_name)) is not None:
                    bar.update(step + 1 - bar.n)
            return True

        def phase_finish(self, phase_name: str) -> None:
            with self._lock:
                if (bar := self._bars.pop(phase_name, None)) is not None:
                    bar.close()

    return Bars()
