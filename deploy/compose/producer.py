"""Writes the demo's records to the first source topic of a config: python producer.py CONFIG"""

import json
import sys
import time
from contextlib import suppress

from kafka import KafkaAdminClient, KafkaProducer
from kafka.errors import TopicAlreadyExistsError

from monitor import demo
from monitor.config import load

# The demo is endless, so its topic is kept small.
TOPIC = {"num_partitions": 4, "configs": {"retention.bytes": str(64 << 20), "segment.bytes": str(16 << 20)}}


def main(path: str) -> None:
    config = load(path)
    servers, topic = config.kafka["bootstrap_servers"], config.source.topics[0]
    with KafkaAdminClient(bootstrap_servers=servers) as admin, suppress(TopicAlreadyExistsError):
        admin.create_topics({topic: TOPIC}, wait_for_metadata=True)
    with KafkaProducer(bootstrap_servers=servers) as producer:
        for due, record in demo.records(time.time()):
            if (early := due - time.time()) > 0:
                producer.flush()  # The producer's buffer has no limit, should the broker be away.
                time.sleep(early)
            producer.send(topic, record, key=json.loads(record)["service"].encode())


if __name__ == "__main__":
    main(sys.argv[1])
