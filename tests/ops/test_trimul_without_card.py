"""What can be checked of the triangle update without a card: its errors, its oracle and its generated code."""

import itertools
import re

import pytest
import torch

from asv_bench.reference.trimul import HIDDEN, random_inputs, random_weights, update
from asv_bench.trimul import SHAPES, TrimulOutgoing
from tests.ops.test_generated_code import FRAME_SIZE, assert_clusters_wait_for_earlier_kernels, needs_nvcc
from tile_ops import trimul_outgoing
from tile_ops.runtime import cuda
from tile_ops_kernels.cuda.trimul import trimul
from tile_ops_kernels.trimul_sizes import DIMS

GROWING_TENSOR_ACCESS = re.compile(
    r"\b(?:x|mask|mask_rows|gate|out_rows|gated|y|result|grad_(?:out|projected|x|y))\[([^\]]*)\]"
)


@pytest.mark.parametrize(
    ("shape", "message"),
    [
        ((1, 3, 4, 128), r"\(\.\.\., N, N, dim\), got \(1, 3, 4, 128\)"),
        *(((1, 3, 3, dim), rf"128, 256, .*768, got shape \(1, 3, 3, {dim}\)") for dim in (0, 100, 896)),
    ],
)
def test_other_shapes_are_refused(shape, message):
    with pytest.raises(ValueError, match=message):
        trimul_outgoing(torch.ones(shape), torch.ones(shape[:3]), random_weights(128, "cpu"))


def test_weights_must_be_just_the_ten():
    x, mask, weights = random_inputs(3, 1, 128, "cpu")
    with pytest.raises(TypeError, match="weights must map names to tensors, got list"):
        trimul_outgoing(x, mask, list(weights.values()))
    with pytest.raises(ValueError, match=r"weights has 'to_out\.bias', which"):
        trimul_outgoing(x, mask, {**weights, "to_out.bias": torch.ones(128)})
    del weights["norm.bias"], weights["to_out.weight"]
    with pytest.raises(ValueError, match=r"weights lacks norm\.bias, to_out\.weight"):
        trimul_outgoing(x, mask, weights)


@pytest.mark.parametrize("direction", ["outgoing", "incoming"])
def test_the_oracle_follows_the_definition_pair_by_pair(direction):
    x, mask, weights = random_inputs(4, 2, 128, "cpu")
    w = {name.removesuffix(".weight"): weight.double() for name, weight in weights.items()}

    def norm(row, name):
        return (row - row.mean()) / (row.var(correction=0) + 1e-5).sqrt() * w[name] + w[f"{name}.bias"]

    def side(name, b, end, k):
        at = (b, end, k) if direction == "outgoing" else (b, k, end)
        y = norm(x[at].double(), "norm")
        return mask[at] * (w[f"{name}_proj"] @ y) * (w[f"{name}_gate"] @ y).sigmoid()

    expected = update(x, mask, weights, direction)
    for b, i, j in itertools.product(range(2), range(4), range(4)):
        product = sum(side("left", b, i, k) * side("right", b, j, k) for k in range(4))
        gate = (w["out_gate"] @ norm(x[b, i, j].double(), "norm")).sigmoid()
        assert product.shape == (HIDDEN,)
        torch.testing.assert_close(expected[b, i, j], w["to_out"] @ (norm(product, "to_out_norm") * gate))


@pytest.mark.parametrize(("kind", "shapes"), [("cuda", SHAPES), ("cpu", ()), ("npu", ())])
def test_the_suite_tracks_the_seven_shapes_on_cuda_alone(monkeypatch, kind, shapes):
    monkeypatch.setattr(TrimulOutgoing, "device", kind)
    suite = TrimulOutgoing()
    tracked = {values for values in itertools.product(*suite.params) if not suite.skip_reason(**suite.named(values))}
    assert tracked == {(n, dim) for n, _, dim in shapes}


DTYPES = ("float32", "bfloat16")
PROGRAMS = [
    ("recast",),
    ("forward", 128, "bfloat16", False),
    *(("input_bwd", dtype) for dtype in DTYPES),
    *(("forward", dim, dtype, True) for dim, dtype in itertools.product(DIMS, DTYPES)),
    *itertools.product(["output_bwd"], DIMS, DTYPES),
    *itertools.product(["project_bwd", "norm_bwd"], DIMS[1:], DTYPES),
]
# Between them, these have every kernel.
ALWAYS_COMPILED = [
    ("recast",),
    ("forward", 384, "float32", True),
    ("output_bwd", 128, "bfloat16"),
    ("input_bwd", "bfloat16"),
    ("project_bwd", 256, "bfloat16"),
    ("norm_bwd", 256, "bfloat16"),
]


@needs_nvcc
@pytest.mark.parametrize(
    "constants",
    [pytest.param(program, marks=[] if program in ALWAYS_COMPILED else pytest.mark.level(2)) for program in PROGRAMS],
    ids=lambda constants: "-".join(map(str, constants)),
)
def test_kernels_compile_for_sm_90a_without_spills(constants, tmp_path):
    source = cuda.build(trimul(*constants, cores=132), "sm_90a", tmp_path)
    frame_sizes = FRAME_SIZE.findall((tmp_path / "kernel.so").read_bytes())
    assert {int.from_bytes(size, "little") for size in frame_sizes} == {0}
    assert_clusters_wait_for_earlier_kernels(source)
    # A block's first tile lies near the start; all later ones need 64 bits.
    offsets = [at for at in GROWING_TENSOR_ACCESS.findall(source) if re.search("turn|first|source|block", at)]
    assert offsets
    assert not [at for at in offsets if "(int64_t)" not in at or re.search(r"\* \d{3,}", at)]
