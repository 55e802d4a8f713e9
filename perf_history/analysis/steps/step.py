"""A change of level in one series."""

from dataclasses import dataclass

# A shift must pass the threshold by this many standard errors, or wander just below it would come and go as a step.
MARGIN_OF_ERROR = 1.5


@dataclass(frozen=True)
class Step:
    """Its levels are on the scale of `noise.Scale`."""

    index: int  # of the first point after it
    earliest: int  # `earliest` to `latest` are the indices that fit almost as well; for creep, those that it spans
    latest: int
    before: float
    after: float
    error: float = 0.0  # the standard error of the shift
    gradual: bool = False
    borrowed: bool = False  # too faint by itself; another shape of the benchmark showed where to look

    @property
    def shift(self) -> float:
        return self.after - self.before

    def exceeds(self, least_shift: float) -> bool:
        return abs(self.shift) - MARGIN_OF_ERROR * self.error >= least_shift
