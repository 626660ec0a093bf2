"""Snapshots that released versions wrote. The files are never regenerated."""

import gzip
from pathlib import Path

import numpy as np
import pytest

from monitor.engine import Engine, snapshot
from tests.monitor.streams import START, configure, feed, noise, rows

FOLDER = Path(__file__).with_name("snapshots")
COUNT, CHANGE, RETURN = 1300, 700, 1050
# name: (settings, the records that the snapshot holds)
CASES = {
    "young": ({}, 120),
    "watching": ({}, 1003),
    "seasonal": ({"detection__season": "2m", "detection__window": 300}, 1003),
}


def records(seasonal):
    index = np.arange(COUNT)
    return rows(
        ts=START + index,
        level=noise(COUNT)
        + 8 * ((index >= CHANGE) & (index < RETURN))
        + 3 * seasonal * np.sin(index * np.pi / 60),
        region=np.where(noise(COUNT, 1) > 0, "east", "west"),
        sent_total=np.cumsum(np.round(100 + 10 * noise(COUNT, 2))),
        position=np.column_stack([noise(COUNT, 3), noise(COUNT, 4)]),
    )


@pytest.mark.parametrize("version", range(1, snapshot.VERSION + 1))
@pytest.mark.parametrize("name", CASES)
def test_a_stored_snapshot_opens_whole_and_carries_on(name, version):
    settings, held = CASES[name]
    engine = Engine(configure(**settings))
    assert engine.restore("all", gzip.decompress((FOLDER / f"{version}-{name}.gz").read_bytes())) == []
    tracker = engine.trackers["all"]
    assert (tracker.observations, tracker.watching) == (held, held > CHANGE)
    assert tracker.describe() | {"ts": None} == {
        "level": "number",
        "position": "array of 2 numbers",
        "region": "category of 2 values",
        "sent_total": "counter",
        "ts": None,
    }
    stored = [tracker.last_event] if tracker.last_event else []
    # The return comes too soon after the snapshot for a key that had to warm up again.
    change, back = stored + feed(engine, records(name == "seasonal")[held:], first=held).events
    assert (change.change_index, back.change_index, back.reverts) == (CHANGE, RETURN, change.id)
