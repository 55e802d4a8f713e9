"""`gate` on real repositories."""

from xml.etree import ElementTree

import pytest

from tests.support import kernel_toy, toy
from tests.support.repository import ScratchRepository

ADD_SLOWER = {("add", 1): "slower", ("add", 2): "slower", ("mul", 1): "same", ("mul", 2): "same"}


@pytest.fixture
def branch(repository):
    toy.start(repository)
    repository.git("checkout", "-q", "-b", "feature")
    return repository


def test_a_slow_commit_then_an_empty_one_is_judged_against_the_merge_base(branch, tmp_path):
    branch.commit("Slow", toy.library(add=130))
    head = branch.commit("Empty")
    branch.git("checkout", "-q", "main")
    branch.commit("Main got slow too", toy.library(add=200))
    reports = ["--markdown", tmp_path / "report.md", "--junit", tmp_path / "junit.xml"]
    document = branch.json("gate", "main", "feature", *reports, exit_code=1)
    assert toy.verdicts(document) == ADD_SLOWER
    worst = document["cases"][0]
    assert (worst["ratio"], worst["low"], worst["high"], worst["rounds"]) == pytest.approx((1.3, 1.3, 1.3, 4))
    assert "**+30.0%** slower" in (tmp_path / "report.md").read_text()
    assert ElementTree.parse(tmp_path / "junit.xml").getroot().get("failures") == "2"
    assert set(toy.stored(branch)["origin"]) == {"gate"}
    assert head in set(toy.stored(branch)["commit"])


def test_the_working_tree_is_gated_but_never_stored(branch):
    branch.write(toy.library(add=130))
    assert "Failed: 2 slower, 2 same" in branch.perf_history("gate", "main", exit_code=1).stdout
    assert list(toy.values_by_commit(branch, op="add", size=1).values()) == [[pytest.approx(100e-6)]]


def test_rounds_alternate_in_balanced_order(repository, tmp_path):
    suite = (
        f"import toy\ndef track_side():\n    print(toy.SIDE, end='', file=open('{tmp_path}/order', 'a'))\n    return 1"
    )
    toy.start(repository, {"toy/__init__.py": "SIDE = 'A'"}, suite)
    repository.write({"toy/__init__.py": "SIDE = 'B'"})
    repository.perf_history("gate", "main")
    assert (tmp_path / "order").read_text() == "BAABBAAB"


def test_an_added_operator_is_new_and_passes(branch):
    branch.commit(
        "Add", {"toy/div.py": "COST = 1", "benchmarks/div.py": "from toy import div\ndef track_div(): return div.COST"}
    )
    assert toy.verdicts(branch.json("gate", "main"))["div.track_div"] == "new"
    branch.git("checkout", "-q", "main")
    assert toy.verdicts(branch.json("gate", "main", "feature"))["div.track_div"] == "new"


def test_an_operator_deleted_with_its_suite_is_missing_unless_accepted(repository):
    toy.start(
        repository,
        {"toy/div.py": "COST = 1", "benchmarks/div.py": "from toy import div\ndef track_div(): return div.COST"},
    )
    repository.git("checkout", "-q", "-b", "feature")
    repository.commit("Remove", {"toy/div.py": None, "benchmarks/div.py": None})
    document = repository.json("gate", "main", exit_code=3)
    assert toy.verdicts(document)["div.track_div"] == "missing"
    assert "This change deletes the benchmark div.track_div." in document["notes"]
    repository.commit("Explain\n\nPerf-Accept: div -- nobody divides")
    assert toy.verdicts(repository.json("gate", "main"))["div.track_div"] == "accepted"


def test_a_case_that_starts_to_skip_is_missing(branch):
    skipping = (
        toy.SUITE
        + "\n        def setup(self, op, size):\n            if op == 'mul': raise NotImplementedError('later')"
    )
    branch.commit("Skip", {"benchmarks/ops.py": skipping, "toy/__init__.py": toy.library()["toy/__init__.py"]})
    assert toy.verdicts(branch.json("gate", "main", exit_code=3))["mul", 1] == "missing"


def test_a_changed_signature_is_measured_with_the_bases_own_suite(branch):
    files = {
        "toy/__init__.py": "def latency(*, name, size): return {'add': 130, 'mul': 100}[name] * size * 1e-6",
        "benchmarks/ops.py": toy.SUITE.replace("latency(op, size)", "latency(name=op, size=size)"),
    }
    branch.commit("Rename", files)
    document = branch.json("gate", "main", exit_code=1)
    assert toy.verdicts(document) == ADD_SLOWER
    assert document["cases"][0]["cause"] == "benchmark"
    assert document["notes"] == [
        f"This change edits the benchmark {toy.BENCHMARK}.",
        "This change edits the suite: benchmarks/ops.py.",
    ]
    assert not branch.store.exists()


