"""The incremental statistics against slow, obvious versions."""

import numpy as np
import pytest

from detectors.online.baseline import LATEST, Baseline, compare
from detectors.online.history import BLOCK, History, store
from detectors.online.restlessness import Restlessness
from detectors.online.scan import AGE, Scan, scan_rows
from detectors.online.scores import Scorer, layout
from detectors.online.window import GramWindow, discrepancies


def distances(x, y):
    return np.linalg.norm(x[:, None].astype(float) - y[None].astype(float), axis=2)


def squared_mmd(x, y):
    def mean_kernel(a, b):
        return np.exp(-(distances(a, b) ** 2) / (2 * x.shape[1] * 50**2)).mean()

    return mean_kernel(x, x) + mean_kernel(y, y) - 2 * mean_kernel(x, y)


@pytest.mark.parametrize("fields", [1, 8, 21])
def test_gram_sums_after_many_wraps(fields):
    points = np.random.default_rng(0).integers(-125, 126, (100 * BLOCK, fields)).astype(np.int8)
    window = GramWindow.of(points, 150)
    last = points[-150:]
    naive = [squared_mmd(last[:i], last[i:]) for i in range(1, 150)]
    np.testing.assert_allclose(discrepancies(window)[1:-1], naive, atol=5e-5)


def test_marks_hold_the_sums_of_the_latest_scores_about_two_to_the_octave():
    rows, shape = np.random.default_rng(0).standard_normal((20_004, 3)), layout(3)
    scores = Scorer.fit(rows[:500]).score(rows)
    scan = Scan.empty(1000, 0, scores, shape.levels)
    scan_rows(scan, Restlessness.unknown(1000, len(shape.kind)), shape, scores, 0, 0, np.inf)
    np.testing.assert_allclose(
        scan.sums, [scores[-age:].sum(axis=0) for age in scan.marks[:, AGE]], atol=2e-3
    )
    ages = np.unique(scan.marks[:, AGE])
    assert ages[0] == 4
    assert 750 <= ages[-1] <= 1000
    assert (ages[1:] / ages[:-1]).max() <= 2


def test_baseline_statistics_after_many_wraps():
    rows, shape = np.random.default_rng(0).standard_normal((400 + 30 * BLOCK, 2)), layout(2)
    rows[400:] *= 0.3
    baseline = Baseline.of(rows[:400], np.ones(len(shape.kind)))
    for block in rows[400:].reshape(-1, BLOCK, 2):
        distance, _, emptied = compare(baseline, block, shape.penalty)
    points = np.rint(50 * baseline.scorer.score(rows)[:, shape.levels])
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
