"""Cases of files that should have met a case of the other side, and did not."""

from collections.abc import Collection, Iterable

from perf_history.model.case import CaseId, encode_params


def unmet(base: Collection[CaseId], head: Collection[CaseId], *, across_benchmarks: bool) -> set[CaseId]:
    """The base's cases that the head lacks while it has others in their place, probably the same under other names."""
    newcomers = {case.benchmark for case in head if case not in base}
    return {
        case for case in base if case not in head and (case.benchmark in newcomers or (across_benchmarks and newcomers))
    }


def moving_axes(base: Collection[CaseId], head: Collection[CaseId], axes: Iterable[str]) -> list[str]:
    """Those of `axes` that tell no cases apart, and keep the sides from meeting: something that each run measured."""

    def without(cases: Iterable[CaseId], names: Collection[str]) -> set[CaseId]:
        kept = ((case, {key: one for key, one in case.decoded_params().items() if key not in names}) for case in cases)
        return {CaseId(case.benchmark, encode_params(params)) for case, params in kept}

    def values(cases: Iterable[CaseId], name: str) -> set[str]:
        return {repr(case.decoded_params().get(name)) for case in cases}

    dropped: list[str] = []
    for name in axes:
        is_needless = all(len(without(side, [*dropped, name])) == len(side) for side in (base, head))
        dropped += [name] * (is_needless and values(base, name) != values(head, name))
    return dropped if len(without(base, dropped) & without(head, dropped)) > len({*base} & {*head}) else []
