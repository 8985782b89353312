import torch

from omnivoice_rt.kernels.guided_scores import guided_scores
from omnivoice_rt.kernels.guided_state import guided_state
from omnivoice_rt.kernels.launch import tile_for
from omnivoice_rt.kernels.product import product
from omnivoice_rt.kernels.select_cells import select_cells
from omnivoice_rt.kernels.tables import Targets, noise_key

# frames, first grid row, cells to fill, guidance, layer penalty, position temperature, class temperature
SEGMENTS = [(1, 90, 3, 2.0, 5.0, 5.0, 0.0), (67, 11, 150, 0.5, 0.0, 0.0, 0.7), (3, 2, 1, 0.0, 1.0, 2.0, 3.0)]
COUNT = 71


def make_targets(rig, segments=SEGMENTS):
    """With padding for the kernels, and without for the twins."""
    integers, floats = [], []
    for seed, (frames, row, fill, *options) in enumerate(segments):
        for frame in range(frames):
            unconditional = -1 if seed == 2 else 80 + len(integers)
            integers.append(
                [row + frame, len(integers), unconditional, frame, frames, fill, *noise_key(seed, 4)]
            )
            floats.append(options)
    table = torch.cat([rig.integers(integers).cpu(), torch.tensor(floats).view(torch.int32)], dim=1).T
    if tile_for("rowwise"):
        table = torch.nn.functional.pad(table, (0, 80 - len(integers)), value=-1)
    return Targets.view(table.contiguous().to(rig.device), torch.float32)


def test_guided_state(rig):
    states, old, gain, center = (
        rig.float32(160, 200),
        rig.float32(91, 200),
        rig.float32(200),
        rig.float32(200),
    )

    def run():
        kept = old.clone()
        return guided_state(states, kept, gain, center, make_targets(rig), 1e-6, rig.dtype)[:COUNT], kept

    (guided, kept), (twin_guided, twin_kept) = rig.both(run)
    rig.assert_close(guided, twin_guided)
    rig.assert_close(kept, twin_kept, torch.float32)
    assert torch.equal(kept[2:5], old[2:5])


def test_product(rig):
    x, weight, live = rig.normal(200, 104), rig.matrix(264, 104), rig.integers([0] * 70 + [-1] * 130)
    kernel, twin = rig.both(lambda: product(x, weight, live)[:70])
    rig.assert_close(kernel, twin, torch.float32)


def scores(rig, logits, bias, segments):
    targets = make_targets(rig, segments)
    codes = rig.integers(torch.zeros(len(targets.frame), len(bias)))
    confidences = rig.float32(*codes.shape)
    guided_scores(logits, bias, targets, codes, confidences)
    return codes[: len(logits)], confidences[: len(logits)]


def test_guided_scores(rig):
    logits, bias = rig.float32(6, 3 * 1025, scale=3), rig.float32(3, 1025)
    logits[:, 1024] = 20  # The mask id is the likeliest, and still never the code.
    segments = [(2, *segment[1:]) for segment in SEGMENTS]
    (codes, confidences), (twin_codes, twin_confidences) = rig.both(
        lambda: scores(rig, logits, bias, segments)
    )
    best, likeliest = (logits.view(6, 3, 1025) + bias).log_softmax(-1)[..., :1024].max(-1)
    assert torch.equal(codes, twin_codes)
    assert torch.equal(codes[:2].long(), likeliest[:2])
    assert not torch.equal(codes[2:].long(), likeliest[2:])
    assert torch.allclose(confidences, best, atol=1e-5)
    assert torch.allclose(twin_confidences, best, atol=1e-5)


def test_broken_logits_leave_the_cell_masked(rig):
    logits, bias = rig.float32(1, 3 * 21), rig.float32(3, 21)
    logits[0, 5], logits[0, 30] = torch.nan, torch.inf
    for codes, confidences in rig.both(lambda: scores(rig, logits, bias, SEGMENTS[:1])):
        assert (codes[0] == 20).tolist() == [True, True, False]
        assert (confidences[0] > 0).tolist() == [True, True, False]


def test_select_cells(rig):
    before = rig.integers(torch.where(torch.rand(91, 8) < 0.7, 1024, 0))
    before[90] = 1024
    codes = rig.integers(torch.randint(1, 1024, (80, 8)))
    confidences = rig.float32(80, 8).round(decimals=1)  # Rounded, so that there are ties.

    def run():
        grid, targets = before.clone(), make_targets(rig)
        count = len(targets.frame)
        select_cells(grid, codes[:count], confidences[:count].clone(), targets, 1024)
        return grid

    kernel, twin = rig.both(run)
    assert torch.equal(kernel, twin)
    changed = kernel != before
    assert [changed[row : row + frames].sum() for frames, row, *_ in SEGMENTS] == [3, 150, 1]
    assert changed.sum() == 154
    assert (before[changed] == 1024).all()
