"""Carries out jobs on this host's cards."""

import threading
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from queue import SimpleQueue

from perf_history.fleet.jobs import Finished, Job, SuiteListing, carry_out
from perf_history.measure.session import MeasureContext, Session
from perf_history.report.text import note
from perf_history.system.git import Commit
from perf_history.workflows.measuring import holding_device


@contextmanager
def host_fleet(context: MeasureContext) -> Iterator["HostFleet"]:
    with ExitStack() as stack:
        yield HostFleet(context, stack)


class HostFleet:
    def __init__(self, context: MeasureContext, stack: ExitStack) -> None:
        self._context, self._stack = context, stack
        self._card_count = len(context.cards) if context.cards else 1
        self._imported: dict[Commit, Session] = {}

    def list_suite(self, commit: Commit) -> SuiteListing:
        with holding_device(self._context, for_timing=False) as context:
            session = self._stack.enter_context(context.session(commit.hash))
        # A session is tied to its card, so only with one card is the commit's job sure to have a use for it.
        if self._card_count == 1:
            self._imported[commit] = session
        else:
            self._stack.close()
        return SuiteListing(context.machine, session.catalog)

    def carry_out(self, jobs: Sequence[Job], *, on_one_card: bool = False) -> Iterator[Finished]:
        if not jobs:
            return
        if on_one_card:
            with holding_device(self._context) as context:
                for job in jobs:
                    note(job.title)
                    yield carry_out(context, job, show_progress=True)
        elif min(self._card_count, len(jobs)) > 1:
            yield from self._side_by_side(jobs)
        else:
            for job in jobs:
                note(job.title)
                # Let go between commits, so that a gate need not wait for a whole night's run.
                with holding_device(self._context) as context:
                    finished = carry_out(context, job, self._imported.pop(job.commit, None), show_progress=True)
                yield finished

    def _side_by_side(self, jobs: Sequence[Job]) -> Iterator[Finished]:
        """After an error no job starts, and those under way are still given before it is raised."""
        waiting = deque(jobs)
        ended: SimpleQueue[Finished | BaseException | None] = SimpleQueue()

        def work() -> None:
            try:
                while job := _next(waiting):
                    with holding_device(self._context) as context:
                        ended.put(carry_out(context, job))
                ended.put(None)
            except BaseException as error:
                waiting.clear()
                ended.put(error)

        working = min(self._card_count, len(jobs))
        note(f"Measuring {len(jobs)} commits on up to {working} cards")
        for _ in range(working):
            # If the command ends early it does not wait for them, and each session's janitor stops its processes.
            threading.Thread(target=work, daemon=True).start()
        errors = []
        try:
            while working:
                news = ended.get()
                if isinstance(news, Finished):
                    note(news.job.title)
                    yield news
                else:
                    working -= 1
                    errors += [news] if news else []
        finally:
            waiting.clear()
        if errors:
            raise errors[0]


def _next(waiting: deque[Job]) -> Job | None:
    with suppress(IndexError):
        return waiting.popleft()
    return None
