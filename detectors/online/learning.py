"""When each field's quantiles and dependence are learnt, and how the tests are set up from them."""

import numpy as np

from detectors.calibration import SPECTRUM_ROWS, quadratic_law
from detectors.compiled import Array, Floats
from detectors.online.baseline import Baseline
from detectors.online.history import BLOCK, NEVER
from detectors.online.mahalanobis import Mahalanobis
from detectors.online.scan import fill_scan
from detectors.online.scores import KINDS, LEVEL, MISSING, POOLED, by_field
from detectors.online.settings import Settings
from detectors.online.steps import WARM_UP
from detectors.online.stream import FIRST_FIT, NO_SPLITS, Stream
from detectors.online.window import GramWindow, Kernel, best_split, blocks_in_view
from detectors.samples import evenly, is_sorted

REVIEW = 2048  # Rows between two estimates of a settled field's dependence.
WANDERING = 48.0  # A field with a longer autocorrelation time outgrows its quantiles.
RECURRING = 1.35  # Changes of one field, fading over a window, from which they count as its dependence.
PINNED_ROWS = 8192  # More add little, and each key pays for them.


def pin(stream: Stream, settings: Settings) -> None:
    """Takes the pinned baseline as what the stream is like, from its first row."""
    assert settings.baseline is not None
    rows = np.full((min(len(settings.baseline), PINNED_ROWS), stream.width), np.nan)
    rows[:, : settings.baseline.shape[1]] = evenly(settings.baseline, PINNED_ROWS)
    if is_sorted(rows):  # Then it is a sample, and its order says nothing.
        rows = np.random.default_rng(0).permutation(rows)
    reference, columns = stream.stages.reference, np.arange(stream.width)
    reference.fit(columns, rows, rows, np.full(stream.width, len(rows)), 0)
    scores = reference.score(rows, rows)
    reference.pin_dependence(scores, settings.tuning)
    stream.stages.steps.pin(rows, settings.tuning)
    points = stream.points(scores, settings)
    stream.stages = stream.stages._replace(
        baseline=Baseline.of(points, Kernel.of(points, settings.exact)),
        mahalanobis=Mahalanobis.of(rows[:, : settings.baseline.shape[1]]),
    )
    stream.due = min(stream.due, stream.clock.closed + BLOCK)


def review(stream: Stream, settings: Settings) -> None:
    """At the end of a block: takes the quantiles of young and wandering fields, and the dependence."""
    end, stages, reference = stream.clock.scanned, stream.stages, stream.stages.reference
    observed, residuals = stream.rows(end)
    ages = np.clip(end - stream.since, 0, len(observed))
    settled = stream.fitted - stream.since >= stages.history.capacity
    periodic = end - stream.reviewed >= _period(stream)
    drifts = by_field(reference.inflation)[:, LEVEL] > WANDERING
    refit = (end >= _next_fits(stream)) | (
        periodic & settled & (drifts | (by_field(reference.size)[:, LEVEL] < BLOCK))
    )
    refit &= ages >= FIRST_FIT
    stream.fitted[refit] = end
    if stream.season.number == np.inf:
        stream.season.number = np.nan
    if settings.baseline is None:
        # A stretch that the season has masked says nothing of the values.
        masked = np.isnan(residuals[-FIRST_FIT:]) & ~np.isnan(observed[-FIRST_FIT:])
        enough = masked.mean(axis=0) <= 0.5
        # How often a field is missing does not depend on its quantiles, so that baseline keeps its length.
        parts = [
            by_field(part) for part in (reference.means, reference.variances, reference.size, reference.end)
        ]
        kept = [part[settled, MISSING] for part in parts]
        reference.fit(np.flatnonzero(refit & (enough | ~settled)), residuals, observed, ages, end)
        for part, old in zip(parts, kept, strict=True):
            part[settled, MISSING] = old
    scores = reference.score(residuals, observed)

    watched, joint_age = stream.fitted > 0, min(end - stream.joint_since, len(observed))
    joint_age = joint_age if watched.all() and joint_age >= FIRST_FIT else 0
    # Changes that keep coming are learnt as dependence, by looking past them.
    lengths = np.where(stream.changes > RECURRING, len(observed), ages) * (watched & (refit | periodic))
    if not settings.exact:
        reference.learn_dependence(
            scores, np.r_[[joint_age] * POOLED, lengths.repeat(KINDS)], settings.tuning
        )
    stream.reviewed = end if periodic or not stream.reviewed else stream.reviewed
    if refit.any() or stages.scan.start[0] == NEVER:
        rebuild(stream, scores, settings)
    _set_penalties(stream, settings)
    stream.due = int(min(_next_fits(stream).min(initial=NEVER), stream.reviewed + _period(stream)))
    if end - stream.joint_since < FIRST_FIT:
        stream.due = min(stream.due, end + BLOCK)


