import pytest

from perf_history.model.acceptance import parse_acceptances


@pytest.mark.parametrize(
    "text",
    [
        "Subject\n\nPerf-Accept: hidden=1 -- safer -- and simpler\n",
        "perf-accept:hidden=1   --   safer -- and simpler\r\nmore\r\n",
        "Squashed commit of the following:\n\ncommit 1\n\n    Perf-Accept: hidden=1 -- safer -- and simpler\n",
        "Text\rPerf-Accept: hidden=1 -- safer -- and simpler\rmore",
        "Perf-Accept: hidden=1 \N{EM DASH} safer -- and simpler",
    ],
)
def test_reads_the_expression_and_the_reason(text):
    (acceptance,), problems = parse_acceptances(text, "here")
    assert (acceptance.selection.expression, acceptance.reason, problems) == ("hidden=1", "safer -- and simpler", [])


@pytest.mark.parametrize("line", ["hidden=1", "hidden=1 --", "-- everything", "(a -- why"])
def test_a_malformed_line_accepts_nothing_and_is_reported(line):
    acceptances, (problem,) = parse_acceptances(f"Perf-Accept: {line}", "here")
    assert not acceptances
    assert problem.startswith("here: ignored")


@pytest.mark.parametrize("text", ["> {}", "    {}", "<!--\n{}\n-->", "```\n{}\n```"])
def test_an_example_or_a_quotation_accepts_nothing(text):
    assert parse_acceptances(text.format("Perf-Accept: a -- b"), "here") == ([], [])
