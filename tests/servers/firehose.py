"""Writes ready-made record batches, many times faster than KafkaProducer, so that load costs little CPU."""

import struct
import time
from collections import defaultdict
from functools import cache

import crc32c
from kafka.net.compat import KafkaNetClient
from kafka.protocol.producer import ProduceRequest
from kafka.record.util import encode_varint

BATCH_BYTES = 500_000


def pack(messages):
    """(partition, value) pairs as (partition, batch) pairs."""
    values, batches = defaultdict(list), []
    for partition, value in messages:
        values[partition].append(value)
    for partition, own in values.items():
        records, size = [], 0
        for value in own:
            records.append(
                _prefix(len(records), -1 if value is None else len(value)) + (value or b"") + b"\0"
            )
            if (size := size + len(records[-1])) > BATCH_BYTES:
                batches.append((partition, _batch(records)))
                records, size = [], 0
        batches += [(partition, _batch(records))] if records else []
    return batches


@cache
def _prefix(place, size):
    """What comes before the value, in a record that has no key."""
    prefix, length = bytearray(2), bytearray()
    for number in place, -1, size:
        encode_varint(number, prefix.append)
    encode_varint(len(prefix) + max(size, 0) + 1, length.append)
    return bytes(length + prefix)


def _batch(records):
    now, count = int(time.time() * 1000), len(records)
    checked = struct.pack(">hiqqqhii", 0, count - 1, now, now, -1, -1, -1, count) + b"".join(records)
    return struct.pack(">qiibI", 0, len(checked) + 9, -1, 2, crc32c.crc32c(checked)) + checked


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
