"""How many threads ONNX Runtime is given. Reports ask too, so this does not import it."""

from __future__ import annotations

import os

from omnivoice_rt.kernels.cpu.cores import allowed_cores


def thread_count() -> int:
    """With 0, it takes the host's physical cores, whatever this process may use."""
    if (wanted := os.environ.get("OMP_NUM_THREADS", "")).isdecimal():
        return int(wanted)
    return max(1, int(allowed)) if (allowed := allowed_cores()) < (os.cpu_count() or 1) else 0
