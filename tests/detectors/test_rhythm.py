import numpy as np
import pytest
from scipy.signal import lfilter
from scipy.stats import zscore

from detectors import neighbours, segment
from detectors.online.rhythm_watch import RhythmWatch
from detectors.periods import periods


def wave(lengths, rows, noise=0.1, seed=0):
    rng = np.random.default_rng(seed)
    cycles = np.cumsum(rng.normal(1, 0.02, np.sum(rows)) / np.repeat(lengths, rows))
    return rng.normal(np.sin(2 * np.pi * cycles), noise)


def beats(lengths, rows):
    phase = np.cumsum(1 / np.repeat(lengths, rows)) % 1
    pulse = np.exp(-(((phase - 0.3) / 0.02) ** 2)) + 0.3 * np.exp(-(((phase - 0.6) / 0.06) ** 2))
    return np.random.default_rng(0).normal(pulse, 0.03)


def watched(rows, restart_at=None):
    watch, found = RhythmWatch(), []
    while (count := watch.due) <= len(rows):
        if restart_at and count >= restart_at:
            watch = RhythmWatch.of(watch.state())
        if change := watch.check(rows[max(count - 1000, 0) : count], 1e6):
            found.append((count, change))
    return found


@pytest.mark.parametrize(
    ("make", "lengths", "rows"),
    [
        (wave, [20, 16.67], [3000, 3000]),
        (wave, [40, 10, 40], [600, 600, 600]),
        (wave, [500, 350], [6000, 6000]),
        (beats, [100, 57], [2500, 1500]),
    ],
)
def test_a_change_of_period_is_found_and_told(make, lengths, rows):
    found = segment(make(lengths, rows))
    assert [b.change_index for b in found] == pytest.approx(np.cumsum(rows)[:-1], abs=max(lengths))
    for boundary, old, new in zip(found, lengths, lengths[1:], strict=False):
        field = boundary.fields[0]
        assert (field.measure, [field.before, field.after]) == ("period", pytest.approx([old, new], rel=0.03))


def test_a_waveform_played_backwards_is_a_change():
    forwards = beats([50], [2000])
    [found] = segment(np.concatenate([forwards[:1000], forwards[:999:-1]]))
    assert found.change_interval[0] <= 1000 <= found.change_interval[1]
    assert found.fields[0].measure == "waveform match"
    assert found.fields[0].before > found.fields[0].after


def test_a_steady_rhythm_keeps_the_level():
    rng = np.random.default_rng(0)
    steady = [wave([rng.uniform(6, 60)], [1200], rng.uniform(0.02, 0.5), seed) for seed in range(20)]
    resonant = [lfilter([1], [1, -1.85, 0.95], rng.normal(size=1200)) for _ in range(20)]
    assert sum(bool(segment(values)) for values in steady + resonant) <= 4


def test_the_edges_of_a_cycle_are_no_changes_but_an_outage_and_a_step_are():
    saw = np.random.default_rng(0).normal(np.arange(3000) % 100, 1)
    assert segment(saw) == []
    saw[1040:1070] = -200
    saw[2030:] += 150
    assert [b.change_index for b in segment(saw)] == [1040, 1070, 2030]


def test_noise_wander_and_steps_do_not_oscillate():
    noise = np.random.default_rng(0).normal(size=(50, 1000))
    steps = noise + 5 * (np.arange(1000) > 300)
    series = np.vstack([noise, noise.cumsum(axis=1), lfilter([1], [1, -0.9], noise), steps, np.ones(1000)])
    assert np.mean(periods(series) > 0) < 0.03


def test_neighbours_are_the_nearest_windows_that_do_not_overlap():
    values, width = np.random.default_rng(0).normal(size=200), 12
    sources, targets = neighbours.edges(neighbours.delay_vectors(values, width), 1)
    for i in range(len(sources)):
        source, target, part = sources[i], targets[i], i * neighbours.GOLDEN % 1
        others = [j for j in range(len(values) - width + 1) if abs(j - source) >= width]
        window = (1 - part) * zscore(values[source:][:width]) + part * zscore(values[source + 1 :][:width])
        assert target == max(others, key=lambda j: np.corrcoef(window, values[j : j + width])[0, 1])


def test_a_stream_is_watched_in_the_field_that_oscillates():
    rows = np.column_stack([np.random.default_rng(1).normal(size=6000), wave([20, 16.67], [3000, 3000], 0.2)])
    [(seen, change)] = watched(rows)
    assert abs(change.change_index - 3000) < 40 and seen < 3300
    [field] = change.fields
    assert (field.column, [field.before, field.after]) == (1, pytest.approx([20, 16.67], rel=0.03))
    assert watched(rows, restart_at=2000) == [(seen, change)]


def test_a_stream_that_does_not_oscillate_is_seldom_looked_at():
    watch, rows = RhythmWatch(), np.random.default_rng(0).normal(size=(1000, 3))
    for _ in range(10):
        assert watch.check(rows[-watch.due :], 1e6) is None
    assert watch.due > 8000
