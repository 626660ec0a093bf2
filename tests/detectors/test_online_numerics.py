"""The incremental statistics against slow, obvious versions."""

import numba
import numpy as np
import pytest

from detectors import ChangeDetector
from detectors.calibration import Peaks, learn_peaks
from detectors.descriptive import median, short_medians, winsorised
from detectors.gram import split_discrepancies
from detectors.online.baseline import LATEST, Baseline, compare_points
from detectors.online.history import BLOCK, History, store
from detectors.online.medians import Medians, advance
from detectors.online.scan import NEAR_SPLITS, Scan, close_scan, fill_scan, look_at_scores
from detectors.online.splits import Splits
from detectors.online.window import GramWindow, Kernel, best_split, slide
from detectors.simd import lanes


def entry(function):
    """For a function that only compiled code can call."""
    return numba.njit(lambda *arguments: function(*arguments))


def distances(x, y):
    return np.linalg.norm(x[:, None].astype(float) - y[None].astype(float), axis=2)


def squared_mmd(x, y, bandwidth=None):
    def mean_kernel(a, b):
        return np.exp(-(distances(a, b) ** 2) / ((bandwidth or 2 * x.shape[1]) * 50**2)).mean()

    return mean_kernel(x, x) + mean_kernel(y, y) - 2 * mean_kernel(x, y)


@pytest.mark.parametrize("fields", [1, 8, 21])
def test_gram_sums_after_many_wraps(fields):
    points = np.random.default_rng(0).integers(-125, 126, (100 * BLOCK, fields)).astype(np.int8)
    splits, kernel = Splits.none(), Kernel.of(points.T, exact=True)
    for block in np.split(points, 100):
        splits = splits.moved_on(block.T, 150, kernel)
    last = points[-150:]
    naive = [squared_mmd(last[:i], last[i:]) for i in range(1, 150)]
    np.testing.assert_allclose(split_discrepancies(splits.earlier, splits.later)[1:-1], naive, atol=5e-5)
    assert Splits.none().moved_on(points.T, 150, kernel).mmd() ** 2 == pytest.approx(
        max(naive[14:135]), abs=5e-5
    )


@pytest.mark.parametrize("fields", [1, 8, 21])
def test_block_sums_after_many_wraps(fields):
    points = np.random.default_rng(0).integers(-125, 126, (101 * BLOCK, fields)).astype(np.int8)
    points[-2 * BLOCK :] //= 2
    window, last = GramWindow.of(points.T, 300, Kernel.of(points.T, exact=True)), points[-5 * BLOCK :]
    naive = max(squared_mmd(last[:i], last[i:]) for i in range(BLOCK, 5 * BLOCK, BLOCK))
    assert best_split(window, 5, 1.0)[0] ** 2 == pytest.approx(naive, abs=5e-5)
    np.testing.assert_array_equal(window.in_order(), last.T)


def test_medians_and_winsorising_leave_out_what_is_missing():
    rng = np.random.default_rng(0)
    rows = np.where(rng.random((15, 21)) < np.linspace(0, 0.8, 21), np.nan, rng.standard_normal((15, 21)))
    np.testing.assert_allclose(short_medians(rows), np.nanmedian(rows, axis=0))
    assert np.isnan(short_medians(np.full((3, 1), np.nan)))
    assert [median(rows[:count, 0]) for count in (1, 14, 15)] == [np.median(rows[:n, 0]) for n in (1, 14, 15)]
    np.testing.assert_array_equal(winsorised(np.array([0, 1, np.nan, 2, 3, 1e9])), [0, 1, np.nan, 2, 3, 23])


def test_mmd_is_theorem_6s_distance_between_the_normal_scores():
    rows, detector = np.random.default_rng(0).standard_normal((2048, 2)), ChangeDetector(detectors=["sphere"])
    rows[1700:] += 0.9
    assert detector.update(rows) == []
    points = 50 * np.clip(rows[-1024:], -2.5, 2.5)
    naive = max(squared_mmd(points[:i], points[i:], 0.5) for i in range(128, 897, BLOCK)) ** 0.5
    assert detector.status().mmd == pytest.approx(naive, rel=0.05)

    [change] = ChangeDetector(false_alarm_every=1e30).update(rows)
    points = 50 * np.clip(rows[: change.detected_index + 1][-1000:], -2.5, 2.5)
    naive = max(squared_mmd(points[:i], points[i:], 0.5) for i in range(600, 901, 10)) ** 0.5
    assert change.mmd == pytest.approx(naive, rel=0.05)


