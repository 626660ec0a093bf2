import random
from contextlib import closing

import pytest
from kafka import KafkaProducer, TopicPartition

from monitor.config import load
from monitor.kafka.clients import Cluster
from monitor.kafka.history import stretch
from monitor.kafka.messages import Messages, in_columns


@pytest.mark.parametrize(("clock", "codec"), [("CreateTime", None), ("LogAppendTime", "zstd")])
def test_columns_hold_what_kafka_python_reads_message_by_message(broker, clock, codec):
    rng = random.Random(0)
    topic = broker.create_topic(configs={"message.timestamp.type": clock, "retention.ms": "-1"})
    with KafkaProducer(bootstrap_servers=broker.address, linger_ms=500, compression_type=codec) as producer:
        for _ in range(500):
            key, value = (rng.choice([None, b"", b"x", rng.randbytes(300)]) for _ in range(2))
            headers = rng.choice([[], [("trace", b"abc")]])
            producer.send(
                topic, value or None if key else value or b"", key, headers, 0, rng.randrange(10**12)
            )
    expected = [(each.value, each.offset, each.timestamp) for each in broker.consume(topic)]

    cluster = Cluster(load(None, {"kafka.bootstrap_servers": broker.address}))
    with closing(in_columns(cluster.reader())) as reader:
        polled = [each for poll in stretch(reader, TopicPartition(topic, 0), 7, 500) for each in poll]
    assert len(polled) < 100
    assert list(zip(*Messages.of(polled).between(7, 490), strict=True)) == expected[7:490]


def test_a_poll_stays_small_however_well_the_messages_compress(broker):
    topic = broker.create_topic()
    broker.produce(topic, [(0, bytes(900_000))] * 100, compression_type="zstd")
    cluster = Cluster(load(None, {"kafka.bootstrap_servers": broker.address}))
    with closing(in_columns(cluster.reader())) as reader:
        polls = [Messages.of(poll) for poll in stretch(reader, TopicPartition(topic, 0), 0, 100)]
    assert [offset for poll in polls for offset in poll.offsets] == list(range(100))
    assert max(poll.size() for poll in polls) < 10e6
