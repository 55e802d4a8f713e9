"""What every report of a gate or a comparison says, in the same words."""

from perf_history.analysis.verdicts.cases import CaseVerdict, Rise
from perf_history.analysis.verdicts.comparison import Comparison, Operator
from perf_history.model.acceptance import REASON_PLACEHOLDER, TRAILER
from perf_history.model.case import CaseId, describe_params
from perf_history.model.selection import expression_for
from perf_history.model.units import format_change, format_value
from perf_history.system.commits import short
from perf_history.system.errors import ExitCode
from perf_history.system.text import count, first_line

HOW_TO_ACCEPT = (
    "If the change is intended, add this to a commit message or to the pull request's text, with your reason:"
)
_MOST_LINES_OF_AN_OPERATOR = 10
_MOST_VERSIONS = 6


def title(comparison: Comparison) -> str:
    base, head = (f" in {env or 'an unnamed environment'}" for env in comparison.envs) if comparison.envs else ("", "")
    sides = f"{short(comparison.head)}{head} against {short(comparison.base)}{base}"
    return f"{sides} on {comparison.machine}, threshold {comparison.threshold * 100:g}%"


def remarks(comparison: Comparison) -> list[str]:
    """The notes, after the versions in which the sides differ."""
    listed = [f"{one.subject} {one.old} -> {one.new}" for one in comparison.versions[:_MOST_VERSIONS]]
    if left_out := comparison.versions[_MOST_VERSIONS:]:
        listed.append(f"and {len(left_out)} more, which --json lists")
    return [*([f"Versions that differ: {', '.join(listed)}."] if listed else []), *comparison.notes]


def conclusion(comparison: Comparison) -> str:
    """People act on this line without reading on, so it holds whatever limits a pass."""
    counts = ", ".join(f"{number} {verdict}" for verdict, number in comparison.counts().items())
    tally = f"{counts} of {count(len(comparison.cases), 'case')}" if counts else "no cases"
    if comparison.left_out:
        tally += f"; {not_measured(comparison)}"
    if comparison.exit_code != ExitCode.OK:
        return f"Failed: {tally}{_obstacle(comparison)}"
    doubts = list(comparison.caveats)
    if suspects := [case.change for case in comparison.cases if case.may_be_slower and case.change]:
        probable = sum(change.is_probably_worse for change in suspects)
        doubts += [f"{count(probable, 'case')} probably slower"] * bool(probable)
        doubts += [f"{count(len(suspects) - probable, 'case')} possibly slower"] * (probable < len(suspects))
    if mended := sum(case.is_mended for case in comparison.cases):
        doubts.append(f"{count(mended, 'case')} broken or skipped on the base and not compared")
    if unconfirmed := sum(case.is_unconfirmed for case in comparison.cases):
        doubts.append(f"{count(unconfirmed, 'case')} compared only with the change's own benchmark or matrix")
    if comparison.left_out and all(case.verdict == "skipped" and not case.base_value for case in comparison.cases):
        return ", but with ".join(["Nothing to measure", *doubts]) + f": {tally.removeprefix('no cases; ')}"
    if not any(case.change for case in comparison.cases):
        doubts.append("no case on both sides to compare")
    if absent := sum(case.verdict == "skipped" and case.base_value is not None for case in comparison.cases):
        doubts.insert(0, f"{count(absent, 'case')} of the base not measured at the head")
        return f"Compared only in part, with {' and '.join(doubts)}: {tally}"
    return f"Passed, but with {' and '.join(doubts)}: {tally}" if doubts else f"Passed: {tally}"


def not_measured(comparison: Comparison) -> str:
    whose = "its" if comparison.left_out == 1 else "their"
    return f"{count(comparison.left_out, 'case')} not measured, since the change does not touch {whose} code"


