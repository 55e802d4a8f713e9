"""The emulator runs a correct kernel, and names the fault after each kind of damage to its generated source."""

import re

import pytest
import torch

from tests.ascend.programs import ROWS, WIDTH, narrow_row, scale_rows
from tests.support import toy

pytestmark = pytest.mark.emulated
BUFFER_ADDRESS = r"\(__ubuf__ \w+\*\)\(+&\(+__ubuf__ float\*\)buf_dyn_shmem\)\["


def damage(pattern, replacement):
    def edit(source):
        damaged, count = re.subn(pattern, replacement, source) if pattern else (source, 1)
        assert count, f"{pattern} is not in:\n{source}"
        return damaged

    return edit


def run(card, pattern=None, replacement=""):
    x, y = torch.rand(ROWS, WIDTH) + 1, torch.zeros(ROWS, WIDTH)
    x[3, 0] = -1
    card.compile(scale_rows(), damage(pattern, replacement))(x, y, 3.0)
    return x, y


def test_a_correct_kernel_gives_its_result_and_its_traffic(card):
    x, y = run(card)
    assert torch.equal(y, (3 * x).square() * (x[:, :1] > 0))
    assert [(region.read, region.written) for region in card.regions] == [(x.nbytes, 0), (0, y[1:].nbytes)]


@pytest.mark.parametrize(
    ("instruction", "shift", "fault"),
    [
        (r"vlds_norm<float>\(", 3 * WIDTH, "buffer overflow: V reaches"),
        (r"vsts_norm\(\w+, ", -3 * WIDTH, "buffer overflow: V reaches bytes -"),
        (r"gm2ub_align\(", 3 * WIDTH, "buffer overflow: MTE2 reaches"),
        (r"vlds_norm<float>\(", 1, "misaligned access"),
        (r"vsts_norm\(\w+, ", 4, "misaligned access"),
        (r"gm2ub_align\(", 2, "misaligned access"),
    ],
)
def test_a_bad_address_in_the_buffer(card, instruction, shift, fault):
    with pytest.raises(RuntimeError, match=fault):
        run(card, instruction + BUFFER_ADDRESS, rf"\g<0>{shift} + ")


@pytest.mark.parametrize(
    ("removed", "fault"),
    [
        (r"asc_sync_\w+\(PIPE_MTE2, PIPE_V,.*", "missing synchronisation: V reads .* MTE2 may still write"),
        (r"asc_sync_\w+\(PIPE_MTE3, PIPE_V,.*", "missing synchronisation: V writes .* MTE3 may still read"),
        (r"asc_sync_\w+\(PIPE_V, PIPE_S,.*", "missing synchronisation: S reads .* V may still write"),
        (r"simd_inst::mem_bar.*", "missing synchronisation: V reads .* V may still write"),
        (r"asc_sync_notify\(PIPE_MTE2.*", "deadlock: nothing has set flag 0 from MTE2 to V"),
        (r"asc_sync_wait\(PIPE_V, PIPE_MTE2.*", "flag 0 from V to MTE2 may be set twice"),
        (r"\n  asc_sync_wait\(PIPE_MTE3.*", "flag 0 from MTE3 to V is left set"),
    ],
)
def test_missing_synchronisation(card, removed, fault):
    with pytest.raises(RuntimeError, match=fault):
        run(card, removed)


def test_two_copies_to_the_same_bytes_are_not_ordered(card):
    with pytest.raises(RuntimeError, match=r"MTE2 writes .* MTE2 may still write"):
        run(card, r"asc_copy_gm2ub_align.*", r"\g<0>\g<0>")


@pytest.mark.parametrize(("tensor", "shift", "access"), [("x", -1, "read"), ("y", 1, "write")])
def test_a_copy_one_element_out_of_bounds(card, tensor, shift, access):
    with pytest.raises(RuntimeError, match=f"out of bounds: a {access} of 512 bytes"):
        run(card, rf"&\({tensor}\[", rf"\g<0>{shift} + ")


def test_two_cores_write_the_same_row(card):
    with pytest.raises(RuntimeError, match="race between cores"):
        run(card, r"&\(y\[", r"\g<0>0 * ")


def test_unwritten_bytes_of_the_buffer_are_nan(card):
    _, y = run(card, r"(gm2ub_align.*, 1, )512,", r"\g<1>500,")
    assert y[0].isnan().tolist() == [False] * (WIDTH - 3) + [True] * 3


@pytest.mark.parametrize(("sizes", "fault"), [("0, 512", "0 rows of 512"), ("1, 0", "1 rows of 0")])
def test_an_empty_copy(card, sizes, fault):
    with pytest.raises(RuntimeError, match=f"no copy can have {fault} bytes"):
        run(card, r"(gm2ub_align.*, )1, 512,", rf"\g<1>{sizes},")


def narrowed(card, x, pattern=None, replacement=""):
    y = torch.zeros(3 * len(x), dtype=torch.bfloat16)
    card.compile(narrow_row(), damage(pattern, replacement))(x, y)
    return y.view(3, -1)


def test_a_cast_loses_nan_and_infinity_unless_the_kernel_turns_global_saturation_off(card):
    x, largest = torch.tensor([torch.nan, torch.inf, -torch.inf, 1.5]).repeat(16), torch.finfo(torch.bfloat16).max
    torch.testing.assert_close(narrowed(card, x)[0], x.bfloat16(), equal_nan=True)
    assert narrowed(card, x, r"asc_set_ctrl.*")[0, :4].tolist() == [0, largest, -largest, 1.5]


def test_the_offset_of_a_packing_store_counts_32_bit_elements(card):
    y = narrowed(card, torch.ones(64), r"(vsts_pack_b32.*, )0,", r"\g<1>64,")
    assert (y == 1).all(1).tolist() == [False, False, True]


def test_an_instruction_outside_the_model_is_refused(card):
    with pytest.raises(RuntimeError, match=r"(?s)could not compile.*vmins"):
        run(card, "vmuls", "vmins")


def test_the_host_entry_checks_the_arguments(card):
    with pytest.raises(RuntimeError, match=r"input y .*shape"):
        card.compile(scale_rows())(torch.ones(ROWS, WIDTH), torch.ones(ROWS, WIDTH + 1), 1.0)


@pytest.mark.level(1)
def test_a_suite_that_uses_the_emulator_stores_no_time(repository, pytestconfig):
    suite = f"""
        import sys
        sys.path.append({str(pytestconfig.rootpath)!r})

        def time_emulated():
            from tests.ascend.emulator.card import Card
            Card("cann")
    """
    toy.start(repository, suite=suite)
    result = repository.perf_history("run", exit_code=3)
    assert "the Ascend emulator runs only inside a test" in result.stdout + result.stderr
    rows = toy.stored(repository)
    assert (list(rows["status"]), rows["value"].count()) == (["failed"], 0)
