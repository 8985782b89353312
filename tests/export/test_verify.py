import json

import numpy as np
import pytest

from omnivoice_rt import Synthesizer
from omnivoice_rt.cli.main import main
from omnivoice_rt.runtime.backends import check, choosing
from omnivoice_rt.runtime.backends.pytorch import exact
from omnivoice_rt.runtime.errors import EngineError
from omnivoice_rt.runtime.hashing import file_hash
from tests.jobs import CONFIG

onnx = pytest.importorskip("onnx")


@pytest.fixture
def verify(capsys):
    def run(model, *words):
        status = main(["verify", "--model", str(model), "--device", "cpu", *map(str, words)])
        return status, "".join(capsys.readouterr())

    return run


@pytest.fixture
def true_half(monkeypatch):
    """ONNX Runtime's CPU provider widens fp16, which hides an overflow. ONNX's own evaluator does not."""
    from onnx.reference import ReferenceEvaluator

    class Evaluated:
        def __init__(self, bundle, graph, device, repacked=False):
            name = f"{graph}.cuda" if graph in ("pass", "codec") else graph
            self._evaluator = ReferenceEvaluator(onnx.load(bundle.folder / f"{name}.onnx"))

        def run(self, inputs, fetched, held=()):
            with np.errstate(all="ignore"):
                return self._evaluator.run([*fetched, *held], inputs)

    read = check.stored_cases
    for module in ("backend", "version1"):
        monkeypatch.setattr(f"omnivoice_rt.runtime.backends.onnx.{module}.Session", Evaluated)
    monkeypatch.setattr(check, "stored_cases", lambda bundle: read(bundle)[:2])  # It is slow.


@pytest.fixture
def networks_alone(monkeypatch):
    """Runs the graphs that are TensorRT's."""
    monkeypatch.setattr("omnivoice_rt.runtime.backends.onnx.backend.OnnxBackend", choosing._for_version_1)


def rewrite(bundle, graph, change):
    """As another exporter might have made it: wrong, with a manifest that matches."""
    model = onnx.load(path := bundle / f"{graph}.onnx")
    change(model.graph)
    onnx.save(model, path)
    manifest = json.loads((bundle / "omnivoice-rt.json").read_text())
    manifest["sha256"][path.name] = file_hash(path)
    (bundle / "omnivoice-rt.json").write_text(json.dumps(manifest))
    return bundle


def attend_along_the_queries(graph):
    for node in graph.node:
        if node.op_type == "Softmax":
            del node.attribute[:]
            node.attribute.append(onnx.helper.make_attribute("axis", 2))


def make_all_half(graph):
    from onnx import TensorProto, helper, numpy_helper

    attributes = [attribute for node in graph.node for attribute in node.attribute]
    for tensor in (*graph.initializer, *(attribute.t for attribute in attributes if attribute.HasField("t"))):
        if tensor.data_type == TensorProto.FLOAT:
            with np.errstate(over="ignore"):
                tensor.CopyFrom(
                    numpy_helper.from_array(numpy_helper.to_array(tensor).astype(np.float16), tensor.name)
                )
    for attribute in attributes:
        if attribute.name == "to" and attribute.i == TensorProto.FLOAT:
            attribute.i = TensorProto.FLOAT16
    del graph.value_info[:]
    first, last = graph.input[0].name, graph.output[0].name
    for node in graph.node:
        for names in (node.input, node.output):
            names[:] = [f"half_{name}" if name in (first, last) else name for name in names]
    graph.node.insert(0, helper.make_node("Cast", [first], [f"half_{first}"], to=TensorProto.FLOAT16))
    graph.node.append(helper.make_node("Cast", [f"half_{last}"], [last], to=TensorProto.FLOAT))


@pytest.mark.parametrize("kind", [("fp32", "fused"), ("fp16", "fused"), ("fp16", "plain"), ("int8", "fused")])
def test_each_export_is_valid_onnx_and_passes(exports, verify, kind):
    bundle = exports.bundle(*kind)
    for path in bundle.glob("*.onnx"):
        onnx.checker.check_model(path, full_check=True)
        everywhere = {"RMSNormalization", "RotaryEmbedding"}
        fused = {"pass": everywhere, "backbone": {"Attention", *everywhere}}.get(path.name.partition(".")[0])
        used = {node.op_type for node in onnx.load(path).graph.node} & {"Attention", *everywhere}
        assert used == (fused if fused and kind[1] == "fused" else set())
    status, table = verify(bundle)
    assert status == 0 and "Passed" in table and table.count("late") == 3, table


@pytest.mark.parametrize("operators", ["fused", "plain"])
@pytest.mark.parametrize("whole", [True, False])
def test_fp16_graphs_hold_the_outliers_in_true_half_precision(
    exports, verify, true_half, request, operators, whole
):
    if not whole:
        request.getfixturevalue("networks_alone")
    status, table = verify(exports.bundle("fp16", operators))
    assert status == 0, table


@pytest.mark.parametrize("graph", ["backbone", "decoder"])
def test_an_all_fp16_graph_fails(exports, copied, verify, true_half, networks_alone, graph):
    status, table = verify(rewrite(copied(exports.bundle("fp16", "plain")), graph, make_all_half))
    assert status == 1 and f"FAILED: the {graph}'s" in table


def test_wrong_attention_fails_and_is_refused_at_load(bundle, copied, verify):
    wrong = rewrite(copied(bundle), "pass", attend_along_the_queries)
    status, table = verify(wrong)
    assert status == 1 and "FAILED: the backbone's" in table
    with pytest.raises(EngineError, match="disagrees with plain float32"):
        Synthesizer(wrong, device="cpu")


@pytest.mark.parametrize(
    "name", ["backbone.onnx.data", "decoder.onnx", "tables.safetensors", "tokenizer.json"]
)
def test_a_damaged_or_missing_file_fails(bundle, copied, verify, name):
    path = copied(bundle) / name
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)
    assert verify(path.parent) == (
        1,
        f"omnivoice-rt: {path}: damaged, as its hash is not the manifest's; copy it again\n",
    )
    path.unlink()
    assert verify(path.parent) == (1, f"omnivoice-rt: {path}: no such file; copy the whole bundle\n")


def test_against_a_checkpoint(exports, bundle, verify, monkeypatch):
    monkeypatch.setattr(exact, "_FRAMES", (12,))
    assert verify(bundle, "--against", exports.plain, "--lora", exports.lora)[0] == 0
    assert verify(bundle, "--against", exports.plain)[0] == 1
    assert "other sizes" in verify(bundle, "--against", "random-small")[1]
    status, table = verify(exports.outliers, "--precision", "int8")
    assert status == 0 and "torch on cpu in int8" in table


def test_a_sentence_is_spoken_from_text(bundle, verify, monkeypatch):
    assert "Spoke 'It costs twelve dollars.'" in verify(bundle)[1]
    monkeypatch.setattr("omnivoice_rt.runtime.text.prompt.added_tokens", lambda _: {})
    status, table = verify(bundle)
    assert status == 1 and "Passed" not in table


def test_int8_is_judged_by_its_error_alone():
    case = check.Case("late", check.Probe.random(CONFIG, 12, 0.9), None, None)
    half_agree = check.Comparison([case], [check.Agreement(0.1, 0.46, 80)])
    assert not half_agree.failures(check.LIMITS["int8"]) and half_agree.failures(check.LIMITS["bf16"])
