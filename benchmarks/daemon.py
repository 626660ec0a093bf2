"""The daemon's speed on real Kafka, beside a loop that only polls: python -m benchmarks.daemon

One JSON record of eight fields to a message, transactions on, default settings. Rates are by the wall
clock, from the end of the keys' warm-up. Needs Linux, Java and Maven.
"""

import argparse
import json
import os
import tempfile
import threading
import time
from contextlib import ExitStack, contextmanager
from datetime import datetime
from pathlib import Path

import numpy as np
from kafka import KafkaConsumer, TopicPartition

from tests.servers.daemon import PATIENT, Daemon, kafka_settings
from tests.servers.firehose import Firehose, pack
from tests.servers.kafka import Broker
from tests.servers.process import wait_until
from tests.servers.telemetry import Noise

PARTITIONS = 4
TICK = 0.05


def interleaved(noise, keys, rounds):
    return [
        (key % PARTITIONS, record)
        for _ in range(rounds)
        for key, record in enumerate(noise.records(range(keys)))
    ]


def batches(keys, warm_up, count):
    """The warm-up's batches and those of `count` further messages, with the partitions taking turns."""
    noise, step = Noise(), max(1, 10_000 // keys)
    return [
        [batch for _ in range(-(-rounds // step)) for batch in pack(interleaved(noise, keys, step))]
        for rounds in (warm_up, count // keys)
    ]


def cpu_seconds(process):
    fields = Path(f"/proc/{process.child.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def ends(broker, topic):
    with KafkaConsumer(bootstrap_servers=broker.address) as consumer:
        return sum(consumer.end_offsets([TopicPartition(topic, n) for n in range(PARTITIONS)]).values())


@contextmanager
def warm_daemons(broker, folder, warm_up, instances=1):
    topic = broker.create_topic(PARTITIONS, configs={"message.timestamp.type": "LogAppendTime"})
    with ExitStack() as stack:
        daemons = [
            stack.enter_context(Daemon(folder / f"{topic}-{n}", kafka_settings(broker, topic, kafka=PATIENT)))
            for n in range(instances)
        ]
        share = PARTITIONS // instances
        for daemon in daemons:
            daemon.wait_until(
                lambda d=daemon: d.get("/metrics")[1].count("consumer_lag{") == share, "its share"
            )
        firehose = stack.enter_context(Firehose(broker, topic))
        firehose.send(warm_up)
        total = ends(broker, topic)
        wait_until(lambda: broker.committed(topic) == total, "the warm-up", 1800)
        yield topic, daemons, firehose


def daemon_rate(broker, folder, warm_up, timed, instances=1):
    """Messages a second, the broker's share of all the CPU used, and the topic."""
    with (
        warm_daemons(broker, folder, warm_up, instances) as (topic, daemons, firehose),
        broker.admin() as admin,
    ):
        before = ends(broker, topic)
        cpu, began = np.array([cpu_seconds(process) for process in (broker, *daemons)]), time.monotonic()
        firehose.send(timed)  # Far faster than they read.
        total = ends(broker, topic)

        def done():
            return sum(entry.offset for entry in admin.list_group_offsets(topic)[topic].values()) == total

        wait_until(done, "the daemons", 900)
        seconds = time.monotonic() - began
        cpu = np.array([cpu_seconds(process) for process in (broker, *daemons)]) - cpu
    return (total - before) / seconds, cpu[0] / cpu.sum(), topic


def bare_rate(broker, topic):
    total, count = ends(broker, topic), 0
    with KafkaConsumer(
        bootstrap_servers=broker.address, max_poll_records=5000, metrics_enabled=False
    ) as consumer:
        consumer.assign([TopicPartition(topic, number) for number in range(PARTITIONS)])
        consumer.seek_to_beginning()
        began = time.monotonic()
        while count < total:
            count += sum(map(len, consumer.poll(100).values()))
        return count / (time.monotonic() - began)


def latencies(broker, folder, warm_up, rate, seconds, keys=100):
    """From the append of each deciding record to a read_committed reader's receipt of its event."""
    steady, shifted, rounds = Noise(1), Noise(2, shift=5), max(1, round(rate * TICK / keys))
    period = 200  # Ticks. Each key changes once in a period, and the keys take turns.
    ticks = []
    for tick in range(int(seconds / TICK)):
        up = [(tick + key * period // keys) // period % 2 for key in range(keys)]
        both = zip(interleaved(steady, keys, rounds), interleaved(shifted, keys, rounds), strict=True)
        ticks.append(pack(pair[up[at % keys]] for at, pair in enumerate(both)))

    def send(firehose):
        began = time.monotonic()
        for number, tick in enumerate(ticks):
            time.sleep(max(0, began + number * TICK - time.monotonic()))
            firehose.send(tick)

    options = {"isolation_level": "read_committed", "fetch_max_wait_ms": 20}
    with (
        warm_daemons(broker, folder, warm_up) as (topic, _, firehose),
        KafkaConsumer(bootstrap_servers=broker.address, **options) as reader,
    ):
        reader.assign([events := TopicPartition(f"{topic}.events", 0)])
        reader.position(events)
        sender, delays = threading.Thread(target=send, args=[firehose]), []
        sender.start()
        while (polled := reader.poll(3000)) or sender.is_alive():
            for message in polled.get(events, ()):
                appended = datetime.fromisoformat(json.loads(message.value)["detected_time"])
                delays.append(time.time() - appended.timestamp())
    return delays


def show(label, rate, ratio, share):
    print(f"{label:<16}{rate:9,.0f} messages/s, {ratio}; the broker took {share:.0%} of the CPU", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--messages", type=int, default=1_500_000, help="in each timed run")
    parser.add_argument("--warm-up", type=int, default=420, help="untimed observations of each key")
    parser.add_argument("--many-keys", type=int, default=10_000)
    parser.add_argument("--seconds", type=float, default=15, help="of the latency run")
    arguments = parser.parse_args()
    sizes = arguments.warm_up, arguments.messages
    with tempfile.TemporaryDirectory() as name, Broker(Path(name) / "kafka", optimised=True) as broker:
        folder, (warm_up, timed) = Path(name), batches(100, *sizes)
        one, share, topic = daemon_rate(broker, folder, warm_up, timed)
        bare = bare_rate(broker, topic)
        print(f"bare poll loop  {bare:9,.0f} messages/s")
        show("100 keys", one, f"{one / bare:.2f} of the bare loop (target 0.33)", share)
        two, share, _ = daemon_rate(broker, folder, warm_up, timed, instances=2)
        show("two instances", two, f"{two / one:.2f} times one", share)
        many, share, _ = daemon_rate(broker, folder, *batches(arguments.many_keys, *sizes))
        show(f"{arguments.many_keys:,} keys", many, f"{many / one:.2f} of 100 keys (target 0.5)", share)
        delays = latencies(broker, folder, warm_up, one / 2, arguments.seconds)
        median, p99 = np.quantile(delays, [0.5, 0.99])
        print(f"at half load    {len(delays):,} events, median {median:.2f} s, p99 {p99:.2f} s (target 1)")


if __name__ == "__main__":
    main()
