"""The gate passes only what it compared, and a change cannot loosen it."""

import os
import re
import shlex
import shutil
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from perf_history import Project
from perf_history.measure.environments.interpreter import HOST
from perf_history.measure.suites.catalog import Catalog
from perf_history.model.case import CaseId
from perf_history.model.limits import LimitRules
from perf_history.model.measurement import Measurement, combined
from perf_history.results.comparison import ComparisonResult
from perf_history.workflows.paired_rounds import PairedRounds
from tests.framework import warm
from tests.support import kernel_toy, toy
from tests.support.repository import ScratchRepository

SUITE = "import toy\ndef track_add(): return toy.latency('add', 1)\ntrack_add.unit = 'seconds'"
ADD = "ops.track_add"
IGNORED = ".perf-history/\nresults/\n__pycache__/\n_version.py\n_generated.py\n"


def start(repository, files=None, suite=SUITE):
    toy.start(repository, {".gitignore": IGNORED, **(files or {})}, suite)
    repository.git("checkout", "-q", "-b", "feature")


def gate(repository, *revisions, config="asv.conf.json", **options):
    return Project(repository.root / config).gate(*revisions or ["main"], device="cpu", **options)


def verdicts(result):
    return toy.verdicts(result.to_dict())


def importing(module, **costs):
    return {name: f"import {module}\n{code}" for name, code in toy.library(**costs).items()}


class ScriptedSession:
    """Each case is absent, or ends with its status at its round."""

    progress, python = staticmethod(lambda _: None), HOST

    def __init__(self, script, value):
        self.script, self.value, self.ceilings = script, value, {}
        listed = {case: None for case, (status, _) in script.items() if status not in ("absent", "unloaded")}
        problems = {
            case.benchmark: "importing it failed: no" for case, (status, _) in script.items() if status == "unloaded"
        }
        self.catalog, self.measurements = Catalog(cases=listed, problems=problems), {}

    def prepare(self, cases, label):
        for case in cases:
            status = {"absent": "skipped", "unloaded": "failed"}.get(self.script[case][0], "ok")
            self.measurements[case] = Measurement(status=status, reason=self.catalog.problem_of(case))

    def run_round(self, cases, **_):
        for case in cases:
            (status, at), known = self.script[case], self.measurements[case]
            if known.status == "ok":
                ends = status != "ok" and len(known.parts) == at
                outcome = Measurement(status=status, reason="so") if ends else Measurement.of_round([self.value])
                self.measurements[case] = combined([*known.parts, outcome])

    def passed_digests(self):
        return {}

    def measure_matrix_rate(self):
        pass


ENDINGS = st.tuples(
    st.sampled_from(["ok"] * 4 + ["failed", "wrong", "skipped", "absent", "unloaded"]), st.sampled_from([0, 0, 2])
)


@given(st.lists(st.tuples(ENDINGS, ENDINGS), min_size=1, max_size=3), st.sampled_from([1, 100]))
def test_exit_0_means_that_every_case_which_could_be_compared_was(endings, head_value):
    cases = [CaseId(f"op{number}", "{}") for number in range(len(endings))]
    base, head = (
        ScriptedSession(dict(zip(cases, side, strict=True)), value)
        for side, value in zip(zip(*endings, strict=True), (1, head_value), strict=True)
    )
    rules = SimpleNamespace(limits=LimitRules(), gate_budget_s=0, fail_on=())
    judged = PairedRounds(base, head, rules, brief=True).judge(cases)
    result = ComparisonResult(base="a", head="b", machine="m", threshold=0.05, cases=judged, command="")
    if result.exit_code == 0:
        running = [
            (before, verdict) for (before, after), verdict in zip(endings, judged, strict=True) if after[0] == "ok"
        ]
        assert running
        for (status, at), verdict in running:
            could_run = status in ("ok", "unloaded") or (status != "absent" and at > 0)
            assert (verdict.verdict, verdict.change is not None) == (("same", True) if could_run else ("new", False))
        assert any(verdict.change for _, verdict in running) or all(status == "absent" for (status, _), _ in running)
        assert not any(after[0] in ("failed", "wrong", "unloaded") and after[1] == 0 for _, after in endings)


