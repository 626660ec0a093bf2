"""From a statistic and draws of its null law to a verdict."""

from dataclasses import dataclass
from math import ceil, floor
from typing import Literal

import numpy as np

from detectors.bounds import check_alpha
from detectors.compiled import Array

Threshold = Literal["minimum", "bound", "permutation", "spectrum"]

# Draws in single precision that equal the statistic may fall this share of their size below it.
ROUNDING = 1e-5


@dataclass(frozen=True)
class Verdict:
    """A test's outcome. It rejects "one distribution" when `statistic` exceeds `threshold`."""

    statistic: float
    threshold: float
    pvalue: float
    reject: bool


def check_draws(draws: int, alpha: float) -> None:
    check_alpha(alpha)
    if alpha * (draws + 1) < 1:
        needed = ceil(1 / alpha) - 1
        raise ValueError(f"{draws} permutations cannot resolve alpha={alpha}: use at least {needed}")


def sampled(statistic: float, null: Array, alpha: float) -> tuple[float, float]:
    """The threshold, and the p-value (1 + #{draws ≥ statistic}) / (1 + #draws)."""
    null = np.sort(null + ROUNDING * np.abs(null).max())
    allowed = floor(alpha * (len(null) + 1) + 1e-9)
    pvalue = (1 + np.count_nonzero(null >= statistic)) / (1 + len(null))
    return float(null[-allowed]) if allowed else np.inf, float(pvalue)


def shuffled(values: Array, draws: int, rng: np.random.Generator) -> Array:
    """`draws` permutations of `values`, one per row."""
    copies = np.tile(values, (draws, 1))
    return rng.permuted(copies, axis=1, out=copies)


def capped(log_pvalue: float) -> float:
    """A p-value from its logarithm or a bound on it: never above 1, and never 0."""
    return max(float(np.exp(min(log_pvalue, 0))), float(np.finfo(float).tiny))
