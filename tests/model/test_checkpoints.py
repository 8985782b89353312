import json
import shutil

import huggingface_hub
import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file

from omnivoice_rt.runtime.backends.check import Probe
from omnivoice_rt.runtime.checkpoints.config import BackboneConfig, CodecConfig
from omnivoice_rt.runtime.checkpoints.hub import DEFAULT_CODEC, DEFAULT_MODEL, DEFAULT_REVISION
from omnivoice_rt.runtime.checkpoints.opening import open_checkpoint
from omnivoice_rt.runtime.checkpoints.shapes import backbone_shapes, decoder_shapes
from omnivoice_rt.runtime.errors import CheckpointError
from tests.jobs import backend_for, log_probabilities
from tests.plain import reference_log_probabilities

UP = "llm.layers.1.mlp.up_proj.weight"


@pytest.fixture
def folder(small_checkpoint, tmp_path):
    return shutil.copytree(small_checkpoint, tmp_path / "modèle")


def assert_same_model(checkpoint, reference):
    probe = Probe.random(checkpoint.backbone, 9, filled=0.4)
    actual = log_probabilities(backend_for(checkpoint), probe)
    np.testing.assert_allclose(actual, reference_log_probabilities(reference, probe), atol=1e-4, rtol=0)


def test_the_published_files_have_the_sizes_that_we_read_and_that_random_has(shared):
    root, random = shared / "checkpoint", open_checkpoint("random")
    assert BackboneConfig.parse(json.loads((root / "config.json").read_text())) == random.backbone
    assert CodecConfig.parse(json.loads((root / "audio_tokenizer/config.json").read_text())) == random.codec

    def listed(path):
        rows = (line.split("\t") for line in (root / path).read_text().splitlines())
        return {name: tuple(map(int, shape.split(","))) for name, _, shape in rows}

    assert listed("tensors.tsv") == backbone_shapes(random.backbone) | {"codebook_layer_offsets": (8,)}
    assert decoder_shapes(random.codec, 8).items() <= listed("audio_tokenizer/tensors.tsv").items()


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_a_sharded_fine_tune(omnivoice, folder, dtype):
    model = omnivoice.OmniVoice.from_pretrained(str(folder), dtype=dtype, train=True)
    (folder / "model.safetensors").unlink()
    model.save_pretrained(folder, max_shard_size="2MB")
    assert len(list(folder.glob("model-*.safetensors"))) > 1
    assert_same_model(
        open_checkpoint(folder), omnivoice.OmniVoice.from_pretrained(str(folder), dtype=torch.float32)
    )


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "settings",
    [
        {"target_modules": ["q_proj", "down_proj"], "modules_to_save": ["audio_heads", "audio_embeddings"]},
        {"target_modules": ["v_proj", "embed_tokens", "audio_embeddings"], "use_rslora": True},
        {
            "target_modules": ["k_proj", "up_proj"],
            "rank_pattern": {"k_proj": 2},
            "alpha_pattern": {"1.mlp.up_proj": 3},
        },
        {"target_modules": ["o_proj", "audio_heads"], "use_dora": True},
    ],
)
def test_a_lora_adapter_is_merged_as_peft_merges_it(omnivoice, small_checkpoint, tmp_path, settings):
    peft = pytest.importorskip("peft")
    torch.manual_seed(0)
    base = omnivoice.OmniVoice.from_pretrained(str(small_checkpoint), train=True)
    tuned = peft.get_peft_model(base, peft.LoraConfig(r=4, lora_alpha=8, **settings))
    for parameter in tuned.parameters():
        if parameter.requires_grad:
            parameter.data += 0.05 * torch.randn_like(parameter)
    tuned.save_pretrained(tmp_path)
    checkpoint = open_checkpoint(small_checkpoint, lora=tmp_path)
    assert_same_model(checkpoint, tuned.merge_and_unload().eval())
    assert checkpoint.fingerprint != open_checkpoint(small_checkpoint).fingerprint


