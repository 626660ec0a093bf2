"""Evidence that one field's path jumps or turns: a likelihood ratio under AR(1) noise."""

import numpy as np

from detectors.compiled import Array, Floats, compiled
from detectors.dependence import inflation, tail_weight, tempered

SHORTEST = 3
TERM_COST = 4.0


def polynomials(length: int) -> Floats:
    """The orthonormal constant, line, parabola and cubic on `length` points."""
    t = np.arange(length) - (length - 1) / 2
    square = t * t
    curves = np.stack(
        [np.ones(length), t, square - (length**2 - 1) / 12, t * (square - (3 * length**2 - 7) / 20)]
    )
    return np.asarray(curves / np.sqrt(np.vecdot(curves, curves))[:, None])


def paths(series: Floats) -> Floats:
    """Each series without its lone spikes, in units of its own one-step prediction error."""
    out = np.zeros_like(series)
    for values, path in zip(series, out, strict=True):
        windows = np.lib.stride_tricks.sliding_window_view(np.pad(values, 2, "reflect"), 5)
        middle = np.sort(windows, axis=1)[:, 2]
        limit = 3 * np.quantile(np.abs(values - middle), 0.9) or np.inf
        path[:] = middle - np.median(middle) + np.clip(values - middle, -limit, limit)
        path /= np.abs(path).max() or 1.0
        path -= path.mean()
        line = polynomials(len(path))[1]
        path /= np.sqrt(_innovations(path - (path @ line) * line, 0)[0] / len(path)) + 1e-9
    return out


@compiled
def _innovations(residuals: Floats, split: int) -> tuple[float, float]:
    """The sum of squared AR(1) innovations, and ρ. The process starts afresh at `split`."""
    n = len(residuals)
    squares, products = residuals[0] ** 2, 0.0
    for i in range(n - 1):
        squares += residuals[i + 1] ** 2
        products += residuals[i + 1] * residuals[i]
    inner = squares - residuals[0] ** 2 - residuals[n - 1] ** 2
    if split:
        products -= residuals[split] * residuals[split - 1]
        inner -= residuals[split] ** 2 + residuals[split - 1] ** 2
    rho = min(max(products / inner, 0.0), 1.0) if inner > 0 else 0.0
    return max(squares - 2 * rho * products + rho * rho * inner, 1e-9), rho


@compiled
def _best_splits(centred: Floats, curves: Floats) -> tuple[int, int, float]:
    """By least squares: the best step, the best break of a line, and the larger of their gains."""
    n = len(centred)
    slope = 0.0
    for i in range(n):
        slope += centred[i] * curves[1, i]
    step = turn = SHORTEST
    step_gain = turn_gain = total = level = moment = 0.0
    for i in range(1, n - SHORTEST + 1):
        total += centred[i - 1]
        level += centred[i - 1] - slope * curves[1, i - 1]
        moment += level
        if i < SHORTEST:
            continue
        a, b = float(i), float(n - i)
        flat = n / (a * b)
        if total * total * flat > step_gain:
            step, step_gain = i, total * total * flat
        left, right = moment - level * (a + 1) / 2, moment + level * (b - 1) / 2
        gain = level * level * flat + 12 * (left**2 / (a**3 - a) + right**2 / (b**3 - b))
        if gain > turn_gain:
            turn, turn_gain = i, gain
    return step, turn, max(step_gain, turn_gain)


@compiled
def fitted_line(values: Floats, start: int, stop: int, sloped: bool) -> tuple[float, float]:
    """The intercept at row 0 and the slope that fit values[start:stop]."""
    n, middle = stop - start, (start + stop - 1) / 2
    total = moment = 0.0
    for i in range(start, stop):
        total += values[i]
        moment += values[i] * (i - middle)
    slope = 12 * moment / (float(n) ** 3 - n) if sloped else 0.0
    return total / n - slope * middle, slope


@compiled
def _break_ratio(values: Floats, curves: Floats, whole: int, P: Floats) -> tuple[float, int, bool]:
    n = len(values)
    residuals = values - values.mean()
    step, turn, gain = _best_splits(residuals, curves)
    if gain < 10:
        return 0.0, step, False
    smooth = np.inf
    for degree in range(int(P[0]) + 1):
        projection = 0.0
        for i in range(n):
            projection += residuals[i] * curves[degree, i]
        for i in range(n):
            residuals[i] -= projection * curves[degree, i]
        smooth = min(smooth, _innovations(residuals, 0)[0] * np.exp(P[1] * degree / n))
    best = (0.0, step, False)
    for split, sloped in ((step, False), (turn, True)):
        for start, stop in ((0, split), (split, n)):
            intercept, slope = fitted_line(values, start, stop, sloped)
            for i in range(start, stop):
                residuals[i] = values[i] - intercept - slope * i
        broken, rho = _innovations(residuals, split)
        if broken >= smooth:
            continue
        local = (n - P[2] - 2 * sloped) * np.log(smooth / broken)
        overall = -whole * np.log(max(1 - (smooth - broken) / whole, 1e-9))
        ratio = min(local, overall * P[3])
        if ratio > 10:
            for i in range(n - 1, 0, -1):
                residuals[i] -= rho * residuals[i - 1]
            residuals[0] = residuals[split] = 0.0
            spread = min(split, n - split) * (1 - rho) ** 2 + 1
            ratio = tempered(
                ratio / inflation(residuals) ** P[4],
                P[5] * max(tail_weight(residuals) - 1, 0) / np.sqrt(spread),
            )
        ratio -= P[6] * sloped
        if ratio > best[0]:
            best = (ratio, split, sloped)
    return best


P = np.array([3, 4, 3, 1, 1, 1, 6.0, 0])


@compiled
def break_ratios(stretches: Floats, curves: Floats, whole: int, P: Floats) -> tuple[Floats, Array, Array]:
    shape = stretches.shape[:2]
    ratios, splits, sloped = np.zeros(shape), np.zeros(shape, np.int64), np.zeros(shape, np.bool_)
    for i in range(shape[0]):
        for j in range(shape[1]):
            ratios[i, j], splits[i, j], sloped[i, j] = _break_ratio(stretches[i, j], curves, whole, P)
    return ratios, splits, sloped
