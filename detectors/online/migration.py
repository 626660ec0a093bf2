"""Reads format 1, which version 0.1 wrote. Its counts, rows, season and open changes carry over.

Its calibration was of another method, so the new one is learnt from its rows.
"""

from collections.abc import Mapping

import numpy as np

from detectors.compiled import Array, Floats
from detectors.explanation import Aspect, describe
from detectors.online import learning
from detectors.online.diagnosis import NEAR
from detectors.online.history import BLOCK, History
from detectors.online.loop import Clock
from detectors.online.settings import Settings
from detectors.online.stream import Stream
from detectors.online.verdicts import Verdicts
from detectors.season import Season


def from_format_1(state: Mapping[str, Array], settings: Settings) -> tuple[Stream, Verdicts]:
    window, exact, period, pinned = state["settings"]
    settings.check_fits(np.array([window, exact, pinned]))
    old = History(*(np.array(state[f"history.{name}"]) for name in History._fields))
    (stored, scanned, closed), start = state["clock"].tolist(), int(state["start"])
    stream, verdicts = Stream(settings, old.width), Verdicts(differs=bool(state["differs"]), differed=scanned)
    if not stored:
        return stream, verdicts
    if settings.baseline is not None:
        learning.pin(stream, settings)

    # Rows were kept without their season.
    residuals = old.rows(0, stored, stored)
    offsets = _offsets(state, len(residuals)) if period else np.zeros(residuals.shape)
    rows = residuals + offsets
    stream.clock = Clock(stored, stored, scanned, closed)
    stream.stages.history.fill(rows, stored)
    if period and period == settings.period:
        _take_season(stream, state, settings, rows, residuals)
    stream.since[:] = stream.joint_since = start
    stream.changed[:] = max(int(state["changed"]), 0)
    stream.stages.steps.replay(stream.rows(scanned)[0], scanned, settings.window, settings.tuning)
    if state["fitted"]:
        learning.review(stream, settings)
        learning.rebuild_all(stream, settings)

    indices, samples = state["departures.indices"], state["departures.samples"]
    latest = residuals[-max(stored - int(state["changed"]), 1) :][-BLOCK:]
    for index, before, after in zip(indices.tolist(), samples, [*samples[1:], latest], strict=False):
        _open(verdicts, index, before, after, settings)
    return stream, verdicts


def _offsets(state: Mapping[str, Array], count: int) -> Floats:
    """What the season added to the last rows. They had no times, so the open bin's pace is taken for all."""
    phases, (within, weight) = state["season.phases"], state["season.sums"][:, 0]
    if not len(phases):
        return np.zeros((count, len(state["season.level"])))
    times = state["season.buffer"][:, 0]
    last = times[-1] if len(times) else min(2 * within / max(weight, 1), 1)
    pace = (times[-1] - times[0]) / (len(times) - 1) if len(times) > 1 else last / (weight + len(times))
    bins = state["season.open_bin"] + last - pace * np.arange(count)[::-1]
    cycles = bins / state["season.cycles"].shape[1]
    return np.column_stack([np.interp(cycles, phases, shape, period=1) for shape in state["season.shape"].T])


def _take_season(
    stream: Stream, state: Mapping[str, Array], settings: Settings, rows: Floats, residuals: Floats
) -> None:
    cycles, open_bin = state["season.cycles"][..., 1:], float(state["season.open_bin"])
    bins = cycles.shape[1]
    stream.season = season = Season.unknown(bins, stream.width)
    for ago, levels in zip(range(len(cycles))[::-1], cycles, strict=True):
        season.turn(open_bin // bins - ago)
        season.cycle.counts[:], season.cycle.means[:] = np.isfinite(levels), np.nan_to_num(levels)
    season.has_level[:] = state["season.shape"].any(axis=0)
    stream.predict(settings)
    stream.stages.arrivals.times[:] = (open_bin + 0.5) / bins
    if season.applies.any():
        ring = History.empty(settings.kept_rows, stream.width)
        ring.fill(residuals if settings.baseline is None else rows, stream.clock.stored)
        stream.stages = stream.stages._replace(residuals=ring)


def _open(verdicts: Verdicts, index: int, before: Floats, after: Floats, settings: Settings) -> None:
    """Only rows from before an open change were kept. Its fields are those that differ from them."""
    spreads = np.array(
        [
            np.nanstd(rows, axis=0) if len(rows) >= NEAR else np.nanstd(before, axis=0)
            for rows in (before, after)
        ]
    )
    moves = np.nan_to_num(
        [
            np.abs(np.nanmean(after, axis=0) - np.nanmean(before, axis=0))
            / np.maximum(spreads[0], spreads[1] / 2),
            np.abs(np.log(spreads[1] / spreads[0])),
            4 * np.abs(np.isnan(after).mean(axis=0) - np.isnan(before).mean(axis=0)),
        ],
        posinf=10,
    )
    kinds: tuple[Aspect, ...] = "level", "spread", "missing"
    sizes = moves.max(axis=0)
    fields = describe(
        before, after, sizes * (sizes >= sizes.max() / 2), [kinds[k] for k in moves.argmax(axis=0)]
    )
    verdicts.returns.open(index, list(fields), before, after, settings.tuning)
