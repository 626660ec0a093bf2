"""A partition's recovery, with a list in place of the state topic."""

import gzip
import json
import random
import time
from collections import Counter
from pathlib import Path
from types import SimpleNamespace

import pytest
from kafka import TopicPartition
from kafka.structs import OffsetAndMetadata

from monitor.config import load
from monitor.daemon.partition import Partition
from monitor.daemon.runtime import Runtime
from monitor.formats import Decoder
from monitor.kafka import changelog
from monitor.kafka.changelog import Changelog
from monitor.kafka.guards import Message
from monitor.kafka.messages import Messages
from tests.servers.telemetry import EPOCH, telemetry


def stream_of(changes, length, arrival=0):
    values = [value for _, value in telemetry(changes, length)]
    return Messages(values, list(range(len(values))), [1000 * arrival] * len(values), {})


STREAM = stream_of(range(260, 460, 40), 500)
VALUES = STREAM.values
SOURCE = TopicPartition("source", 0)
KAFKA = {"source.type": "kafka", "source.topics": "source"}


def restored(state=(), committed=None, config=None, **settings):
    config = config or load(None, {"records.key": "service", "events.topic": "events", **KAFKA, **settings})
    partition = Partition(Runtime(config, {}), SOURCE, Changelog("state", "g", SOURCE, "id"))
    partition.restore([SimpleNamespace(**message._asdict()) for message in state], committed, 0)
    return partition


def commit(partition, state, budget=1 << 30):
    """Adds the snapshots to `state`, and returns the events and the offset."""
    partition.prepare(budget)
    state += [message for message in partition.outbox.messages if message.topic == "state"]
    events = [message for message in partition.outbox.messages if message.topic == "events"]
    offset = partition.offer()
    assert partition.settle(offset)
    return events, offset


def save(partition, state):
    partition.rounds.begin(partition.next)
    return commit(partition, state)[1]


def saved_after(count, config=None):
    partition, state = restored(config=config), []
    partition.feed(STREAM.part(0, count))
    return state, save(partition, state)


def monitors(folder, **each):
    settings = {"source": {"type": "kafka", "topics": ["source"]}, "events": {"topic": "events"}}
    settings |= {"records": {"key": "service", "time": "ts"}, "monitors": each}
    (folder / "config.yaml").write_text(json.dumps(settings))
    return load(folder / "config.yaml")


def trackers(partition, monitor="default"):
    return partition.pipeline.driver.engines[monitor].trackers


def alarming(partition, now):
    return {key.name for key in partition.pipeline.driver.engines["default"].keys.values() if key.alarms(now)}


@pytest.mark.parametrize("seed", range(5))
def test_crashes_in_the_middle_of_buckets_rounds_and_replays_change_no_event(tmp_path, monkeypatch, seed):
    monkeypatch.setattr(changelog, "MESSAGE_BYTES", 2000)  # So that the open buckets take several commits.
    config = monitors(tmp_path, plain={}, bucketed={"records": {"bucket": "3s", "max_lateness": "6s"}})
    stream, rng, unbroken = (
        stream_of(range(900, 1300, 80), 1400),
        random.Random(seed),
        restored(config=config),
    )
    unbroken.feed(stream)
    state, events, committed, partition = [], [], None, restored(config=config)
    while committed is None or committed.offset < len(stream.values):
        partition.feed(stream.between(partition.next, partition.next + rng.randrange(1, 300)))
        if rng.random() < 0.2:
            partition.rounds.begin(partition.next)
        if rng.random() < 0.8:
            written, committed = commit(partition, state, budget=rng.choice([1, 300_000]))
            events += written
        if rng.random() < 0.1:
            partition = restored(state, committed, config)
    assert Counter(json.loads(event.value)["monitor"] for event in events) == {"plain": 5, "bucketed": 5}
    assert sorted(events) == sorted(unbroken.outbox.messages)


def test_after_the_broker_has_lost_records_their_offsets_are_used_again(caplog):
    partition = restored(*saved_after(1000))
    partition.fit(0, 900)
    partition.feed(Messages(VALUES[1000:1050], list(range(900, 950)), [0] * 50, {}))
    assert sum(tracker.observations for tracker in trackers(partition).values()) == 1050
    assert "100 offsets, from 900 to 999, were read, but the broker has since lost them" in caplog.text


def test_a_config_change_says_what_it_dropped(caplog):
    state, committed = saved_after(1200)
    assert trackers(restored(state, committed, **{"detection.false_alarm_every": 5000}))["s0"].watching
    assert not caplog.text
    assert not trackers(restored(state, committed, **{"detection.window": 500}))["s0"].watching
    assert "s0: the state was learnt with another window" in caplog.text


