import pytest
import torch

from omnivoice_rt.kernels.cpu import processor
from omnivoice_rt.kernels.cpu.weights import BlockedWeight, FbgemmWeight, OneDnnWeight
from omnivoice_rt.kernels.product import linear
from omnivoice_rt.runtime.errors import CheckpointError
from omnivoice_rt.runtime.model.formats import CpuFormat
from omnivoice_rt.runtime.model.placement import Placement


def form(kind, stored, usable):
    mark = pytest.mark.skipif(not usable, reason="not used on this processor")
    return pytest.param(kind, stored, marks=mark, id=f"{kind.__name__}-{stored}")


@pytest.mark.parametrize(
    ("kind", "stored"),
    [
        form(
            OneDnnWeight,
            torch.float32,
            processor.onednn_takes(torch.float32) and not processor.mkl_beats_onednn(),
        ),
        form(BlockedWeight, torch.float32, processor.mkl_beats_onednn()),
        form(FbgemmWeight, torch.float16, processor.has_fbgemm()),
    ],
)
@pytest.mark.parametrize("outputs", [512, 1025])
def test_a_rows_product_is_the_same_to_the_bit_in_any_batch(kind, stored, outputs):
    torch.manual_seed(0)
    x, matrix = torch.randn(300, 1024), torch.randn(outputs, 1024)
    weight = kind(matrix.clone())
    whole = linear(x, weight)
    assert torch.allclose(whole.double(), x.double() @ matrix.to(stored).double().T, atol=1e-3)
    for rows in (*range(1, 40), 121, 122, 131):
        assert torch.equal(linear(x[5 : 5 + rows], weight), whole[5 : 5 + rows])


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_onednns_product_sums_in_float32(dtype):
    if not processor.onednn_takes(dtype):
        pytest.skip("oneDNN has no fast product for this type here")
    torch.manual_seed(0)
    x, matrix = torch.randn(131, 1024).to(dtype), torch.randn(520, 1024).to(dtype)
    actual, rounding = linear(x, OneDnnWeight(matrix)), torch.finfo(dtype).eps / 2
    assert torch.allclose(actual.double(), x.double() @ matrix.double().T, rtol=rounding, atol=1e-3)


@pytest.mark.skipif(not processor.has_fbgemm(), reason="needs an x86 processor")
class TestFp16OnACpu:
    format = CpuFormat(Placement.choose("cpu", "fp16"))

    def test_inputs_keep_the_range_and_precision_of_float32(self):
        x = torch.tensor([[1e9, 1 + 2**-20, 1e-12, 0]])
        assert torch.equal(linear(x, self.format.weight(torch.eye(4))), x)

    @pytest.mark.parametrize("value", [torch.nan, torch.inf, -70_000.0])
    def test_a_weight_that_it_cannot_hold_is_refused_and_not_clamped(self, value):
        matrix = torch.ones(40, 40)
        matrix[17, 3] = value
        with pytest.raises(CheckpointError, match="not finite in fp16"):
            self.format.weight(matrix)