@pytest.mark.parametrize(
    ("tensors", "message"),
    [
        ({"lm_head.lora_A": (4, 96)}, "lm_head.lora_A.weight belongs to no tensor"),
        ({"audio_heads.lora_A": (4, 96)}, "needs both lora_A and lora_B"),
        ({"audio_heads.lora_A": (4, 95), "audio_heads.lora_B": (8200, 4)}, r"lora_A.weight is \[4, 95\]"),
    ],
)
def test_an_adapter_for_another_model(small_checkpoint, tmp_path, tensors, message):
    (tmp_path / "adapter_config.json").write_text('{"peft_type": "LORA", "r": 4, "lora_alpha": 8}')
    tensors = {f"base_model.model.{name}.weight": torch.ones(shape) for name, shape in tensors.items()}
    save_file(tensors, tmp_path / "adapter_model.safetensors")
    with pytest.raises(CheckpointError, match=f"adapter_model.safetensors: .*{message}"):
        open_checkpoint(small_checkpoint, lora=tmp_path)
    with pytest.raises(CheckpointError, match="pass it as --lora"):
        open_checkpoint(tmp_path)


def rewrite(path, name, tensor):
    tensors = {key: value.clone() for key, value in load_file(path).items() if key != name}
    save_file(tensors if tensor is None else tensors | {name: tensor}, path)


def edit(path, old, new):
    path.write_text(path.read_text().replace(old, new))


@pytest.mark.parametrize(
    ("file", "damage", "message"),
    [
        ("model.safetensors", lambda path: path.unlink(), "no such file"),
        (
            "model.safetensors",
            lambda path: path.write_bytes(path.read_bytes()[:-9]),
            "cut off .* the tensor llm",
        ),
        ("model.safetensors", lambda path: path.write_text("version 1\noid sha256:0\n"), "Git LFS pointer"),
        ("model.safetensors", lambda path: rewrite(path, UP, None), f"{UP} is missing"),
        ("model.safetensors", lambda path: rewrite(path, UP, torch.ones(3)), rf"{UP} is \[3\].*\[160, 96\]"),
        ("model.safetensors", lambda path: rewrite(path, UP, torch.ones(160, 96).char()), f"{UP} is I8"),
        (
            "audio_tokenizer/model.safetensors",
            lambda path: rewrite(path, "fc2.bias", None),
            "fc2.bias is missing",
        ),
        (
            "audio_tokenizer/model.safetensors",
            lambda path: rewrite(path, "fc.bias", None),
            "fc.bias is missing",
        ),
        ("config.json", lambda path: path.unlink(), "No such file"),
        ("config.json", lambda path: path.write_text("{"), "line 1"),
        ("config.json", lambda path: edit(path, "rope_theta", "theta"), "'rope_theta' is missing"),
        ("config.json", lambda path: edit(path, "qwen3", "llama"), "model_type is 'llama'"),
        ("tokenizer.json", lambda path: path.write_text("{"), "line 1"),
    ],
)
def test_a_damaged_file_is_named(folder, file, damage, message):
    damage(folder / file)
    with pytest.raises(CheckpointError, match=f"modèle/{file}: .*{message}"):
        checkpoint = open_checkpoint(folder)
        checkpoint.tokenizer()
        checkpoint.higgs()


def test_the_default_model_is_pinned(small_checkpoint, monkeypatch):
    asked = set()

    def download(repo, name, revision):
        asked.add((repo, revision))
        return str(small_checkpoint / name)

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    assert open_checkpoint(DEFAULT_MODEL).backbone.layers == 2
    assert asked == {(DEFAULT_MODEL, DEFAULT_REVISION)}


def test_a_hub_fine_tune_without_a_codec_gets_the_published_one(folder, tmp_path, monkeypatch):
    codec = (folder / "audio_tokenizer").rename(tmp_path / "codec")
    repos = {("me/tuned", "v2"): folder, (DEFAULT_CODEC, None): codec}
    monkeypatch.setattr(
        huggingface_hub, "snapshot_download", lambda repo, revision, **_: repos[repo, revision]
    )
    assert open_checkpoint("me/tuned@v2").codec_id == open_checkpoint("random-small").codec_id


def test_a_failed_download_says_what_to_do(monkeypatch):
    def refuse(*_, **__):
        raise OSError("403 Forbidden\nand a page of detail")

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", refuse)
    with pytest.raises(CheckpointError, match=r"\(403 Forbidden\).*pass its folder.*--model random"):
        open_checkpoint(DEFAULT_MODEL)
    with pytest.raises(CheckpointError, match="is not a folder"):
        open_checkpoint("./nowhere")
