import json
import shlex
from pathlib import Path

import pytest
from playwright.sync_api import expect

from perf_history import Project
from perf_history.model.case import describe_params, encode_params
from tests.support.history import BENCHMARK, MadeUpHistory, commit_at
from tests.support.places import ROOT
from tests.support.repository import run_module
from tests.support.site import FAILS_AT, STEP_AT, site_of


def test_the_ratios_are_those_of_the_command_that_the_page_names(visitor, kernels, repository):
    page = visitor.open(kernels.site, f"compare&base={commit_at(5)[:7]}&head={commit_at(STEP_AT)}")
    expect(page.locator("#ratios-only")).to_contain_text("Ratios only, not verdicts")
    command = shlex.split(page.locator("#ratios-only code").text_content())
    judged = repository.json(*command[1:], exit_code=1)["cases"]
    ratios = sorted(float(row["ratio"]) for row in visitor.downloaded_rows())
    assert ratios == pytest.approx(sorted(case["ratio"] for case in judged if case["ratio"]), rel=1e-6)


def test_it_sorts_swaps_and_crosses_machines(visitor, kernels):
    page = visitor.open(kernels.site, f"compare&base={commit_at(0)}&head={commit_at(FAILS_AT)}&search=gate")
    assert [row[3] for row in visitor.rows("#cases")[1:]] == ["+50.0%", "+50.0%", "0.0%", "0.0%", "0.0%"]
    assert visitor.rows("#cases")[0][2] == "✕ failed"
    visitor.follow(page.get_by_role("link", name="Base", exact=True))
    page.reload()
    visitor.settle()
    bases = [float(row[1].split()[0]) for row in visitor.rows("#cases")]
    assert (len(bases), bases) == (6, sorted(bases, reverse=True))
    visitor.follow(page.get_by_role("link", name="Swap"))
    assert visitor.rows("#cases")[0][3] == "−33.3%"  # noqa: RUF001
    visitor.choose("Base machine", "A100")
    assert {row[3] for row in visitor.rows("#cases")} == {"−66.7%"}  # noqa: RUF001
    expect(page.locator("#ratios-only code")).to_contain_text("--machine A100 --machine H100")


def test_a_commit_off_the_branch_can_be_compared(visitor, repository):
    commits = [repository.commit(f"Change {number}") for number in range(2)]
    repository.git("checkout", "-q", "-b", "topic")
    commits.append(repository.commit("A pull request"))
    repository.git("checkout", "-q", "main")
    history = (
        MadeUpHistory(repository.root, commits)
        .add([1.0, 2.0])
        .add([3.0], first=2, origin="gate", benchmark_version="new")
    )
    page = visitor.open(site_of(history), "compare")
    assert visitor.rows("#cases")[0][1:4] == ["1.000 s", "2.000 s", "+100.0%"]
    visitor.choose("Head", "(off the branch)")
    expect(page.locator(".side p").last).to_contain_text("A pull request")
    assert visitor.rows("#cases")[0][1:4] == ["2.000 s", "3.000 s", "+50.0%"]


def test_on_the_example_the_page_and_its_csv_give_what_its_command_does(visitor, tmp_path):
    project = Project(ROOT / "examples/h100/asv.conf.json")
    base, head = project.history(select="gate_fwd")["commit"].unique()[[0, -1]]
    page = visitor.open(project.report(tmp_path / "site").path.parent, f"compare&base={base}&head={head}")
    arguments = shlex.split(page.locator("#ratios-only code").text_content())[1:]
    judged = json.loads(run_module("perf_history", *arguments, "--json", cwd=Path.cwd()).stdout)["cases"]
    judged = {(case["benchmark"], encode_params(case["params"])): case for case in judged}
    assert sum(case["ratio"] is not None for case in judged.values()) > 80

    rows = {(row["benchmark"], row["params"]): row for row in visitor.downloaded_rows()}
    for key in ("base_value", "head_value", "ratio"):
        in_csv = {name: float(row[key]) for name, row in rows.items() if row[key]}
        assert in_csv == pytest.approx({name: one[key] for name, one in judged.items() if one[key]}, rel=1e-6)

    for link in page.locator("#cases .more").all():
        visitor.follow(link)
    shown = {row[0]: row[3].replace("\N{MINUS SIGN}", "-") for row in visitor.rows("#cases") if row[3].endswith("%")}
    assert {name: float(change[:-1]) for name, change in shown.items()} == pytest.approx(
        {
            f"{name.split('.')[-2]} {describe_params(case['params'])}": 100 * (case["ratio"] - 1)
            for (name, _), case in judged.items()
            if case["ratio"]
        },
        abs=0.0501,
    )

    # The first of these commits was measured by the release, whose hashes are of another kind.
    for base, says_kernel in ("fd2d6ae4", False), ("9aca52c2", True):
        visitor.open(tmp_path / "site", f"compare&base={base}&head=b02b73f3&search=MixBwd")
        assert {"kernel" in row for row in visitor.rows("#cases")} == {says_kernel}