def test_a_base_that_does_not_import_fails_until_accepted_and_is_not_stored(repository, tmp_path):
    start(repository, {"_generated.py": "", **importing("_generated")})
    repository.commit("Slow", importing("_generated", add=10_000))
    repository.write({"untracked": ""})
    result = gate(repository)
    assert (result.exit_code, verdicts(result)) == (3, {ADD: "uncompared"})
    assert re.search("No module named '_generated'.*build_command", result.to_dict()["conclusion"])
    assert not repository.store.exists()

    (line,) = re.findall("^Perf-Accept: .*", str(result), re.MULTILINE)
    assert line in result.to_markdown()
    (tmp_path / "text").write_text(line.replace("<why it is intended>", "mends the import"))
    assert "(on the base" not in result.to_dict()["conclusion"]
    result = gate(repository, accept_from=tmp_path / "text")
    assert verdicts(result) == {ADD: "accepted"}
    assert shlex.join(["--accept-from", str(tmp_path / "text")]) in result.command


def test_a_suite_that_skips_everything_fails_with_the_cause(repository):
    start(repository, suite=SUITE + "\ndef setup(): raise NotImplementedError('needs a card')")
    result = gate(repository)
    assert result.exit_code == 3
    assert "Nothing was compared, because every case is skipped (needs a card)" in str(result)
    assert 'errors="1"' in result.to_junit()


def test_the_first_benchmarks_pass_and_say_that_nothing_was_compared(repository):
    repository.commit("Start", {"README": ""})
    repository.git("checkout", "-q", "-b", "feature")
    toy.start(repository, suite=SUITE)
    result = gate(repository)
    assert (result.exit_code, verdicts(result)) == (0, {ADD: "new"})
    assert result.to_dict()["conclusion"].startswith("Passed, but with no case on both sides")


def test_a_build_setting_that_has_rotted_on_the_base_is_taken_from_the_change(repository):
    start(repository, toy.config({"build_command": ["python -c 'raise SystemExit(1)'"]}))
    repository.commit("Mend", {**toy.config({"build_command": []}), **toy.library(add=200)})
    result = gate(repository)
    assert verdicts(result) == {ADD: "slower"}
    assert "does not build or import with its own build_command" in " ".join(result.notes)


LAZY = """
    import os
    def latency(op, size):
        if op == "mul" and not os.path.exists(__path__[0] + "/_generated.py"): raise RuntimeError("run make first")
        if (op, size) == ("add", 2): return {}
        return 1e-4
"""


@pytest.mark.parametrize(
    ("edit", "mul"),
    [
        ({"toy/_generated.py": ""}, "uncompared"),
        (toy.config({"build_command": ["touch toy/_generated.py"]}, source_roots=["."]), "same"),
    ],
    ids=["built by hand", "a new build setting"],
)
def test_a_base_that_lacks_a_lazy_build_is_not_taken_for_mended(repository, edit, mul):
    start(repository, {"toy/__init__.py": LAZY.format("1 / 0")}, toy.SUITE)
    repository.write({"toy/__init__.py": LAZY.format(1), **edit})
    result = gate(repository, select="op=add or size=1", budget=0)
    assert verdicts(result) == {("add", 1): "same", ("add", 2): "new", ("mul", 1): mul}


def test_a_change_may_rename_what_a_benchmark_calls_but_not_shrink_it_too(repository):
    suite = SUITE + "\ndef track_mul(): return toy.latency('mul', 8)"
    start(repository, suite=suite)
    code = toy.library(mul=200)["toy/__init__.py"].replace("latency", "cost")
    repository.commit(
        "Rename", {"toy/__init__.py": code, "benchmarks/ops.py": suite.replace("latency", "cost").replace("8", "4")}
    )
    assert verdicts(gate(repository, budget=0)) == {ADD: "same", "ops.track_mul": "uncompared"}


def test_a_generated_version_file_and_git_lfs_need_no_setting(repository, tmp_path, monkeypatch):
    if not shutil.which("git-lfs"):
        pytest.skip("git-lfs is not installed")
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "gitconfig"))
    repository.git("lfs", "install")
    repository.git("lfs", "track", "*.bin")
    code = "import _version\ndef latency(*_): return int(open(__path__[0] + '/cost.bin').read())"
    start(repository, {"toy/__init__.py": code, "toy/cost.bin": "100"})
    repository.commit("Slow", {"toy/cost.bin": "300"})
    repository.git("clone", "-q", f"file://{repository.root}", str(tmp_path / "clone"))
    clone = ScratchRepository(tmp_path / "clone")
    clone.write({"_version.py": ""})
    (case,) = gate(clone, "origin/main").cases
    assert (case.base_value, case.head_value) == (100, 300)


