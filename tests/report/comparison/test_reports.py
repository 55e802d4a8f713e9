"""Reasons, and how a comparison is shown."""

import json
import re
from dataclasses import replace
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

from perf_history.analysis.verdicts.cases import after_second_opinion
from perf_history.analysis.verdicts.stored import judge_sides
from perf_history.model.acceptance import REASON_PLACEHOLDER, parse_acceptances
from perf_history.model.case import CaseId, encode_params
from perf_history.model.limits import LimitRules
from perf_history.model.measurement import Measurement, combined
from perf_history.report.comparison import wording
from perf_history.report.comparison.junit import comparison_junit
from perf_history.report.comparison.markdown import comparison_markdown
from perf_history.report.comparison.terminal import format_comparison
from perf_history.results.comparison import ComparisonResult


def side(value=1e-5, host_cost=1e-5, peak_memory_bytes=1e6, status="ok", **more):
    metrics = {"host_cost_s": host_cost, "peak_memory_bytes": peak_memory_bytes}
    known = {"unit": "seconds", "kernel_hash": "a", "metrics": metrics, "status": status, **more}
    return combined([Measurement.of_round([value], **known)] * 4)


NASTY = "a|b\n</script><img src=x> @name #12 `x` [l](http://e.invalid) \x1b[31m \u4e2d\u6587 =1+1"


def judged(benchmark="op", params=None, ratio=1.0, fail_on=(), **head):
    case = CaseId(benchmark, encode_params(params or {}))
    sides = {case: side()}, {case: side(1e-5 * ratio, **head)}
    return judge_sides(*sides, [case], LimitRules(), fail_on, absence_is_removal=True)[0]


def comparison(cases, **more):
    return ComparisonResult(
        base="1" * 40, head="2" * 40, machine="card", threshold=0.05, cases=cases, command="redo", **more
    )


def html(report):
    return MarkdownIt("commonmark").enable("table").render(comparison_markdown(report))


@pytest.mark.parametrize(
    ("head", "verdict", "cause", "reason"),
    [
        ({"ratio": 1.2, "kernel_hash": "b"}, "slower", "kernel", "the generated kernel changed"),
        ({"ratio": 1.2}, "slower", "unknown", "the generated kernel is the same"),
        ({"ratio": 1.2, "kernel_hash": None}, "slower", "unknown", "no kernel source to compare"),
        ({"ratio": 1.2, "kernel_hash": "b", "kernels": "[]"}, "slower", "unknown", "kernels cannot be compared"),
        ({"host_cost": 2e-5}, "same", "host", "host cost rose"),
        ({"host_cost": 2e-5, "fail_on": ["host_cost"]}, "slower", "host", "host cost rose"),
        ({"host_cost": 1.1e-5, "fail_on": ["host_cost"]}, "same", None, "within the threshold"),
        ({"peak_memory_bytes": 2e6, "fail_on": ["host_cost"]}, "same", "unknown", "peak memory rose"),
        ({"peak_memory_bytes": 2e6, "fail_on": ["peak_memory"]}, "slower", "unknown", "peak memory rose"),
    ],
)
def test_each_verdict_says_why(head, verdict, cause, reason):
    result = judged(**head)
    assert (result.verdict, result.cause) == (verdict, cause)
    assert reason in wording.reason(result)


@pytest.mark.parametrize(
    ("ratio", "reason"), [(1.04, "within the threshold"), (1.08, "within 1 us, the smallest change that counts")]
)
def test_same_names_the_limit_that_the_change_is_within(ratio, reason):
    case, rules = CaseId("op", encode_params({})), LimitRules(min_delta_us=1)
    (result,) = judge_sides({case: side()}, {case: side(1e-5 * ratio)}, [case], rules, (), absence_is_removal=True)
    assert (result.verdict, result.reason) == ("same", reason)


@pytest.mark.parametrize(("is_worse", "verdict"), [(True, "slower"), (False, "undecided")])
def test_an_unsettled_second_opinion_upholds_a_slowdown_only_if_it_is_worse_too(is_worse, verdict):
    first = judged(ratio=1.2)
    second = replace(first, verdict="undecided", change=replace(first.change, is_probably_worse=is_worse))
    assert after_second_opinion(first, second).verdict == verdict


def test_a_rise_beside_an_unchanged_time_is_shown():
    report = comparison([judged(host_cost=2e-5)])
    assert "host cost rose from 10 us to 20 us" in format_comparison(report)
    assert "### op" in comparison_markdown(report)