def test_the_scan_gives_the_permutation_statistic_after_many_wraps():
    scores = np.random.default_rng(0).integers(-100, 101, (3, 100 * BLOCK)).astype(np.int8)
    scan, least, inflation = Scan.idle(3, 256), np.zeros(3, np.float32), np.full(3, 1.5, np.float32)
    evidence, ages = np.zeros((16, 2)), np.zeros((16, 2), np.int64)
    scan.start[:] = 0
    fill_scan(scan, scores[:, :BLOCK].copy(), BLOCK, least)
    close, look = entry(close_scan), entry(look_at_scores)
    for first in range(BLOCK, 100 * BLOCK, BLOCK):
        close(scan, first, least)
        scan.upper_skew[:], scan.lower_skew[:], scan.block[:] = 0, 0, scores[:, first : first + BLOCK]
        look(scan, inflation, first, BLOCK, np.inf, evidence, ages)
    window = scores[:, -5 * BLOCK :] / scan.deviation[:, None]
    naive = {
        m: ((window[:, -m:].mean(axis=1) - window[:, :-m].mean(axis=1)) ** 2).max()
        * m
        * (1 - m / 320)
        / 1.5
        / 2
        for m in NEAR_SPLITS
    }
    assert (evidence[-1, 0], ages[-1, 0]) == (
        pytest.approx(max(naive.values()), rel=1e-4),
        max(naive, key=naive.get),
    )
    np.testing.assert_allclose(scan.deviation, scores.std(axis=1), rtol=0.1)


def test_the_contrasts_of_the_running_median():
    rows, medians = np.random.default_rng(0).standard_normal((200, 1)), Medians.empty(1)
    rows[-10:] *= 4
    look = numba.njit(lambda medians, rows, at: advance(medians, rows, at, lanes(0, 1, 8), 3.0))
    for at in range(0, 200, 4):
        look(medians, rows, at)
    y = np.array([np.median(rows[i - 4 : i + 1]) for i in range(4, 200)])
    moves = np.minimum(np.abs(np.diff(rows[:, 0])), 3)
    steps = [y[-m:].mean() - y[-2 * m - 4 : -m - 4].mean() for m in (4, 8, 16)]
    naive = [max(y[-4:] - y[-9:-5], key=abs), *steps, moves[-16:].mean() - moves[-36:-16].mean()]
    np.testing.assert_allclose(medians.contrasts[:, 0], naive)


@pytest.mark.parametrize(("apart", "recurring"), [(1, 1), (2, 7), (15, 7), (20, 1)])
def test_a_peak_recurs_if_it_comes_twice_within_a_window_and_not_at_once(apart, recurring):
    peaks = Peaks.none(1, 1)
    for block in range(40):
        peaks.current[:] = {10: 9, 10 + apart: 7}.get(block, 1)
        learn_peaks(peaks, 0, 15, 0.0, False)
    assert peaks.recurring == recurring


def test_baseline_statistics_after_many_wraps():
    rows = np.clip(np.random.default_rng(0).standard_normal((400 + 30 * BLOCK, 2)), -2.5, 2.5)
    rows[400:] *= 0.3
    points = np.rint(50 * rows).astype(np.int8)
    kernel, compare = Kernel.of(points.T, exact=True), entry(compare_points)
    baseline, window = Baseline.of(points[:400].T, kernel), GramWindow.of(points[:0].T, 100, kernel)
    for block in points[400:].reshape(-1, BLOCK, 2).mT.copy():
        slide(window, block)
        distance, _, emptied = compare(baseline, window, block, 1.0)
    centres, others = points[:200], points[200:400]
    assert distance**2 == pytest.approx(squared_mmd(centres, points[-LATEST:]), abs=1e-5)

    between = distances(centres, centres)
    radii = np.where(between > 0, between, np.inf).min(axis=1) / np.sqrt(2) * (1 - 1e-9)
    radii[np.tril(between == 0, -1).any(axis=1)] = 0
    usual, latest = (distances(sample, centres) < radii for sample in (others, points[-200:]))
    lost, gained = (usual.any(0) & ~latest.any(0)).sum(), (latest.any(0) & ~usual.any(0)).sum()
    crowding = (usual.sum(axis=1) ** 2).sum() / usual.sum()
    assert lost > gained
    assert emptied == pytest.approx((lost - gained) ** 2 / (lost + gained) / crowding / 2)


def test_history_keeps_the_detail_of_any_offset():
    rows = np.random.default_rng(0).standard_normal((3000, 3)) * [1, 1e-40, 0] + [1e12, 0, 0.1]
    rows[::7, 0] = np.nan
    history, taken = History.empty(960, 3), 0
    while taken < len(rows):
        taken += store(history, taken, rows[taken:])
    kept = history.rows(0, 3000, 3000)
    assert len(kept) == 960
    np.testing.assert_allclose(kept[:, 0] - 1e12, rows[-960:, 0] - 1e12, atol=1e-3)
    np.testing.assert_allclose(kept[:, 1] * 1e40, rows[-960:, 1] * 1e40, atol=1e-6)
    assert (kept[:, 2] == 0.1).all()
