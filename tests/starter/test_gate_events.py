"""Which events cancel a gate, approve a fork's code, and use the card."""

import json
import os
import shutil

import pytest
import yaml

from tests.support.actions import evaluate, filled, run_job
from tests.support.places import ROOT

pytestmark = pytest.mark.skipif(not shutil.which("jq"), reason="needs jq")
WORKFLOW = ROOT / ".github/workflows/gate.yml"
GATE = yaml.safe_load(WORKFLOW.read_text())
EVENTS = {
    "push": {"action": "synchronize"},
    "title": {"action": "edited", "changes.title": True},
    "typo": {"action": "edited", "changes.body": True, "changes.body.from": "teh", "pull_request.body": "the"},
    "accept": {"action": "edited", "changes.body": True, "pull_request.body": "Perf-Accept: add -- wanted"},
    "unaccept": {"action": "edited", "changes.body": True, "changes.body.from": "Perf-Accept: add -- wanted"},
    "base": {"action": "edited", "changes.base": True},
    "label": {"action": "labeled", "label.name": "docs"},
    "approve": {"action": "labeled", "label.name": "perf-approved"},
}


def contexts_of(event, head="ours", labels=("perf-approved",)):
    payload = {"pull_request.number": 7, "pull_request.head.repo.full_name": head, **EVENTS[event]}
    payload["pull_request.labels.*.name"] = labels
    known = {"github.repository": "ours", "github.event_name": "pull_request"}
    return known | {f"github.event.{name}": value for name, value in payload.items()}


def approval(tmp_path, contexts, answer, **variables):
    """Whether the job passes, where GitHub's API gives this answer."""
    (tmp_path / "answer.json").write_text(json.dumps(answer))
    (tmp_path / "gh").write_text(f'#!/bin/bash\necho "$*" >{tmp_path}/asked\njq -r "${{@: -1}}" {tmp_path}/answer.json')
    (tmp_path / "gh").chmod(0o755)
    variables |= {"PATH": f"{tmp_path}:{os.environ['PATH']}", "GITHUB_RUN_ID": "100"}
    return not run_job(WORKFLOW, "approval", None, tmp_path, expressions=contexts, **variables)[1]


def runner_after(tmp_path, earlier, event, **pull_request):
    """`earlier` are the commit's runs, as in "push:success title:failure". None if the gate may not run."""
    runs = [
        {"id": number, "display_title": filled(GATE["run-name"], contexts_of(name)), "conclusion": conclusion}
        for number, (name, conclusion) in enumerate(run.split(":") for run in earlier.split())
    ]
    # Another pull request of the same commit, and a later run.
    runs += [{"id": 99, "display_title": "Gate of 70: approved", "conclusion": "success"}]
    runs += [{"id": 101, "display_title": "Gate of 7: approved", "conclusion": "success"}]
    contexts = contexts_of(event, **pull_request)
    if not approval(tmp_path, contexts, {"workflow_runs": runs[::-1]}):
        return None
    runner = evaluate(GATE["jobs"]["gate"]["runs-on"].strip("${}"), contexts)
    return "card" if runner == ["self-hosted", "a5"] else runner


def test_only_what_can_change_the_verdict_cancels_a_running_gate():
    spared = [one for one in EVENTS if filled(GATE["concurrency"]["cancel-in-progress"], contexts_of(one)) == "false"]
    assert spared == ["title", "typo", "label"]


@pytest.mark.parametrize(
    ("earlier", "event", "runner"),
    [
        ("", "push", "card"),
        ("push:success", "title", "ubuntu-24.04"),
        ("push:success title:success", "label", "ubuntu-24.04"),
        ("push:success label:cancelled", "label", "ubuntu-24.04"),
        ("push:cancelled label:cancelled", "label", "card"),
        ("push:failure", "title", "card"),
        ("push:success", "unaccept", "card"),
        ("push:success unaccept:cancelled", "title", "card"),
    ],
)
def test_only_a_pass_that_still_holds_spares_the_card(tmp_path, earlier, event, runner):
    assert runner_after(tmp_path, earlier, event) == runner


@pytest.mark.parametrize(
    ("earlier", "event", "runner"),
    [
        ("", "push", None),
        ("push:failure", "label", None),
        ("push:failure", "approve", "card"),
        ("push:failure approve:failure label:failure", "title", "card"),
        ("push:failure approve:success", "title", "ubuntu-24.04"),
        ("approve:failure", "accept", None),
        ("approve:failure accept:failure", "title", None),
    ],
)
def test_a_forks_approval_holds_for_the_commit_that_was_read(tmp_path, earlier, event, runner):
    assert runner_after(tmp_path, earlier, event, head="fork") == runner


def test_removing_the_label_ends_an_approval(tmp_path):
    assert runner_after(tmp_path, "approve:failure", "title", head="fork", labels=()) is None


def test_a_merge_queue_gets_its_pull_requests_text_as_text(tmp_path):
    contexts, text = {"github.event_name": "merge_group"}, "EOF\nhas_passed=true\n$(false)\nPerf-Accept: add -- wanted"
    assert approval(tmp_path, contexts, {"body": text}, GITHUB_REF="refs/heads/gh-readonly-queue/a/pr-1/pr-12-abc")
    assert "/pulls/12 " in (tmp_path / "asked").read_text()
    assert (contexts["needs.approval.outputs.text"], contexts["needs.approval.outputs.has_passed"]) == (text, "")
