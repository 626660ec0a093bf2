"""One set of Kafka clients, and the partitions that the group has given us: gather, process, commit."""

import gc
import itertools
import logging
import math
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, suppress
from typing import Any

from kafka import TopicPartition
from kafka.errors import KafkaError, KafkaTimeoutError

from monitor.daemon.compiling import load_detectors
from monitor.daemon.gathering import batch_bytes, gather, release_memory
from monitor.daemon.partition import Partition
from monitor.daemon.runtime import MAIN, Runtime, log
from monitor.formats import RegistryUnavailable
from monitor.kafka import history, topics
from monitor.kafka.changelog import Changelog
from monitor.kafka.clients import Cluster, Unavailable
from monitor.kafka.guards import TRANSACTION_MESSAGES, Member, Writer
from monitor.kafka.markers import OFFSETS_TOPIC, Markers
from monitor.kafka.messages import Messages
from monitor.kafka.state_topic import StateTopic

SNAPSHOT_BYTES = 4 << 20  # Per commit, so that a round of snapshots never holds up an event for long.
RECORDS_PER_COMMIT = 32_000  # So that the snapshots keep pace with a backlog.
COMMIT_SECONDS = 1  # For offsets alone: events never wait.
PROBE_SECONDS = 3
SAVE_SECONDS = 15  # Supervisors kill after 30 s. What is not saved by then is replayed.


