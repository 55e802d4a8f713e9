"""Times a round's kernel cases on a card, in one trace."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from perf_history.measure.devices.recording import in_few_traces
from perf_history.measure.devices.trace import TracedCall, Unread
from perf_history.measure.processes.messages import KERNELS, Task
from perf_history.measure.processes.workers import IMPORT_TIMEOUT_S
from perf_history.model.case import CaseId
from perf_history.model.measurement import BROKEN, Measurement

# Back to back, copies of a case move several times what any card's L2 holds, within these limits of their number.
_SUSTAINED_BYTES, _FEWEST_COPIES, _MOST_COPIES = 500e6, 4, 32


@dataclass(frozen=True)
class CardRound:
    run: Callable[[Task], Any]
    tasks: Mapping[CaseId, Task]  # a `trace` for each case
    unheld: set[CaseId]  # kept from round to round

    def time(self) -> dict[CaseId, Measurement]:
        return in_few_traces(self.tasks, self._trace, self.unheld)

    def sustained_seconds(self, timed: Mapping[CaseId, Measurement]) -> dict[CaseId, float]:
        """For calls that leave much of their output in L2. Back to back, each pays for what the one before it left."""
        tasks = {
            case: replace(self.tasks[case], brief=True, copies=_copies(one.bytes_moved))
            for case, one in timed.items()
            if one.bytes_moved and one.leaves_output_in_l2
        }
        # By the growth of the kernels' times, since the gaps between the copies belong to none of them.
        return {
            case: (timed[case].value or 0) + one.kernel_time_s / tasks[case].copies - (timed[case].kernel_time_s or 0)
            for case, one in replace(self, tasks=tasks).time().items()
            if one.kernel_time_s
        }

    def _trace(self, cases: Sequence[CaseId], attempt: int) -> dict[CaseId, TracedCall]:
        ended: dict[CaseId, TracedCall] = {}
        recorded = []
        for case in cases:
            outcome = self.run(replace(self.tasks[case], attempt=attempt, held=case not in self.unheld))
            if outcome.status == "ok":
                recorded.append(case)
                continue
            ended[case] = outcome
            if outcome.status in BROKEN:
                recorded.clear()  # the trace has gone with its process
        found = self.run(Task(action="read_trace", timeout=IMPORT_TIMEOUT_S, process_key=KERNELS))
        readings = found if isinstance(found, dict) else {}
        unread = Unread(f"reading the trace failed: {getattr(found, 'reason', 'its process had ended')}")
        return {case: readings.get(case, unread) for case in recorded} | ended


def _copies(bytes_moved: float) -> int:
    return min(max(_FEWEST_COPIES, math.ceil(_SUSTAINED_BYTES / bytes_moved)), _MOST_COPIES)
