"""Keyed streams with known changes, and the comparison of the daemon's events with those of `replay`."""

import json
import subprocess
from collections import Counter

import msgspec
import numpy as np

from tests.servers.daemon import SHIFTWATCH

EPOCH = 1_700_000_000


def telemetry(changes, length, partitions=1, fields=3, seed=0):
    """(partition, message) pairs. Key i is called s<i>, and its field f0 jumps at index changes[i]."""
    rng = np.random.default_rng(seed)
    names = [f"f{number}" for number in range(fields)]
    messages = []
    for index in range(length):
        rows = rng.normal(size=(len(changes), fields))
        rows[:, 0] += 8 * (index >= np.asarray(changes))
        for key, row in enumerate(rows.round(4).tolist()):
            record = {"service": f"s{key}", "ts": EPOCH + index, **dict(zip(names, row, strict=True))}
            messages.append((key % partitions, msgspec.json.encode(record)))
    return messages


def pieces(messages, count):
    size = -(-len(messages) // count)
    return [messages[start : start + size] for start in range(0, len(messages), size)]


def replayed(messages, folder):
    """The events of `shiftwatch replay` on a file of the messages."""
    file = folder / "records.jsonl"
    file.write_bytes(b"".join(value + b"\n" for _, value in messages))
    command = [*SHIFTWATCH, "replay", file, "--key", "service", "--json"]
    lines = subprocess.run(command, check=True, capture_output=True).stdout.splitlines()
    return [json.loads(line) for line in lines]


def published(broker, topic):
    return [json.loads(message.value) for message in broker.consume(f"{topic}.events")]


def differences(events, expected):
    """How many events were lost, doubled or made up. Positions differ between a file and a topic."""
    got, wanted = (
        Counter(json.dumps(event | {"change_position": 0, "detected_position": 0}) for event in each)
        for each in (events, expected)
    )
    doubled = sum(got[event] - 1 for event in got if event in wanted)
    return {"lost": (wanted - got).total(), "doubled": doubled, "other": (got - wanted).total() - doubled}


NO_DIFFERENCES = {"lost": 0, "doubled": 0, "other": 0}


class Noise:
    """Endless records of eight steady fields, about 150 bytes each, drawn cheaply from a pool."""

    def __init__(self, seed=0, shift=0.0):
        self._rng = np.random.default_rng(seed)
        rows = (100 + shift + self._rng.normal(size=(100_000, 8))).round(5).tolist()
        self._pool = [msgspec.json.encode({f"f{i}": x for i, x in enumerate(row)})[1:] for row in rows]

    def records(self, keys):
        """One for each of the keys, which are numbers."""
        picks = self._rng.integers(len(self._pool), size=len(keys)).tolist()
        return [
            b'{"service":"s%d",%s' % (key, self._pool[pick]) for key, pick in zip(keys, picks, strict=True)
        ]
