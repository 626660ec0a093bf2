"""Whatever happens to the instances and the broker, the events are those of `replay`, each once."""

import signal

import pytest

from tests.servers import faulty
from tests.servers.process import wait_until
from tests.servers.telemetry import NO_DIFFERENCES, differences, pieces, published, replayed, telemetry

# A key changes every ten rounds, so that each piece of the stream from the 300th round on has events.
CHANGES = range(300, 700, 10)
MESSAGES = telemetry(CHANGES, 750, partitions=4)
WARM = 290 * len(CHANGES)
OFTEN = {"snapshot_every": "1s"}


@pytest.fixture(scope="module")
def expected(tmp_path_factory):
    events = replayed(MESSAGES, tmp_path_factory.mktemp("replay"))
    assert len({event["key"] for event in events}) == len(CHANGES)
    return events


@pytest.fixture
def topic(broker, expected):
    """Holds the stream's quiet beginning. When the test has sent the rest, the events must be right."""
    name = broker.create_topic(4)
    broker.produce(name, MESSAGES[:WARM])
    return name


def assert_exactly_once(broker, topic, expected):
    wait_until(lambda: broker.committed(topic) == len(MESSAGES), "the last commit")
    assert differences(published(broker, topic), expected) == NO_DIFFERENCES


def test_through_a_rebalance_a_kill_a_broker_restart_and_a_clean_stop(broker, run, topic, expected):
    rest = iter(pieces(MESSAGES[WARM:], 5))
    first = run(topic, state=OFTEN, kafka={"bootstrap_timeout_ms": 2000})
    first.wait_for_metric("observations_total", WARM)

    second = run(topic)  # Takes no snapshots in so short a life, so its successor must replay.
    broker.produce(topic, next(rest))
    second.wait_for_log("took over 20 keys")
    broker.produce(topic, next(rest))
    second.wait_for_log("CHANGE")
    second.stop()

    broker.produce(topic, next(rest))
    first.wait_for_metric("keys", len(CHANGES), state="watching")
    broker.stop()
    try:
        first.wait_until(lambda: "Kafka at" in first.get("/readyz")[1], "it missed the broker")
        assert first.get("/healthz")[0] == 200
    finally:
        broker.start()

    broker.produce(topic, next(rest))
    first.wait_ready()
    assert first.terminate() == 0
    last = run(topic)
    broker.produce(topic, next(rest))
    assert_exactly_once(broker, topic, expected)
    last.wait_for_metric("observations_total", len(MESSAGES))


def test_with_a_fault_after_each_step_of_a_commit(broker, run, topic, expected):
    rest = iter(pieces(MESSAGES[WARM:], 4))
    errors = [f"{place}-error" for place in faulty.PLACES]
    for faults in [*errors, "after-flush-kill"], ["after-commit_transaction-kill"]:
        daemon = run(topic, faulty.program(faults), state=OFTEN, kafka={"group_instance_id": "only"})
        for fault in faults:
            if fault in (errors[0], faults[-1]):  # The others strike the same events, tried again.
                broker.produce(topic, next(rest))
            daemon.wait_for_log(f"injected {fault}")
        assert daemon.child.wait(60) == -signal.SIGKILL
    run(topic, kafka={"group_instance_id": "only"})
    broker.produce(topic, next(rest))
    assert_exactly_once(broker, topic, expected)


def test_a_zombie_frozen_in_mid_commit_is_fenced(broker, run, topic, expected):
    before, after = pieces(MESSAGES[WARM:], 2)
    zombie = run(topic, faulty.program(["after-begin_transaction-freeze"]), state=OFTEN)
    broker.produce(topic, before)
    zombie.wait_for_log("injected")
    successor = run(topic)
    successor.wait_for_metric("observations_total", WARM + len(before))
    zombie.child.send_signal(signal.SIGCONT)
    zombie.wait_for_log("ERROR Kafka at")
    broker.produce(topic, after)
    assert_exactly_once(broker, topic, expected)