def _period(stream: Stream) -> int:
    return min(max(stream.reviewed, WARM_UP), REVIEW)


def _next_fits(stream: Stream) -> Array:
    """A field's quantiles are taken whenever its age has tripled, until the kept rows are its own."""
    age, most = stream.fitted - stream.since, stream.stages.history.capacity
    return np.where(
        age >= most, NEVER, stream.since + np.where(5 * age > most, most, np.maximum(3 * age, FIRST_FIT))
    )


def rebuild_all(stream: Stream, settings: Settings) -> None:
    """Sets all that follows from the core of a checkpoint."""
    stream.stages.reference.inflate(settings.tuning)
    stream.predict(settings)
    if stream.reviewed:
        # A new column has been missing so far, and it is a change that it no longer is.
        new, end, reference = (
            (stream.fitted == 0) & (stream.since == 0),
            stream.clock.scanned,
            stream.stages.reference,
        )
        observed, residuals = stream.rows(end)
        stream.fitted[new] = by_field(reference.weight)[new] = end
        reference.fit(np.flatnonzero(new), residuals, observed, np.full(stream.width, len(observed)), end)
        rebuild(stream, reference.score(residuals, observed), settings)


def rebuild(stream: Stream, scores: Array, settings: Settings) -> None:
    """Sets the scan's sums, the Gram sums and a learnt baseline from the scores of the kept rows."""
    end, reference, scan = stream.clock.scanned, stream.stages.reference, stream.stages.scan
    first, watched = end - scores.shape[1], stream.fitted > 0
    by_field(scan.start)[:] = np.where(watched, np.maximum(stream.since, first), NEVER)[:, None]
    is_joint = watched.all() and end - stream.joint_since >= FIRST_FIT
    scan.start[:POOLED] = max(stream.joint_since, first) if is_joint else NEVER
    _set_penalties(stream, settings)
    fill_scan(scan, scores, end, reference.variances)

    points, since = stream.points(scores, settings), max(stream.joint_since - first, 0)
    kernel, baseline = Kernel.of(points[:, :0], settings.exact), stream.stages.baseline
    if is_joint:
        scan.joint_law[:] = _joint_law(by_field(scores)[:, LEVEL, since:].T)
    if is_joint and (settings.exact or points.shape[1] - since >= WARM_UP):
        kernel = Kernel.of(points[:, since:], settings.exact)
        if settings.baseline is None:
            baseline = Baseline.of(points[:, since:], kernel)
    closed = points[:, : points.shape[1] - end % BLOCK]
    window = GramWindow.of(closed, settings.window, kernel)
    stream.stages = stream.stages._replace(window=window, baseline=baseline)
    stream.stages.readings.window_mmd[0] = best_split(window, blocks_in_view(window, settings.window), 1.0)[0]
    if settings.exact:
        stream.splits = NO_SPLITS.moved_on(closed[:, since:], settings.window, kernel)


def _set_penalties(stream: Stream, settings: Settings) -> None:
    penalty, reference, tuning = stream.stages.scan.penalty, stream.stages.reference, settings.tuning
    penalty[:] = np.log(stream.width) + tuning.shape_penalty
    by_field(penalty)[:, LEVEL] = np.log(stream.width) + tuning.level_penalty
    penalty[:POOLED] = tuning.level_penalty if stream.width > 1 else np.inf
    penalty += tuning.warm_up_penalty * (WARM_UP / np.maximum(reference.weight, WARM_UP)) ** 2
    # Beside fields that wander, one that seems steady is seldom as steady as it seems.
    wandering = np.mean(by_field(reference.inflation)[:, LEVEL] > WANDERING)
    penalty += tuning.wandering_penalty * wandering**2
    stream.stages.steps.weight[:] = 1.0 if wandering else tuning.steady_weight
    seasonal = tuning.season_variance * (settings.baseline is None and stream.season.applies.any())
    stream.stages.scan.excess_variance[:] = tuning.wandering_variance * wandering + seasonal


def _joint_law(levels: Array) -> Floats:
    """The null law of the sum of the squared deviates of all these level scores."""
    deviations = levels.std(axis=0)
    sample = (evenly(levels, SPECTRUM_ROWS) / np.maximum(deviations, 1)).astype(np.float32)
    law = quadratic_law(sample @ sample.T, least_eigenvalue=1.0)
    law[0] = np.count_nonzero(deviations) or 1
    law[1] = max(law[1], 2 * law[0])
    return law
