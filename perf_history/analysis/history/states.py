"""Says which changes of a series have been undone, and what loss the others leave unreported."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from perf_history.analysis.history.changes import Change
from perf_history.analysis.history.points import same_setup
from perf_history.analysis.history.seams import JoinedSeries
from perf_history.analysis.steps.jumps import JUMP_BAR
from perf_history.analysis.steps.loss import FEWEST_POINTS, Ending
from perf_history.analysis.steps.noise import Floats, median
from perf_history.analysis.steps.step import Step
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
        tolerance = min(math.log1p(joined.series.limits.threshold), abs(move.step.shift) / 2)
        later = moves[number + 1 :]
        level = _level_owed(joined, move, [one for one, end in ends.items() if end in later])
        if end := _return_of(move, level, later, tolerance):
            recovered |= {move, end} if _merely_ends(move, end, tolerance) else {move}
            ends |= {} if move.is_seam else {move: end}
        elif _ends_where_it_began(joined, move, later, tolerance):
            recovered.add(move)
    return [Move(move.step, replace(move.change, state="recovered")) if move in recovered else move for move in moves]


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
    if ending.highest - sign * step.before >= tolerance:
        return False
    return sign * step.after - ending.highest > JUMP_BAR * joined.calm_noise(len(levels) - 1)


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