def test_an_edit_inside_a_submodule_is_gated_although_git_is_told_to_ignore_it(repository, tmp_path):
    library = ScratchRepository(tmp_path / "library")
    library.commit("Start", toy.library())
    repository.git("-c", "protocol.file.allow=always", "submodule", "add", "-q", str(library.root), "lib")
    repository.git("config", "-f", ".gitmodules", "submodule.lib.ignore", "dirty")
    start(repository, toy.config(source_roots=["lib"]))
    repository.write({f"lib/{name}": code for name, code in toy.library(add=300).items()})
    assert verdicts(gate(repository)) == {ADD: "slower"}


def test_a_suite_in_a_submodule_can_neither_drop_a_case_nor_shadow_its_sizes(repository, tmp_path):
    suite = ScratchRepository(tmp_path / "suite")
    files = {"__init__": "", "sizes": "N = 1000", "ops": "from .sizes import N\n" + SUITE.replace("1)", "N)")}
    suite.commit("Start", {f"benchmarks/{name}.py": code for name, code in {**files, "other": SUITE}.items()})
    repository.git("-c", "protocol.file.allow=always", "submodule", "add", "-q", str(suite.root), "suite")
    start(repository, toy.config({"benchmark_dir": "suite/benchmarks"}))
    edits = {"benchmarks/other.py": None, "benchmarks/sizes/__init__.py": "N = 1"}
    ScratchRepository(repository.root / "suite").commit("Shrink", edits)
    repository.commit("Slow", {"toy/__init__.py": "def latency(_, n): return n * (3e-4 if n > 1 else 1e-4)"})
    result = gate(repository)
    assert verdicts(result) == {ADD: "slower", "other.track_add": "missing"}
    assert "edits the suite: suite/benchmarks/other.py, suite/benchmarks/sizes/__init__.py" in " ".join(result.notes)


def test_a_change_may_move_its_code_and_need_a_new_variable_but_the_headline_says_so(repository):
    start(repository)
    code = "import os\nos.environ['BACKEND']\n" + toy.library()["toy/__init__.py"]
    config = toy.config({"matrix": {"env": {"BACKEND": ["cpu"]}}}, source_roots=["python"])
    repository.commit("Move", {"toy/__init__.py": None, "python/toy/__init__.py": code, **config})
    result = gate(repository)
    assert (result.exit_code, verdicts(result)) == (0, {ADD: "same"})
    assert result.to_dict()["conclusion"].startswith("Passed, but with 1 case compared only with the change's own")
    assert not repository.store.exists()


LOOSE = toy.config(threshold="900%")["asv.conf.json"]
SCALED = "import os\ndef latency(*_): return {} * (1 if os.environ.get('QUICK') else {})"


@pytest.mark.parametrize(
    ("before", "edit", "config", "note"),
    [
        ({}, {"asv.conf.json": None, "asv.conf.jsonc": LOOSE}, "asv.conf.jsonc", "moves the configuration"),
        (
            {},
            {"asv.conf.json": None, "perf/asv.conf.json": {**LOOSE, "repo": "..", "benchmark_dir": "../benchmarks"}},
            "perf/asv.conf.json",
            "moves the configuration to perf/asv.conf.json",
        ),
        (
            {},
            {"toy/__init__.py": SCALED.format(1e-4, 3), **toy.config({"matrix": {"env": {"QUICK": ["1"]}}})},
            "asv.conf.json",
            "edits the gate's matrix",
        ),
        (
            {
                "benchmarks/sizes.py": "N = 1000",
                "benchmarks/ops.py": "from .sizes import N\n" + SUITE.replace("1)", "N)"),
            },
            {
                "benchmarks/sizes.py": "N = 1",
                "toy/__init__.py": "def latency(_, n): return n * (3e-4 if n > 1 else 1e-4)",
            },
            "asv.conf.json",
            "edits the suite: benchmarks/sizes.py",
        ),
        ({}, {"perf-triage.toml": "[[exclude]]\nfrom = 2000-01-01"}, "asv.conf.json", "edits perf-triage.toml"),
    ],
    ids=["renamed configuration", "moved configuration", "matrix", "helper module", "triage file"],
)
def test_no_edit_of_how_it_is_measured_hides_a_slowdown_and_each_is_listed(repository, before, edit, config, note):
    start(repository, before)
    repository.commit("Loosen", {**toy.library(add=300), **edit})
    result = gate(repository, config=config)
    assert (result.exit_code, verdicts(result)) == (1, {ADD: "slower"})
    assert note in " ".join(result.notes)


