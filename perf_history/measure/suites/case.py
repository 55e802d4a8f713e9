"""What a kernel suite's author declares."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from perf_history.measure.suites.forms import Outputs, Place, is_named, name_of, outputs_in
from perf_history.measure.suites.outputs import compare, kept


class WrongResultError(Exception):
    """The call's output differs from the oracle's."""


@dataclass(frozen=True, kw_only=True)
class Peer:
    """Another implementation of a case's call, where a plain function will not do.

    `setup` imports it and converts the inputs, outside the timing, and returns the call. It runs only for this peer.
    `packages` are those whose versions are recorded, beside torch and a package that has the peer's name.
    `outputs`, `expected` and `tolerance` replace the case's own.
    """

    setup: Callable[[], Callable[[], Any]]
    packages: str | Sequence[str] = ()
    outputs: Callable[[Any], Any] | None = None
    expected: Callable[[], Any] | None = None
    tolerance: float | Sequence[float | None] | None = None


@dataclass(frozen=True, kw_only=True)
class Case:
    """One call to time.

    `expected` is the oracle. It runs before `call`, so it may read tensors that the call overwrites.
    `outputs` turns the call's result into what is compared, outside the timing. Both give tensors, arrays or numbers,
    which may lie in tuples, lists, dicts and dataclasses.
    `tolerance` is the largest relative L2 error: one for all outputs, or one each, with None for the default.
    With `atol`, it holds element by element instead: each may be off by `atol + tolerance * |expected|`.
    `peers` are other implementations of the call, by name. `bench` and `run` check and time them, and never judge them.
    """

    call: Callable[[], Any]
    expected: Callable[[], Any]
    bytes_moved: int | None = None
    flops: int | None = None
    outputs: Callable[[Any], Any] = lambda result: result
    tolerance: float | Sequence[float | None] | None = None
    atol: float | None = None
    peers: Mapping[str, Callable[[], Any] | Peer] | None = None

    def __post_init__(self) -> None:
        peers = self.peers or {}
        if not (isinstance(peers, Mapping) and all(isinstance(name, str) and name for name in peers)):
            raise TypeError(f'peers must map names to functions, as in {{"eager": call}}, not {self.peers!r:.100}')

    def peer_packages(self) -> dict[str, Sequence[str]]:
        named = {name: peer.packages if isinstance(peer, Peer) else () for name, peer in (self.peers or {}).items()}
        return {name: (name, *([own] if isinstance(own, str) else own or ()), "torch") for name, own in named.items()}

    def of_peer(self, name: str) -> "Case":
        """The same case with that peer's call."""
        peer = (self.peers or {})[name]
        call = peer.setup() if isinstance(peer, Peer) else peer
        if not callable(call):
            what = "its setup must return" if isinstance(peer, Peer) else "a peer must be"
            raise TypeError(f"{what} a function without arguments, not {type(call).__name__}")
        own = vars(peer) if isinstance(peer, Peer) else {}
        replaced = {key: own[key] for key in ("outputs", "expected", "tolerance") if own.get(key) is not None}
        return replace(self, call=call, peers=None, **replaced)

    def check(self) -> None:
        """Runs the oracle and then the call, once."""
        expected = self.expected_outputs()
        self.hold(self.call_outputs(), expected)

    def expected_outputs(self) -> Outputs:
        expected = {place: None if part is None else kept(part) for place, part in outputs_in(self.expected()).items()}
        if all(part is None for part in expected.values()):
            raise WrongResultError("the oracle gives no output to check")
        return expected

    def call_outputs(self) -> Outputs:
        return outputs_in(self.outputs(self.call()))

    def paired(self, outputs: Outputs, expected: Outputs) -> dict[Place, tuple[Any, Any, float | None]]:
        """Each output with the oracle's value and its tolerance. Keys are matched where both sides have them."""
        if len(outputs) != len(expected):
            raise WrongResultError(f"the call gave {len(outputs)} outputs and the oracle {len(expected)}")
        if outputs.keys() == expected.keys():
            expected = {place: expected[place] for place in outputs}
        elif any(map(is_named, outputs)) and any(map(is_named, expected)):
            stray = next(place for place in outputs if place not in expected)
            raise WrongResultError(f"the call gave an output {name_of(stray)}, and the oracle none of that name")
        tolerances = self.tolerance if isinstance(self.tolerance, Sequence) else [self.tolerance] * len(outputs)
        if len(tolerances) != len(outputs):
            raise ValueError(f"`tolerance` has {len(tolerances)} values for {len(outputs)} outputs")
        return dict(zip(outputs, zip(outputs.values(), expected.values(), tolerances, strict=True), strict=True))

    def hold(self, outputs: Outputs, expected: Outputs) -> dict[Place, float]:
        """Returns each output's error, as `compare` gives it."""
        errors = {}
        for place, parts in self.paired(outputs, expected).items():
            fault, errors[place] = compare(*parts, self.atol)
            if fault:
                raise WrongResultError(f"output {name_of(place)} {fault}")
        return errors
