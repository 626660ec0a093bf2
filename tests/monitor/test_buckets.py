"""Buckets: what they hold, when they close, and that neither batches nor crashes have a say."""

from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from monitor.engine import SHARED, Engine
from monitor.engine.aggregates import is_echo
from monitor.engine.shaping import Shaper, shape
from monitor.events import FieldShift
from tests.monitor.streams import START, batch, configure, feed, rows, run

CONFIG = configure(records__key="route", records__bucket="10s")


def requests(seconds, rate=2.0, seed=0, routes=("/a", "/b")):
    rng = np.random.default_rng(seed)
    count = int(seconds * rate)
    return rows(
        ts=START + np.sort(rng.uniform(0, seconds, count)),
        route=rng.choice(routes, count),
        ms=rng.lognormal(4, 0.3, count),
        status=rng.choice([200, 404], count, p=[0.9, 0.1]),
        cached=rng.random(count) < 0.7,
        request_id=[f"r{number}" for number in range(count)],
    )


def observations(records, config=CONFIG):
    """Each bucket's columns by key and second, and the rejections."""
    batches, _, rejections = shape([batch(records, config)], config)
    return {
        (part.series[row].key, part.columns["(start)"][row] - START): {
            n: c[row] for n, c in part.columns.items()
        }
        for part in batches
        for row in range(len(part))
    }, rejections


def counts(records):
    return {place: cells["count"] for place, cells in observations(records)[0].items()}


def test_a_bucket_holds_what_a_plain_count_gives_and_the_half_filled_ones_are_left_out():
    records = requests(205, rate=6)[20:]
    found, _ = observations(records)
    assert sorted(found) == [(route, second) for route in ("/a", "/b") for second in range(10, 200, 10)]
    for (route, second), cells in found.items():
        own = [r for r in records if r["route"] == route and 0 <= r["ts"] - START - second < 10]
        assert cells["count"] == len(own)
        assert [cells["ms.p50"], cells["ms.p95"]] == pytest.approx(
            np.quantile([r["ms"] for r in own], [0.5, 0.95], method="median_unbiased")
        )
        assert cells["status=404"] == pytest.approx(np.mean([r["status"] == 404 for r in own]))
        assert cells["cached="] == pytest.approx(np.mean([r["cached"] for r in own]))
        assert not any(name.startswith("request_id") for name in cells)


def test_slightly_late_records_land_in_their_bucket_and_others_are_rejected():
    records = requests(300)
    delays = np.random.default_rng(1).uniform(0, 25, len(records))
    delayed = [records[at] for at in np.argsort([r["ts"] for r in records] + delays)]
    assert counts(delayed) == counts(records)
    _, [late] = observations([*records, records[100]])
    assert (late.reason, late.key, late.position) == ("late", records[100]["route"], len(records))


@pytest.mark.parametrize("at", [0, 300, 600])
@pytest.mark.parametrize("wild", [1, 10])
def test_wild_times_close_nothing(at, wild):
    records = requests(300)
    assert counts([*records[:at], *[records[0] | {"ts": START + 10**7}] * wild, *records[at:]]) == counts(
        records
    )


def test_the_time_comes_back_after_a_run_of_wrong_ones():
    records = requests(600)
    found = counts([*records[:400], *[records[0] | {"ts": START + 10**7}] * 40, *records[400:]])
    assert all(found[place] == count for place, count in counts(records).items() if place[1] > 260)


def test_a_backfill_does_not_set_the_time_back():
    records = requests(600)
    old = [record | {"ts": record["ts"] - 86_400} for record in records[:300]]
    assert counts([*records[:800], *old, *records[800:]]) == counts(records)


def test_a_one_off_key_ends_and_a_busy_bucket_stays_small():
    engine = Engine(CONFIG)
    feed(engine, [{"ts": START, "route": "/once", "ms": 1}, *requests(600)])
    assert sorted(engine.shaper.state.bucket_state.keys) == ["/a", "/b"]
    engine, busy = Engine(CONFIG), requests(25, rate=1200, routes=["/a"])
    feed(engine, busy)
    assert len(engine.snapshot(SHARED)) < 200_000
    cells, own = observations(busy)[0]["/a", 10], [r["ms"] for r in busy if 10 <= r["ts"] - START < 20]
    assert (cells["count"], cells["ms.p50"]) == (len(own), pytest.approx(np.median(own), rel=0.05))


def test_open_buckets_are_refused_at_the_limit_of_memory():
    config = configure(records__key="route", records__bucket="10s", limits__memory="100kB")
    outcome = feed(Engine(config), requests(20, rate=100, routes=[f"/{n}" for n in range(200)]))
    assert {(r.reason, "limits.memory" in r.detail) for r in outcome.rejections} == {("too_many_keys", True)}


@pytest.fixture(scope="module")
def incident():
    """After 2,500 s one route dies, and another begins to fail with a status that was never seen."""
    records = requests(2900, rate=3, routes=("/dead", "/failing", "/fine"))
    records = [r for r in records if r["route"] != "/dead" or r["ts"] < START + 2500]
    for record in records:
        if record["route"] == "/failing" and record["ts"] >= START + 2500 and record["cached"]:
            record["status"] = 503
    return records, run(records, CONFIG)[1].events


