"""One of a bundle's graphs, loaded on one device."""

from __future__ import annotations

import contextlib
import mmap
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import onnxruntime as ort

from omnivoice_rt.runtime.backends.onnx.product import int8_saturates
from omnivoice_rt.runtime.backends.onnx.providers import PROVIDERS, attach
from omnivoice_rt.runtime.backends.onnx.threads import thread_count
from omnivoice_rt.runtime.checkpoints.bundle import Bundle
from omnivoice_rt.runtime.checkpoints.files import HeldFile
from omnivoice_rt.runtime.checkpoints.manifest import graph_files
from omnivoice_rt.runtime.errors import EngineError

# Work on small tables, such as shapes, angles, noise and sorting, may be left to the CPU, but not these.
_HEAVY = re.compile("Attention|Conv|Gemm|MatMul|RMSNormalization|RotaryEmbedding|^Softmax$")
# Either of these optimizers would store an fp16 weight as the float32 that its product casts it to.
_FOLDERS = {"ConstantFolding", "FuseFp16InitializerToFp32NodeTransformer"}
_OUT_OF_MEMORY = re.compile("failed to allocate|out of (device )?memory|bad.alloc", re.IGNORECASE)


class Session:
    """ONNX Runtime maps a graph's weights, and would die of SIGBUS if their file were then overwritten.

    So it is made to copy them, unless they are `repacked`: it copies the matrices of products anyway.
    Release 1.23 cannot be made to. Wherever some may be mapped, the file is checked before each run.
    """

    def __init__(self, bundle: Bundle, graph: str, device: str, *, repacked: bool = False) -> None:
        self._kind, _, index = device.partition(":")
        self._index, provider = int(index or 0), PROVIDERS[self._kind]
        name, weights = graph_files(graph)
        options = session_options()
        if bundle.manifest.precision == "int8":
            # It is chosen for its size. A buffer would be held for a later one of its shape, not freed.
            options.enable_mem_reuse = False
            # This makes the weights unsigned. It would on some processors with VNNI too, at half speed.
            options.add_session_config_entry("session.x64quantprecision", str(int(int8_saturates())))
        providers = attach(device, options)
        unfolded = _FOLDERS if repacked and self._kind == "webgpu" else set()
        copies = not repacked and hasattr(options, "add_external_initializers_from_files_in_memory")
        with bundle.unchanged(), contextlib.ExitStack() as stack:
            self._mapped = None if copies else HeldFile(bundle.folder / weights)
            if copies:
                file = stack.enter_context((bundle.folder / weights).open("rb"))
                mapped = stack.enter_context(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY))
                options.add_external_initializers_from_files_in_memory([weights], [mapped], [len(mapped)])
            with _explained(f"load {bundle.folder / name}", "; upgrade it, or export with --operators plain"):
                self._session = ort.InferenceSession(
                    bundle.folder / name,
                    options,
                    providers,
                    enable_fallback=False,
                    disabled_optimizers=unfolded,
                )
        # With a library missing, it only logs a warning and takes the CPU.
        if self._session.get_providers()[0] != provider:
            raise EngineError(f"ONNX Runtime could not start its {provider}; check the drivers that it needs")
        if self._kind != "cpu":
            self._require_all_on(provider, bundle.manifest.operators)

    def _require_all_on(self, provider: str, operators: str) -> None:
        remedy = "upgrade it, or export with --operators plain"
        # It can tell from 1.24 on, which has no build for Python 3.10.
        if not (assignment := getattr(self._session, "get_provider_graph_assignment_info", None)):
            if operators == "fused":
                raise EngineError(
                    f"ONNX Runtime {ort.__version__} leaves fused operators to the CPU; {remedy}"
                )
            return
        for part in assignment():
            for node in part.get_nodes():
                if part.ep_name != provider and _HEAVY.search(node.op_type):
                    raise EngineError(f"{provider} would leave {node.op_type} to the CPU; {remedy}")

    def run(self, inputs: Mapping[str, Any], fetched: Sequence[str], held: Sequence[str] = ()) -> list[Any]:
        """The outputs that are `fetched`, as arrays, and then those `held` on the device as later inputs."""
        if self._mapped:
            self._mapped.require_unchanged()
        with _explained("run the model"):
            binding = self._session.io_binding()
            for name, value in inputs.items():
                bind = (
                    binding.bind_ortvalue_input if isinstance(value, ort.OrtValue) else binding.bind_cpu_input
                )
                bind(name, value)
            for name in fetched:
                binding.bind_output(name)
            for name in held:
                binding.bind_output(name, self._kind, self._index)
            self._session.run_with_iobinding(binding)
            outputs = binding.get_outputs()
            return [output.numpy().copy() for output in outputs[: len(fetched)]] + outputs[len(fetched) :]


@contextlib.contextmanager
def _explained(action: str, remedy: str = "") -> Iterator[None]:
    try:
        yield
    except Exception as error:  # Its errors share no narrower class.
        if isinstance(error, MemoryError) or _OUT_OF_MEMORY.search(str(error)):
            raise MemoryError(str(error)) from error
        raise EngineError(f"ONNX Runtime {ort.__version__} cannot {action} ({error}){remedy}") from error


def session_options() -> ort.SessionOptions:
    # Some builds for Windows ignore the variable that this package sets.
    if os.environ.get("ORT_DISABLE_TELEMETRY") == "1":
        ort.disable_telemetry_events()
    options = ort.SessionOptions()
    options.log_severity_level = 4  # An error is raised too.
    options.intra_op_num_threads = thread_count()
    # It would plan and keep a block of memory for every shape that it meets.
    options.enable_mem_pattern = False
    # Between its calls, the cores are the other graph's.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    options.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
    return options
