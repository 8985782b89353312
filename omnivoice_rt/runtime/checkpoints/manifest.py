"""A bundle's manifest: what was exported, from what, and the hash of every file."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

from omnivoice_rt.runtime.checkpoints.checkpoint import TOKENIZER
from omnivoice_rt.runtime.checkpoints.config import BackboneConfig, CodecConfig

VERSION = 1
PRECISIONS = ("fp32", "fp16", "int8")

TABLES, PROBES, ENCODER = "tables.safetensors", "probes.safetensors", "encoder"


def graph_files(graph: str) -> tuple[str, str]:
    """The graph, and its weights."""
    return f"{graph}.onnx", f"{graph}.onnx.data"


@dataclass(frozen=True)
class Source:
    model: str
    lora: str | None
    fingerprint: str
    is_random: bool


@dataclass(frozen=True)
class Manifest:
    source: Source
    precision: str
    operators: str
    backbone: BackboneConfig
    codec: CodecConfig
    inputs: Mapping[str, Any]
    """Each graph's inputs, for other programs."""
    sha256: Mapping[str, str]

    def dumps(self) -> str:
        return json.dumps({"version": VERSION, **asdict(self)}, indent=2) + "\n"

    @classmethod
    def parse(cls, content: Mapping[str, Any]) -> Manifest:
        if (version := content["version"]) != VERSION:
            raise ValueError(
                f"its version is {version!r}, and this release reads {VERSION}; upgrade omnivoice-rt"
            )
        if content["precision"] not in PRECISIONS:
            raise ValueError(f"its precision must be one of {', '.join(PRECISIONS)}")
        required = {*graph_files("backbone"), *graph_files("decoder"), TABLES, TOKENIZER, PROBES}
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
            Source(**content["source"]),
            content["precision"],
            content["operators"],
            BackboneConfig(**content["backbone"]),
            CodecConfig(**codec),
            content["inputs"],
            content["sha256"],
        )
