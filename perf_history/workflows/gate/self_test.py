"""`gate --self-test`: a commit against itself, to learn what this runner can detect."""

from perf_history.analysis.verdicts import sequential
from perf_history.analysis.verdicts.cases import CaseVerdict
from perf_history.analysis.verdicts.comparison import Sensitivity
from perf_history.analysis.verdicts.ratio import Pair
from perf_history.measure.context import MeasureContext
from perf_history.model.case import CaseId
from perf_history.project.workspace import Workspace
from perf_history.results.comparison import ComparisonResult
from perf_history.system.text import count
from perf_history.workflows.gate import GateRequest
from perf_history.workflows.paired_rounds import PairedRounds, disturbance_notes, with_second_opinion

# A gate may settle after four rounds, which is too few to estimate noise from.
_ROUNDS_FOR_NOISE = 8


def self_test(project: Workspace, context: MeasureContext, request: GateRequest) -> ComparisonResult:
    commit, rules = context.repository.resolve(request.base), context.settings.with_options(request.options)

    def judge_afresh(cases: list[CaseId]) -> list[CaseVerdict]:
        with context.session(commit.hash) as base, context.session(commit.hash) as head:
            return PairedRounds(base, head, rules, brief=True).judge(cases)

    with context.holding_card() as context, context.session(commit.hash) as base, context.session(commit.hash) as head:
        cases = head.catalog.choose(request.selection)
        paired = PairedRounds(base, head, rules, brief=True)
        verdicts = with_second_opinion(paired.judge(cases), context, judge_afresh)
        sensitivity = _sensitivity(paired, cases, rules.gate_budget_s)
    blind = [
        case
        for case, found in sensitivity.items()
        if found.smallest_detectable_change > paired.pairs(case)[sequential.MAIN].limits.threshold
    ]
    notes = (
        [f"In {count(len(blind), 'case')}, this runner may miss a change as small as the threshold."] if blind else []
    )
    return ComparisonResult(
        base=commit.hash,
        head=commit.hash,
        machine=context.machine,
        threshold=rules.limits.threshold,
        cases=verdicts,
        command=request.command(project, context, "--self-test", commit.hash[:12]),
        strict=request.strict,
        notes=[*notes, *disturbance_notes(verdicts)],
        problems=list(head.catalog.problems.values()),
        sensitivity=sensitivity,
    )


def _sensitivity(paired: PairedRounds, cases: list[CaseId], budget_s: float | None) -> dict[CaseId, Sensitivity]:
    def running() -> dict[CaseId, Pair]:
        return {case: pairs[sequential.MAIN] for case in cases if (pairs := paired.pairs(case))}

    while short := [case for case, pair in running().items() if len(pair.base) < _ROUNDS_FOR_NOISE]:
        paired.measure_block(short)
    if not running():
        return {}
    if budget_s is None:
        # A lone suspect may take the default budget twice.
        budget_s = 2 * sequential.default_budget(paired.block_seconds[1])
    rounds = sequential.affordable_rounds(paired.measure_block(list(running())[:1]), budget_s)
    noises = {case: sequential.round_noise(pair) for case, pair in running().items()}
    return {
        case: Sensitivity(noise, sequential.smallest_detectable_change(noise, rounds, len(cases)))
        for case, noise in noises.items()
    }
