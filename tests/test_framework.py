"""The operator test framework, through pytest itself, on small projects."""

import json
import re
import textwrap
from pathlib import Path

import pytest
import tilelang
import tilelang.language as T

from tests.measure.devices.npu.host import AscendHost, Card
from tests.support.repository import run_module

ROOT = Path(__file__).parents[1]
GRIDS = """
    import pytest
    from tests.framework.levels import grid, on_cards

    @grid("a, b", core=[(0, 0)], default=[(1, 1)], full=[(1, 1), *on_cards([(2, 2)])])
    @pytest.mark.devices("cpu", "npu")
    def test_grid(device, a, b): pass

    @pytest.mark.level(2)
    def test_slow(): pass
"""
ON_CARDS = """
    import json, os, pathlib
    BOUND_AT_IMPORT = os.environ.get("ASCEND_RT_VISIBLE_DEVICES")
    import pytest, torch

    @pytest.fixture(scope="module")
    def shared():
        return torch.rand(1).item()

    @pytest.mark.parametrize("mib", [1, 3000])
    def test_memory(device, mib, shared, request):
        torch.empty(mib << 20, dtype=torch.uint8, device=device)
        drawn = torch.rand(1, device=device).item()
        pathlib.Path(f"{request.node.name}.seen").write_text(json.dumps([BOUND_AT_IMPORT, shared, drawn]))

    @pytest.mark.devices("npu")
    def test_unported(device):
        raise NotImplementedError("scale has no kernel for npu tensors")
"""
SKIPS = """
    import pytest

    def test_expected(): pytest.skip("no cuda card")

    def test_in_the_body(): pytest.skip("there is no Chromium")

    @pytest.mark.skipif(True, reason="no nvcc")
    def test_marked(): pass

    @pytest.mark.xfail
    def test_known_fault(): assert False
"""
FORKS = """
    import os
    from tests.framework import warm

    def test_it(tmp_path):
        def said(code, folder="/", **variables):
            done = warm.run(["-c", code], ["wave"], folder, os.environ | variables)
            return done.returncode, done.stdout.strip()

        assert said("import sys; print('wave' in sys.modules); sys.exit(3)") == (3, "True")
        assert said("import os; os.kill(os.getpid(), 9)") == (-9, "")
        (tmp_path / "sitecustomize.py").write_text("print('customised')")
        assert (said("", PYTHONPATH=str(tmp_path)), said("", tmp_path)) == ((0, "customised"), (0, ""))
        (tmp_path / "wave.py").write_text("OURS = True")
        assert said("import wave; print(wave.OURS)", tmp_path) == (0, "True")
"""


@pytest.fixture
def pytest_in(tmp_path, monkeypatch):
    monkeypatch.delenv("TILE_OPS_TEST_LEVEL", raising=False)
    (tmp_path / "tests/ops").mkdir(parents=True)
    (tmp_path / "pytest.ini").write_text("[pytest]\nmarkers =\n cuda\n npu\naddopts = --strict-markers")

    def run(source, *arguments, exit_code=0, **variables):
        (tmp_path / "tests/ops/test_it.py").write_text(textwrap.dedent(source))
        path = ":".join(filter(None, [str(ROOT), variables.get("PYTHONPATH")]))
        variables.update(PYTHONPATH=path, PYTEST_DISABLE_PLUGIN_AUTOLOAD="1")
        options = ["-q", "-p", "tests.framework.plugins", "-p", "xdist.plugin", *arguments]
        done = run_module("pytest", *options, cwd=tmp_path, env=variables)
        assert done.returncode == exit_code, done.stdout + done.stderr
        return done.stdout + done.stderr

    return run


def names(listing):
    return set(re.findall(r"::test_(\S+)", listing))


def test_each_level_adds_shapes_to_the_one_below(pytest_in):
    core, default, full = (names(pytest_in(GRIDS, "--co", TILE_OPS_TEST_LEVEL=level)) for level in ("0", "", "2"))
    assert core == {"grid[cpu-0-0]", "grid[npu-0-0]"}
    assert default == core | {"grid[cpu-1-1]", "grid[npu-1-1]"}
    assert full == default | {"grid[npu-2-2]", "slow"}


