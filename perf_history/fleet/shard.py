"""`--shard I/N`: one job's share of the commits, in a CI matrix."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from perf_history.system.commits import Commit
from perf_history.system.errors import UserError


@dataclass(frozen=True)
class Shard:
    number: int = 1
    count: int = 1

    @classmethod
    def parse(cls, text: str) -> "Shard":
        match = re.fullmatch(r"\s*([0-9]{1,6})\s*/\s*([0-9]{1,6})\s*", text)
        if not match or not 1 <= int(match[1]) <= int(match[2]):
            raise UserError(f"--shard {text!r}: write I/N with I from 1 to N, as in 2/4 for the second of four jobs.")
        return cls(int(match[1]), int(match[2]))

    def share_of(self, commits: Sequence[Commit]) -> set[Commit]:
        """Dealt in turn. Pass all commits, measured or not: the jobs' stores may differ, and their shares must not."""
        return set(commits[self.number - 1 :: self.count])
