"""The daemon's speed on real Kafka, beside a loop that only polls: python -m benchmarks.daemon [ROW ...]

Transactions are on and the settings are the defaults. Rates are by the wall clock, on a backlog that is
written after the keys' warm-up. A JSON, Avro or Protobuf message is one record of eight fields, and an OTLP
message has fifty gauges. Needs Linux, Java and Maven.
"""

import argparse
import json
import signal
import tempfile
import threading
import time
from contextlib import ExitStack, contextmanager
from datetime import datetime
from functools import cache
from pathlib import Path

import numpy as np
from kafka import KafkaConsumer, TopicPartition

from tests.servers import payloads
from tests.servers.daemon import PATIENT, Daemon, kafka_settings
from tests.servers.firehose import Firehose, pack
from tests.servers.kafka import Broker
from tests.servers.process import Process, wait_until
from tests.servers.registry import Registry
from tests.servers.telemetry import EPOCH, Noise

PARTITIONS, GAUGES = 4, 50
WARM_UP = 800  # Observations of each key, by which its quantiles are settled.
POOL = 200_000  # Messages. A longer backlog repeats them, in another order.
TICK = 0.05
FIELDS = [f"f{number}" for number in range(8)]


def interleaved(noise, keys, rounds):
    return [
        (key % PARTITIONS, record)
        for _ in range(rounds)
        for key, record in enumerate(noise.records(range(keys)))
    ]


def packed(messages, size=10_000):
    """As batches in which the partitions take turns."""
    return [
        batch for start in range(0, len(messages), size) for batch in pack(messages[start : start + size])
    ]


