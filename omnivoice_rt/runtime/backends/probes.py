"""The float32 results that a bundle was given at export, for checking whatever runs it."""

from __future__ import annotations

from omnivoice_rt.runtime.backends.check import Case, read_cases, require_agreement
from omnivoice_rt.runtime.checkpoints.bundle import Bundle
from omnivoice_rt.runtime.checkpoints.manifest import PROBES
from omnivoice_rt.runtime.engine.backend import Backend


def stored_cases(bundle: Bundle) -> list[Case]:
    with bundle.unchanged():
        return read_cases(bundle.folder / PROBES)


def require_stored_results(backend: Backend, case: Case) -> None:
    require_agreement(backend, case, "the bundle's float32 results", "`omnivoice-rt verify` shows more")
