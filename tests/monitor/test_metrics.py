import re
import subprocess
import time
from pathlib import Path

import pytest
from prometheus_client import generate_latest

from monitor.config import load
from monitor.engine import Engine
from monitor.metrics import Board, KeyClock, serving
from monitor.records import decode
from tests.servers.process import NotInstalled, get, program
from tests.servers.telemetry import telemetry

DOCS = Path(__file__).parents[2] / "docs" / "metrics.md"


def watching(messages, gap=1.0, **settings):
    """A board whose engine has just read the last of these messages, which came `gap` seconds apart."""
    config = load(None, {"records.key": "service", **settings})
    board, clock, now = Board(config), KeyClock(Engine(config), config), time.time()
    times = [now - gap * age for age in reversed(range(len(messages)))]
    [batch], _ = decode([value for _, value in messages], range(len(messages)), "test", 0, times, config)
    clock.note(clock.engine.process(batch), now)
    board.keys.clocks = [clock]
    board.lag.labels("test", 0).set(0)
    return board, clock, now


def test_the_docs_list_exactly_the_metrics_and_their_labels():
    board, _, _ = watching(telemetry([300], 700))
    exported = {
        sample.name: set(sample.labels) - {"key"}
        for family in board.registry.collect()
        for sample in family.samples
        if not sample.name.startswith("shiftwatch_process_")
    }
    rows = re.findall(r"^\| `(shiftwatch_\w+)` \|([^|]*)\|", DOCS.read_text(), re.MULTILINE)
    assert {name: set(re.findall(r"\w+", labels)) for name, labels in rows} == exported


def test_promtool_accepts_the_metrics_of_a_hostile_key():
    try:
        promtool = program("promtool", "prometheus")
    except NotInstalled as missing:
        pytest.skip(str(missing))
    messages = [(0, value.replace(b'"s0"', rb'"a\"} 1\nup{b=\"\\"')) for _, value in telemetry([300], 400)]
    text = generate_latest(watching(messages)[0].registry)
    done = subprocess.run([promtool, "check", "metrics"], input=text, capture_output=True)
    assert done.returncode == 0, done.stderr
    assert b"\nup{" not in text


def test_a_key_beyond_the_cap_gets_series_with_its_first_alarm():
    board, _, _ = watching(telemetry([999, 999, 999, 300], 400), **{"limits.metric_keys": 2})
    value = board.registry.get_sample_value
    assert [value("shiftwatch_alarm", {"key": f"s{key}"}) for key in range(4)] == [0, None, None, 1]
    assert value("shiftwatch_unexported_keys") == 2
    assert value("shiftwatch_keys", {"state": "watching"}) == 4


def test_the_alarm_is_held_for_five_minutes():
    _, clock, now = watching(telemetry([300], 400))
    assert [clock.alarm("s0", now + later) for later in (0, 299, 301)] == [True, True, False]


@pytest.mark.parametrize(
    ("count", "gap", "silence", "state"),
    [
        (50, 1, 0, "warming"),
        (300, 1, 290, "watching"),
        (300, 1, 310, "stale"),
        (300, 3600, 3 * 3600, "watching"),
        (300, 3600, 5 * 3600, "stale"),
        (50, 3600, 3 * 3600, "warming"),
        (50, 1, 310, "stale"),
        (1, 1, 86_400, "warming"),
    ],
)
def test_a_key_is_stale_only_by_its_own_pace(count, gap, silence, state):
    _, clock, now = watching(telemetry([999], count), gap)
    assert clock.state("s0", now + silence) == state


def test_healthz_fails_when_the_loop_is_stuck(monkeypatch):
    board, later = Board(load()), time.monotonic() + 121
    with serving(board, "127.0.0.1", 0) as port:
        assert get(f"http://127.0.0.1:{port}/healthz")[0] == 200
        monkeypatch.setattr(time, "monotonic", lambda: later)
        status, text = get(f"http://127.0.0.1:{port}/healthz")
        assert (status, "stuck" in text) == (503, True)
        board.beat()
        assert get(f"http://127.0.0.1:{port}/healthz")[0] == 200