@pytest.mark.parametrize("fails", [False, True])
def test_the_terminal_shows_only_the_diffs_of_cases_that_fail(fails):
    passing = [
        judged("better", ratio=0.5, kernel_hash="b"),
        replace(judged("meant", ratio=2, kernel_hash="b"), verdict="accepted"),
    ]
    failing = [judged("worse", ratio=2, kernel_hash="c")] if fails else []
    report = comparison([*passing, *failing], kernel_sources={"a": "old", "b": "harmless", "c": "harmful"})
    text = format_comparison(report)
    assert ("+harmless" in text, "+harmful" in text) == (False, fails)
    assert "+harmless" in comparison_markdown(report)
    assert "+harmless" in json.dumps(report.to_dict())


def test_the_comment_is_worst_first_with_a_grid_a_mean_and_the_rest_folded():
    grid = [
        judged("gate", {"hidden": hidden, "num_tokens": tokens}, ratio, kernel_hash="b")
        for hidden, tokens, ratio in [(10240, 32, 1.0), (10240, 512, 1.1), (2048, 32, 1.0), (2048, 512, 1.331)]
    ]
    report = comparison(
        [judged("calm"), judged("better", ratio=0.5), *grid], kernel_sources={"a": "x\n```", "b": "y\n```"}
    )
    text = comparison_markdown(report)
    order = ["Failed: 2 slower", "### gate: geometric mean +10.0%", "+33.1%", "### better", "<summary>calm", "redo"]
    assert [text.index(part) for part in order] == sorted(text.index(part) for part in order)
    assert (
        "| hidden | num_tokens=32 | num_tokens=512 |\n| --- | --- | --- |\n| 2048 | +0.0% | **+33.1%** slower |" in text
    )
    assert "<details><summary>2 unchanged or skipped cases" in text
    assert html(report).count("language-diff") == 1
    assert "-x\n+y\n ```\n</code>" in html(report)


@pytest.mark.parametrize(("operators", "shapes"), [(3, 1500), (1500, 1)])
def test_a_huge_comment_stays_under_githubs_limit_and_keeps_the_worst(operators, shapes):
    cases = [judged(f"\u7b97\u5b50{op}", {"n": n}, 1.1) for op in range(operators) for n in range(shapes)]
    text = comparison_markdown(comparison([*cases, judged("worst", ratio=9)], notes=["<" * 1000] * 100))
    assert len(text.encode()) <= 65_000
    assert "+800.0%" in text
    assert text.count("<details>") == text.count("</details>")
    assert "redo" in text


def test_users_text_stays_text():
    cases = [
        judged(NASTY, {NASTY: NASTY}, 1.2),
        judged(NASTY + "2", status="failed", reason=NASTY),
        judged(NASTY + "3"),
    ]
    report = replace(comparison(cases, notes=[NASTY], problems=[NASTY]), machine=NASTY)
    page = html(report)
    assert re.findall(r"<(script|img|a)\b", page) == []
    assert page.count("<code") == 1
    assert "@name" not in page
    assert "\u4e2d\u6587" in page
    assert page.count("<td>") == 3 * 7
    assert "\x1b" not in format_comparison(report)
    junit = ElementTree.fromstring(comparison_junit(report))
    assert (junit.get("tests"), junit.get("failures"), junit.get("errors")) == ("4", "1", "2")
    assert json.loads(json.dumps(report.to_dict(), allow_nan=False))["cases"][1]["params"] == {NASTY: NASTY}


def test_a_pass_says_in_its_headline_that_cases_are_probably_slower():
    slower = judged(ratio=1.2)
    doubted = replace(slower, verdict="undecided", change=replace(slower.change, is_suspect=True))
    assert wording.conclusion(comparison([doubted, judged("calm")])).startswith(
        "Passed, but with 1 case probably slower"
    )
    assert wording.conclusion(comparison([judged("calm")])) == "Passed: 1 same of 1 case"


def test_no_trailer_is_left_out_without_notice():
    report = comparison([judged(f"op{number}", ratio=1.2) for number in range(11)], reads_acceptances=True)
    assert format_comparison(report).count("Perf-Accept: ") == 11
    assert "1 more line to accept cases did not fit" in report.to_markdown()


def test_the_printed_trailer_accepts_the_failing_cases_once_it_has_a_reason():
    cases = [judged("op", {"n": 1, "kind": 'a "b"'}, 1.2), judged("op", {"n": 2}), judged("op2", status="failed")]
    (line,) = wording.acceptance_lines(comparison(cases, reads_acceptances=True))
    assert parse_acceptances(line, "here")[0] == []
    (acceptance,), _ = parse_acceptances(line.replace(REASON_PLACEHOLDER, "wanted"), "here")
    assert [case.case in acceptance.selection for case in cases] == [True, False, False]
