"""`shiftwatch check`: what the daemon would watch, judged from a sample. It creates and commits nothing."""

import itertools
import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing
from typing import Any, get_args

import numpy as np
import yaml
from kafka import TopicPartition

from monitor import demo, records
from monitor.batch import Batch, join
from monitor.config import DEFAULT_MONITOR, Config, Format
from monitor.daemon import local
from monitor.engine import Driver, Tracker
from monitor.engine.aggregates import SPARES
from monitor.errors import InputError
from monitor.events import printable
from monitor.formats import Decoded, Decoder
from monitor.kafka import history, topics
from monitor.kafka.clients import Cluster
from monitor.records import proposal
from monitor.records.selection import matching

SAMPLE_MESSAGES = 100_000
SAMPLE_RECORDS = 500_000  # One message may hold thousands.
SAMPLE_SECONDS = {"demo": 0, "stdin": 5}
PROCESS_BYTES = 300e6  # The interpreter, the compiled code and a batch in flight.
WEEK = 7 * 86_400
SHOWN = 20


class Sample:
    """The records of one partition, or of a local source, run through an engine of their own."""

    def __init__(
        self, config: Config, baselines: Mapping[str, Batch], decoded: Iterable[Decoded], most: int
    ) -> None:
        driver = Driver([config], baselines)
        self.batches, self.rejections, self.read = list[Batch](), [], 0
        for batches, rejections in decoded:
            self.rejections += rejections
            self.read += len(rejections) + sum(map(len, batches))
            for batch in batches:
                self.rejections += driver.process(batch)[0].rejections
                self.batches += filter(len, [batch.take(matching(batch, config.records))])
            if self.read >= most:
                break
        self.rejections += driver.finish()[0].rejections
        self.trackers = driver.engines[config.name].trackers
        times = np.concatenate([[], *(records.record_times(batch, config) for batch in self.batches)])
        self.seconds = proposal.span(times)


def check(config: Config, baselines: Mapping[str, Batch]) -> None:
    """Reports on every monitor before it fails for any."""
    _say("config", "valid")
    if config.topics or config.events.topic or config.events.dead_letter_topic:
        _check_topics(config)
    monitors, memory, faults = config.each(), PROCESS_BYTES, []
    arrived = list(_local_lines(monitors[0])) if monitors[0].source.type in SAMPLE_SECONDS else []
    for monitor in monitors:
        if config.monitors:
            print()
            _say("monitor", monitor.name)
        monitor = demo.configure(monitor) if monitor.source.type == "demo" else monitor
        decoder = Decoder(monitor)
        try:
            samples = _samples(monitor, baselines, decoder, arrived)
            _report(samples, monitor, decoder.seen)
            memory += sum(tracker.memory() for sample in samples for tracker in sample.trackers.values())
        except InputError as error:
            faults.append(f"monitor {monitor.name}: " * bool(config.monitors) + str(error))
    if faults:
        raise InputError("\n".join(faults))
    _say("memory", f"about {memory / 1e6:,.0f} MB")


def _check_topics(config: Config) -> None:
    cluster = Cluster(config)
    with cluster.explaining(), closing(cluster.admin()) as admin:
        _say("reached", f"Kafka at {cluster.address}")
        sources = topics.require(admin, config.topics)
        for name, topic in sources.items():
            _say("reads", f"{name}, {topic.partitions} partitions, as group {cluster.group}")
        owned = topics.ensure_outputs(admin, config, dry_run=True)
        if sources:
            owned[cluster.state_topic] = topics.ensure_state(
                admin, cluster.state_topic, sources, dry_run=True
            )
        for name, exists in owned.items():
            _say("writes", name if exists else f"{name}, which will be created")


