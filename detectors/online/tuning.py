"""The constants that trade sensitivity for quiet. `python -m benchmarks.ablations` shows their worth."""

from typing import NamedTuple


class Tuning(NamedTuple):
    # The step test holds a contrast against its usual size, the level that its peaks keep reaching.
    step_evidence: float = 1.15  # Times the cube of that ratio. At the default, 2.3 is an alarm.
    width_penalty: float = 0.25  # With more fields, one of them steps by chance more often.
    slowness: float = 0.5  # A longer contrast has to be larger, since real fields drift.
    least_step: float = 0.1  # Of the field's range. No usual step is smaller, however smooth the field.
    step_spike: float = 0.42  # No usual step is under this share of the usual spike, as three may meet.
    scatter_share: float = 0.7  # The scatter is bounded, so it needs only this share of a step's ratio.
    scatter_growth: float = 1.0  # Its usual rise is at least this times what it was just before,
    least_scatter: float = 0.21  # and this share of the range. Two odd values add a quarter.
    range_fading: float = 0.017  # A block. The range forgets an incident sooner than the steps do.
    steady_weight: float = 0.65  # On the scatter and the pooled mean, in a stream where no field wanders.
    prior_rows: float = 64.0  # Rows. The peaks of a short past are too low.
    half_life: float = 128.0  # Blocks after which a peak that no longer recurs counts half.
    quiet_windows: float = 4.0  # Peaks that raised no alarm are usual if they recur within so many windows.
    peer_weight: float = 0.6  # Where some field or other often steps, a step in one is less news.
    pooled_weight: float = 0.45  # The mean ratio over the fields is held against this share of its own peaks,
    pooled_floor: float = 0.118  # and against no less than this.
    pooled_cap: float = 5.0  # No one field carries that mean.
    most_learnt: float = 2.0  # Times their usual size, of the pooled peaks.
    range_evidence: float = 11.0  # For a level that lies a whole range beyond the range.
    least_run: float = 10.0  # Any gauge may repeat a reading for so many rows.
    schedule_margin: float = 1.25  # A step up to this multiple of the usual one at that hour is expected.

    # The rank tests divide by the autocorrelation time, and each gives up evidence for being one of many.
    level_penalty: float = -1.6  # Successive looks overlap, so this is a credit.
    shape_penalty: float = 0.0  # For spread, shape, tails and gaps, which change less often than levels.
    warm_up_penalty: float = 24.0  # At the end of the warm-up, when little is known of the dependence.
    wandering_penalty: float = 60.0  # Times the square of the share of the fields that wander,
    wandering_variance: float = 0.04  # and the same share makes long means less certain, by this much a row.
    wander: float = 2.5  # Memory beyond this multiple of an autoregression's is a slow wander.
    inflation_memory: float = 8000.0  # Rows.
    inflation_mean: float = 0.5  # The power of the mean over windows: a volatile one counts for more.

    # The season.
    season_correlation: float = 0.6  # Between successive cycles, for a field to have a season.
    season_variance: float = 0.003  # A row, for long means: no day is just like the profile.

    # What an alarm says.
    negligible: float = 0.05  # Of the field's range. A level that moves less is no event.
    named: float = 0.35  # A field takes part in a change from this share of its own threshold.
    plain_effect: float = 3.0  # Deviations. So large a change shows in a few rows, and so does its return.
    return_tolerance: float = 0.25  # The share of such a change that may remain when it is over.
    subtle_return_tolerance: float = 0.7  # A small change and its return are both measured at a lucky moment.


TUNING = Tuning()
