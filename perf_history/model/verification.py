"""What paired rounds made of a change in the history."""

import json
import math
from dataclasses import asdict, dataclass
from typing import Literal, get_args

Finding = Literal["confirmed", "contradicted", "undecided"]


@dataclass(frozen=True)
class Verification:
    """It is stored with the case's paired rounds at the later commit."""

    base: str  # the earlier commit
    direction: str  # this and `ratio` are what the history showed then; but see `head`
    ratio: float | None
    finding: Finding
    wider: str | None = None  # another range A..B than the change's own, if only that confirmed it
    # The change's own later commit, where a newer one was paired. If that confirms a loss, `ratio` is the pair's.
    head: str | None = None

    def to_json(self) -> str:
        return json.dumps(asdict(self))

    @classmethod
    def from_json(cls, text: str) -> "Verification | None":
        """None for what a later release or another tool wrote."""
        try:
            known = json.loads(text)
            ratio = None if known["ratio"] is None else float(known["ratio"])
            if known["finding"] not in get_args(Finding) or not (ratio is None or 0 < ratio < math.inf):
                return None
            wider, head = (str(known[key]) if known.get(key) else None for key in ("wider", "head"))
            return cls(str(known["base"]), known["direction"], ratio, known["finding"], wider, head)
        except (ValueError, TypeError, KeyError, RecursionError):
            return None