def test_a_change_cannot_loosen_its_own_threshold(branch):
    branch.commit("Loosen", {**toy.library(add=130), **toy.config(threshold="50%")})
    document = branch.json("gate", "main", exit_code=1)
    assert (document["threshold"], toy.verdicts(document)) == (0.05, ADD_SLOWER)
    assert "edits the gate's limits" in document["notes"][0]
    branch.perf_history("gate", "main", "--threshold", "40%")


def test_a_regression_a_crash_and_a_bad_ref_have_three_exit_codes(branch):
    assert "knows no commit 'mian'" in branch.perf_history("gate", "mian", exit_code=2).stderr
    branch.commit("Crash mul and slow add", toy.library(add=130, mul=None))
    verdicts = toy.verdicts(branch.json("gate", "main", exit_code=3))
    assert (verdicts["add", 1], verdicts["mul", 1]) == ("slower", "failed")
    branch.perf_history("gate", "main", "-K", "op=add", exit_code=1)


def test_a_new_suite_that_does_not_import_fails_the_gate(branch):
    branch.commit("Add", {"benchmarks/broken.py": "import absent"})
    assert "No module named 'absent'" in branch.json("gate", "main", exit_code=3)["problems"][0]


def test_a_shallow_clone_is_told_how_to_fetch_and_then_works(branch, tmp_path):
    branch.commit("Work")
    branch.git("clone", "-q", "--depth=1", f"file://{branch.root}", str(tmp_path / "shallow"))
    clone = ScratchRepository(tmp_path / "shallow")
    command = clone.perf_history("gate", "origin/main", exit_code=2).stderr.split("`")[1]
    clone.git(*command.replace("'", "").split()[1:])
    clone.perf_history("gate", "origin/main")


def test_an_acceptance_covers_its_own_cases_and_its_own_change_only(branch, tmp_path):
    branch.commit("Slow both\n\nPerf-Accept: op=add -- exact rounding", toy.library(add=130, mul=130))
    document = branch.json("gate", "main", exit_code=1)
    assert (toy.verdicts(document)["add", 1], toy.verdicts(document)["mul", 1]) == ("accepted", "slower")
    assert document["cases"][-1]["reason"].startswith("exact rounding")
    (tmp_path / "body").write_bytes(b"Text\r\n\r\nPerf-Accept: op=mul -- also wanted\r\n")
    branch.perf_history("gate", "main", "--accept-from", tmp_path / "body")

    branch.git("branch", "-f", "main")
    branch.commit("Slow again", toy.library(add=170, mul=130))
    assert toy.verdicts(branch.json("gate", "main", exit_code=1)) == ADD_SLOWER


def test_a_slowdown_that_came_with_one_import_does_not_fail_a_cpu_gate(repository, tmp_path):
    suite = f"""
        import pathlib
        marker = pathlib.Path("{tmp_path}/imported")
        LUCK = 1.0 if marker.exists() else 1.08
        marker.touch()
        def track_biased(): return LUCK
    """
    toy.start(repository, suite=suite)
    (case,) = repository.json("gate", "main", "--device", "cpu")["cases"]
    assert case["verdict"] == "same"
    assert "read slower before" in case["reason"]


NOISY_SUITE = """
    import math, pathlib
    def track_noisy():
        counter = pathlib.Path({!r})
        with counter.open("a") as file:
            file.write("x")
        return 2 + math.sin(counter.stat().st_size ** 2)
    def track_steady(): return 1
"""


def test_undecided_is_shown_and_fails_only_when_strict(repository, tmp_path):
    toy.start(repository, suite=NOISY_SUITE.format(str(tmp_path / "calls")))
    assert ": 1 undecided, 1 same" in repository.perf_history("gate", "main", "--budget", "0").stdout
    repository.perf_history("gate", "main", "--budget", "0", "--strict", exit_code=1)


def test_the_self_test_reports_noise_and_what_can_be_detected(repository, tmp_path):
    toy.start(repository, suite=NOISY_SUITE.format(str(tmp_path / "calls")))
    document = repository.json("gate", "--self-test", "--budget", "0")
    noisy, steady = document["cases"]
    assert noisy["smallest_detectable_change"] > noisy["noise"] > 0.1
    assert (steady["noise"], steady["smallest_detectable_change"]) == (0, 0)
    assert "In 1 case" in document["notes"][0]
    assert not repository.store.exists()


def test_a_slower_kernel_comes_with_its_diff_and_a_wrong_one_fails(repository):
    kernel_toy.start(repository)
    body = "take(100); return torch.cat([x] * 8)[:64] * 2"
    repository.write(kernel_toy.library(body, "void scale() {\n  twice();\n}"))
    wrong, slower = repository.json("gate", "main", "--device", "cpu", exit_code=3)["cases"]
    assert (wrong["verdict"], slower["verdict"], slower["cause"]) == ("wrong", "slower", "kernel")
    assert "-  once();\n+  twice();" in slower["kernel_diff"]
    assert [rise["metric"] for rise in slower["rises"]] == ["peak_memory"]
