"""`Perf-Accept: <-K expression> -- <reason>` lines, which mark a slowdown or a removal as intended."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from perf_history.model.selection import Selection
from perf_history.system.commits import Commit
from perf_history.system.errors import UserError

TRAILER = "Perf-Accept"
REASON_PLACEHOLDER = "<why it is intended>"
# Unindented, as git wants a trailer: a quoted or indented example accepts nothing.
_LINE = re.compile(rf"^{TRAILER}[ \t]*:(.*)$", re.IGNORECASE | re.MULTILINE)
# Editors and phones turn two hyphens into a dash.
_SEPARATOR = re.compile(r"(?:^|\s)(?:--|\N{EM DASH}|\N{EN DASH})(?:\s|$)")
# A pull-request template keeps its examples in comments and code blocks.
_EXAMPLES = re.compile(r"<!--.*?(?:-->|\Z)|^```.*?(?:^```|\Z)", re.DOTALL | re.MULTILINE)
# `git merge --squash` quotes each commit's message, indented by four spaces.
_SQUASHED = re.compile(r"^Squashed commit of the following:.*", re.DOTALL | re.MULTILINE)


@dataclass(frozen=True)
class Acceptance:
    selection: Selection
    reason: str


def parse_acceptances(text: str, source: str) -> tuple[list[Acceptance], list[str]]:
    """The acceptances in a commit message or a pull request's text, and a message for each malformed one."""
    acceptances, problems = [], []
    text = _SQUASHED.sub(lambda quoted: re.sub(r"(?m)^ {4}", "", quoted[0]), re.sub(r"\r\n?", "\n", text))
    for line in _LINE.findall(_EXAMPLES.sub("", text)):
        expression, reason, *_ = [part.strip() for part in _SEPARATOR.split(line, maxsplit=1)] + [""]
        if not expression or reason in ("", REASON_PLACEHOLDER):
            problems.append(f"{source}: ignored '{TRAILER}:{line.rstrip()}': write '<-K expression> -- <reason>'.")
            continue
        try:
            acceptances.append(Acceptance(Selection(expression), reason))
        except UserError as error:
            problems.append(f"{source}: ignored a {TRAILER} line. {error}")
    return acceptances, problems


def gather_acceptances(commits: Iterable[Commit], pull_request_text: str = "") -> tuple[list[Acceptance], list[str]]:
    texts = {**{f"Commit {commit.short}": commit.message for commit in commits}, "The pull request": pull_request_text}
    parsed = [parse_acceptances(text, source) for source, text in texts.items()]
    return [one for found, _ in parsed for one in found], [one for _, problems in parsed for one in problems]