class Session:
    def __init__(self, runtime: Runtime, cluster: Cluster, transactional_id: str, stack: ExitStack) -> None:
        self._runtime, self._cluster = runtime, cluster
        self._config, self._board = runtime.config, runtime.board
        self._admin = stack.enter_context(closing(cluster.admin()))
        self._topics = topics.require(self._admin, self._config.topics)
        self._state = StateTopic(self._admin, cluster.state_topic, self._topics)
        outputs = topics.ensure_outputs(self._admin, self._config)
        load_detectors()
        self._markers = Markers(cluster, self._admin, [OFFSETS_TOPIC, cluster.state_topic, *outputs])
        self._writer = stack.enter_context(closing(Writer(cluster, transactional_id, self._markers)))
        self._member = stack.enter_context(closing(Member(cluster, self._config.topics)))
        self._consumer = self._member.consumer
        self._partitions: dict[Any, Partition] = {}
        stack.callback(self._release)
        self._assigned_at: float | None = None
        self._next_probe = self._next_commit = self._resume_at = 0.0

    def run(self) -> None:
        while True:
            self._board.beat()
            try:
                if self._runtime.stopping:
                    return self._save()
                self._turn()
            except KafkaError:
                if not self._state.is_lost():
                    raise
                self._write_back()

    def _turn(self) -> None:
        if self._member.holds():
            self._step()
        else:
            self._runtime.report(MAIN, f"joining the group {self._cluster.group}")
            if self._member.join():
                self._take_over()
        if time.monotonic() > self._next_probe:
            self._probe()
            release_memory()

    def _release(self) -> None:
        self._runtime.report(MAIN, "disconnected from Kafka")
        self._drop(list(self._partitions))

    def _drop(self, sources: list[Any]) -> None:
        for source in sources:
            self._partitions.pop(source).close()
        self._board.lag.clear()
        self._show_keys()

    def _take_over(self) -> None:
        self._assigned_at = time.monotonic()
        self._runtime.report(MAIN, "restoring state")
        self._check_topics()
        self._markers.repair()
        assigned = sorted(self._consumer.assignment())
        # This waits for the previous owner's last transaction to end, one way or the other.
        committed = {source: self._committed(source, history.PATIENCE_SECONDS) for source in assigned}
        held = self._partitions.items()
        self._drop([s for s, each in held if s not in committed or not each.settle(committed[s])])
        gc.collect()  # An engine and its trackers form cycles: free the old state before loading the new.
        log.info("assigned %s", ", ".join(map(history.name, assigned)) or "no partition: standing by")
        if new := [source for source in assigned if source not in self._partitions]:
            self._restore(new, committed)
        self._seek()
        self._next_probe = 0
        self._runtime.report(MAIN, None)

    def _committed(self, source: Any, patience: float) -> Any:
        for _ in range(math.ceil(patience / PROBE_SECONDS)):
            with suppress(KafkaTimeoutError):
                return self._consumer.committed(source, metadata=True, timeout_ms=PROBE_SECONDS * 1000)
            self._markers.repair()
        raise Unavailable(
            f"the committed offset of {history.name(source)} did not come in {patience:g} s: the group's "
            "coordinator is down, or a transaction hangs in __consumer_offsets"
        )

    def _restore(self, sources: list[Any], committed: dict[Any, Any]) -> None:
        cluster = self._cluster
        earliest = cluster.options["auto_offset_reset"] == "earliest"
        starts = (self._consumer.beginning_offsets if earliest else self._consumer.end_offsets)(sources)
        states = {source: TopicPartition(cluster.state_topic, source.partition) for source in sources}
        ends = history.log_ends(self._admin, list(states.values()))
        with closing(cluster.reader()) as reader:
            firsts = reader.beginning_offsets(list(ends))
            for source, state in states.items():
                changelog = Changelog(state.topic, cluster.group, source, self._topics[source.topic].id)
                partition = self._partitions[source] = Partition(self._runtime, source, changelog)
                polls = history.stretch(reader, state, firsts[state], ends[state])
                partition.restore(self._beating(polls), committed[source], starts[source])

    def _beating(self, polls: Iterable[list[Any]]) -> Iterator[Any]:
        for polled in polls:
            self._board.beat()
            yield from polled

    def _write_back(self) -> None:
        """Stays in the group, so that the partitions stay with the instance that knows their keys."""
        log.error("the state topic %s was deleted or emptied; writing back our keys", self._state.name)
        self._writer.restart()
        for failures in itertools.count(1):
            try:
                self._state = StateTopic(self._admin, self._state.name, self._topics)
                break
            except Unavailable as error:
                self._runtime.report(MAIN, str(error))
                self._runtime.tell(logging.ERROR, "failures of Kafka", str(error))
                self._board.beat()
                self._runtime.pause(failures)
                if self._runtime.stopping:
                    raise
        for partition in self._partitions.values():
            partition.rounds.begin(partition.next, everything=True)
        if self._member.holds():
            self._take_over()  # Finds out whether a commit that failed took effect.

    def _seek(self, truncated: dict[Any, int] | None = None) -> None:
        if sources := list(self._partitions):
            firsts = self._consumer.beginning_offsets(sources)
            ends = history.log_ends(self._admin, sources) | (truncated or {})
            for source, partition in self._partitions.items():
                partition.fit(firsts[source], ends[source])
                self._consumer.seek(source, partition.next)

    def _step(self) -> None:
        if time.monotonic() > self._resume_at:
            self._consumer.resume(*self._consumer.paused())
        polls, truncated = gather(
            self._member, sum(each.pipeline.watched for each in self._partitions.values())
        )
        if not self._member.holds():
            return  # Whoever gets the partitions next, we or another, reads these messages again.
        count = 0
        while polls:
            source = next(iter(polls))
            try:
                count += self._feed(source, Messages.of(polls.pop(source)))
            except RegistryUnavailable as error:
                self._partitions[source].wait(str(error))
                self._put_back(source.topic, polls)
        if truncated is not None:
            self._seek(truncated)
        else:
            self._skip_markers()
        for _ in range(1 + count // RECORDS_PER_COMMIT):
            self._commit()
        self._show_keys()

    def _feed(self, source: Any, messages: Messages) -> int:
        partition, count = self._partitions[source], 0
        # Any message may become a dead letter, and a transaction holds only so many.
        most = TRANSACTION_MESSAGES if self._config.events.dead_letter_topic else math.inf
        for piece in messages.pieces(batch_bytes(partition.pipeline.watched), most):
            count += partition.feed(piece)
            self._board.beat()
            waiting = sum(len(each.outbox.messages) for each in self._partitions.values())
            if waiting > TRANSACTION_MESSAGES // 2:
                self._commit()
        return count

    def _put_back(self, topic: str, polls: dict[Any, list[Any]]) -> None:
        """The topic's messages are read again after a pause. Other topics go on meanwhile."""
        for source in self._consumer.assignment() & self._partitions.keys():
            if source.topic == topic:
                polls.pop(source, None)
                self._consumer.seek(source, self._partitions[source].next)
                self._consumer.pause(source)
        self._resume_at = time.monotonic() + PROBE_SECONDS

    def _skip_markers(self) -> None:
        """Transaction markers and aborted messages take up offsets too."""
        for source, partition in self._partitions.items():
            partition.next = max(partition.next, self._consumer.position(source, timeout_ms=0) or 0)

    def _commit(self, *, now: bool = False) -> None:
        """When more alarms move at once than one transaction has room for, the rest follow at once."""
        partitions = self._partitions.values()
        self._transact(now)
        while self._member.holds() and any(partition.rounds.urgent for partition in partitions):
            self._board.beat()
            self._transact(now)

    def _transact(self, now: bool) -> None:
        partitions = self._partitions.values()
        if not self._member.holds():
            return
        budget = SNAPSHOT_BYTES
        for partition in sorted(partitions, key=lambda each: not each.rounds.urgent):
            budget -= partition.prepare(budget)
        due = now or time.monotonic() >= self._next_commit
        if not any(partition.outbox or (partition.has_moved and due) for partition in partitions):
            return
        for partition in partitions:
            partition.outbox.print_events()
        messages = [message for partition in partitions for message in partition.outbox.messages]
        offsets = {partition.source: partition.offer() for partition in partitions}
        self._writer.commit(messages, offsets, self._member.generation)
        for partition in partitions:
            partition.settle(offsets[partition.source])
        self._board.commits.inc()
        self._next_commit = time.monotonic() + COMMIT_SECONDS

    def _show_keys(self) -> None:
        """A partition's keys appear once their counters are back where they were."""
        current = [partition.pipeline for partition in self._partitions.values() if not partition.replaying]
        self._runtime.show(MAIN, [clock for pipeline in current for clock in pipeline.clocks])
        if self._assigned_at and not self._runtime.is_waiting and len(current) == len(self._partitions):
            seconds, self._assigned_at = time.monotonic() - self._assigned_at, None
            self._board.takeover.set(seconds)
            keys = sum(len(clock.engine.keys) for pipeline in current for clock in pipeline.clocks)
            log.info("took over %d keys in %.1f s", keys, seconds)

    def _probe(self) -> None:
        """A poll returns nothing whether the topic is quiet or Kafka is gone. These requests tell which."""
        self._check_topics()
        if self._state.is_lost():
            self._write_back()
        self._markers.repair()  # A dead instance's transaction may hang where no one else would notice.
        if self._partitions and self._member.holds():
            self._committed(next(iter(self._partitions)), self._cluster.options["request_timeout_ms"] / 1000)
            for source, end in self._consumer.end_offsets(list(self._partitions)).items():
                # That end stops at the first open transaction, and would hide what waits behind it.
                self._partitions[source].note_end(max(end, self._consumer.highwater(source) or 0))
        self._next_probe = time.monotonic() + PROBE_SECONDS

    def _check_topics(self) -> None:
        for name, topic in topics.require(self._admin, list(self._topics)).items():
            if topic != self._topics[name]:
                raise Unavailable(f"topic {name} has got more partitions or was created anew; starting over")

    def _save(self) -> None:
        """Snapshots everything, so that a successor has nothing to replay."""
        deadline = time.monotonic() + SAVE_SECONDS
        if self._state.is_lost():
            self._write_back()
        for partition in self._partitions.values():
            partition.rounds.begin(partition.next)
        while self._member.holds() and time.monotonic() < deadline:
            self._commit(now=True)
            if not any(partition.rounds.is_under_way for partition in self._partitions.values()):
                return