def test_a_dead_route_and_a_new_status_are_told_as_such(incident):
    dead, failing = sorted(incident[1], key=lambda event: event.key)
    assert (dead.labels, failing.labels) == ({"route": "/dead"}, {"route": "/failing"})
    # The route's last bucket was a thin one, so the change may be placed there.
    assert dead.change_interval[0] <= 249 <= dead.change_interval[1]
    assert failing.change_time.timestamp() == START + 2500
    assert (dead.fields[0].name, dead.fields[0].after, dead.context) == ("count", 0, {})
    assert failing.summary.startswith("/failing: status=503 frequency 0% → ")


@settings(max_examples=3, deadline=None, derandomize=True, database=None)
@given(st.integers(0, 2**32))
def test_a_crash_in_mid_bucket_changes_no_event(incident, seed):
    """As in the daemon: the shared state is of a round's start, and each key's of some time after it."""
    (records, expected), rng = incident, np.random.default_rng(seed)
    start, *saves = sorted(rng.integers(len(records) * 0.6, len(records) * 0.85, 4).tolist())
    engine, resumed = Engine(CONFIG), Engine(CONFIG)
    for key, first, end in zip(
        [SHARED, "/fine", "/dead", "/failing"], [0, start, *saves], [start, *saves], strict=False
    ):
        feed(engine, records[first:end], first)
        assert resumed.restore(key, engine.snapshot(key)) == []
    cuts = [start, *sorted(rng.integers(start, len(records), 40).tolist()), len(records)]
    found = [e for a, b in pairwise(cuts) for e in feed(resumed, records[a:b], a).events]
    assert found + resumed.finish().events == expected


def test_a_slow_partition_closes_its_buckets_promptly():
    engine = Engine(configure(records__bucket="1m"))
    feed(engine, rows(ts=START + 60 * np.arange(100), ms=np.ones(100)))
    assert engine.trackers["all"].observations == 95


def test_lost_records_are_no_empty_buckets():
    records, shaper = requests(900, rate=5), Shaper(CONFIG)
    parts = list(shaper.feed(batch(records[:1000], CONFIG)))
    shaper.note_gap()
    parts += shaper.feed(batch(records[3020:], CONFIG))
    found = {
        (series.key, start - START): count
        for part in parts
        for series, start, count in zip(
            part.series, part.columns["(start)"], part.columns["count"], strict=True
        )
    }
    assert found.items() <= counts(records).items()
    assert {("/a", 150), ("/a", 630), ("/b", 630)} <= found.keys()


@pytest.mark.parametrize(("before", "after"), [(10, 2), (2, 10)])
def test_a_change_in_traffic_is_told_once_and_hides_no_later_change_in_latency(before, after):
    routes = "/a", "/b", "/c", "/d"
    later = [record | {"ts": record["ts"] + 3000} for record in requests(1500, after, 1, routes)]
    for record in later:
        record["ms"] *= 3 if record["route"] == "/a" and record["ts"] >= START + 3600 else 1
    records = requests(3000, before, 0, routes) + later
    events = Engine(CONFIG).process(batch(records, CONFIG)).events
    led = {route: [event.fields[0].name for event in events if event.key == route] for route in routes}
    assert led.pop("/a")[:2] == ["count", "ms.p50"]
    assert led == {"/b": ["count"], "/c": ["count"], "/d": ["count"]}


@pytest.mark.parametrize(
    ("count", "p95", "index", "echoes"),
    [(5, 70, 330, True), (5, 120, 330, False), (5, 70, 500, False), (90, 120, 330, False)],
)
def test_only_a_fall_of_the_high_quantile_echoes_a_fall_in_traffic(incident, count, p95, index, echoes):
    def event(index, **moves):
        fields = tuple(FieldShift(name, 0.5, *move, "level", "median") for name, move in moves.items())
        return replace(incident[-1][0], change_index=index, change_interval=(index, index), fields=fields)

    told = event(320, **{"ms.p50": (54, 75), "count": (25, count)})
    assert is_echo(event(index, **{"ms.p95": (85, p95)}), told) == echoes


def in_words(ms):
    return "slow" if ms > 80 else "fast"


@pytest.mark.parametrize(("old", "new", "told"), [(float, in_words, "load"), (in_words, float, "load.p50")])
def test_a_field_that_changes_its_type_is_told_once_and_watched_as_what_it_is(old, new, told):
    records = requests(7000, routes=("/a",))
    for record in records:
        ms, second = record.pop("ms"), record["ts"] - START
        record["load"] = old(ms) if second < 2500 else new(ms * (3 if second >= 6000 else 1))
    retyping, rise = Engine(CONFIG).process(batch(records, CONFIG)).events
    assert retyping.change_time.timestamp() - START == pytest.approx(2500, abs=20)
    assert retyping.fields[0].name.startswith("load")
    assert (rise.change_time.timestamp() - START, rise.fields[0].name) == (6000, told)
