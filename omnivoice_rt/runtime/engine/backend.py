"""What the engine asks of whatever runs the model."""

from __future__ import annotations

import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from omnivoice_rt.runtime.checkpoints.config import BackboneConfig
from omnivoice_rt.runtime.engine.active import ActiveJob
from omnivoice_rt.runtime.engine.job import Rendered
from omnivoice_rt.runtime.engine.limits import Limits
from omnivoice_rt.runtime.engine.tables import PackedPass


class Fence(Protocol):
    """A point in the device's work."""

    @property
    def passed(self) -> bool: ...

    def seconds_since(self, start: Any) -> float:
        """Waits for the device to get here. `start` is an earlier fence of the same backend."""


class Clock:
    """The fence of a device whose calls return when their work is done."""

    passed = True

    def __init__(self) -> None:
        self._time = time.perf_counter()

    def seconds_since(self, start: Clock) -> float:
        return self._time - start._time


class Backend(Protocol):
    """Until `open` it holds nothing. Its work is queued on the device, by the thread that opened it."""

    name: str
    device: str
    precision: str
    hindrances: list[str]
    """Why it is slower than this machine allows, each with its remedy."""
    config: BackboneConfig
    reuses_prefix: bool
    out_of_memory: type[Exception]
    """What it raises for work that does not fit, with its stores unharmed."""

    @property
    def kernels(self) -> str: ...

    @property
    def batch_rows(self) -> int:
        """A larger pass would be no more efficient."""

    def memory_needed(self, rows: int) -> float:
        """An estimate in GiB, for passes of up to this many rows."""

    def open(self, limits: Limits, checked: bool = True) -> AbstractContextManager[object]:
        """Load the model and, if `checked`, refuse one that gives wrong results."""

    def admit(self, active: ActiveJob) -> None:
        """Write a job's prompt and target into its grid rows."""

    def run_pass(self, packed: PackedPass) -> None: ...

    def log_probabilities(self, packed: PackedPass) -> NDArray[np.float32]:
        """What the pass would choose its codes from, [frames, codebooks, vocab]. Only checks ask."""

    def read_out(self, grid_rows: range) -> Callable[[], Rendered]:
        """Decode these rows. The result can be fetched once a later fence has passed."""

    def fence(self) -> Fence: ...