def backlogs(messages, *sizes):
    """Of these numbers of messages, drawn from a pool by whole batches."""
    pool, rng = packed(messages), np.random.default_rng(0)
    rounds = [pool[start : start + PARTITIONS] for start in range(0, len(pool), PARTITIONS)]
    counts = [-(-size * len(rounds) // len(messages)) for size in sizes]
    orders = [
        np.concatenate([rng.permutation(len(rounds)) for _ in range(0, n, len(rounds))])[:n] for n in counts
    ]
    return [[batch for at in order for batch in rounds[at]] for order in orders]


def framed(write, keys=100):
    messages = interleaved(Noise(), keys, POOL // keys)
    return [(partition, write(json.loads(value))) for partition, value in messages]


def gauges(services=4, rounds=2000):
    values = np.random.default_rng(0).normal(100, 1, (rounds, services, GAUGES)).tolist()
    for step, exports in enumerate(values):
        for service, own in enumerate(exports):
            metrics = {f"m{n}": payloads.gauge(EPOCH + step, value, route="/") for n, value in enumerate(own)}
            yield service % PARTITIONS, payloads.otlp(f"s{service}", metrics).SerializeToString()


def requests(count, routes=20, per_second=500):
    rng = np.random.default_rng(0)
    columns = rng.integers(routes, size=count), rng.lognormal(4, 0.5, count), rng.random(count) < 0.02
    text = b'{"ts":%.3f,"service":"shop","route":"/r%d","method":"GET","status":%d,"ms":%.1f,"id":"%x"}'
    return [
        (
            route % PARTITIONS,
            text % (EPOCH + n / per_second, route, 500 if fails else 200, ms, n * 2654435761),
        )
        for n, (route, ms, fails) in enumerate(zip(*(column.tolist() for column in columns), strict=True))
    ]


def ends(broker, topic):
    with KafkaConsumer(bootstrap_servers=broker.address) as consumer:
        return sum(consumer.end_offsets([TopicPartition(topic, n) for n in range(PARTITIONS)]).values())


class Quix(Process):
    def __init__(self, folder, python, broker, topic):
        super().__init__(folder)
        self._command = [python, Path(__file__).with_name("quix_peer.py"), broker.address, topic, folder]

    def start(self):
        self.spawn(self._command)


@contextmanager
def warm_readers(broker, folder, warm_up, instances=1, quix=None, **settings):
    topic = broker.create_topic(PARTITIONS, configs={"message.timestamp.type": "LogAppendTime"})
    with ExitStack() as stack:
        settings = kafka_settings(broker, topic, kafka=PATIENT) | settings
        readers = [Daemon(folder / f"{topic}-{n}", settings) for n in range(0 if quix else instances)]
        for daemon in [stack.enter_context(reader) for reader in readers]:
            share = PARTITIONS // instances
            daemon.wait_until(
                lambda d=daemon, n=share: d.get("/metrics")[1].count("consumer_lag{") == n, "its share"
            )
        readers = readers or [stack.enter_context(Quix(folder / topic, quix, broker, topic))]
        ends(broker, topic)  # It waits for the partitions' leaders.
        firehose = stack.enter_context(Firehose(broker, topic))
        firehose.send(warm_up)
        total = ends(broker, topic)
        wait_until(lambda: broker.committed(topic) == total, "the warm-up", 1800)
        yield topic, readers, firehose


def rate(broker, folder, warm_up, timed, **options):
    """Messages a second, and the topic. The readers are paused while the backlog is written."""
    with (
        warm_readers(broker, folder, warm_up, **options) as (topic, readers, firehose),
        broker.admin() as admin,
    ):
        before = ends(broker, topic)
        for reader in readers:
            reader.child.send_signal(signal.SIGSTOP)
        firehose.send(timed)
        total, began = ends(broker, topic), time.monotonic()
        for reader in readers:
            reader.child.send_signal(signal.SIGCONT)

        def done():
            return sum(entry.offset for entry in admin.list_group_offsets(topic)[topic].values()) == total

        wait_until(done, "the readers", 900)
        return (total - before) / (time.monotonic() - began), topic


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
        warm_readers(broker, folder, warm_up) as (topic, _, firehose),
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


class Rows:
    """Each method is a row of the result."""

    def __init__(self, broker, registry, folder, count, quix):
        self._broker, self._registry, self._folder, self._count, self._quix = (
            broker,
            registry,
            folder,
            count,
            quix,
        )
        self._json = backlogs(interleaved(Noise(), 100, count // 100), 100 * WARM_UP, count)
        self._usual = cache(lambda: self._rate(*self._json))

    def _rate(self, warm_up, timed, **options):
        return rate(self._broker, self._folder, warm_up, timed, **options)

    def _beside_json(self, figure, unit="messages"):
        return f"{figure:9,.0f} {unit}/s, {figure / self._usual()[0]:.2f} of JSON with 100 keys"

    def _beside_bare(self, figure, topic):
        bare = bare_rate(self._broker, topic)
        return f"{figure:9,.0f} messages/s, {figure / bare:.2f} of the bare loop's {bare:,.0f}"

    def _framed(self, write):
        loads = backlogs(framed(write), 100 * WARM_UP, self._count)
        return self._beside_json(self._rate(*loads, schema_registry={"url": self._registry.url})[0])

    def json(self):
        return self._beside_bare(*self._usual())

    def quix(self):
        if not self._quix:
            return "not run: give --quix"
        warm_up, timed = self._json
        figure = self._rate(warm_up, timed[: len(timed) // 3], quix=self._quix)[0]
        return f"{figure:9,.0f} messages/s; the daemon is {self._usual()[0] / figure:.1f} times as fast"

    def instances(self):
        return self._beside_json(self._rate(*self._json, instances=2)[0])

    def keys(self, keys=10_000):
        loads = backlogs(interleaved(Noise(), keys, 2 * WARM_UP), keys * WARM_UP, keys * WARM_UP)
        return self._beside_json(self._rate(*loads)[0])

    def monitors(self):
        warm_up, timed = self._json
        monitors = {f"m{number}": {} for number in range(10)}
        return self._beside_json(self._rate(warm_up, timed[: len(timed) // 3], monitors=monitors)[0])

    def avro(self):
        schema = payloads.record_schema("Record", service="string", **dict.fromkeys(FIELDS, "double"))
        return self._framed(payloads.avro(self._registry.url, "avro", schema))

    def protobuf(self):
        kind = payloads.flat_type("Record", service="string", **dict.fromkeys(FIELDS, "double"))
        write = payloads.protobuf(self._registry.url, "protobuf", kind)
        return self._framed(lambda record: write(kind(**record)))

    def otlp(self):
        messages = list(gauges(rounds=WARM_UP + self._count // 4 // GAUGES))
        loads = packed(messages[: 4 * WARM_UP], 200), packed(messages[4 * WARM_UP :], 200)
        return self._beside_json(GAUGES * self._rate(*loads, records={})[0], "points")

    def buckets(self):
        messages, warm_up = requests(self._count + 1_100_000), 1_100_000
        records = {"key": ["service", "route"], "time": "ts", "bucket": "10s"}
        loads = packed(messages[:warm_up]), packed(messages[warm_up:])
        return self._beside_bare(*self._rate(*loads, records=records))

    def latency(self):
        delays = latencies(self._broker, self._folder, self._json[0], self._usual()[0] / 2, 10)
        median, p99 = np.quantile(delays, [0.5, 0.99])
        return f"{len(delays):,} events at half load, median {median:.2f} s, p99 {p99:.2f} s"


def main():
    names = [name for name in vars(Rows) if not name.startswith("_")]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"any of {', '.join(names)}; by default all")
    parser.add_argument("--messages", type=int, default=3_000_000, help="in a backlog")
    parser.add_argument("--quix", metavar="PYTHON", help="of an environment with quixstreams and river")
    arguments = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as name,
        Broker(Path(name) / "kafka", optimised=True) as broker,
        Registry() as registry,
    ):
        rows = Rows(broker, registry, Path(name), arguments.messages, arguments.quix)
        for row in arguments.rows or names:
            print(f"{row:10}{getattr(rows, row)()}", flush=True)


if __name__ == "__main__":
    main()
