"""What production telemetry asks of the online detector, at its defaults."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.alarms import SPECIALITIES
from benchmarks.scenarios import DAY, MONDAY, autoregressive, traffic
from detectors import ChangeDetector


@pytest.fixture
def rng():
    return np.random.default_rng(11)


def alarms(rows, times=None, **options):
    changes = ChangeDetector(**options).update(np.reshape(rows, (len(rows), -1)), times)
    return [change for change in changes if change.reverts is None]


def places(changes):
    return [change.change_index for change in changes]


@pytest.mark.parametrize(("kind", "deadline"), [("step", 8), ("noise", 16), ("stuck", 60)])
@pytest.mark.parametrize("at", [500, 2300, 5000])
def test_a_plain_change_in_a_field_that_follows_the_day_is_found_in_time(rng, kind, deadline, at):
    rows, times = traffic(rng, 4)
    span = np.ptp(rows[:at, 1])
    rows[at:, 1] = {
        "step": rows[at:, 1] + 2 * span,
        "noise": rows[at:, 1] + span * rng.standard_normal(len(rows) - at),
        "stuck": rows[at - 1, 1],
    }[kind]
    [change] = [
        c
        for c in alarms(rows[: at + 300], times[: at + 300])
        if c.change_index >= at - 8 and c.fields[0].column == 1
    ]
    assert change.change_index == pytest.approx(at, abs=10)
    assert change.detected_index < at + deadline


def test_a_third_step_soon_after_two(rng):
    level = np.repeat([42, 33, 3, 35], [380, 45, 165, 900])
    changes = ChangeDetector().update(rng.normal(level, np.where(level < 5, 0.7, 2))[:, None])
    assert places(changes) == pytest.approx([380, 425, 590], abs=3)


@pytest.mark.parametrize("at", [30, 120, 180])
def test_a_step_in_the_warm_up_is_told_at_its_end(rng, at):
    [change] = alarms(rng.normal(np.where(np.arange(600) < at, 100, 300), 10))
    assert (change.change_index, change.detected_index) == (at, 191)


def test_the_tenth_outage_is_like_the_first(rng):
    values, starts = rng.normal(100, 10, 14_000), 1200 * np.arange(1, 11)
    for start in starts:
        values[start : start + 30] += 900
    changes = ChangeDetector().update(values[:, None])
    assert places(changes) == [index for start in starts for index in (start, start + 30)]
    assert [change.reverts for change in changes[1::2]] == list(starts)


@pytest.mark.parametrize("odd", [[1000], [1000, 1001], [1003, 1004], [1000, 1002], [1000, 1007]])
def test_one_or_two_odd_rows_are_no_event(rng, odd):
    rows = np.column_stack([rng.normal(size=(1500, 30)), np.zeros(1500), rng.normal(size=1500).cumsum()])
    rows[odd] += 500
    assert ChangeDetector().update(rows) == []


def test_a_negligible_move_is_no_event(rng):
    assert alarms(rng.choice([1.0, 2.0], 4000) + 1e-4 * (np.arange(4000) >= 1000)) == []


def test_young_categories_flags_and_counts_are_quiet(rng):
    for _ in range(60):
        routes, statuses = (
            np.eye(14)[rng.choice(12, 1000)],
            np.eye(3)[rng.choice(3, 1000, p=[0.96, 0.03, 0.01])],
        )
        sparse = np.where(rng.random(1000) < 0.1, 1, np.nan)
        assert alarms(np.column_stack([routes, statuses, sparse, rng.poisson(0.3, 1000)])) == []


def test_a_new_version_hides_no_slowdown(rng):
    new = np.arange(2000) >= 1500
    for _ in range(10):
        changes = alarms(np.column_stack([~new, new, rng.lognormal(4.6, 0.4, 2000) * (1 + new / 2)]))
        assert {field.column for change in changes for field in change.fields} == {0, 1, 2}


def test_the_columns_of_a_group_change_as_one(rng):
    rows = np.eye(3)[np.r_[rng.choice(2, 800), [2] * 400]]
    assert places(ChangeDetector().update(rows, groups=["version"] * 3)) == [800]
    with pytest.raises(ValueError, match="each of the 3 columns"):
        ChangeDetector().update(rows, groups=["version"])


def test_a_halving_at_the_peak_reads_as_one(rng):
    rows, times = traffic(rng, 5)
    rows[(at := 4 * DAY + 840) :, 0] //= 2
    [change] = [c for c in alarms(rows[: at + 60], times[: at + 60]) if c.detected_index >= at]
    field = change.fields[0]
    assert (field.before, field.after, field.expected) == pytest.approx((1000, 500, 1000), rel=0.1)


def test_a_return_of_one_field_in_two_reverts_nothing(rng):
    rows = rng.normal(size=(2000, 2))
    rows[1000:1300, 0] += 20
    rows[1000:1600, 1] += 20
    changes = ChangeDetector().update(rows)
    assert [(c.change_index, c.reverts) for c in changes] == [(1000, None), (1300, None), (1600, 1000)]


def test_the_week_is_learnt_unasked(rng):
    rows, times = traffic(rng, 32, weekend=0.55)
    rows[(at := 30 * DAY + 840) : at + 120, 0] *= 0.7
    late = [c for c in ChangeDetector().update(rows, times) if c.detected_index > 15 * DAY]
    assert [(c.change_index, c.reverts) for c in late] == [(at, None), (at + 120, at)]


@pytest.mark.parametrize("minutes", [5, 30, 60])
def test_a_nightly_job_is_learnt_but_hides_no_outage(rng, minutes):
    minute = np.arange(10 * DAY)
    values = rng.lognormal(4.6, 0.1, len(minute)) * (1 + 2 * (np.abs(minute % DAY - 150) < minutes / 2))
    values[(at := 8 * DAY + 700) : at + 30] *= 3
    assert [index for index in places(alarms(values, MONDAY + 60.0 * minute)) if index > 4 * DAY] == [at]


def test_a_spread_that_keeps_office_hours_is_learnt(rng):
    minute = np.arange(10 * DAY)
    values = rng.normal(100, np.where(np.abs(minute % DAY - 790) < 250, 12, 3))
    assert [index for index in places(alarms(values, MONDAY + 60.0 * minute)) if index > 4 * DAY] == []


def test_times_cost_a_stream_with_no_season_nothing(rng):
    rows = rng.normal(size=(6 * DAY, 3))
    rows[5 * DAY :, 1] += 0.8
    [plain], [timed] = alarms(rows), alarms(rows, MONDAY + 60.0 * np.arange(len(rows)))
    assert timed == plain


def test_a_gap_in_the_times_of_a_seasonal_field_is_no_step(rng):
    rows, times = traffic(rng, 6)
    kept = np.abs(np.arange(len(rows)) - (4 * DAY + 600)) > 150
    assert [index for index in places(alarms(rows[kept], times[kept])) if index > 3 * DAY] == []


def test_a_wandering_baseline_agrees_with_itself(rng):
    hour = np.arange(2880)
    warmth = (
        4 * np.sin(hour * np.pi / 12)
        - 10 * np.cos(hour / 1400)
        + 2 * autoregressive(1, 0.98)(rng, 2880)[:, 0]
    )
    rows = np.column_stack([warmth, rng.normal(-1.5 * warmth, 2)])
    assert alarms(rows, 3600.0 * hour, baseline=rows) == []


def test_a_pinned_baseline_watches_from_the_first_rows(rng):
    [change] = alarms(rng.normal(np.repeat([100, 300], [30, 70]), 10), baseline=rng.normal(100, 10, 2000))
    assert (change.change_index, change.detected_index < 40) == (30, True)


def test_a_pinned_baseline_knows_how_its_fields_move_together(rng):
    def sample(count):
        return autoregressive(1, 0.95)(rng, count) + rng.normal(0, 0.05, (count, 6))

    rows = sample(400)
    rows[200:, 4] += 0.6  # Well within the field's own range.
    change = alarms(rows, baseline=sample(3000))[0]
    assert (change.detector, change.change_index, change.fields[0].column) == ("two_sample", 200, 4)
    assert change.detected_index < 208


def test_a_relation_is_seen_between_the_first_and_the_last_of_many_columns(rng):
    score = rng.random(3500)
    label = rng.random(3500) < np.where(np.arange(3500) < 3000, score, 1 - score)
    [change] = alarms(np.column_stack([label, rng.normal(size=(3500, 40)), score]))
    assert {change.fields[0].column, change.fields[0].partner} == {0, 41}
    assert change.change_index == pytest.approx(3000, abs=40)


def test_only_the_gram_sums_see_a_curved_relation(rng):
    [change, *_] = alarms(SPECIALITIES["a curved relation"](rng)[:3000])
    assert change.change_index == pytest.approx(2000, abs=60)
    assert (change.detector, change.fields[0].aspect) == ("scan", "shape")


def test_a_column_that_is_restarted_breaks_quietly_and_is_watched_again(rng):
    rows, detector = rng.normal(size=(3000, 2)), ChangeDetector()
    rows[1001:, 1] = 500 + 40 * rows[1001:, 1] + 900 * (np.arange(1999) >= 999)
    detector.update(rows[:1001])
    detector.restart([1])
    assert places(detector.update(rows[1001:])) == [2000]


@settings(max_examples=60, derandomize=True, deadline=None)
@given(seed=st.integers(0, 2**32), data=st.data())
def test_wild_streams_give_sound_changes_in_any_batches(seed, data):
    rng, count = np.random.default_rng(seed), 2500
    options = data.draw(
        st.sampled_from(
            [{}, {"window": 48}, {"window": 300, "threshold": "bound"}, {"season": 7200}, {"min_effect": 1}]
        )
    )
    rows = rng.normal(size=(count, width := rng.integers(1, 5)))
    for _ in range(12):
        stretch = rows[
            (start := rng.integers(count)) : start + rng.choice([1, 3, 20, 400]), rng.integers(width)
        ]
        wild = rng.choice([np.nan, np.inf, 0, 1, 30, -1e300, 1e-300])
        stretch[:] = [wild, stretch + wild, stretch.round(), stretch * 20][rng.integers(4)]
    times = MONDAY + rng.choice([60, 3600, 86_400]) * np.arange(count, dtype=float)
    rows[:, 0] += 9 * np.sin(times * np.pi / 43_200)
    times[rng.integers(count, size=6)] = rng.choice([np.nan, 0, 4e9], 6)
    if rng.random() < 0.3:
        options = options | {"baseline": rows[: rng.choice([20, 300])]}
    whole, detector, changes = ChangeDetector(**options).update(rows, times), ChangeDetector(**options), []
    for part in np.split(np.arange(count), np.sort(rng.integers(count, size=40))):
        changes += detector.update(rows[part], times[part])
        state, detector = detector.state(), ChangeDetector(**options)
        detector.restore(state)
    assert repr([vars(change) for change in changes]) == repr([vars(change) for change in whole])
    for change in whole:
        first, last = change.change_interval
        assert 0 <= first <= change.change_index <= last <= change.detected_index
        assert change.detected_index - change.change_index < detector.reach
        assert sum(field.share for field in change.fields) == pytest.approx(1)
        assert np.isfinite([change.statistic, change.mmd]).all()


def test_the_errors_of_a_young_season_raise_no_alarm_at_the_peak():
    minutes = np.arange(5 * 1440)
    load = 800 * np.exp(-(((minutes / 60 % 24 - 14) / 4.5) ** 2))
    rng, alarms = np.random.default_rng(0), 0
    for _ in range(100):
        level = np.interp(minutes, np.arange(6) * 1440, rng.normal(1, 0.03, 6))
        latency = (88 + level * load / 25) * rng.lognormal(0, 0.08, len(minutes))
        changes = ChangeDetector().update(latency[:, None], 60.0 * minutes)
        alarms += sum(change.detected_index > 3 * 1440 for change in changes)
    assert alarms <= 2


@pytest.mark.parametrize("seed", [27, 179, 224])
def test_an_alarm_in_one_field_swallows_no_earlier_step_of_another(seed):
    """Fewer requests make their quantiles noisy, and with these seeds a quantile alarms first."""
    rng = np.random.default_rng(seed)
    counts = rng.poisson(np.where(np.arange(480) < 320, 25, 5))
    rows = np.full((len(counts), 4), np.nan)
    for row, count in zip(rows, counts, strict=True):
        row[0] = count
        if count:
            row[1:] = 0, *np.quantile(rng.lognormal(4, 0.3, count), [0.5, 0.95], method="median_unbiased")
    falls = [c.change_index for c in ChangeDetector().update(rows) if c.fields[0].column == 0]
    assert falls == [pytest.approx(320, abs=2)]


def test_a_rare_field_that_begins_to_come_is_found_although_its_quantiles_are_taken_anew():
    rng, missed = np.random.default_rng(0), 0
    for _ in range(100):
        rows = np.column_stack([rng.normal(size=4500), np.full(4500, np.nan)])
        rows[3000:, 1] = np.where(rng.random(1500) < 0.05, 1, np.nan)
        missed += not ChangeDetector().update(rows)
    assert missed == 0
