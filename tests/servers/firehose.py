"""Writes ready-made record batches, many times faster than KafkaProducer, so that load costs little CPU."""

import time
from collections import defaultdict

from kafka.net.compat import KafkaNetClient
from kafka.protocol.producer import ProduceRequest
from kafka.record.memory_records import MemoryRecordsBuilder

BATCH_BYTES = 500_000


def pack(messages):
    """(partition, value) pairs as (partition, batch) pairs."""
    builders, now = defaultdict(list), int(time.time() * 1000)
    for partition, value in messages:
        if not builders[partition] or builders[partition][-1].append(now, None, value) is None:
            builders[partition].append(MemoryRecordsBuilder(2, 0, BATCH_BYTES))
            builders[partition][-1].append(now, None, value)
    batches = []
    for partition, each in builders.items():
        for builder in each:
            builder.close()
            batches.append((partition, bytes(builder.buffer())))
    return batches


class Firehose:
    """It never retries, so it never doubles a message: open a new one after the broker has restarted."""

    def __init__(self, broker, topic):
        self._topic = topic
        self._client = KafkaNetClient(bootstrap_servers=broker.address)
        self._client.check_version()

    def send(self, batches):
        topic = ProduceRequest.TopicProduceData
        for partition, batch in batches:
            data = topic(
                name=self._topic, partition_data=[topic.PartitionProduceData(index=partition, records=batch)]
            )
            request = ProduceRequest(acks=-1, timeout_ms=30_000, topic_data=[data], max_version=9)
            response = self._client.send_and_receive(1, request)
            if code := response.responses[0].partition_responses[0].error_code:
                raise ConnectionError(f"the broker refused a batch with error {code}")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._client.close()
