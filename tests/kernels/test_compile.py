"""The code that Triton generates for each chip. Nothing here runs it."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from omnivoice_rt import kernels
from omnivoice_rt.kernels.launch import HAS_TRITON
from tests.kernels.compile_for import CHIPS

pytestmark = pytest.mark.skipif(not HAS_TRITON, reason="needs Triton")

PRODUCTS = {f"{op}_kernel" for op in ("qk_norm_rope", "attention", "add_product", "swiglu", "product")}


def compiled(sm, precision, what):
    environment = {**os.environ, "TRITON_INTERPRET": "0", "PYTHONPATH": os.pathsep.join(sys.path)}
    command = [sys.executable, Path(__file__).with_name("compile_for.py"), str(sm), precision, what]
    result = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr[-3000:]
    return [json.loads(line) for line in result.stdout.splitlines()]


def assert_fast(generated, sm):
    for kernel in generated:
        used = kernel["instructions"]
        assert kernel["shared"] <= CHIPS[sm][1] << 10 and not kernel["spilled"], kernel
        narrow = sum(count for name, count in used.items() if name.startswith("ld.global"))
        assert narrow == (kernel["name"] == "round_rows_kernel"), kernel  # It gathers the outlier channels.
        if kernel["name"] in PRODUCTS and kernel["multiplies"]:
            assert "cp.async" in used and {"mma.sync", "wgmma.mma_async"} & set(used), kernel
        if kernel["name"] == "conv_snake_kernel":
            assert {"mma.sync", "wgmma.mma_async"} & set(used), kernel


@pytest.mark.parametrize(("sm", "precision"), [*((sm, "fp16") for sm in CHIPS), (87, "int8"), (90, "int8")])
def test_an_engines_kernels_fit_load_wide_and_use_tensor_cores(sm, precision):
    generated = compiled(sm, precision, "engine")
    written = {
        name
        for path in Path(kernels.__file__).parent.glob("*.py")
        for name in re.findall(r"def (\w+_kernel)\(\s*\w+: tl.tensor", path.read_text())
    }
    assert {kernel["name"] for kernel in generated} == written - {"round_rows_kernel" * (precision != "int8")}
    assert_fast(generated, sm)


def test_the_float32_kernels_fit_the_smallest_chip():
    assert max(kernel["shared"] for kernel in compiled(86, "fp32", "engine")) <= CHIPS[86][1] << 10


@pytest.mark.parametrize(("sm", "precision"), [(89, "fp16"), (90, "fp16"), (120, "int8")])
def test_so_do_the_candidates_of_a_first_start(sm, precision):
    assert_fast(compiled(sm, precision, "candidates"), sm)