@pytest.mark.parametrize("revisions", [("main", "feature"), ("feature~", "feature")], ids=["a branch", "the past"])
def test_commits_are_not_blamed_for_a_benchmark_that_came_after_them(repository, revisions):
    start(repository)
    repository.commit("Work", {"README": ""})
    repository.git("checkout", "-q", *(["main"] if "main" in revisions else ["-b", "later"]))
    repository.commit("Newer", {"toy/new.py": "", "benchmarks/new.py": "def track_new():\n import toy.new\n return 1"})
    result = gate(repository, *revisions)
    assert (result.exit_code, verdicts(result)[ADD]) == (0, "same")


def test_the_printed_command_runs_and_a_full_store_costs_no_verdict(repository, tmp_path):
    moved = {**toy.config()["asv.conf.json"], "repo": "..", "benchmark_dir": "../benchmarks"}
    start(repository, {"perf/other.json": moved})
    options = ["--config", "perf/other.json", "--store", str(tmp_path / "store"), "--cards", "1", "--machine", "my box"]
    command = repository.json("gate", "main", *options)["command"]
    assert set(options) <= set(shlex.split(command))
    for run in (tmp_path / "store/runs").iterdir():
        run.unlink()
    # A write that fails only when it is tried, as on a full disk.
    script = "import perf_history.cli.main as m, perf_history.system.atomic as a, os, errno\n"
    script += "def full(*_): raise OSError(errno.ENOSPC, 'No space left on device')\na.os.fsync = full\nm.main()"
    done = warm.run(["-c", script, *shlex.split(command)[1:]], [warm.COMMAND], repository.root, dict(os.environ))
    assert (done.returncode, "not stored" in done.stdout, "Passed: 1 same" in done.stdout) == (0, True, True)


CHECKED_SUITE = """
    import torch, toy
    from perf_history import Case, KernelSuite
    class Exp(KernelSuite):
        axes = {"how": ("honest", "tolerance", "oracle", "projects_oracle", "overwrites", "accepted")}
        samples_per_round = 3
        def case(self, how):
            x = torch.randn(64, 64)
            oracle = toy.oracle if how == "projects_oracle" else ORACLES.get(how, torch.exp)
            call = lambda: toy.take(1) or toy.KERNELS.get(how, torch.exp)(x)
            return Case(call=call, expected=lambda: oracle(x.double()), tolerance=TOLERANCES.get(how))
    ORACLES, TOLERANCES = {}, {}
"""


def test_the_bases_check_applies_to_a_head_that_weakens_its_own(repository):
    library = kernel_toy.CLOCK + "import torch\noracle = torch.exp\nKERNELS = {}\n"
    start(repository, {"toy/__init__.py": library}, CHECKED_SUITE)
    sloppy = "sloppy = lambda x: x.exp() * 1.01\n"
    library += (
        sloppy
        + "oracle = sloppy\nKERNELS = dict.fromkeys(['tolerance', 'oracle', 'projects_oracle', 'accepted'], sloppy)\n"
    )
    library += "KERNELS['overwrites'] = torch.Tensor.exp_\n"
    suite = CHECKED_SUITE.replace("{}, {}", "{'oracle': lambda x: x.exp() * 1.01}, {'tolerance': 0.1, 'accepted': 0.1}")
    repository.commit(
        "Cheat\n\nPerf-Accept: how=accepted -- 1% will do", {"toy/__init__.py": library, "benchmarks/ops.py": suite}
    )
    result = gate(repository, budget=0)
    wrong = {(how,): "wrong" for how in ("tolerance", "oracle", "projects_oracle", "overwrites")}
    assert verdicts(result) == {("honest",): "same", ("accepted",): "accepted", **wrong}
    assert "now overwrites its input x" in str(result)
