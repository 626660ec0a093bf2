"""Each field's forecast from its own past, so that the tests see only what was not expected.

The forecast is an ARMA(1,1) filter: next = decay·forecast + gain·error. It spans independent noise
(both 0), autoregression (equal) and noise round a wandering level (decay 1).
"""

import numpy as np

from detectors.compiled import Array, Floats, compiled
from detectors.online.ranks import MIDDLE, normal_scores, quantile_knots, tie_tolerance

FILTERS = np.array(
    [(0.0, 0.0), (0.0, -0.6), (-0.4, -0.4), (0.3, 0.3), (0.5, 0.5)]
    + [(decay, decay * share) for decay in (0.7, 0.8, 0.9, 0.96, 1.0) for share in (1.0, 0.6, 0.3, 0.15)]
    + [(0.6, 0.6), (0.85, 0.85), (0.93, 0.93), (0.96, 0.07), (1.0, 0.07), (1.0, 0.03)]
)
# Log-likelihood that a filter must gain over independence; noise alone seldom gains as much.
DEPENDENCE_EVIDENCE = 6.0
# Taking wander for a return to the mean floods, and the reverse only delays. So wander gets a bonus
# per row, and back the log-likelihood that the others gain from a stretch's own mean.
WANDER_BONUS = 0.008
CENTRING_BIAS = 3.0
_WANDERS = (FILTERS[:, 0] == 1) & (FILTERS[:, 1] > 0.1)


def filter_gains(rows: Floats) -> Floats:
    """The log-likelihood per row that each filter gains over independence, as (filter, field)."""
    series = rows.T.copy()
    knots = quantile_knots(series)
    scores = normal_scores(series, knots)
    errors = _squared_errors(scores - scores.mean(axis=1, keepdims=True)) + 1e-3
    gains = np.log(errors[:, :1] / errors) / 2 + _WANDERS * (WANDER_BONUS + CENTRING_BIAS / len(rows))
    # Taking a forecast from a flag or a small count would break its ties, and rank mere rounding.
    tied = (
        np.diff(knots[:, MIDDLE - 2 : MIDDLE + 3]) <= np.array([[tie_tolerance(own)] for own in knots])
    ).sum(axis=1) >= 2
    return np.asarray(np.where(tied, np.minimum(gains.T, 0), gains.T))


def best_filters(evidence: Floats) -> Floats:
    """Each field's (decay, gain), from the log-likelihoods gathered so far."""
    return np.asarray(FILTERS[np.argmax(evidence - DEPENDENCE_EVIDENCE * (FILTERS[:, 1:] != 0), axis=0)])


def wanders(filters: Floats) -> Array:
    """Whether each filter follows a level that moves slowly."""
    decay, gain = filters.T
    return np.asarray((decay > 0.95) | (np.abs(gain) < decay / 2))


def long_run_ratio(filters: Floats) -> Floats:
    """How many times the variance of a long mean exceeds that of independent values. Huge for wander."""
    decay, gain = np.minimum(filters[:, 0], 1 - 1e-6), filters[:, 1]
    return np.asarray((1 + gain / (1 - decay)) ** 2 / (1 + gain**2 / (1 - decay**2)))


@compiled
def _squared_errors(series: Array) -> Floats:
    decay, gain = FILTERS[:, 0].copy(), FILTERS[:, 1].copy()
    errors = np.zeros((len(series), len(FILTERS)))
    for f in range(len(series)):
        forecast = np.zeros(len(FILTERS))
        total = errors[f]
        for value in series[f]:
            for k in range(len(forecast)):
                error = value - forecast[k]
                total[k] += error * error
                forecast[k] = decay[k] * forecast[k] + gain[k] * error
    return errors


# Columns of a model, which has a row per field.
CENTRE, DECAY, GAIN, LOW, HIGH, FORECAST = range(6)


@compiled
def forecast_errors(rows: Floats, model: Floats) -> Floats:
    """What each value adds to its forecast, as one series per field. Moves the model's forecasts on.

    An error feeds back only within [LOW, HIGH]: a spike leaves no trace, and a step leaves a long one.
    """
    errors = np.empty((rows.shape[1], len(rows)))
    for f in range(rows.shape[1]):
        centre, decay, gain, low, high, forecast = model[f]
        for i in range(len(rows)):
            errors[f, i] = np.nan if np.isinf(rows[i, f] - centre) else rows[i, f] - centre
        for i in range(len(rows) if gain else 0):
            errors[f, i] -= forecast
            feedback = 0.0 if np.isnan(errors[f, i]) else min(max(errors[f, i], low), high)
            forecast = decay * forecast + gain * feedback
        model[f, FORECAST] = forecast
    return errors
