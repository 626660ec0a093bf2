"""The online detector's settings, checked once, and the thresholds that follow from them."""

from dataclasses import dataclass
from math import isfinite, log, sqrt
from zlib import crc32

import numpy as np

from detectors.bounds import change_bound, check_alpha
from detectors.compiled import Array, Floats
from detectors.online.history import BLOCK

DETECTORS = ("scan", "two_sample", "sphere")
SMALLEST_WINDOW = 48
LEAST_RUN_LENGTH = 100
KEPT_SHARE, FEWEST_BLOCKS = 0.7, 4  # Raw rows take the most memory, and older splits seldom fire.
EDGE_SHARE = 10  # Theorem 6 searches the splits from a tenth of the window to nine tenths.

# Evidence must pass log(false_alarm_every) plus these. They allow for how often each test looks and how
# much its looks overlap, and were set so that independent streams keep the promise with room to spare.
MARGINS = {"scan": -2.4, "two_sample": -2.0, "sphere": -3.0}
EXCEEDANCE_PENALTY = 2.0  # It looks at the range once in so many rows, and so has no overlap to gain from.
GAUSSIAN_PENALTY = 2.0  # The scan spends most of its false alarms on the scores, which find changes sooner.


@dataclass(frozen=True, slots=True)
class Settings:
    window: int
    threshold: str
    alpha: float
    detectors: tuple[str, ...]
    baseline: Floats | None
    min_effect: float
    season: float | None

    def __post_init__(self) -> None:
        check_alpha(self.alpha)
        if not isinstance(self.window, int | np.integer) or self.window < SMALLEST_WINDOW:
            raise ValueError(
                f"window must be a whole number of at least {SMALLEST_WINDOW}, not {self.window}"
            )
        if self.threshold not in ("calibrated", "bound"):
            raise ValueError(f"threshold must be 'calibrated' or 'bound', not {self.threshold!r}")
        if not self.detectors or not set(self.detectors) <= set(DETECTORS):
            raise ValueError(f"detectors must be some of {', '.join(DETECTORS)}, not {self.detectors}")
        if not self.min_effect >= 0:
            raise ValueError(f"min_effect must be 0 or more, not {self.min_effect}")
        if self.season is not None and not self.season > 0:
            raise ValueError(f"season must be positive, not {self.season}")
        if self.exact and self.bound(self.window) >= sqrt(2):
            raise ValueError(
                f"threshold 'bound' could never fire at window {self.window}: γ_n is "
                f"{self.bound(self.window):.4f} and d_k never exceeds √2. Use a larger one"
            )

    @property
    def exact(self) -> bool:
        return self.threshold == "bound"

    @property
    def active(self) -> tuple[str, ...]:
        """The spheres have no bound, so beside detectors that use theirs they would always fire first."""
        return tuple(name for name in self.detectors if name != "sphere" or not self.exact) or self.detectors

    @property
    def scans_scores(self) -> bool:
        return "scan" in self.detectors and not self.exact

    @property
    def kept_rows(self) -> int:
        """How many raw rows are kept, to learn from and to place a change in."""
        blocks = self.window // BLOCK if self.exact else round(KEPT_SHARE * self.window / BLOCK)
        return max(blocks, FEWEST_BLOCKS) * BLOCK

    def bound(self, n: int) -> float:
        edge = max(n // EDGE_SHARE, 2)
        return change_bound(n, edge, n - edge, alpha=self.alpha)

    def on_scale(self, evidence: float) -> float:
        """The d_k that would carry this evidence at the outermost split, by Hoeffding's inequality."""
        edge = self.window / EDGE_SHARE
        return sqrt(max(evidence, 0) * (1 / edge + 1 / (self.window - edge)) / 2)

    def limits(self, false_alarm_every: float) -> dict[str, float]:
        """The evidence at which each test fires."""
        if not (isfinite(false_alarm_every) and false_alarm_every >= LEAST_RUN_LENGTH):
            raise ValueError(
                f"false_alarm_every must be at least {LEAST_RUN_LENGTH}, not {false_alarm_every}"
            )
        return {name: log(false_alarm_every) + margin for name, margin in MARGINS.items()}

    def fingerprint(self) -> Array:
        pinned = -1 if self.baseline is None else crc32(np.ascontiguousarray(self.baseline).data)
        return np.array([self.window, self.exact, self.season or 0, pinned], np.float64)

    def check_fits(self, fingerprint: Array) -> None:
        names = np.array(["window", "threshold", "season", "baseline"])[fingerprint != self.fingerprint()]
        if len(names):
            raise ValueError(f"the state was learnt with another {' and '.join(names)}")
