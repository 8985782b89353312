import shutil
from functools import cache
from pathlib import Path

import pytest
import torch
from safetensors.torch import save_file

from omnivoice_rt.runtime.checkpoints import random_checkpoint


class Exports:
    """Tracing takes seconds, so each bundle is made once, and has a codec of two stages."""

    def __init__(self, folder):
        self.folder = folder
        config = random_checkpoint._codec_config(small=True)
        config["acoustic_model_config"] |= {"upsampling_ratios": [64, 15], "decoder_hidden_size": 16}
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(random_checkpoint, "_codec_config", lambda small: config)
            self.plain = random_checkpoint.write_random_checkpoint(folder / "plain")
            self.outliers = random_checkpoint.write_random_checkpoint(folder / "outliers", outliers=True)
        self.lora = folder / "lora"
        self.lora.mkdir()
        (self.lora / "adapter_config.json").write_text('{"peft_type": "LORA", "r": 4, "lora_alpha": 8}')
        shapes = {"llm.layers.1.mlp.up_proj": (160, 96), "audio_heads": (8200, 96)}
        random = torch.Generator().manual_seed(0)
        adapter = {
            f"base_model.model.{name}.lora_{half}.weight": 0.1 * torch.randn(shape, generator=random)
            for name, (outputs, inputs) in shapes.items()
            for half, shape in (("A", (4, inputs)), ("B", (outputs, 4)))
        }
        save_file(adapter, self.lora / "adapter_model.safetensors")
        self._decoders = {}
        self.bundle = cache(self._bundle)

    def _bundle(self, precision, operators):
        """In fp16, of the checkpoint with outliers; otherwise of the plain one, with the adapter."""
        from onnxscript import ir

        from omnivoice_rt.export import bundle

        def decoder_once(checkpoint, precision, export=bundle.decoder_graphs):
            if (floats := precision.replace("int8", "fp32")) not in self._decoders:
                graphs = export(checkpoint, floats)
                self._decoders[floats] = [(name, ir.to_proto(graph)) for name, graph in graphs]
            wanted = self._decoders[floats][: 1 if precision == "int8" else None]
            return [(name, ir.from_proto(graph)) for name, graph in wanted]

        name = f"{precision}-{operators}"
        source = {"model": self.outliers} if precision == "fp16" else {"model": self.plain, "lora": self.lora}
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(bundle, "decoder_graphs", decoder_once)
            return bundle.export_bundle(
                self.folder / name,
                **source,
                precision=precision,
                operators=operators,
                with_encoder=precision == "fp32",
            )


@pytest.fixture(scope="session")
def exports(tmp_path_factory):
    for module in ("onnxruntime", "onnxscript", "transformers"):
        pytest.importorskip(module)
    return Exports(tmp_path_factory.mktemp("exports"))


@pytest.fixture(scope="session")
def bundle(exports):
    return exports.bundle("fp32", "fused")


@pytest.fixture
def copied(tmp_path):
    return lambda bundle: Path(shutil.copytree(bundle, tmp_path / "a copy, é"))