def test_it_shares_a_setup_wherever_the_command_does(visitor, tmp_path):
    old, new = ({"benchmark_version": name} for name in "ab")
    runs = {
        "gated": [([1.0, None], old), ([2.0, None], {**new, "origin": "gate"}), ([None, 2.2], new)],
        "broken": [([1.0, 1.1], old), (["failed", 2.0], new)],
        "busy": [([1.0, 1.1], old), ([3.0, 2.0], {**new, "disturbance": ["busy", None]})],
    }
    history = MadeUpHistory(tmp_path)
    with history.in_one_file():
        for name, own in runs.items():
            for values, columns in own:
                history.add(values, params={"n": name}, **columns)
    visitor.open(site_of(history), "compare")
    judged = history.api.compare(commit_at(0), commit_at(1)).to_dict()["cases"]
    assert [case["ratio"] for case in judged] == pytest.approx([1.1] * 3)
    assert [row[3] for row in visitor.rows("#cases")] == ["+10.0%"] * 3


@pytest.mark.parametrize("branch", ["main", "topic"])
def test_it_takes_the_result_that_the_command_takes_where_gates_used_two_setups(visitor, repository, branch):
    commits = [repository.commit("Base")]
    repository.git("checkout", "-q", "-B", branch)
    commits.append(repository.commit("Head"))
    repository.git("checkout", "-q", "main")
    base = {"benchmark_version": "a", "toolchain": '{"driver": "1"}'}
    old = {**base, "toolchain": '{"driver": "2"}', "origin": "gate"}
    edited, upgraded = {**old, "benchmark_version": "b"}, {**old, "toolchain": '{"driver": "3"}'}
    heads = {
        "edited": ([(2.0, old), (3.0, edited)], 3.0),
        "broken": ([(2.0, old), ("failed", upgraded)], None),
        "shared": ([(2.0, {**old, **base}), (3.0, edited)], 2.0),
        "run": ([(2.0, {**old, "origin": "run"}), (3.0, edited)], 2.0),
    }
    history = MadeUpHistory(repository.root, commits)
    with history.in_one_file():
        for name, (runs, _) in heads.items():
            history.add([1.0], params={"n": name}, **base)
            for value, columns in runs:
                history.add([None, value], params={"n": name}, **columns)
    expected = {encode_params({"n": name}): ratio for name, (_, ratio) in heads.items()}
    judged = history.api.compare(*commits).to_dict()["cases"]
    assert {encode_params(case["params"]): case["ratio"] for case in judged} == pytest.approx(expected)
    visitor.open(site_of(history), f"compare&base={commits[0]}&head={commits[1]}")
    assert {
        row["params"]: float(row["ratio"]) if row["ratio"] else None for row in visitor.downloaded_rows()
    } == expected


def test_two_environments_of_one_machine_stand_side_by_side(visitor, tmp_path, repository):
    history = MadeUpHistory(tmp_path).add([1.0, 1.0]).add([1.3, 1.3], env="nightly")
    history.add([1.0, 1.0], machine="A5", env="cann 9")
    site = site_of(history)
    page = visitor.open(site, "compare&machine=H100&env=nightly")
    visitor.choose("Base machine", "H100 / host")
    assert visitor.rows("#cases")[0][1:4] == ["1.000 s", "1.300 s", "+30.0%"]
    command = shlex.split(page.locator("#ratios-only code").text_content())
    (judged,) = repository.json(*command[1:], exit_code=1)["cases"]
    assert judged["ratio"] == pytest.approx(1.3)
    visitor.choose("Base machine", "A5 / cann 9")
    command = shlex.split(page.locator("#ratios-only code").text_content())
    assert repository.json(*command[1:], exit_code=1)["cases"][0]["ratio"] == pytest.approx(1.3)
    page = visitor.open(site, f"operator&benchmark={BENCHMARK}&machine=H100&env=host")
    expect(page.get_by_role("link", name="H100 / nightly")).to_be_visible()