def _obstacle(comparison: Comparison) -> str:
    """Why cases were not compared, and what to do, unless the head's own faults are the thing to mend."""
    if uncompared := [case for case in comparison.cases if case.verdict == "uncompared"]:
        if uncompared[0].is_unconfirmed:
            cause = "The change may alter their workload, and the base's cannot be run on the head's code"
            return f". {cause}. Alter the workload in a change of its own, or else accept these cases."
        remedy = "Mend the base or the settings build_command, source_roots and environment, or else accept these cases"
        cause = first_line(uncompared[0].reason).removeprefix("on the base, ")
        return f". The base could not be measured ({cause}). {remedy}."
    if comparison.problems or not comparison.rests_on_nothing or any(map(comparison.fails, comparison.cases)):
        return ""
    first = next(iter(comparison.worst_first()), None)
    if first is None or first.verdict == "skipped":
        cause = f"every case is skipped ({first_line(first.reason)})" if first else "there is no case"
        return f". Nothing was compared, because {cause}. Check --device and -K, or run perf-history doctor."
    cause = first_line(next(case.reason for case in comparison.cases if case.is_mended))
    return f". Nothing was compared ({cause}). Mend the base, or else accept these cases."


def acceptance_lines(comparison: Comparison) -> list[str]:
    """The trailers that would accept those failing cases that can be intended."""
    expressions: list[str] = []
    for operator in comparison.operators() if comparison.reads_acceptances and comparison.exit_code else ():
        cases = [
            case.case
            for case in operator.cases
            if case.can_be_intended and (comparison.fails(case) or comparison.rests_on_nothing)
        ]
        if len(cases) == len(operator.cases) or len(cases) > _MOST_LINES_OF_AN_OPERATOR:
            cases = [CaseId(operator.benchmark, "{}")]
        expressions += map(expression_for, cases)
    return [
        f"{TRAILER}: {expression} -- {REASON_PLACEHOLDER}" for expression in expressions if expression.isprintable()
    ]


def is_noteworthy(case: CaseVerdict) -> bool:
    return case.verdict not in ("same", "skipped") or bool(case.rises) or case.is_unconfirmed


def values(case: CaseVerdict) -> tuple[str, str]:
    like = case.base_value or case.head_value
    return format_value(case.base_value, case.unit, like), format_value(case.head_value, case.unit, like)


def change(case: CaseVerdict) -> str:
    return format_change(case.change.ratio if case.change else None)


def cells(comparison: Comparison, case: CaseVerdict) -> dict[str, str]:
    """A row of a table, by the title of its column."""
    found, sensitivity = case.change, comparison.sensitivity.get(case.case)
    base, head = values(case)
    return {
        "verdict": case.verdict,
        "case": describe_params(case.case.decoded_params()),
        "base": base,
        "head": head,
        "change": change(case),
        "interval": f"{format_change(found.low)} to {format_change(found.high)}"
        if found and found.low is not None
        else "-",
        "rounds": str(found.rounds) if found else "-",
        "noise": f"{sensitivity.noise:.1%}" if sensitivity else "",
        "detectable": f"{sensitivity.smallest_detectable_change:.1%}" if sensitivity else "",
        "why": _without_sentence(case),
    }


def reason(case: CaseVerdict) -> str:
    return "; ".join(filter(None, [case.reason, *map(_rise, case.rises)]))


def _without_sentence(case: CaseVerdict) -> str:
    """A table leaves the sentence to the explanation, which says it once for all shapes."""
    sentence = case.explanation.sentence
    return reason(case).replace(sentence, case.explanation.summary) if sentence else reason(case)


def _rise(rise: Rise) -> str:
    before, after = (
        format_value(value, rise.metric.unit, like=rise.before or rise.after) for value in (rise.before, rise.after)
    )
    return f"{rise.metric.label} {'fell' if rise.after < rise.before else 'rose'} from {before} to {after}"


def mean(operator: Operator) -> str:
    return f": geometric mean {format_change(operator.geometric_mean)}" if operator.geometric_mean else ""
