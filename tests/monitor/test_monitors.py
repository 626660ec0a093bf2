"""Several monitors on one input: their settings, filters and keys, and keys that leave."""

import numpy as np
import pytest

from monitor.config import load, load_monitor
from monitor.engine import SHARED, Driver, Engine
from monitor.errors import InputError
from monitor.records.selection import key_labels, matching, record_keys
from tests.monitor.streams import START, batch, configure, feed, noise, rows, run, step

YAML = """
source: {topics: [log]}
records: {time: ts, key: host}
detection: {window: 300}
monitors:
  cpu:
    records: {where: {metric: cpu}}
  each:
    records: {key: [metric, host]}
    detection: {worse: {value: up}}
  queues:
    source: {url: "http://127.0.0.1:9090", queries: "sum by (a, b) (x)", token: hunter2}
    records: {key: []}
"""


@pytest.fixture
def path(tmp_path):
    (tmp_path / "c.yaml").write_text(YAML)
    return tmp_path / "c.yaml"


def test_the_top_level_is_every_monitors_default(path):
    config = load(path)
    cpu, each, queues = config.each()
    assert [(m.name, m.records.keys, m.detection.window) for m in config.each()] == [
        ("cpu", ("host",), 300),
        ("each", ("metric", "host"), 300),
        ("queues", (), 300),
    ]
    assert (config.topics, config.reading("log")) == (("log",), [cpu, each])
    assert (queues.source.type, queues.source.queries) == ("prometheus", ("sum by (a, b) (x)",))
    assert "hunter2" not in repr(config)


def test_a_file_command_takes_one_monitor_and_its_flags_win(path):
    assert load_monitor(path, "each", {"records.key": "a"}).records.keys == ("a",)
    assert load_monitor(path, "queues", {"source.url": "http://127.0.0.1:1"}).source.token is None
    with pytest.raises(InputError, match="give --monitor with one of cpu, each, queues"):
        load_monitor(path, None, {})
    with pytest.raises(InputError, match="no monitor 'cpus'; the nearest is 'cpu'"):
        load_monitor(path, "cpus", {})


def test_monitors_share_batches_and_no_state(path):
    values = np.column_stack([step(), noise(700, 1), 50 + noise(700, 2), 50 + noise(700, 3)]).ravel()
    records = rows(
        ts=START + np.arange(2800) // 4,
        metric=["cpu", "cpu", "mem", "mem"] * 700,
        host=["a", "b"] * 1400,
        value=values,
    )
    table, monitors = batch(records), load(path).reading("log")
    both, alone = Driver(monitors, {}), Driver(monitors[1:], {})
    both.process(table.take(slice(1800)))
    for key in SHARED, *both.engines["each"].keys:
        assert alone.restore("each", key, both.snapshot("each", key)) == []
    [cpu], [each] = (outcome.events for outcome in both.process(table.take(slice(1800, None))))
    assert (cpu.monitor, cpu.key, cpu.labels, cpu.impact) == ("cpu", "a", {"host": "a"}, None)
    assert (each.monitor, each.key, each.labels) == ("each", "cpu, a", {"metric": "cpu", "host": "a"})
    assert (cpu.change_index, each.change_index, each.impact) == (500, 500, "worse")
    assert alone.process(table)[0].events == [each]


def test_limits_hold_over_all_monitors(path):
    path.write_text(YAML + "limits: {keys: 1}")
    driver = Driver(load(path).reading("log"), {})
    table = batch(rows(ts=START + np.arange(250), metric=["cpu"] * 250, host=["a"] * 250, value=noise(250)))
    outcomes = [
        outcome for at in range(0, 250, 10) for outcome in driver.process(table.take(slice(at, at + 10)))
    ]
    assert {(o.monitor, r.reason) for o in outcomes for r in o.rejections} == {("each", "too_many_keys")}


@pytest.mark.parametrize(
    ("where", "expected"),
    [
        ({"route": "/api/*"}, [0, 1]),
        ({"route": "/api"}, []),
        ({"route": "/a?[1]"}, [2]),
        ({"route": ["/api/*", "!*/health"]}, [0]),
        ({"route": "!/api/*"}, [2, 3]),
        ({"route": "*"}, [0, 1, 2]),
        ({"status": [200, "5*"]}, [0, 1, 3]),
        ({"status": 200, "ok": True}, [0]),
        ({"absent": "x"}, []),
    ],
)
def test_where(where, expected):
    records = rows(
        route=["/api/a", "/api/health", "/a?[1]", None],
        status=[200, 503, 404, 200],
        ok=[True, False, True, False],
    )
    assert (
        np.flatnonzero(matching(batch(records), configure(records__where=where).records)).tolist() == expected
    )


def test_a_name_that_no_record_has_is_pointed_out():
    config = configure(records__where={"evn": "prod"}, detection__worse={"xs": "up"})
    assert run(rows(env=["prod"] * 20, x=noise(20)), config)[1].notices == [
        "records.where: there is no field 'evn'; the nearest is 'env'",
        "detection.worse: there is no field 'xs'; the nearest is 'x'",
        "records.where: none of the first 20 records matches",
    ]


def test_the_parts_of_a_key_never_run_together():
    config = configure(records__key="a,b")
    parts = [("x, y", "z"), ("x", "y, z"), ("x\\", "y,"), (7, "\n.\n1"), ("x", None)]
    *keys, lacking = record_keys(batch([{"a": a, "b": b} for a, b in parts]), config)
    assert (len(set(keys)), lacking) == (4, None)
    assert [tuple(key_labels(key, config.records).values()) for key in keys] == [*parts[:3], ("7", ".\n1")]


@pytest.mark.parametrize("cuts", [(), range(0, 1500, 7)])
def test_a_silent_key_is_forgotten_by_the_partitions_time(cuts):
    keys = ["gone", "back", "slow", *["steady"] * 1497]
    keys[1400], keys[300::300] = "back", ["slow"] * 4
    records = rows(ts=START + 10 * np.arange(1500), k=keys, x=noise(1500))
    engine, outcome = run(
        records, configure(records__key="k", records__forget_after="1h"), cuts, restarts=[200]
    )
    assert {name: key.tracker.observations for name, key in engine.keys.items()} == {
        "steady": 1492,
        "slow": 5,
        "back": 1,
    }
    assert "gone" in outcome.evicted


def test_a_silent_key_is_forgotten_though_the_shared_state_was_lost():
    config = configure(records__key="k", records__forget_after="1h")
    keys = ["gone", "steady"] * 2000 + ["steady"] * 500
    records = rows(ts=START + 10 * np.arange(4500), k=keys, x=noise(4500))
    old, engine = run(records[:4000], config)[0], Engine(config)
    for key in old.keys:
        engine.restore(key, old.snapshot(key))
    assert feed(engine, records[4000:], 4000).evicted == ["gone"]


def test_neither_a_pause_nor_a_wild_time_nor_a_monthly_series_forgets_a_key():
    engine, times = Engine(configure(records__key="k")), START + 30 * 86_400 * (np.arange(300) // 3)
    times[100] += 10**9
    assert feed(engine, rows(ts=times, k=["a", "b", "c"] * 100, x=noise(300))).evicted == []
    assert [tracker.observations for tracker in engine.trackers.values()] == [100] * 3