def test_a_wrong_level_device_or_record_is_named(pytest_in, tmp_path):
    assert "set it to 0 (core)" in pytest_in(GRIDS, exit_code=4, TILE_OPS_TEST_LEVEL="3")
    assert "unknown devices ['gpu']" in pytest_in(GRIDS.replace('"npu"', '"gpu"'), exit_code=4)
    (tmp_path / "tests/ops/device_memory.json").write_text("<<<<<<< HEAD")
    assert "device_memory.json: Expecting value" in pytest_in(GRIDS, "--refresh-mem", exit_code=4)


def test_workers_get_a_card_each_and_the_same_inputs_and_record_their_memory(pytest_in, tmp_path):
    host = AscendHost(tmp_path / "host")
    host.show(Card(0), Card(1), Card(2), Card(3))
    variables = {**host.variables, "ASCEND_RT_VISIBLE_DEVICES": "1,3"}

    def seen(*arguments):
        pytest_in(ON_CARDS, *arguments, **variables)
        return {path.stem: json.loads(path.read_text()) for path in tmp_path.glob("*.seen")}

    def stage(size):
        options = "--co", "-k", "memory and npu", "--memory", size
        return names(pytest_in(ON_CARDS.replace(", torch", ""), *options, **variables))

    assert stage("large") == {"memory[npu-1]", "memory[npu-3000]"}
    spread = seen("-n", "2", "--refresh-mem")
    assert {card for card, _, _ in spread.values()} == {"1", "3"}
    assert len({shared for _, shared, _ in spread.values()}) == 1
    assert len({drawn for _, _, drawn in spread.values()}) == 4
    assert seen("-k", "npu-3000")["test_memory[npu-3000]"][1:] == spread["test_memory[npu-3000]"][1:]

    record = json.loads((tmp_path / "tests/ops/device_memory.json").read_text())
    assert {name.partition("::")[2]: mib for name, mib in record.items()} == {
        "test_memory[npu-1]": 1,
        "test_memory[npu-3000]": 3000,
    }
    assert (stage("small"), stage("large")) == ({"memory[npu-1]"}, {"memory[npu-3000]"})


def test_a_skip_fails_unless_it_is_expected_or_allowed(pytest_in):
    said = pytest_in(SKIPS, "-n", "1", exit_code=1)
    assert names(said) == {"in_the_body", "marked"}
    assert "Unexpected skip: no nvcc" in said
    assert "3 skipped, 1 xfailed" in pytest_in(SKIPS, "--allow-skip", "Chromium", "--allow-skip", "nvcc")
    assert "Unexpected skip: could not import" in pytest_in("import pytest; pytest.importorskip('absent')", exit_code=2)


def test_a_workers_fork_ends_and_imports_as_a_new_interpreter_would(pytest_in):
    assert "1 passed" in pytest_in(FORKS, "-n", "1")


def test_another_seed_draws_other_inputs(pytest_in):
    source = "import random\ndef test_draw(): print('drew', random.random())"
    draws = [re.search("drew (.*)", pytest_in(source, "-s", *seed))[1] for seed in ([], ["--seed=0"], ["--seed=1"])]
    assert draws[0] == draws[1] != draws[2]


def test_tilelangs_warnings_are_summed_up_across_workers(pytest_in, capfd):
    @T.prim_func
    def careless(x: T.Tensor((32,), "float32")):
        with T.Kernel(1, threads=32):
            never_written = T.alloc_local((1,), "float32")
            for i in T.serial(4):
                x[i] = never_written[0]
                break
                x[0] = 1

    with tilelang.tvm.target.Target({"kind": "cuda", "arch": "sm_90a"}) as target:
        tilelang.lower(careless, target=target)
    printed = "".join(capfd.readouterr())
    source = f"import pytest\n@pytest.mark.parametrize('n', range(3))\ndef test_compile(n): print({printed!r})"
    summary = pytest_in(source, "-n", "1").partition("TileLang's compile warnings")[2]
    assert summary.count("Statements after continue/break") == 1
    assert summary.count("never_written") == 1
    assert summary.count("test_compile[0] and 2 more") == 2