def _samples(
    config: Config, baselines: Mapping[str, Batch], decoder: Decoder, arrived: list[local.LineBatch]
) -> list[Sample]:
    source = config.source
    if source.type == "prometheus":
        from monitor import prometheus

        batches = prometheus.read(source, None, None, lambda text: _say("note", text))
        return [Sample(config, baselines, (([batch], []) for batch in batches), SAMPLE_RECORDS)]
    if source.type != "kafka":
        decoded = (lines.decode(source.type, decoder) for lines in arrived)
        return [Sample(config, baselines, decoded, SAMPLE_RECORDS)]
    cluster = Cluster(config)
    with cluster.explaining(), closing(cluster.admin()) as admin, closing(cluster.reader()) as reader:
        sources = topics.require(admin, source.topics)
        partitions = [
            TopicPartition(name, n) for name, topic in sources.items() for n in range(topic.partitions)
        ]
        firsts, samples = reader.beginning_offsets(partitions), []
        for partition, end in sorted(reader.end_offsets(partitions).items()):
            start = max(firsts[partition], end - SAMPLE_MESSAGES // len(partitions))
            stretch = history.decoded(reader, partition, start, end, config, decoder)
            samples.append(Sample(config, baselines, stretch, SAMPLE_RECORDS // len(partitions)))
        return samples


def _local_lines(config: Config) -> Iterator[local.LineBatch]:
    _say("reached", "the demo source" if config.source.type == "demo" else "standard input")
    deadline = time.monotonic() + SAMPLE_SECONDS[config.source.type]
    for lines in local.lines(config):
        yield lines
        if time.monotonic() > deadline or max(lines.numbers, default=0) > SAMPLE_MESSAGES:
            return


def _report(samples: list[Sample], config: Config, formats: Counter[str]) -> None:
    trackers = [tracker for sample in samples for tracker in sample.trackers.values()]
    rejections = [rejection for sample in samples for rejection in sample.rejections]
    batches = [batch for sample in samples for batch in sample.batches]
    if not (read := sum(sample.read for sample in samples)):
        _say("sampled", "nothing: there are no records yet, so keys, fields and rates are unknown")
        return
    observations = sum(tracker.observations for tracker in trackers)
    _say("sampled", f"{read:,} records, which give {observations:,} observations")
    if formats:
        _say("format", ", ".join(f"{name} ({count:,} messages)" for name, count in formats.most_common()))
    examples = {rejection.reason: rejection.detail for rejection in rejections}
    reasons = Counter(rejection.reason for rejection in rejections)
    for reason, count in reasons.most_common():
        _say("rejected", f"{count:,} as {reason}, for example: {examples[reason]}")
    if batches:
        _report_records(batches, config, formats)
        _report_keys(samples)
        _report_fields(trackers)
    read -= reasons.pop("tombstone", 0)
    if reasons and 2 * reasons.total() >= read:
        raise InputError(f"most records are rejected: {examples[reasons.most_common(1)[0][0]]}")
    if not any(tracker.columns for tracker in trackers):
        unmet = config.records.where and not batches
        why = "no record meets records.where" if unmet else "the sample has no usable field"
        raise InputError(f"nothing would be watched: {why}")
    _say("false alarms", _false_alarms(samples))


def _report_records(batches: list[Batch], config: Config, formats: Counter[str]) -> None:
    """Their time, and the monitor that suits them."""
    columns = {name: batch.column(name) for batch in batches for name in batch.names()}
    first = batches[0]  # A name is mistyped only if no batch has it.
    named = {name: column for name, column in columns.items() if column is not None}
    records.check_names(Batch(first.origin, first.positions, named, None, first.message_times), config)
    starts = itertools.accumulate(map(len, batches), initial=0)
    head = join(batch for batch, start in zip(batches, starts, strict=False) if start < proposal.SAMPLE_ROWS)
    _say("time", records.time_field(head, config) or "that of the message")
    if config.source.type in ("kafka", "stdin"):
        _say("proposed", "this monitor, to paste into the config:")
        print(yaml.safe_dump(_monitor(head, config, formats), sort_keys=False, default_flow_style=None))
    if warning := proposal.unseen(head, config):
        _say("warning", warning)


def _monitor(head: Batch, config: Config, formats: Counter[str]) -> dict[str, Any]:
    own, proposed, found = config.records, proposal.propose(head, config), next(iter(formats), None)
    settings = {
        "format": found if len(formats) == 1 and found in get_args(Format) else own.format,
        "where": {name: list(values) for name, values in own.where.items()},
        "key": list(proposed.key or own.keys),
        "time": records.time_field(head, config),
        "bucket": f"{own.bucket:g}s" if own.bucket else proposed.bucket,
        "context": list(own.context or proposed.context),
    }
    source = {"type": config.source.type} | (
        {"topics": list(config.source.topics)} if config.source.topics else {}
    )
    name = head.origin[:100] if config.name == DEFAULT_MONITOR else config.name
    return {"monitors": {name: {"source": source, "records": {k: v for k, v in settings.items() if v}}}}


def _report_keys(samples: list[Sample]) -> None:
    keys = Counter(key for sample in samples for key in sample.trackers)
    _say("keys", f"{len(keys):,}: {_some(sorted(keys))}")
    if split := [key for key, count in keys.items() if count > 1]:
        _say(
            "split",
            f"{len(split):,} keys arrive on several partitions and are watched on each: {_some(split)}",
        )


def _report_fields(trackers: list[Tracker]) -> None:
    kinds: dict[str, Counter[str]] = defaultdict(Counter)
    for tracker in trackers:
        for name, kind in tracker.describe().items():
            if not name.endswith(SPARES):  # A bucket's columns for values that may yet come.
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
