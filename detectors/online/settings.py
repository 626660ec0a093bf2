"""The online detector's settings, checked once."""

from dataclasses import dataclass
from math import sqrt
from typing import Literal
from zlib import crc32

import numpy as np

from detectors.bounds import change_bound, check_alpha
from detectors.compiled import Array, Floats
from detectors.explanation import check_effect
from detectors.online.history import BLOCK
from detectors.online.tuning import TUNING, Tuning
from detectors.online.window import EDGE_SHARE
from detectors.season import DAY

DETECTORS = ("scan", "two_sample", "sphere")
SMALLEST_WINDOW = 48
KEPT_SHARE, FEWEST_BLOCKS = 0.7, 4  # Raw rows take the most memory, and older splits seldom fire.


@dataclass(frozen=True, slots=True)
class Settings:
    window: int = 1000
    threshold: str = "calibrated"
    alpha: float = 0.05
    detectors: tuple[str, ...] = DETECTORS
    baseline: Floats | None = None
    min_effect: float = 0.0
    season: float | Literal["auto"] | None = "auto"
    tuning: Tuning = TUNING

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
        check_effect(self.min_effect)
        if self.season not in ("auto", None) and (isinstance(self.season, str) or not (self.season or 0) > 0):
            raise ValueError(f"season must be 'auto', None or a positive length, not {self.season!r}")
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
    def period(self) -> float | None:
        """The length of a cycle. The bounds are for the rows as they are, unless a season is asked for."""
        return (None if self.exact else DAY) if self.season == "auto" else self.season

    @property
    def kept_rows(self) -> int:
        """How many raw rows are kept, to learn from and to place a change in."""
        blocks = self.window // BLOCK if self.exact else round(KEPT_SHARE * self.window / BLOCK)
        return max(blocks, FEWEST_BLOCKS) * BLOCK

    @property
    def reach(self) -> int:
        return min(self.window, self.kept_rows)

    def bound(self, n: int) -> float:
        edge = max(n // EDGE_SHARE, 2)
        return change_bound(n, edge, n - edge, alpha=self.alpha)

    def fingerprint(self) -> Array:
        """What gives a state its meaning, but for the season, which can be learnt anew beside the rest."""
        pinned = -1 if self.baseline is None else crc32(np.ascontiguousarray(self.baseline).data)
        return np.array([self.window, self.exact, pinned], np.float64)

    def check_fits(self, fingerprint: Array) -> None:
        names = np.array(["window", "threshold", "baseline"])[fingerprint != self.fingerprint()]
        if len(names):
            raise ValueError(f"the state was learnt with another {' and '.join(names)}")
