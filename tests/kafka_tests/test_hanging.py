"""A transaction ends while one of its partitions has no leader, and Kafka 4.4 never tells that partition."""

import signal
from contextlib import ExitStack

import pytest
from kafka import KafkaProducer

from tests.conftest import started
from tests.servers import faulty
from tests.servers.daemon import SHIFTWATCH, Daemon, kafka_settings
from tests.servers.kafka import Broker
from tests.servers.process import wait_until
from tests.servers.telemetry import NO_DIFFERENCES, differences, published, replayed, telemetry

MESSAGES = telemetry([300, 400], 450)
QUIET, FIRST_CHANGE = 2 * 290, 2 * 390
COMPACT = {"cleanup.policy": "compact"}
STEADY, FAILING = 1, 2  # The brokers.
# Each group is named after what it keeps on the failing broker, and how its transaction ends.
# The last digit sends its offsets to the right partition of __consumer_offsets.
GROUPS = [
    "offsets-commit-0",
    "offsets-abort-1",
    "events-commit-0",
    "events-abort-1",
    "events-commit-2",
    "state-commit-0",
]
# Its daemon dies after the commit. To the next, listings are empty, as while a coordinator is away.
UNLISTED = "events-commit-2"
NO_LISTINGS = "import kafka; kafka.KafkaAdminClient.list_transactions = lambda *_, **__: {}"
RESTRICTED = "state-commit-0"  # Its user may not write markers at first.
ALWAYS = {"snapshot_every": "0.001s"}
UNHURRIED = {"group_instance_id": "only", "transaction_timeout_ms": 60_000}


@pytest.fixture(scope="module")
def outage(tmp_path_factory):
    """The cluster and a daemon for each group. One outage serves all, since a broker is slow to start."""
    folder = tmp_path_factory.mktemp("outage")
    with ExitStack() as stack:
        steady = started(Broker(folder, {"offsets.topic.num.partitions": 2}))
        stack.callback(steady.stop)
        failing = stack.enter_context(steady.peer(FAILING))
        steady.create_topic(name="__transaction_state", configs=COMPACT, nodes=[STEADY])
        steady.create_topic(name="__consumer_offsets", configs=COMPACT, nodes=[STEADY, FAILING])

        login = steady.create_user(RESTRICTED)
        for right in (
            ("ALL", "TOPIC", f"{RESTRICTED}*"),
            ("READ", "GROUP", RESTRICTED),
            ("WRITE", "TRANSACTIONAL_ID", f"{RESTRICTED}-*"),
        ):
            steady.allow(RESTRICTED, *right)

        def start(group, **options):
            kafka = UNHURRIED | (login if group == RESTRICTED else {})
            settings = kafka_settings(steady, group, state=ALWAYS, kafka=kafka)
            return stack.enter_context(Daemon(tmp_path_factory.mktemp(group), settings, **options))

        daemons = {}
        for group in GROUPS:
            steady.create_topic(name=group, nodes=[STEADY])
            for part, configs in ("events", {}), ("state", COMPACT):
                node = FAILING if group.startswith(part) else STEADY
                steady.create_topic(name=f"{group}.{part}", configs=configs, nodes=[node])
            steady.produce(group, MESSAGES[:QUIET])
            daemons[group] = start(group, program=faulty.program(["after-flush-freeze"]))
        for daemon in daemons.values():
            daemon.wait_for_metric("observations_total", QUIET)
        for group, daemon in daemons.items():
            steady.produce(group, MESSAGES[QUIET:FIRST_CHANGE])
            daemon.wait_for_log("injected")

        failing.shut_down()
        for group, daemon in daemons.items():
            if "commit" in group:
                daemon.child.send_signal(signal.SIGCONT)
            else:
                daemon.stop()
                with KafkaProducer(
                    bootstrap_servers=steady.address, transactional_id=f"{group}-only"
                ) as fence:
                    fence.init_transactions()
            wait_until(lambda group=group: f"for {group}-only, these" in steady.log, f"{group} to hang", 30)
        daemons[UNLISTED].stop()
        failing.start()
        daemons |= {group: start(group) for group in GROUPS if "abort" in group}
        daemons[UNLISTED] = start(UNLISTED, program=[*SHIFTWATCH[:-1], f"{NO_LISTINGS}; {SHIFTWATCH[-1]}"])
        yield steady, daemons


@pytest.fixture(scope="module")
def expected(tmp_path_factory):
    events = replayed(MESSAGES, tmp_path_factory.mktemp("replay"))
    assert [event["change_index"] for event in events] == [300, 400]
    return events


@pytest.mark.parametrize("group", GROUPS)
def test_the_transaction_is_ended_as_the_coordinator_decided(outage, expected, group):
    broker, daemons = outage
    if group == RESTRICTED:
        daemons[group].wait_until(
            lambda: "allow Alter" in daemons[group].get("/readyz")[1], "it asked for help"
        )
        broker.allow(group, "ALTER", "CLUSTER", "kafka-cluster")
    daemons[group].wait_for_log(f"left a transaction hanging .*; wrote its {group.split('-')[1]} marker")
    broker.produce(group, MESSAGES[FIRST_CHANGE:])
    wait_until(lambda: broker.committed(group) == len(MESSAGES), "the last commit")
    assert differences(published(broker, group), expected) == NO_DIFFERENCES
    daemons[group].wait_for_metric("observations_total", len(MESSAGES))
    with broker.admin() as admin:  # A new epoch fences any marker that comes late.
        assert admin.describe_transactions([f"{group}-only"])[f"{group}-only"].producer_epoch > 0
