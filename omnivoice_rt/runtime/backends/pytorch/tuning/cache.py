"""What has been measured on a device, kept in files that replicas may share."""

from __future__ import annotations

import ctypes
import hashlib
import json
import logging
import os
import platform
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import torch

from omnivoice_rt import kernels
from omnivoice_rt.kernels.choices import Choices
from omnivoice_rt.kernels.cpu import processor
from omnivoice_rt.kernels.launch import triton
from omnivoice_rt.runtime.atomic import atomic_file
from omnivoice_rt.runtime.checkpoints.config import BackboneConfig
from omnivoice_rt.runtime.model.placement import Placement

logger = logging.getLogger(__name__)

VERSION = 1


def cache_folder() -> Path:
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111
    return Path(os.environ.get("OMNIVOICE_CACHE") or Path(home, "omnivoice-rt"))


def conditions(config: BackboneConfig, placement: Placement) -> dict[str, Any]:
    """All that could make another choice the fastest."""
    source = hashlib.sha256()
    for path in sorted(Path(kernels.__file__).parent.rglob("*.py")):
        source.update(path.read_bytes())
    found = {
        "torch": str(torch.__version__),
        "kernels": source.hexdigest()[:16],
        "precision": placement.precision,
    }
    found |= {
        "sizes": f"{config.width} {config.mlp_width} {config.heads} {config.kv_heads} {config.head_dim}"
    }
    if placement.device.type == "cpu":
        vectors = torch.backends.cpu.get_cpu_capability()
        return {"device": f"{processor.name()} {vectors}", "threads": torch.get_num_threads(), **found}
    card, driver = torch.cuda.get_device_properties(placement.device), ctypes.c_int()
    library = ctypes.CDLL("nvcuda.dll" if platform.system() == "Windows" else "libcuda.so.1")
    library.cuDriverGetVersion(ctypes.byref(driver))
    device = f"{card.name}, {card.multi_processor_count} multiprocessors"
    return {"device": device, "driver": driver.value, "triton": triton.__version__, **found}


class TuningFile:
    def __init__(self, conditions: Mapping[str, Any], folder: Path | None = None) -> None:
        name = hashlib.sha256(json.dumps(conditions, sort_keys=True).encode()).hexdigest()[:16]
        self.path, self._conditions = (folder or cache_folder()) / f"tuning-{name}.json", conditions

    def read(self) -> Choices | None:
        try:
            stored = json.loads(self.path.read_bytes())
            if stored["version"] != VERSION or stored["sha256"] != _digest(stored["choices"]):
                raise ValueError("its version or its hash is wrong")
            return Choices.from_json(stored["choices"])
        except (FileNotFoundError, NotADirectoryError):
            return None
        except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
            logger.warning("%s cannot be used (%s).", self.path, error)
            return None

    def write(self, choices: Choices, *, replace: bool) -> None:
        ops = choices.to_json()
        stored = {"version": VERSION, "conditions": self._conditions, "choices": ops, "sha256": _digest(ops)}
        with atomic_file(self.path, replace=replace) as file:
            file.write(json.dumps(stored, indent=1).encode())

    def settle(self, tune: Callable[[], Choices]) -> Choices:
        """The stored choices. Where there are none, the first that any process writes."""
        if stored := self.read():
            return stored
        damaged, choices = os.path.exists(self.path), tune()  # noqa: PTH110  (It never raises.)
        try:
            self.write(choices, replace=damaged)
        except OSError as error:
            if not damaged and (stored := self.read()):
                return stored
            logger.warning(
                "The tuning cannot be kept (%s), so every start will repeat it. Set OMNIVOICE_CACHE.", error
            )
        return choices


def _digest(ops: object) -> str:
    return hashlib.sha256(json.dumps(ops).encode()).hexdigest()
