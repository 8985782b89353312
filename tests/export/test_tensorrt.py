"""Engines are really built, with tensorrt-rtx. Running them needs a GPU, so a stand-in does that."""

import ctypes
import math
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from omnivoice_rt.cli.main import main
from omnivoice_rt.kernels.launch import HAS_TRITON
from omnivoice_rt.kernels.tiles import SAFE_HALF, Tile
from omnivoice_rt.runtime.backends.gathering import Gathered
from omnivoice_rt.runtime.backends.tensorrt import engines as tensorrt_engines
from omnivoice_rt.runtime.backends.tensorrt import networks as tensorrt_networks
from omnivoice_rt.runtime.backends.tensorrt.backend import TensorRtBackend
from omnivoice_rt.runtime.backends.tensorrt.engines import EngineFiles, profiles
from omnivoice_rt.runtime.checkpoints.opening import open_checkpoint
from omnivoice_rt.runtime.engine.limits import Limits
from omnivoice_rt.runtime.errors import EngineError
from omnivoice_rt.runtime.model.placement import Placement
from tests.jobs import backend_for, make_job, play

LIMITS = Limits(128, 128)
CPU = torch.device("cpu")


@pytest.fixture(autouse=True)
def two_shapes(monkeypatch):
    monkeypatch.setattr(tensorrt_engines, "_USUAL_SHAPES", (Gathered(64, 4, 40),))


@pytest.fixture
def rtx():
    return pytest.importorskip("tensorrt_rtx")


@pytest.mark.filterwarnings("ignore:.*Timing cache:DeprecationWarning")
def test_the_command_builds_both_engines_once(rtx, exports, copied, monkeypatch):
    bundle = copied(exports.bundle("fp16", "fused"))
    command = ["export", str(bundle), "--tensorrt", "--max-memory", "0.15"]
    assert main(command) == 0
    engines = sorted((bundle / "engines").glob("*.engine"))
    assert [path.name.partition(".")[0] for path in engines] == ["backbone", "decoder"]
    monkeypatch.setattr(EngineFiles, "_build", None)
    assert main(command) == 0


@pytest.mark.filterwarnings("ignore:.*Timing cache:DeprecationWarning")
@pytest.mark.parametrize("kind", [("fp16", "plain"), ("fp32", "fused")])
def test_the_other_backbones_build(rtx, exports, copied, kind):
    bundle = open_checkpoint(copied(exports.bundle(*kind)))
    engine = EngineFiles(bundle).ensure("backbone", profiles(bundle, 64)["backbone"])
    assert engine.stat().st_size > (bundle.folder / "backbone.onnx.data").stat().st_size


@pytest.mark.filterwarnings("ignore:.*Timing cache:DeprecationWarning")
@pytest.mark.parametrize("kind", [("fused", "backbone"), ("plain", "backbone"), ("fused", "decoder")])
def test_every_sum_of_an_fp16_engine_is_float32(rtx, exports, monkeypatch, kind):
    (operators, graph), sums = kind, []

    def inspect(builder, network, config):
        makers = {layer.get_output(i).name: layer for layer in network for i in range(layer.num_outputs)}
        waiting, seen = [network.get_output(0).name], set()
        while waiting:
            if (name := waiting.pop()) in makers and name not in seen:
                seen.add(name)
                inputs = [makers[name].get_input(i) for i in range(makers[name].num_inputs)]
                waiting += [tensor.name for tensor in inputs if tensor is not None]
                if makers[name].type.name in ("MATRIX_MULTIPLY", "CONVOLUTION", "ATTENTION_INPUT"):
                    sums.append({tensor.dtype.name for tensor in inputs} - {"BOOL"})

    monkeypatch.setattr(rtx.Builder, "build_serialized_network", inspect)
    bundle = open_checkpoint(exports.bundle("fp16", operators))
    with pytest.raises(EngineError, match="could not build"):
        EngineFiles(bundle)._build(graph, profiles(bundle, 64)[graph])
    count = 16 if graph == "decoder" else 12 if operators == "fused" else 14
    assert sums == [{"FLOAT"}] * count


