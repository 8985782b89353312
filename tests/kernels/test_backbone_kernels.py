import pytest
import torch

from omnivoice_rt.kernels.attention import KeyValueCache, Packing, attention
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
