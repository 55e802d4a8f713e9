"""Units as other tools and people spell them. The store keeps every time in seconds."""

import math
import re
from decimal import Decimal
from functools import lru_cache

from perf_history.system.text import printable

SECONDS = "seconds"
BYTES = "bytes"
UNKNOWN_UNIT = "unit"  # asv's word for it

_SPELLINGS_BY_POWER = {
    0: "s sec secs second seconds",
    3: "ms msec msecs millis millisecond milliseconds",
    6: "us \u03bcs usec usecs \u03bcsec micros microsecond microseconds",
    9: "ns nsec nsecs nanos nanosecond nanoseconds",
    12: "ps picosecond picoseconds",
}
_POWERS = {name: power for power, names in _SPELLINGS_BY_POWER.items() for name in names.split()}
_SPANS = "|".join([*_POWERS, "min|minute|h|hr|hour|day|cycle|cyc|clock|clk|tick"])
_RATE = re.compile(
    rf"(/|(^|[ _])per[ _]) ?(\d+ ?)?({_SPANS})s?($|/|[ _]per[ _]| /)|(^|[ *\u00b7])({_SPANS})(\^?-1|\u207b\u00b9)$"
    r"|^([kmgtp]?((fl)?ops|hz|bps)|fps|qps|ipc)$"
)
_PREFIX_UNITS = {r"time(raw)?_|Time(raw)?[A-Z_]": SECONDS, r"(peak)?mem_|(Peak)?Mem[A-Z_]": BYTES}

_SCALES = {
    SECONDS: ((1.0, "s"), (1e-3, "ms"), (1e-6, "us"), (1e-9, "ns")),
    BYTES: ((1e9, "GB"), (1e6, "MB"), (1e3, "kB"), (1.0, "B")),
}


@lru_cache(maxsize=256)
def time_power(unit: str) -> int | None:
    """3 for `ms`, of which 10^3 make a second. None if the unit is no time."""
    # Case folding also turns the micro sign into the Greek letter.
    return _POWERS.get(unit.strip().casefold())


def is_time(unit: str | None) -> bool:
    return time_power(unit or "") is not None


@lru_cache(maxsize=256)
def is_rate(unit: str) -> bool:
    """Whether it counts something per time or per cycle. `ns/cycle` counts nothing: it is a time."""
    spelt = unit.strip().casefold()
    return bool(_RATE.search(spelt)) and time_power(re.split(r"/|[ _]per[ _]", spelt)[0]) is None


def per_second(unit: str) -> float:
    """What a value in `unit` is divided by to be stored."""
    return float(10 ** (time_power(unit) or 0))


def stored_unit(unit: str) -> str:
    return unit if time_power(unit) is None else SECONDS


def stored_value(number: Decimal, unit: str) -> float:
    """Moves the decimal point, so that 1.3 us is the float nearest to 1.3e-6 and an export reads back exactly."""
    sign, digits, exponent = number.as_tuple()
    if not isinstance(exponent, int):
        return float(number)
    return float(Decimal((sign, digits, exponent - (time_power(unit) or 0))))


def unit_from_name(benchmark: str) -> str:
    """What asv's naming rule says about a benchmark whose unit is not stated."""
    function = benchmark.rpartition(".")[2]
    return next((unit for prefix, unit in _PREFIX_UNITS.items() if re.match(prefix, function)), UNKNOWN_UNIT)


def format_value(value: float | None, unit: str, like: float | None = None) -> str:
    """Values shown together pass the same `like`, and so share a unit."""
    if value is None or not math.isfinite(value):
        return "-"
    scales = _SCALES.get(unit)
    if scales is None:
        return f"{value:.4g} {printable(unit)}".strip()
    factor, name = next((scale for scale in scales if abs(like or value) >= scale[0]), scales[-1])
    scaled = value / factor
    return f"{scaled:.4g} {name}" if abs(scaled) < 1e4 else f"{scaled:.0f} {name}"


def format_change(ratio: float | None) -> str:
    return "-" if ratio is None or not math.isfinite(ratio) else f"{ratio - 1:+.1%}"