def test_a_stale_or_damaged_engine_is_rebuilt(rtx, bundle, copied, monkeypatch):
    bundle, builds = open_checkpoint(copied(bundle)), []
    shapes = profiles(bundle, 128)["backbone"]
    monkeypatch.setattr(EngineFiles, "_build", lambda *_: builds.append(1) or (b"whole", b"timings"))
    runtime = SimpleNamespace(deserialize_cuda_engine=lambda plan: plan if plan == b"whole" else None)

    def rebuilds(gpu="one"):
        monkeypatch.setattr(tensorrt_engines, "target_gpu", lambda: gpu)
        builds.clear()
        assert EngineFiles(bundle).load(runtime, "backbone", shapes) == b"whole"
        return bool(builds)

    assert rebuilds() and not rebuilds()
    monkeypatch.setattr(tensorrt_engines.library()[0], "__version__", "99.0")
    assert rebuilds()
    monkeypatch.setattr(tensorrt_engines, "_RECIPE", 1)
    assert rebuilds()
    bundle.manifest.sha256["backbone.onnx.data"] = "other weights"
    assert rebuilds()
    (engine,) = (bundle.folder / "engines").glob("*.engine")
    engine.write_bytes(b"who")
    assert rebuilds() and rebuilds("two") and not rebuilds("one")


class StandInContext:
    """TensorRT's calls, answered by ONNX Runtime at the addresses that it is given."""

    def __init__(self, session, profiles):
        self.session, self.profiles, self.shapes, self.addresses = session, profiles, {}, {}

    def set_optimization_profile_async(self, index, stream):
        self.profile = self.profiles[index]
        return True

    def set_device_memory(self, memory, size):
        assert size >= 256

    def set_input_shape(self, name, shape):
        self.shapes[name] = shape
        return shape == self.profile[name]

    def set_tensor_address(self, name, address):
        self.addresses[name] = address
        return True

    def memory(self, tensor, shape):
        kind = ctypes.c_float if tensor.type == "tensor(float)" else ctypes.c_int32
        return np.ctypeslib.as_array(
            (kind * math.prod(shape)).from_address(self.addresses[tensor.name])
        ).reshape(shape)

    def execute_async_v3(self, stream):
        inputs = {
            tensor.name: self.memory(tensor, self.shapes[tensor.name]) for tensor in self.session.get_inputs()
        }
        (result,) = self.session.run(None, inputs)
        self.memory(self.session.get_outputs()[0], result.shape)[:] = result
        return True


@pytest.fixture
def stand_in(bundle, monkeypatch):
    import onnxruntime

    def load(runtime, graph, shapes):
        session = onnxruntime.InferenceSession(bundle / f"{graph}.onnx", providers=["CPUExecutionProvider"])
        return SimpleNamespace(
            device_memory_size_v2=256,
            create_execution_context=lambda strategy: StandInContext(session, shapes),
        )

    trt = SimpleNamespace(Runtime=id, ExecutionContextAllocationStrategy=SimpleNamespace(USER_MANAGED=2))
    monkeypatch.setattr(tensorrt_networks, "library", lambda: (trt, None))
    monkeypatch.setattr(tensorrt_networks, "current_stream", lambda: 0)
    monkeypatch.setattr(tensorrt_networks, "EngineFiles", lambda bundle: SimpleNamespace(load=load))
    return open_checkpoint(bundle)


@pytest.fixture
def interpreted():
    if torch.cuda.is_available() or not HAS_TRITON:
        pytest.skip("needs Triton's interpreter")
    return SAFE_HALF.replacing(head=Tile(64, 2048, 128))


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("kernels", [False, True])
def test_padded_and_split_passes_give_pytorchs_codes(exports, stand_in, request, kernels):
    tiles = request.getfixturevalue("interpreted") if kernels else None
    # The pass has too many sequences for the small shape, and one of them is too long for it.
    arrivals = {
        0: [make_job(2, num_step=1), make_job(1, num_step=1, seed=1), make_job(3, text=40, num_step=1)]
    }
    with backend_for(open_checkpoint(exports.plain, exports.lora)).open(LIMITS) as backend:
        expected = play(backend, arrivals, LIMITS)
    with TensorRtBackend(stand_in, Placement(CPU, "fp32"), tiles).open(LIMITS) as backend:
        for ours, theirs in zip(play(backend, arrivals, LIMITS), expected, strict=True):
            assert (ours.codes == theirs.codes).all()
            assert np.abs(ours.audio - theirs.audio).max() < 1e-4


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_one_wrong_shape_is_refused_at_load(stand_in, monkeypatch):
    execute = StandInContext.execute_async_v3
    monkeypatch.setattr(
        StandInContext,
        "execute_async_v3",
        lambda self, stream: self.shapes.get("slots") == (128,) or execute(self, stream),
    )
    with (
        pytest.raises(EngineError, match="for 128 rows"),
        TensorRtBackend(stand_in, Placement(CPU, "fp32")).open(LIMITS),
    ):
        pass
