"""What can be checked of the triangle update without a card: its errors, its oracle and its generated code."""

import itertools
import re

import pytest
import torch

from asv_bench.reference.trimul import HIDDEN, random_inputs, random_weights, update
from asv_bench.trimul import SHAPES, TrimulOutgoing
from tests.ops.test_generated_code import FRAME_SIZE, needs_nvcc
from tile_ops import trimul_outgoing
from tile_ops.runtime import cuda
from tile_ops.trimul import weight_shapes
from tile_ops_kernels.cuda.trimul import trimul
from tile_ops_kernels.cuda.trimul.layout import recomputes_gate
from tile_ops_kernels.trimul_sizes import DIMS

MISTAKES = {
    "list": (lambda tensor: [1.0], TypeError, "got list"),
    "sparse": (lambda tensor: tensor.to_sparse(), TypeError, "got layout torch.sparse_coo"),
    "shape": (lambda tensor: tensor[..., None], ValueError, r"got \(.*, 1\)"),
    "dtype": (lambda tensor: tensor.half(), TypeError, "got torch.float16"),
    "device": (lambda tensor: tensor.to("meta"), ValueError, "got meta"),
}
# A mask has any dtype, and `x` chooses the device.
ALLOWED = {("mask", "dtype"), ("x", "device")}
GROWING_TENSOR_ACCESS = re.compile(r"\b(?:x|mask|gate|out|gated|grad_out|grad_projected|grad_y)\[([^\]]*)\]")


@pytest.mark.parametrize("name", ["x", "mask", *weight_shapes(128)])
def test_a_mistake_names_its_argument(name):
    x, mask, weights = random_inputs(3, 2, 256, "cpu")
    for mistake, (spoil, error, received) in MISTAKES.items():
        if (name, mistake) not in ALLOWED:
            arguments = {"x": x, "mask": mask, **weights}
            arguments[name] = spoil(arguments[name])
            with pytest.raises(error, match=rf"^(weights\[')?{name}('\])? must.*{received}"):
                trimul_outgoing(arguments.pop("x"), arguments.pop("mask"), arguments)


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


STAGES = ("pack", "project", "output", "output_bwd", "project_bwd", "norm_bwd")
ALWAYS_COMPILED = [
    *((stage, 128, "bfloat16") for stage in STAGES),
    ("project", 384, "float32"),
]


@needs_nvcc
@pytest.mark.parametrize(
    ("stage", "dim", "dtype"),
    [
        pytest.param(*kernel, marks=[] if kernel in ALWAYS_COMPILED else pytest.mark.level(2))
        for kernel in itertools.product(STAGES, DIMS, ("float32", "bfloat16"))
    ],
)
def test_kernels_compile_for_sm_90a_without_spills(stage, dim, dtype, tmp_path):
    with_gate = (not recomputes_gate(dim, dtype),) if stage == "project" else ()
    source = cuda.build(trimul(stage, dim, dtype, *with_gate, cores=132), "sm_90a", tmp_path)
    frame_sizes = FRAME_SIZE.findall((tmp_path / "kernel.so").read_bytes())
    assert {int.from_bytes(size, "little") for size in frame_sizes} == {0}
    if stage != "pack":
        # A block's first tile lies near the start; all later ones need 64 bits.
        offsets = [at for at in GROWING_TENSOR_ACCESS.findall(source) if re.search("turn|first|source", at)]
        assert offsets
        assert not [at for at in offsets if "(int64_t)" not in at or re.search(r"\* \d{3,}", at)]
