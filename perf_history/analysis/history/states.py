"""Says which changes of a series have been undone, and what loss the others leave unreported."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from perf_history.analysis.history.changes import Change, Span
from perf_history.analysis.history.points import same_setup
from perf_history.analysis.history.seams import JoinedSeries
from perf_history.analysis.steps.boundary import REACH, SHORTEST_LEVEL
from perf_history.analysis.steps.jumps import JUMP_BAR
from perf_history.analysis.steps.loss import FEWEST_POINTS, NOISE_BAR, Ending
from perf_history.analysis.steps.noise import Floats, median
from perf_history.analysis.steps.step import MARGIN_OF_ERROR, Step
from perf_history.model.causes import INCOMPARABLE

# A loss that is undone within this many points was an episode, and its end is no news.
_EPISODE_POINTS = 5
# The size of creep is a rough estimate.
_CREEP_SLACK = 1.25


@dataclass(frozen=True, eq=False)
class Move:
    """A change, with its place and levels in the joined series."""

    step: Step
    change: Change

    @property
    def is_seam(self) -> bool:
        return self.change.remeasured is not None

    @property
    def is_foreign(self) -> bool:
        """Another benchmark, another timer or the machine moved the level, so it neither makes nor mends a loss."""
        return self.change.cause in INCOMPARABLE or self.change.state == "dismissed"


def with_recoveries(joined: JoinedSeries, moves: Sequence[Move]) -> list[Move]:
    recovered: set[Move] = set()
    ends: dict[Move, Move] = {}
    for number, move in enumerate(moves):
        if move.change.state != "open":
            continue
        own, later = _as_paired(joined, move, moves[number + 1 :])
        tolerance = min(_remainder(joined, moves, number), abs(own.step.shift) / 2)
        level = _level_owed(joined, own, [one for one, end in ends.items() if end in later])
        if end := _return_of(own, level, later, tolerance):
            recovered |= {move, end} if _merely_ends(own, end, tolerance) else {move}
            ends |= {} if move.is_seam else {move: end}
        elif _ends_where_it_began(joined, move, later, tolerance):
            recovered.add(move)
    return [Move(move.step, replace(move.change, state="recovered")) if move in recovered else move for move in moves]


def _as_paired(joined: JoinedSeries, move: Move, later: Sequence[Move]) -> tuple[Move, Sequence[Move]]:
    """A loss that took over a dismissed level has no step, so it gets one. Only the moves after it can undo it."""
    change = move.change
    if not change.took_over or change.before is None or change.after is None:
        return move, later
    before, after = joined.scale.forward(np.array([change.before, change.after])).tolist()
    earlier = [one for one in later if one.change.span.last <= change.span.last and not one.change.took_over]
    level = next((one.step.after for one in reversed(earlier) if not one.is_seam), move.step.after)
    step = replace(move.step, before=level - (after - before), after=level)
    return Move(step, change), [one for one in later if one not in earlier]


def _remainder(joined: JoinedSeries, moves: Sequence[Move], number: int) -> float:
    """What may be left of a change that is undone. Like a step, the rest must pass the threshold by its error."""
    step, end = moves[number].step, len(joined.ok)
    old_points = step.index - (moves[number - 1].step.index if number else 0)
    variance = sum(1 / min(max(points, SHORTEST_LEVEL), REACH) for points in (old_points, end - moves[-1].step.index))
    variance += sum(seam.variance for index, seam in joined.seams.items() if index >= step.index)
    error = joined.calm_noise(end - 1) * math.sqrt(variance)
    threshold = math.log1p(joined.series.limits.threshold)
    return threshold + min(MARGIN_OF_ERROR * error, threshold)


def _level_owed(joined: JoinedSeries, move: Move, undone_later: Sequence[Move]) -> float:
    """A gain that only reverts an earlier loss of the code, found as a step or not, cannot make up for an upgrade."""
    if not move.is_seam:
        return move.step.before
    usual = median(joined.trace.levels[: move.step.index][-_EPISODE_POINTS:])
    levels = [move.step.before, usual, *(one.step.before for one in undone_later)]
    return min(levels) if move.step.shift > 0 else max(levels)


def _return_of(move: Move, old_level: float, later: Sequence[Move], tolerance: float) -> Move | None:
    """The later change that brings the level back to within `tolerance` of the old one."""
    sign = math.copysign(1, move.step.shift)
    # How much of the distance from the old level is whose doing. The joined series holds nothing of the seams.
    foreign, upgrades, seams = 0.0, 0.0, move.step.shift
    has_swung = False
    for other in later:
        shift, gaps = other.step.shift, []
        if other.change.state == "unconfirmed":
            continue
        if other.is_foreign:
            foreign += 0 if other.is_seam else shift
            has_swung |= other.change.state == "dismissed"
            gaps = [move.step.shift + shift] if _restores_setup(other.change, move.change) else []
        elif move.is_seam:
            seams += shift if other.is_seam else 0
            level = other.step.before if other.is_seam else other.step.after
            gaps = [seams, seams + level - foreign - old_level]
        elif not other.is_seam:
            upgrades += shift if other.change.cause == "toolchain" and sign * shift > 0 else 0
            # On a machine that is known to swing, only paired rounds can undo what paired rounds have shown.
            if other.change.verified or not (has_swung and move.change.verified):
                gaps = [other.step.after - foreign - upgrades - old_level]
        if sign * shift < 0 and any(sign * gap < tolerance for gap in gaps):
            return other
    return None


def _restores_setup(later: Change, change: Change) -> bool:
    undone = {(one.cause, one.new) for one in later.differences}
    made = {(one.cause, one.old) for one in change.differences if one.cause in INCOMPARABLE}
    return bool(made) and made <= undone


def _merely_ends(move: Move, end: Move, tolerance: float) -> bool:
    """Never said of a slowdown: the level that it leaves has lasted, however briefly."""
    is_brief = end.step.index - move.step.index <= _EPISODE_POINTS
    is_plain = end.change.direction == "faster" and end.change.cause == "unknown" and not move.is_seam
    return is_brief and is_plain and abs(end.step.after - move.step.before) < 2 * tolerance


def _ends_where_it_began(joined: JoinedSeries, move: Move, later: Sequence[Move], tolerance: float) -> bool:
    """For a return that was not found as a step, because others crowd it."""
    step, levels = move.step, joined.trace.levels
    if move.is_seam or move.change.verified or len(levels) - step.latest < FEWEST_POINTS:
        return False
    sign = math.copysign(1, step.shift)
    foreign = sum(other.step.shift for other in later if other.is_foreign and not other.is_seam)
    ending = Ending(sign * (levels - foreign), joined.trace.signal.noise_floor)
    before = sign * step.before
    if step.gradual:  # the line through creep can begin below any level that the series had
        before = max(before, sign * median(levels[: step.earliest][-SHORTEST_LEVEL:]))
    if ending.highest - before >= tolerance:
        return False
    has_stayed = median(ending.levels[step.latest :][-2 * FEWEST_POINTS :]) - before < tolerance
    bar = NOISE_BAR if has_stayed and len(levels) - step.latest >= 2 * FEWEST_POINTS else JUMP_BAR
    return sign * step.after - ending.highest > bar * joined.calm_noise(len(levels) - 1)


def unpaired_commits(joined: JoinedSeries, moves: Sequence[Move]) -> tuple[Move, Span] | None:
    """The first slowdown that was put down to the machine and still lasts, with the next commits to pair for it.

    The code may become slower just as the machine recovers. Each other change has its own alert, so no pair spans one.
    """
    worse = -1 if joined.series.limits.higher_is_better else 1
    for number, move in enumerate(moves):
        if (move.change.direction, move.change.state) != ("slower", "dismissed"):
            continue
        swings = [one for one in moves[number + 1 :] if one.change.state == "dismissed"]
        if worse * sum(one.step.shift for one in (move, *swings)) < joined.least_shift:
            continue
        own = move.change.span
        others = [one.change.span for one in moves if one.change.state != "dismissed"]
        others = sorted((span for span in others if span.last > own.last), key=lambda span: span.last)
        firsts = [own.previous, *(span.last for span in others)]
        lasts = [*(span.previous for span in others), int(joined.trace.positions[-1])]
        spans = map(Span, firsts, lasts)
        due = next((one for one in spans if one.last > max(one.previous, move.change.checked_until)), None)
        return (move, due) if due else None
    return None


def unreported_loss(joined: JoinedSeries, moves: Sequence[Move]) -> Step | None:
    """By how much the series stays worse than a level that lasted, beyond what these changes already report."""
    trace, worse = joined.trace, -1 if joined.series.limits.higher_is_better else 1
    if len(trace.levels) < FEWEST_POINTS:
        return None
    rest: Floats = worse * trace.levels
    is_placed = np.ones(len(rest), dtype=bool)
    reported = {move.step.index for move in moves if move.is_seam and move.change.state != "unconfirmed"}
    for seam in joined.seams.values():
        # Upgrades that are each too small to report add up too.
        if seam.jump and seam.jump.index not in reported and same_setup(seam.old.setup[:-1], seam.new.setup[:-1]):
            rest[seam.jump.index :] += worse * seam.jump.shift
    for move in moves:
        step, change = move.step, move.change
        covers = change.direction == "slower" and change.state in ("open", "dismissed") and not step.borrowed
        if not move.is_seam and (covers or change.cause in INCOMPARABLE):
            # Without its error, many estimates in a row could add up to a loss that is none.
            rest[step.index :] -= worse * step.shift * (_CREEP_SLACK if step.gradual and covers else 1) + step.error
            is_placed[step.earliest : step.latest] = False
    indices = np.flatnonzero(is_placed)
    if len(indices) < FEWEST_POINTS:
        return None
    loss = Ending(rest[indices], trace.signal.noise_floor).loss(joined.least_shift)
    if loss is None:
        return None
    index, earliest, latest = indices[[loss.index, loss.earliest, loss.latest]].tolist()
    if not loss.gradual:
        earliest = int(indices[loss.index - 1]) + 1
    taken_out = float(trace.levels[index] - worse * rest[index])
    before, after = (worse * level + taken_out for level in (loss.before, loss.after))
    return Step(index, earliest, latest, before, after, gradual=loss.gradual)
