"""The per-key metrics, read from the engines at each scrape, so that a key that leaves takes its series."""

import threading
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from monitor.engine import Tracker
from monitor.metrics.clock import KeyClock

STATES = ("watching", "warming", "stale")  # A key on several partitions is in the first that any of them is.
SERIES = {
    "observations_total": ("Observations of the key.", ()),
    "changes_total": ("Changes found in the key.", ()),
    "alarm": ("1 for a while after a change, and while the key differs from a pinned baseline.", ()),
    "state": ("1 for the state that the key is in.", ("state",)),
    "last_record_timestamp_seconds": ("When the key's last record was read.", ()),
    "last_change_index": ("The first observation after the last change.", ()),
    "last_change_timestamp_seconds": ("When the last change began.", ()),
    "last_change_info": ("The leading field of the last change, and who found it.", ("field", "detector")),
    "statistic": ("The detector's latest statistic.", ("detector",)),
    "threshold": ("The value of the statistic at which the detector fires.", ("detector",)),
    "bound": ("The distribution-free bound on the scan statistic.", ()),
}


class Key(NamedTuple):
    name: str
    alarm: bool
    state: str
    last_record: float
    trackers: Sequence[Tracker]  # One for each partition on which the key arrives.

    def merge(self, other: "Key") -> "Key":
        state = min(self.state, other.state, key=STATES.index)
        return Key(
            self.name,
            self.alarm or other.alarm,
            state,
            max(self.last_record, other.last_record),
            [*self.trackers, *other.trackers],
        )

    def urgency(self) -> tuple[bool, bool, bool]:
        return self.alarm, self.state == "stale", self.state == "watching"

    def samples(self) -> Iterator[tuple[str, tuple[str, ...], float]]:
        yield "observations_total", (), sum(tracker.observations for tracker in self.trackers)
        yield "changes_total", (), sum(tracker.changes for tracker in self.trackers)
        yield "last_record_timestamp_seconds", (), self.last_record
        yield "alarm", (), self.alarm
        for state in STATES:
            yield "state", (state,), state == self.state
        if changes := [tracker.last_event for tracker in self.trackers if tracker.last_event]:
            last = max(changes, key=lambda event: event.change_time.timestamp() if event.change_time else 0)
            yield "last_change_index", (), last.change_index
            yield "last_change_info", (last.fields[0].name if last.fields else "", last.detector), 1
            if last.change_time:
                yield "last_change_timestamp_seconds", (), last.change_time.timestamp()
        status = max(self.trackers, key=lambda tracker: tracker.observations).status()
        if status and status.watching:
            for detector, statistic in status.statistic.items():
                yield "statistic", (detector,), statistic
                yield "threshold", (detector,), status.threshold[detector]
            yield "bound", (), status.bound


class KeyCollector(Collector):
    def __init__(self, limit: int) -> None:
        self._limit = limit
        self.clocks: Sequence[KeyClock] = ()
        self.lock = threading.Lock()  # Held by whoever reads or changes the engines.

    def collect(self) -> Iterator[Metric]:
        with self.lock:
            keys = self._keys()
            # Beyond the limit, alarms come first. The sort is stable, so the others keep their place.
            shown = sorted(keys, key=Key.urgency, reverse=True)[: self._limit]
            samples = [(key.name, *sample) for key in shown for sample in key.samples()]

        families = {
            name: (CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily)(
                f"shiftwatch_{name}", text, labels=["key", *labels]
            )
            for name, (text, labels) in SERIES.items()
        }
        for key, name, labels, value in samples:
            families[name].add_metric([key, *labels], value)
        yield from families.values()

        counts = Counter(key.state for key in keys)
        by_state = GaugeMetricFamily("shiftwatch_keys", "Keys in each state.", labels=["state"])
        for state in STATES:
            by_state.add_metric([state], counts[state])
        yield by_state
        for name, text, count in [
            ("alarming_keys", "Keys whose alarm is up.", sum(key.alarm for key in keys)),
            ("split_keys", "Keys that arrive on several partitions.", sum(len(k.trackers) > 1 for k in keys)),
            ("unexported_keys", "Keys without series of their own.", len(keys) - len(shown)),
        ]:
            yield GaugeMetricFamily(f"shiftwatch_{name}", text, count)

    def _keys(self) -> list[Key]:
        now = time.time()
        keys: dict[str, Key] = {}
        for clock in self.clocks:
            for name, tracker in clock.engine.trackers.items():
                key = Key(
                    name, clock.alarm(name, now), clock.state(name, now), clock.last_record(name), [tracker]
                )
                keys[name] = keys[name].merge(key) if name in keys else key
        return list(keys.values())
