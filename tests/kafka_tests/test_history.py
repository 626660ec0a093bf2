from datetime import UTC, datetime

import pytest
from kafka import KafkaProducer

from monitor.config import load
from monitor.errors import InputError
from monitor.kafka import history


@pytest.fixture(scope="module")
def read(broker):
    """Reads a topic in which record i has the time 1000 + i seconds, and then comes an aborted one."""
    topic = broker.create_topic(2, configs={"retention.ms": "-1"})
    with KafkaProducer(bootstrap_servers=broker.address, transactional_id=topic) as producer:
        producer.init_transactions()
        for numbers, finish in (range(10), producer.commit_transaction), ([10], producer.abort_transaction):
            producer.begin_transaction()
            for i in numbers:
                producer.send(topic, b'{"i": %d}' % i, partition=i % 2, timestamp_ms=(1000 + i) * 1000)
            producer.flush()
            finish()
    broker.consume(topic)  # Waits for the markers.
    config = load(None, {"kafka.bootstrap_servers": broker.address})

    def numbers(start, end):
        decoded = history.read(config, topic, start, end)
        return sorted(i for batches, _ in decoded for batch in batches for i in batch.columns["i"])

    return numbers


def at(seconds):
    return datetime.fromtimestamp(seconds, UTC)


@pytest.mark.parametrize(
    ("start", "end", "expected"),
    [
        (None, None, range(10)),
        (1, 3, range(2, 6)),
        (at(1003), at(1008), range(3, 8)),
        (at(1008), 999, [8, 9]),
    ],
)
def test_a_stretch_between_offsets_or_times(read, start, end, expected):
    assert read(start, end) == list(expected)


def test_an_empty_stretch_is_an_error(read):
    with pytest.raises(InputError, match="no messages"):
        read(at(4e9), None)
