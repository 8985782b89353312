import json
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from omnivoice_rt.cli.main import main
from omnivoice_rt.runtime.backends.gathering import Gathered, halved_to_fit
from omnivoice_rt.runtime.checkpoints.checkpoint import MANIFEST
from omnivoice_rt.runtime.checkpoints.opening import open_checkpoint
from omnivoice_rt.runtime.errors import CheckpointError


def test_the_manifest_names_the_source_and_no_file_holds_a_local_path(exports, bundle, pytestconfig):
    manifest = json.loads((bundle / MANIFEST).read_text())
    fingerprint = open_checkpoint(exports.plain, exports.lora).fingerprint
    assert manifest["source"] == {
        "model": "plain",
        "lora": "lora",
        "fingerprint": fingerprint,
        "is_random": False,
    }
    assert manifest["inputs"]["backbone"]["x"] == {"type": "float32", "shape": ["rows", 96]}
    files = [path for path in bundle.rglob("*") if path.is_file()]
    assert {path.relative_to(bundle).as_posix() for path in files} == {MANIFEST, *manifest["sha256"]}
    for folder in (exports.folder, pytestconfig.rootpath):
        assert not [path for path in files if f"{folder}/".encode() in path.read_bytes()]


def test_graphs_take_none_of_the_cpus_own_ways(bundle):
    import onnx

    used = {
        node.op_type
        for name in ("backbone", "codec", "decoder")
        for node in onnx.load(bundle / f"{name}.onnx").graph.node
    }
    assert {"Sin", "Conv"} <= used
    assert not used & {"Round", "ScatterND"}


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_no_weight_is_stored_twice(exports, precision):
    import onnx

    folder = exports.bundle(precision, "fused")

    def places(name):
        stored = onnx.load(folder / f"{name}.onnx", load_external_data=False).graph.initializer
        entries = [{entry.key: entry.value for entry in tensor.external_data} for tensor in stored]
        return {(entry["location"], entry["offset"]) for entry in entries if entry}

    assert places("backbone") < places("pass") and places("decoder") < places("codec")
    assert [file for file, _ in places("pass") - places("backbone")] == ["tables.safetensors"] * 2


def test_no_product_of_the_portable_graphs_takes_fp16(exports):
    import onnx

    def operand_types(name):
        model = onnx.shape_inference.infer_shapes(onnx.load(exports.bundle("fp16", "fused") / f"{name}.onnx"))
        types = {value.name: value.type.tensor_type.elem_type for value in model.graph.value_info}
        return {
            types[node.input[0]] for node in model.graph.node if node.op_type in ("Conv", "Gemm", "MatMul")
        }

    for name in ("pass", "codec"):
        assert operand_types(name) == {onnx.TensorProto.FLOAT}
        assert onnx.TensorProto.FLOAT16 in operand_types(f"{name}.cuda")


def test_the_plain_graph_keeps_attentions_scores_in_float32(exports):
    import onnx

    graph = onnx.load(exports.bundle("fp16", "plain") / "backbone.onnx").graph
    types = {value.name: value.type.tensor_type.elem_type for value in graph.value_info}
    products = [types[node.output[0]] for node in graph.node if node.op_type == "MatMul"]
    assert products == [onnx.TensorProto.FLOAT, onnx.TensorProto.FLOAT16] * 2


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"version": 2', '"version": 3', "its version is 3.*upgrade"),
        ('"backbone.onnx.data"', '"../elsewhere"', "does not list a bundle's files"),
        ('"fp32"', '"fp8"', "its precision must be"),
        ('"kv_heads"', '"kv"', "kv"),
        ('"layers": 2', '"layers": "two"', "layers"),
        ("{", "", "omnivoice-rt.json"),
    ],
)
def test_a_manifest_that_is_newer_or_wrong(bundle, tmp_path, old, new, message):
    (tmp_path / MANIFEST).write_text((bundle / MANIFEST).read_text().replace(old, new))
    with pytest.raises(CheckpointError, match=message):
        open_checkpoint(tmp_path)


@pytest.mark.parametrize("failure", [KeyboardInterrupt(), OSError(28, "No space left on device")])
def test_a_failed_export_leaves_nothing(exports, tmp_path, monkeypatch, failure):
    def fail(checkpoint):
        assert not (tmp_path / "out").exists() and list(tmp_path.rglob("tables.safetensors"))
        raise failure

    monkeypatch.setattr("omnivoice_rt.export.bundle.exact_cases", fail)
    assert main(["export", str(tmp_path / "out"), "--model", str(exports.plain)]) != 0
    assert not list(tmp_path.iterdir())


def test_export_never_writes_over_anything(exports, bundle, tmp_path, capsys):
    (tmp_path / "notes.txt").write_text("mine")
    for folder in (tmp_path, tmp_path / "notes.txt"):
        assert main(["export", str(folder), "--model", "random-small"]) == 1
        assert "is taken" in capsys.readouterr().err
    assert main(["export", str(tmp_path / "again"), "--model", str(bundle)]) == 1
    assert "is a bundle already" in capsys.readouterr().err
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_each_backend_imports_only_what_it_needs(bundle, pytestconfig):
    program = f"""
import sys
from omnivoice_rt import Synthesizer
Synthesizer("random-small", device="cpu").close()
assert not [name for name in sys.modules if name.startswith(("tensorrt", "onnx"))]
Synthesizer({str(bundle)!r}, device="cpu").say("Hello.", num_step=1)
assert not {{"onnx", "onnxscript", "tensorrt_rtx", "transformers", "huggingface_hub"}} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", program], cwd=pytestconfig.rootpath, check=True)


@settings(derandomize=True, max_examples=50, deadline=None)
@given(st.lists(st.integers(1, 9), min_size=1, max_size=6), st.tuples(*[st.integers(0, 3)] * 3))
def test_gathering_and_scattering_give_back_each_row(lengths, padding):
    shape = Gathered(*(size + more for size, more in zip(Gathered.of(lengths), padding, strict=True)))
    members, sizes, slots = shape.tables(lengths).values()
    assert members.flatten()[slots][: sum(lengths)].tolist() == list(range(sum(lengths)))
    assert members.min() >= 0 and members.max() < sum(lengths)
    assert (
        [len(set(row.tolist())) for row in members[: len(lengths)]]
        == lengths
        == sizes[: len(lengths)].tolist()
    )
    groups = list(halved_to_fit(lengths, lambda group: sum(group) <= 9))
    assert [length for group in groups for length in group] == lengths and max(map(sum, groups)) <= 9