def test_adding_changing_and_removing_monitors_leaves_the_others_alone(tmp_path):
    state, committed = saved_after(1200, monitors(tmp_path))
    narrow = {"detection": {"window": 500}}
    for position, each in enumerate([{"extra": {}}, {"extra": narrow}, {}, {"extra": narrow}], 1):
        partition = restored(state, committed, monitors(tmp_path, default={}, **each))
        partition.feed(STREAM.between(partition.next, partition.next + 50))
        committed = save(partition, state)
        assert trackers(partition)["s0"].observations == 240 + 10 * position
        assert trackers(partition)["s0"].watching
    assert trackers(partition, "extra")["s0"].observations == 30  # It kept its keys while it was away.


def test_monitors_on_one_topic_decode_it_once(tmp_path, monkeypatch):
    calls, decode = [], Decoder.decode
    monkeypatch.setattr(Decoder, "decode", lambda *given: calls.append(1) or decode(*given))
    partition = restored(config=monitors(tmp_path, a={}, b={"records": {"where": {"service": "s1"}}}))
    partition.feed(STREAM.part(0, 100))
    assert (len(calls), len(trackers(partition, "a")), list(trackers(partition, "b"))) == (1, 5, ["s1"])


def test_a_forgotten_key_is_deleted_from_the_state_topic(tmp_path):
    config = monitors(tmp_path, default={"records": {"forget_after": "10m"}})
    state, committed = saved_after(500, config)
    later = [b'{"service": "s0", "ts": %d, "f0": 1}' % (EPOCH + 100 + 10 * step) for step in range(200)]
    partition = restored(state, committed, config)
    partition.feed(Messages(later, list(range(500, 700)), [0] * 200, {}))
    committed = commit(partition, state)[1]
    assert list(trackers(restored(state, committed, config))) == ["s0"]


def test_crashes_before_the_first_round_of_snapshots_forget_no_key():
    changes = [260 + 12 * key for key in range(16)]
    stream, state, committed = stream_of(changes, 460, arrival=time.time()), [], None
    for change in changes:  # Each life saves only the key whose alarm rose.
        partition = restored(state, committed)
        partition.feed(stream.part(0, 16 * (change + 10)))
        committed = commit(partition, state)[1]
    assert partition.rounds.replay_from == 0
    assert [tracker.observations for tracker in trackers(partition).values()] == [450] * 16


def test_a_crash_neither_drops_nor_revives_an_alarm(monkeypatch):
    now = time.time()
    stream, state = stream_of([300, 9999], 400, arrival=now), []
    partition = restored()
    partition.feed(stream)
    _, committed = commit(partition, state)
    assert alarming(partition, now + 10) == {"s0"}
    for delay, expected in (200, {"s0"}), (400, set()):
        monkeypatch.setattr(time, "time", lambda delay=delay: now + delay)
        successor = restored(state, committed)
        successor.feed(stream)
        assert alarming(successor, now + delay) == expected


def test_records_that_fell_out_of_retention_are_not_taken_for_empty_buckets(tmp_path):
    config, stream = monitors(tmp_path, default={"records": {"bucket": "2s"}}), stream_of([9999], 1500)
    partition = restored(config=config)
    partition.feed(stream.part(0, 800))
    partition.fit(1200, 1500)
    partition.feed(stream)
    assert trackers(partition)["s0"].watching
    assert trackers(partition)["s0"].observations < (800 + 300) / 2
    assert not partition.outbox.messages


def test_a_state_topic_of_the_first_release_belongs_to_the_monitor_default(tmp_path):
    snapshot = gzip.decompress((Path(__file__).parent / "snapshots" / "1-watching.gz").read_bytes())
    state = [Message("state", snapshot, b'["g","source","all",0]', [("source-topic-id", b"id")], 0)]
    committed = OffsetAndMetadata(5000, "shiftwatch-replay-from=4000 0a1b snapshots=1", -1)
    partition = restored(state, committed, monitors(tmp_path, default={"records": {"key": None}}, extra={}))
    assert (list(trackers(partition)), list(trackers(partition, "extra")), partition.next) == (
        ["all"],
        [],
        4000,
    )
    assert trackers(partition)["all"].observations == 1003
    partition.rounds.begin(partition.next, everything=True)
    commit(partition, written := [])
    assert state[0].key in [message.key for message in written]


def test_a_shared_snapshot_holds_until_the_next_is_whole(monkeypatch):
    monkeypatch.setattr(changelog, "MESSAGE_BYTES", 3)
    rng, topic, whole = random.Random(0), {}, b""
    writer = Changelog("state", "g", SOURCE, "id")
    for _ in range(300):
        snapshot = rng.randbytes(rng.randrange(12))
        for done, step in enumerate(writer.save_shared("m", snapshot), 1):
            topic |= {message.key: message for message in step}
            whole = snapshot if 3 * done >= len(snapshot) else whole
            reader = Changelog("state", "g", SOURCE, "id")
            assert [found for _, found, _ in reader.load(topic.values())] == [whole] * bool(whole)
            if rng.random() < 0.2:  # A crash, or a new round.
                writer = rng.choice([reader, writer])
                break
    assert len(topic) < 12
