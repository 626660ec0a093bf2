"""`shiftwatch check`: what the daemon would watch, judged from a sample. It creates and commits nothing."""

import itertools
import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import closing

import numpy as np
from kafka import TopicPartition

from monitor import demo, records
from monitor.batch import Batch, Rejection
from monitor.config import Config
from monitor.daemon import local
from monitor.engine import Engine, Tracker
from monitor.errors import InputError
from monitor.events import printable
from monitor.kafka import history, topics
from monitor.kafka.clients import Cluster

SAMPLE_MESSAGES = 100_000
SAMPLE_SECONDS = {"demo": 0, "stdin": 5}
PROCESS_BYTES = 300e6  # The interpreter, the compiled code and a batch in flight.
WEEK = 7 * 86_400
SHOWN = 20

Decoded = tuple[list[Batch], list[Rejection]]


class Sample:
    """The records of one partition, or of a local source, run through an engine of their own."""

    def __init__(self, config: Config, baseline: Batch | None, decoded: Iterable[Decoded]) -> None:
        engine = Engine(config, baseline)
        self.batches: list[Batch] = []
        self.rejections: list[Rejection] = []
        for batches, rejections in decoded:
            self.batches += batches
            self.rejections += rejections
        for outcome in [*map(engine.process, self.batches), engine.finish()]:
            self.rejections += outcome.rejections
        self.trackers = engine.trackers
        times = [records.record_times(batch, config) for batch in self.batches]
        known = np.concatenate([[], *(each[np.isfinite(each)] for each in times if each is not None)])
        # From the quantiles, so that one wild timestamp does not set the rate.
        self.seconds = float(np.ptp(np.quantile(known, [0.05, 0.95]))) / 0.9 if len(known) else 0.0


def check(config: Config, baseline: Batch | None) -> None:
    if config.source.type == "demo":
        config = demo.configure(config)
    cluster = Cluster(config)
    _say("config", "valid")
    if config.source.type == "kafka" or config.events.topic or config.events.dead_letter_topic:
        samples = _sample_kafka(cluster, config, baseline)
    if config.source.type != "kafka":
        _say("reached", "the demo source" if config.source.type == "demo" else "standard input")
        samples = [Sample(config, baseline, _local_records(config))]
    _report(samples, config)


def _sample_kafka(cluster: Cluster, config: Config, baseline: Batch | None) -> list[Sample]:
    with cluster.explaining(), closing(cluster.admin()) as admin, closing(cluster.reader()) as reader:
        _say("reached", f"Kafka at {cluster.address}")
        sources = topics.require(admin, config.source.topics)
        for name, topic in sources.items():
            _say("reads", f"{name}, {topic.partitions} partitions, as group {cluster.group}")
        owned = topics.ensure_outputs(admin, config, dry_run=True)
        if sources:
            owned[cluster.state_topic] = topics.ensure_state(
                admin, cluster.state_topic, sources, dry_run=True
            )
        for name, exists in owned.items():
            _say("writes", name if exists else f"{name}, which will be created")

        partitions = [
            TopicPartition(name, n) for name, topic in sources.items() for n in range(topic.partitions)
        ]
        firsts = reader.beginning_offsets(partitions)
        samples = []
        for partition, end in sorted(reader.end_offsets(partitions).items()):
            start = max(firsts[partition], end - SAMPLE_MESSAGES // len(partitions))
            samples.append(Sample(config, baseline, history.decoded(reader, partition, start, end, config)))
        return samples


def _local_records(config: Config) -> Iterator[Decoded]:
    deadline = time.monotonic() + SAMPLE_SECONDS[config.source.type]
    for lines in local.lines(config):
        yield lines.decode(config)
        if time.monotonic() > deadline or max(lines.numbers, default=0) > SAMPLE_MESSAGES:
            return


def _report(samples: list[Sample], config: Config) -> None:
    trackers = [tracker for sample in samples for tracker in sample.trackers.values()]
    rejections = [rejection for sample in samples for rejection in sample.rejections]
    batches = [batch for sample in samples for batch in sample.batches]
    if not batches and not rejections:
        _say("sampled", "nothing: there are no records yet, so keys, fields and rates are unknown")
        return
    _say("sampled", f"{sum(tracker.observations for tracker in trackers):,} usable records")
    examples = {rejection.reason: rejection.detail for rejection in rejections}
    for reason, count in Counter(rejection.reason for rejection in rejections).most_common():
        _say("rejected", f"{count:,} as {reason}, for example: {examples[reason]}")
    if batches:  # A name is mistyped only if no batch has it.
        columns = {name: column for batch in batches for name, column in batch.columns.items()}
        records.check_names(
            Batch(batches[0].origin, batches[0].positions, columns, None, batches[0].message_times), config
        )
        _say("time", records.time_field(batches[0], config) or "that of the message")
    keys = Counter(key for sample in samples for key in sample.trackers)
    _say("keys", f"{len(keys):,}: {_some(sorted(keys))}")
    if split := [key for key, count in keys.items() if count > 1]:
        _say(
            "split",
            f"{len(split):,} keys arrive on several partitions and are watched on each: {_some(split)}",
        )
    _report_fields(trackers)
    if not any(tracker.columns for tracker in trackers):
        raise InputError("nothing would be watched: the sample has no usable field")
    _say("memory", f"about {(PROCESS_BYTES + sum(tracker.memory() for tracker in trackers)) / 1e6:,.0f} MB")
    _say("false alarms", _false_alarms(samples))


def _report_fields(trackers: list[Tracker]) -> None:
    kinds: dict[str, Counter[str]] = defaultdict(Counter)
    for tracker in trackers:
        for name, kind in tracker.describe().items():
            kinds[name][kind] += 1
    for name, counts in itertools.islice(sorted(kinds.items()), 10 * SHOWN):
        each = [
            f"{kind} ({count:,} keys)" if len(counts) > 1 else kind for kind, count in counts.most_common(3)
        ]
        _say("field", f"{name}: {', '.join(each)}")
    if len(kinds) > 10 * SHOWN:
        _say("field", f"and {len(kinds) - 10 * SHOWN:,} more")


def _false_alarms(samples: list[Sample]) -> str:
    if not all(sample.seconds for sample in samples if sample.trackers):
        return "unknown: the sample spans no time"
    weekly = sum(
        tracker.observations / sample.seconds * WEEK / tracker.false_alarm_every()
        for sample in samples
        for tracker in sample.trackers.values()
    )
    return f"about {weekly:,.{0 if weekly >= 10 else 2}f} a week over all keys, at the sample's rate"


def _some(names: list[str]) -> str:
    return ", ".join(names[:SHOWN]) + (", …" if len(names) > SHOWN else "")


def _say(subject: str, finding: str) -> None:
    print(f"{subject:<14}{printable(finding)}", flush=True)
