"""The sparse product against its fp64 oracle, on every device."""

from itertools import product

import pytest
import torch

import tile_ops
from asv_bench.reference.precision import exact
from asv_bench.reference.rwkv_sparsity import mm_sparsity
from asv_bench.rwkv_sparsity import RwkvMmSparsity, compulsory_bytes, sparse_inputs
from tests.framework.accuracy import assert_close
from tests.framework.devices import CARD_KINDS
from tests.framework.levels import grid, on_cards
from tests.ops.entry_contract import CHECKS, EntryCase, results

DTYPES = (torch.float16, torch.bfloat16, torch.float32)
# Most tests share this size, so that they share its compiled kernels. It fills no whole number of strips.
COLUMNS = 1096


def random_inputs(num_rows, columns=COLUMNS, dtype=torch.float16, device="cpu"):
    k = torch.randn(num_rows, dtype=dtype, device=device)
    k[torch.rand(num_rows, device=device) < 0.5] = 0
    return k, torch.randn(num_rows, columns, dtype=dtype, device=device)


def check_twice(k, v):
    """A race, or a sum by atomics, would show as a result that moves."""
    output = tile_ops.rwkv_mm_sparsity(k, v)
    assert output.dtype == k.dtype
    assert_close(output, mm_sparsity(k, v))
    assert torch.equal(output, tile_ops.rwkv_mm_sparsity(k, v))


@grid("num_rows", core=[777], default=[0, 1, 33, 4097], full=on_cards([16385, 50001]))
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_any_row_count(device, dtype, num_rows):
    check_twice(*random_inputs(num_rows, dtype=dtype, device=device))


@grid(
    "columns, dtype",
    core=on_cards([(4099, torch.float16)]),
    default=[(0, torch.float16), (37, torch.bfloat16)],
    full=list(product((1, 6, 2052, 10240), DTYPES)),
)
def test_any_column_count(device, columns, dtype):
    check_twice(*random_inputs(777, columns, dtype, device))


@grid("hidden, zeros_percent", core=[], full=on_cards(product(*RwkvMmSparsity.axes.values())))
def test_tracked_shapes(device, hidden, zeros_percent):
    check_twice(*sparse_inputs(hidden, zeros_percent, device))


def entry_inputs(leading, device, num_rows=72, columns=COLUMNS):
    k = torch.randn(*leading, num_rows, dtype=torch.bfloat16, device=device).relu()
    return {"k": k, "v": torch.randn(num_rows, columns, dtype=torch.bfloat16, device=device)}


ENTRY = EntryCase(
    call=tile_ops.rwkv_mm_sparsity, inputs=entry_inputs, batched=("k",), strided=("k", "v"), alike=("k", "v")
)


@pytest.mark.parametrize("check", CHECKS)
def test_a_model_can_call_it(device, check):
    check(ENTRY, device)


@grid(
    "leading, num_rows, columns", core=[((2, 3), 77, COLUMNS)], full=on_cards([((64,), 16384, 4096), ((70000,), 9, 8)])
)
def test_many_vectors_and_their_gradients(device, leading, num_rows, columns):
    tensors = entry_inputs(leading, device, num_rows, columns)
    output, grad_k, grad_v = results(ENTRY, tensors)
    k, v = (exact(tensor).requires_grad_() for tensor in tensors.values())
    expected = k @ v, *torch.autograd.grad(k @ v, (k, v), 2 * exact(output).detach())
    for actual, wanted in zip((output, grad_k, grad_v), expected, strict=True):
        assert_close(actual, wanted)


def test_rows_whose_factor_is_zero_are_not_read(device):
    k, v = random_inputs(777, device=device)
    k[:2] = torch.tensor([0.0, -0.0])
    v[k == 0] = torch.nan
    check_twice(k, v)
    assert not tile_ops.rwkv_mm_sparsity(torch.zeros_like(k), v).any()


def test_a_nan_factor_is_not_taken_for_zero(device):
    k, v = random_inputs(777, device=device)
    k[776] = torch.nan
    assert tile_ops.rwkv_mm_sparsity(k, v).isnan().all()


@pytest.mark.devices("cpu", "cuda")
@pytest.mark.parametrize("factor", [1.0, 3.0, 0.5, 2.0**-12, 1.0009765625])
def test_every_fp16_value_is_read_and_rounded_as_torch_does(device, factor):
    """Denormals, ties, overflow and NaN: the CPU kernel converts by hand."""
    values = torch.arange(60 * COLUMNS).to(torch.int16).view(torch.float16).view(60, 1, COLUMNS).to(device)
    k = torch.tensor([factor], dtype=torch.float16, device=device)
    actual = torch.stack([tile_ops.rwkv_mm_sparsity(k, v) for v in values])
    torch.testing.assert_close(actual, (factor * values[:, 0].float()).half(), rtol=0, atol=0, equal_nan=True)


def test_the_cpu_kernel_is_threaded_with_a_partial_strip():
    """TileLang only warns when it cannot prove a grid free of races, and leaves it serial."""
    with tile_ops.capture_kernel_sources() as sources:
        tile_ops.rwkv_mm_sparsity(*random_inputs(3))
    assert "#pragma omp parallel for" in sources[0]


def test_skipped_rows_do_not_count_as_bytes():
    assert compulsory_bytes(*sparse_inputs(50, 90, "cpu")) == 2 * (200 + 20 * 50 + 50)


@pytest.mark.level(2)
@pytest.mark.devices(*CARD_KINDS)
def test_offsets_beyond_32_bits(device):
    columns, tail = 4096, slice(-70, None)
    k, v = random_inputs(2**32 // columns + 100, columns, device=device)
    k[: tail.start] = 0
    assert_close(tile_ops.rwkv_mm_sparsity(k, v), mm_sparsity(k[tail], v[tail]))


@pytest.mark.parametrize(
    ("name", "spoil", "error", "message"),
    [
        ("k", lambda k: k.numpy(), TypeError, "k must be a torch.Tensor, got ndarray"),
        ("k", lambda k: k.double(), TypeError, "k must have dtype torch.float16 or .*, got torch.float64"),
        ("k", lambda k: k[0], ValueError, r"k must have shape \(\.\.\., K\), got \(\)"),
        ("k", lambda k: k.to_sparse(), TypeError, "k must be a dense tensor"),
        ("k", lambda k: k.to("meta"), ValueError, "v must be on meta like the first argument, got cpu"),
        ("v", lambda v: v.float(), TypeError, "v must have dtype torch.float16, got torch.float32"),
        ("v", lambda v: v[0], ValueError, r"v must have shape \(K, N\), got \(1096,\)"),
        ("v", lambda v: v[1:], ValueError, r"v must have shape \(8, 1096\), got \(7, 1096\)"),
    ],
)
def test_a_bad_argument_is_named(name, spoil, error, message):
    arguments = dict(zip("kv", random_inputs(8), strict=True))
    arguments[name] = spoil(arguments[name])
    with pytest.raises(error, match=message):
        tile_ops.rwkv_mm_sparsity(**arguments)
