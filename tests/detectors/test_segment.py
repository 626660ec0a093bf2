import numpy as np
import pytest

from benchmarks.offline import UNCHANGING
from benchmarks.offline_scores import adjusted_rand, covering, f1
from benchmarks.scenarios import CHANGES, QUIET, RESTLESS, autoregressive, normal
from detectors import segment


def indices(z):
    return [boundary.change_index for boundary in segment(z)]


def noise(*shape):
    return np.random.default_rng(0).normal(size=shape)


def step(n, at):
    return (np.arange(n) >= at).astype(float)


@pytest.mark.parametrize(
    ("z", "expected"),
    [
        (step(15, 7), [7]),
        (noise(15) + 10 * step(15, 8), [8]),
        (noise(1000) + 10 * step(1000, 990), [990]),
        (noise(500) + 8 * (np.arange(500) // 100), [100, 200, 300, 400]),
        (noise(1500) + 8 * (np.arange(1500) // 50 % 2), list(range(50, 1500, 50))),
        (noise(300) + 1e9 * step(300, 100) + 8 * step(300, 200), [100, 200]),
        (1e12 + noise(300) + 9 * step(300, 77), [77]),
        (1e300 * (noise(100) + 9 * step(100, 40)), [40]),
        (noise(200, 300) + 0.5 * step(200, 120)[:, None], [120]),
        (np.eye(4)[(noise(400) > 0) + 2 * step(400, 200).astype(int)], [200]),
        (noise(2000) + np.linspace(0, 30, 2000) - 8 * step(2000, 700), [700]),
        (noise(1000).cumsum() + 30 * step(1000, 400), [400]),
        (np.full((100, 2), 0.1), []),
        (np.arange(500.0), []),
    ],
)
def test_plain_steps_are_exact(z, expected):
    assert indices(z) == expected


@pytest.mark.parametrize(
    ("name", "aspect"),
    [
        ("one-of-32", "level"),
        ("spread-up", "spread"),
        ("correlation", "relation"),
        ("shape", "shape"),
        ("errors", "level"),
    ],
)
def test_each_kind_of_change_is_found_and_named(name, aspect):
    rng, (before, after) = np.random.default_rng(0), CHANGES[name]
    (found,) = segment(np.vstack([before(rng, 500), after(rng, 700)]))
    low, high = found.change_interval
    assert 450 < low <= 500 <= high < 550
    assert found.fields[0].aspect == aspect
    assert 0 < found.pvalue < 0.05


def test_a_turn_is_explained_by_its_slopes():
    (found,) = segment(noise(200) - np.abs(np.arange(200) - 120))
    assert abs(found.change_index - 120) <= 3
    assert found.fields[0].measure == "slope"
    assert (found.fields[0].before, found.fields[0].after) == pytest.approx((1, -1), abs=0.05)


def test_gaps_keep_the_rows_numbering_and_widen_the_interval():
    z = noise(400) + 8 * step(400, 150)
    z[::7] = z[140:155] = z[250:290] = np.nan
    assert [(b.change_index, b.change_interval) for b in segment(z)] == [(155, (140, 155))]


def test_a_field_that_goes_missing_is_a_change():
    z = noise(400, 3)
    z[250:, 1] = np.nan
    assert [(b.change_index, b.fields[0].column, b.fields[0].aspect) for b in segment(z)] == [
        (250, 1, "missing")
    ]


@pytest.mark.parametrize(
    ("draw", "n"),
    [(normal(1), 3000), (QUIET["service"], 300), (autoregressive(1, 0.9), 50), (QUIET["ar-0.9"], 300)],
)
def test_the_level_holds(draw, n):
    rng = np.random.default_rng(0)
    assert np.mean([bool(segment(draw(rng, n))) for _ in range(100)]) <= 0.1


@pytest.mark.parametrize(
    "draw", [*RESTLESS.values(), lambda rng, n: np.linspace(0, 6, n) + rng.normal(size=n)]
)
def test_trend_and_wander_are_no_run_of_changes(draw):
    rng = np.random.default_rng(0)
    assert sum(len(segment(draw(rng, 3000))) for _ in range(5)) <= 2


def test_too_few_rows_are_refused():
    with pytest.raises(ValueError, match="without its empty rows, is too short to test: it has 9 rows"):
        segment(np.append(noise(9), np.full(50, np.nan)))


def test_the_benchmark_scores_match_worked_examples():
    assert f1([10], [[], [10], [50]]) == pytest.approx(0.90909, abs=1e-5)
    assert covering([10], [[], [10], [40]], 45) == pytest.approx(0.79541, abs=1e-5)
    assert adjusted_rand([2, 3], [2], 4) == pytest.approx(4 / 7)


@pytest.mark.parametrize("name", ["ar-0.9 under noise", "lognormal ar-0.9", "daily"])
def test_the_level_holds_on_a_short_stretch_of_slow_noise(name):
    rng = np.random.default_rng(0)
    assert np.mean([bool(segment(UNCHANGING[name](rng, 200))) for _ in range(100)]) <= 0.1


def test_a_pvalue_falls_with_the_size_of_a_jump_in_a_trend():
    walk = noise(1000).cumsum() + np.arange(1000)
    [small], [large] = (segment(walk + size * step(1000, 400)) for size in (12, 24))
    assert large.pvalue < small.pvalue**2


def test_a_sparse_field_changes_only_where_its_values_do():
    z = noise(3000, 2)
    z[np.random.default_rng(1).random(3000) > 0.03, 1] = np.nan
    assert segment(z) == []
    [found] = segment(z + [0, 4] * step(3000, 1500)[:, None])
    assert found.fields[0].column == 1 and abs(found.change_index - 1500) < 100


def test_min_effect_leaves_out_a_small_change():
    z = noise(3000) + step(3000, 1000) + 5 * step(3000, 2000)
    assert (len(segment(z)), [b.change_index for b in segment(z, min_effect=2)]) == (2, [2000])


def test_held_readings_count_once():
    rng = np.random.default_rng(0)
    assert sum(bool(segment(RESTLESS["held"](rng, 100))) for _ in range(40)) <= 4
    assert indices(np.repeat(noise(100) + 6 * step(100, 40), 4)) == [160]


def test_crowded_steps_are_not_taken_for_a_wander():
    lengths = np.random.default_rng(0).integers(20, 60, 20)
    found = indices(np.repeat(3 * (np.arange(20) % 2), lengths) + noise(lengths.sum()))
    assert found == pytest.approx(lengths.cumsum()[:-1].tolist(), abs=3)


@pytest.mark.parametrize("n", [30, 200, 2000])
def test_a_plain_regression_in_the_last_three_rows_stands_among_many_keys(n):
    [found] = segment((100 + 2 * noise(n)) * (1 + 0.3 * step(n, n - 3)), alpha=0.05 / 200)
    assert found.change_index == n - 3


def test_a_small_move_of_one_hump_is_told_by_that_hump():
    misses = np.random.default_rng(1).random(2000) < 0.3
    [found] = segment(np.where(misses, 1000 + 100 * noise(2000), 5 + 2 * step(2000, 1000) + noise(2000) / 2))
    [field] = found.fields
    assert (field.measure, [field.before, field.after]) == ("lower mode", pytest.approx([5, 7], abs=0.1))
