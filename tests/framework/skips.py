"""Fails a test that is skipped for a reason that is not listed here, so that a green run means the same anywhere."""

import re

import pytest

# Regular expressions for what no installation can mend. A missing program or package does not belong here.
EXPECTED = [
    # Hardware.
    r"^no (cuda|npu) card|^needs a CUDA card",
    r"^needs \d+ GiB\b.* (card|device memory)$",
    r"need compute capability",
    r"^(torch_npu|CANN's runtime) is installed",
    # Data that is not ours to ship.
    r"\.\./shared|/shared/data/|not beside this checkout",
    r"^needs torch_npu's source",
    # A shallow clone, or an archive.
    r"lacks the example's commits",
    # What a container may forbid.
    r"^needs a mount namespace|will not reserve that much address space",
    # A second browser is too large to ask of every machine.
    r"^needs Firefox and geckodriver",
    # The caller's choice.
    r"set PERF_HISTORY_ALL_FAULTS=1|^nothing may be installed here",
    # A general test that does not apply to one operator.
    r"has no kernel for npu tensors|^no tensor is promised to be read in place",
]


def pytest_addoption(parser):
    parser.addoption(
        "--allow-skip",
        action="append",
        default=[],
        metavar="TEXT",
        help="let tests skip for a reason that holds this text, such as Chromium; may be repeated",
    )


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    return _failed_if_unexpected((yield), item.config)


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    return _failed_if_unexpected((yield), collector.config)


def _failed_if_unexpected(report, config):
    if not report.skipped or hasattr(report, "wasxfail"):
        return report
    reason = report.longrepr[2].removeprefix("Skipped: ")
    if not any(re.search(pattern, reason) for pattern in [*EXPECTED, *map(re.escape, config.option.allow_skip)]):
        report.outcome = "failed"
        report.longrepr = (
            f"Unexpected skip: {reason}\n"
            "Install what is missing. To go on without these tests, add --allow-skip and a word of that reason.\n"
            "tests/framework/skips.py lists the reasons that are expected everywhere."
        )
    return report
