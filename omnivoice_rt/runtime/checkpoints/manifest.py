"""A bundle's manifest: what was exported, from what, and the hash of every file."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

from omnivoice_rt.runtime.checkpoints.checkpoint import TOKENIZER
from omnivoice_rt.runtime.checkpoints.config import BackboneConfig, CodecConfig
from omnivoice_rt.runtime.errors import InvalidRequest

VERSION = 2
PRECISIONS = ("fp32", "fp16", "int8")

TABLES, PROBES, ENCODER = "tables.safetensors", "probes.safetensors", "encoder"
AUDIO_TABLE, HEAD = "audio_embeddings.weight", "audio_heads.weight"


def graph_names(precision: str, version: int = VERSION) -> list[str]:
    """TensorRT takes the two networks alone, which is all that format 1 has."""
    networks, whole = ["backbone", "decoder"], ["pass", "codec"]
    if version == 1:
        return networks
    for_cuda = [f"{name}.cuda" for name in whole]
    return whole + {"fp32": networks, "fp16": networks + for_cuda, "int8": []}[precision]


def graph_files(graph: str) -> tuple[str, str]:
    """The graph, and the weights that it shares with the others of its network."""
    network = "backbone" if graph.startswith(("backbone", "pass")) else "decoder"
    return f"{graph}.onnx", f"{network}.onnx.data"


def check_gpu_precision(precision: str) -> None:
    if precision == "int8":
        raise InvalidRequest("precision", "an int8 bundle runs on a CPU only; export fp16 for a GPU")


@dataclass(frozen=True)
class Source:
    model: str
    lora: str | None
    fingerprint: str
    is_random: bool


@dataclass(frozen=True)
class Manifest:
    version: int
    source: Source
    precision: str
    operators: str
    backbone: BackboneConfig
    codec: CodecConfig
    inputs: Mapping[str, Any]
    """Each graph's inputs, for other programs."""
    sha256: Mapping[str, str]

    def dumps(self) -> str:
        return json.dumps(asdict(self), indent=2) + "\n"

    @classmethod
    def parse(cls, content: Mapping[str, Any]) -> Manifest:
        if (version := content["version"]) not in range(1, VERSION + 1):
            raise ValueError(
                f"its version is {version!r}, and this release reads up to {VERSION}; upgrade omnivoice-rt"
            )
        if content["precision"] not in PRECISIONS:
            raise ValueError(f"its precision must be one of {', '.join(PRECISIONS)}")
        graphs = graph_names(content["precision"], version)
        required = {*(name for graph in graphs for name in graph_files(graph)), TABLES, TOKENIZER, PROBES}
        optional = {f"{ENCODER}/config.json", f"{ENCODER}/model.safetensors"}
        if (listed := set(content["sha256"].keys())) not in (required, required | optional):
            raise ValueError(
                f"it does not list a bundle's files; see {min((listed - optional) ^ required or optional)}"
            )
        codec = {**content["codec"], "strides": tuple(content["codec"]["strides"])}
        for name, size in {**content["backbone"], **codec}.items():
            kinds = (int, float) if name in ("norm_eps", "rope_theta") else int
            if not all(
                isinstance(part, kinds) and part > 0 for part in (size if name == "strides" else [size])
            ):
                raise ValueError(f"{name} cannot be {size!r}")
        return cls(
            version,
            Source(**content["source"]),
            content["precision"],
            content["operators"],
            BackboneConfig(**content["backbone"]),
            CodecConfig(**codec),
            content["inputs"],
            content["sha256"],
        )
