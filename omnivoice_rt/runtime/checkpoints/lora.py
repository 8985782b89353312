"""A PEFT LoRA adapter, merged into each tensor as it is read."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from omnivoice_rt.kernels.tables import Array
from omnivoice_rt.runtime.checkpoints.files import TensorFiles, read_json
from omnivoice_rt.runtime.checkpoints.shapes import Shapes
from omnivoice_rt.runtime.errors import CheckpointError

_KEY = re.compile(
    r"base_model\.model\.(?P<module>.+?)\.(?P<part>lora_[AB]\.weight|lora_embedding_[AB]|lora_magnitude_vector"
    r"|(base_layer\.|modules_to_save\.)?weight)"
)


class MergedWeights(Mapping[str, Array]):
    """W + scale * B @ A, where the adapter has a pair; its own W, where it saved a module whole."""

    def __init__(self, base: Mapping[str, Array], shapes: Shapes, folder: Path) -> None:
        self.base = base
        self._settings = read_json(folder / "adapter_config.json", _supported)
        self.adapter = TensorFiles(folder / "adapter_model.safetensors")
        self._parts: dict[str, dict[str, str]] = {}
        for key in self.adapter:
            match = _KEY.fullmatch(key)
            # An adapter trained on the inner language model alone lacks the "llm." prefix.
            names = [f"{prefix}{match['module']}.weight" for prefix in ("", "llm.")] if match else []
            name = next((name for name in names if name in shapes), None)
            if match is None or name is None:
                raise CheckpointError(f"{self.adapter.source}: {key} belongs to no tensor of this model")
            part = match["part"].removesuffix(".weight")
            self._parts.setdefault(name, {})[part if part.startswith("lora_") else "whole"] = key
        for name, parts in self._parts.items():
            self.adapter.require(self._expected(name, parts, shapes[name]))

    def adapts(self, name: str) -> bool:
        return name in self._parts

    def _setting(self, name: str, patterns: str, default: str) -> Any:
        module = name.removesuffix(".weight")
        listed = (self._settings.get(patterns) or {}).items()
        return next(
            (v for key, v in listed if re.fullmatch(rf"(.*\.)?({key})", module)), self._settings[default]
        )

    def _expected(self, name: str, parts: dict[str, str], shape: tuple[int, ...]) -> Shapes:
        rank = self._setting(name, "rank_pattern", "r")
        embedding = any("embedding" in part for part in parts)
        a, b = ("lora_embedding_A", "lora_embedding_B") if embedding else ("lora_A", "lora_B")
        outputs, inputs = (shape[-1], shape[0]) if embedding else (shape[0], shape[-1])
        if parts.keys() != {"whole"} and not {a, b} <= parts.keys():
            raise CheckpointError(f"{self.adapter.source}: {name} needs both {a} and {b}")
        shapes = {"whole": shape, a: (rank, inputs), b: (outputs, rank), "lora_magnitude_vector": (outputs,)}
        return {key: shapes[part] for part, key in parts.items()}

    def __getitem__(self, name: str) -> Array:
        parts = {part: self.adapter[key].float() for part, key in self._parts.get(name, {}).items()}
        weight = parts.pop("whole") if "whole" in parts else self.base[name]
        if not parts:
            return weight.clone() if self.adapts(name) else weight
        rank = self._setting(name, "rank_pattern", "r")
        scale = self._setting(name, "alpha_pattern", "lora_alpha")
        scale /= math.sqrt(rank) if self._settings.get("use_rslora") else rank
        embedding = "lora_embedding_A" in parts
        a, b = (parts[f"lora_{'embedding_' if embedding else ''}{half}"] for half in "AB")
        merged = (weight.T if embedding else weight).float().addmm(b, a, alpha=scale)
        if (magnitude := parts.get("lora_magnitude_vector")) is not None:  # DoRA
            merged *= (magnitude / merged.norm(dim=1))[:, None]
        return merged.T.contiguous() if embedding else merged

    def __iter__(self) -> Iterator[str]:
        return iter(self.base)

    def __len__(self) -> int:
        return len(self.base)


def _supported(settings: dict[str, Any]) -> dict[str, Any]:
    if settings["peft_type"] != "LORA":
        raise ValueError(f"peft_type is {settings['peft_type']!r}, and only 'LORA' is supported")
    for variant in ("alora_invocation_tokens", "layer_replication", "use_qalora"):
        if settings.get(variant):
            raise ValueError(f"an adapter with {variant} cannot be merged")
    return settings | {"r": int(settings["r"]), "lora_alpha": float(settings["lora_alpha"])}
