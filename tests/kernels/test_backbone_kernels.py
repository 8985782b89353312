import pytest
import torch

from omnivoice_rt.kernels.attention import KeyValueCache, Packing, attention
from omnivoice_rt.kernels.choices import Tile
from omnivoice_rt.kernels.cpu import processor
from omnivoice_rt.kernels.cpu.attention import attention_by_products
from omnivoice_rt.kernels.int8 import Int8Weight, quantize, round_rows
from omnivoice_rt.kernels.launch import use_triton
from omnivoice_rt.kernels.qk_norm_rope import Rotation, qk_norm_rope
from omnivoice_rt.kernels.residual_norm import add_product, open_residual
from omnivoice_rt.kernels.swiglu import swiglu
from omnivoice_rt.kernels.tables import Span, query_tiles


def residual_rows(rig, rows, width):
    """Rows of very different sizes, the first past the range of fp16."""
    x = rig.float32(rows, width) * torch.logspace(2, -2, rows, device=rig.device)[:, None]
    x[0, 3] = 200_000
    return x


@pytest.mark.parametrize(
    ("rows", "width", "heads", "head_dim"), [(1, 96, (4, 2), 32), (77, 200, (3, 1), 128)]
)
def test_qk_norm_rope(rig, rows, width, heads, head_dim):
    x, weight = residual_rows(rig, rows, width), rig.matrix((heads[0] + 2 * heads[1]) * head_dim, width)
    gain = rig.float32(sum(heads), head_dim)
    frequencies = 1e6 ** -(torch.arange(0, head_dim, 2, device=rig.device) / head_dim)
    rotation = Rotation(rig.integers(torch.randint(4096, (rows,))), frequencies)
    rig.assert_close(
        *rig.both(lambda: qk_norm_rope(open_residual(x, rig.dtype), weight, gain, rotation, 1e-6))
    )


@pytest.mark.parametrize(("rows", "width", "hidden"), [(1, 96, 160), (131, 200, 88)])
def test_swiglu(rig, rows, width, hidden):
    x, weight = residual_rows(rig, rows, width), rig.matrix(2, hidden, width)
    rig.assert_close(*rig.both(lambda: swiglu(open_residual(x, rig.dtype), weight, 1e-6)))


@pytest.mark.parametrize("op", ["out", "down"])
def test_residual_add_feeds_the_next_norm(rig, op):
    start, x, weight = residual_rows(rig, 70, 200), rig.normal(70, 72), rig.matrix(200, 72)
    following = rig.matrix(2, 64, 200)

    def run():
        residual = add_product(open_residual(start.clone(), rig.dtype), x, weight, op)
        return residual.exact - start, swiglu(residual, following, 1e-6)

    (added, normed), (twin_added, twin_normed) = rig.both(run)
    # Taking `start` away again costs the large rows their last bits, so compare the small ones.
    rig.assert_close(added[20:], twin_added[20:])
    rig.assert_close(normed, twin_normed)


@pytest.mark.parametrize("spiky", [False, True])
def test_8_bit_products_are_the_twins(rig, spiky):
    if rig.tiles.pick("qkv").cublas:
        pytest.skip("the 8-bit products are all our own")

    def weight(outputs, inputs):
        sample = rig.float32(96, inputs) ** (7 if spiky else 1)
        prepared = Int8Weight(quantize(rig.float32(outputs, inputs, scale=inputs**-0.5), sample), rig.dtype)
        assert (len(prepared.hadamard) > 1) == spiky
        return prepared

    start, x = rig.float32(70, 160), rig.normal(70, 128)
    qkv, gate_up, down, gain = weight(256, 160), weight(176, 160), weight(160, 128), rig.float32(6, 32)
    start[:, gate_up.outliers[0]] += 300
    # Whole numbers are the same in every type, so both sides round the same input.
    start, rotation = (8 * start).round().clamp(-256, 256), Rotation(rig.integers(range(70)), rig.float32(16))

    def run():
        residual = open_residual(start.clone(), rig.dtype)
        results = (
            qk_norm_rope(residual, qkv, gain, rotation, 1e-6, down),
            swiglu(residual, gate_up, 1e-6, down),
        )
        return *results, add_product(residual, x, down, "down", qkv).exact - start

    for kernel, twin in zip(*rig.both(run), strict=True):
        # A last bit can move a rare rounding. Any fault in the scheme is as large as rounding itself, 1%.
        assert (kernel - twin).float().norm() < max(1e-3, torch.finfo(rig.dtype).eps) * twin.float().norm()


def test_a_fault_in_a_row_survives_its_rounding(rig):
    x, weight = rig.normal(3, 64), Int8Weight(quantize(rig.float32(32, 64), rig.float32(9, 64)), rig.dtype)
    x[1, int(weight.gains.argmax())] = torch.nan
    _, rest = round_rows(x, weight, Tile())
    assert rest[:, 32:].contiguous().view(torch.float32)[:, 0].isnan().tolist() == [False, True, False]


def test_persistent_programs_leave_out_the_padding(rig):
    start, x, weight = rig.float32(200, 64), rig.normal(200, 32), rig.matrix(64, 32)
    with use_triton(rig.tiles.replacing(out=Tile(32, 32, 32, programs=3, group=2))):
        added = add_product(
            open_residual(start.clone(), rig.dtype, rig.integers([70])), x, weight, "out"
        ).exact
    rig.assert_close(added[:70], (start + x.float() @ weight.float().T)[:70])
    assert torch.equal(added[96:], start[96:])


def attend(rig, qkv, spans, cache, layer=1):
    return attention(
        qkv, layer, Packing(spans, rig.integers([*query_tiles(spans, len(qkv)), (0,) * 8]), cache)
    )


def new_cache(rig, kv_heads, head_dim):
    return KeyValueCache((2, 100, 2 * kv_heads, head_dim), rig.dtype, torch.device(rig.device))


@pytest.mark.parametrize(("heads", "kv_heads", "head_dim"), [(4, 2, 32), (3, 1, 128)])
def test_attention_keeps_sequences_apart_and_zeroes_padding(rig, heads, kv_heads, head_dim):
    qkv, spans = rig.normal(230, heads + 2 * kv_heads, head_dim), [Span(0, 1), Span(1, 131), Span(132, 17)]
    qkv[149:] = torch.nan
    kernel, twin = rig.both(lambda: attend(rig, qkv, spans, new_cache(rig, kv_heads, head_dim)))
    rig.assert_close(kernel[:149], twin[:149])
    assert not kernel[149:].any()


@pytest.mark.parametrize("triton", [True, False])
def test_attention_over_a_cached_prefix_equals_attention_over_the_whole(rig, triton):
    qkv, cache = rig.normal(95, 8, 32), new_cache(rig, 2, 32)
    cache.allocate()
    with use_triton(rig.tiles if triton else None):
        whole = attend(rig, qkv, [Span(0, 95, cache_start=13, saved=70)], cache)
        target = attend(rig, qkv[70:].clone(), [Span(0, 25, cache_start=13, cached=70)], cache)
    rig.assert_close(target, whole[70:])


@pytest.mark.skipif(not processor.onednn_takes(torch.float32), reason="needs oneDNN on x86")
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_cpus_attention_by_products_keeps_large_scores_exact(dtype):
    if not processor.onednn_takes(dtype):
        pytest.skip("oneDNN has no fast product for this type here")
    torch.manual_seed(0)
    query, key, value = (torch.randn(2, rows, 32) for rows in (1402, 701, 701))
    query[..., 0], key[..., 0] = 30, 40  # Scores near 200, where bf16 has steps of 1.
    query, key, value = (part.to(dtype) for part in (query, key, value))
    expected = (query.double() @ key.double().mT / 32**0.5).softmax(-1) @ value.double()
    attention_by_products(
        query.view(2, -1, 2, 32), key, value, (out := torch.empty_like(query)).view(2, -1, 2, 32)
    )
    error = (out - expected).norm() / expected.norm()
    assert error < max(1e-4, torch.finfo(dtype).eps / 2)
