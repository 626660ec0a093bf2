"""Crashes, faults, floods and bad input against real Kafka: python -m benchmarks.soak [PART ...]

Prints each figure beside its target, and exits with 1 if one is missed. Needs Linux, Java and Maven.
"""

import argparse
import itertools
import random
import re
import shutil
import signal
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from monitor.daemon.session import PROBE_SECONDS
from tests.servers import faulty
from tests.servers.daemon import PATIENT, SHIFTWATCH, Daemon, kafka_settings
from tests.servers.firehose import Firehose, pack
from tests.servers.fleet import Fleet
from tests.servers.kafka import REPLICATED, Broker, classpath
from tests.servers.process import wait_until
from tests.servers.registry import Registry
from tests.servers.telemetry import NO_DIFFERENCES, Noise, differences, pieces, published, replayed, telemetry

PARTITIONS = 6
KILLS = 20
FLAT = 1.07  # Memory counts as flat within this factor. Keys grow by 4% while their baselines fill up.


class Trial:
    """A topic, and the daemons that read it."""

    def __init__(self, broker, peers, folder, stack):
        self.broker, self.peers, self.folder, self._stack = broker, peers, folder, stack
        self.topic = broker.create_topic(PARTITIONS)
        self.daemons = []
        self.sent = 0

    def start(self, program=SHIFTWATCH, **sections):
        return self.run(kafka_settings(self.broker, self.topic, **sections), program)

    def run(self, settings, program=SHIFTWATCH):
        daemon = Daemon(self.folder / f"{self.topic}-{len(self.daemons)}", settings, program)
        self.daemons.append(self._stack.enter_context(daemon))
        return daemon

    def send(self, messages):
        with Firehose(self.broker, self.topic) as firehose:
            firehose.send(pack(messages))
        self.sent += len(messages)

    def produce(self, messages):
        """Slower than `send`, but follows the leaders."""
        self.broker.produce(self.topic, messages)
        self.sent += len(messages)

    def catch_up(self, slack=0):
        wait_until(lambda: self.broker.committed(self.topic) >= self.sent - slack, "the daemons", 300)

    def verdict(self, good, keys):
        self.catch_up()
        events, expected = published(self.broker, self.topic), replayed(good, self.folder)
        text, same = self.compare(events, expected)
        return text, same and len({event["key"] for event in expected}) == keys

    def compare(self, events, expected):
        found = differences(events, expected)
        text = "{} events: {lost} lost, {doubled} doubled, {other} unlike replay's".format(
            len(events), **found
        )
        tracebacks = sum("Traceback" in daemon.log for daemon in self.daemons)
        repairs = sum(daemon.log.count("; wrote its") for daemon in self.daemons)
        text += f"; {tracebacks} tracebacks; {repairs} missing markers written"
        return text, found == NO_DIFFERENCES and not tracebacks


def changing(keys, length=700):
    """Each key changes once, and the changes are spread evenly from the 260th observation on."""
    changes = [260 + key * (length - 320) // keys for key in range(keys)]
    return telemetry(changes, length, PARTITIONS)


def chaos(trial, rng):
    """1,000 keys; joins and leaves, 20 kills, two broker restarts, a frozen instance (0 lost, 0 doubled)"""
    messages = changing(1000)
    acts = ["kill"] * KILLS + ["join", "leave"] * 2 + ["restart", "crash", "freeze"]
    rng.shuffle(acts)

    def start():
        return trial.start(state={"snapshot_every": rng.choice(["1s", "5s", "5m"])})

    running = [start(), start()]
    trial.send(messages[:180_000])
    for act, piece in zip(acts, pieces(messages[180_000:], len(acts)), strict=True):
        trial.catch_up(slack=2 * len(piece))
        victim = rng.choice(running)
        if act != "kill" or rng.random() < 0.75:  # The other kills may strike in a join or a restore.
            victim.wait_ready()
        trial.send(piece)
        time.sleep(rng.uniform(0, 0.8))
        if act in ("kill", "leave"):
            victim.stop() if act == "kill" else victim.terminate()
            running.remove(victim)
        if act in ("kill", "join") or len(running) < 2:
            running.append(start())
        if act in ("restart", "crash"):
            trial.broker.shut_down() if act == "restart" else trial.broker.stop()
            trial.broker.start()
            wait_until(lambda: trial.broker.committed(trial.topic), "the group's coordinator")
        if act == "freeze":
            victim.child.send_signal(signal.SIGSTOP)
            others = [daemon for daemon in running if daemon is not victim]
            wait_until(
                lambda others=others: sum(d.metric("keys") or 0 for d in others) == 1000, "the takeover"
            )
            victim.child.send_signal(signal.SIGCONT)
    return trial.verdict(messages, 1000)


def faults(trial, rng):
    """An error, a hang, a kill and a freeze after each step of a commit (0 lost, 0 doubled)"""
    messages = changing(100)
    planned = [f"{place}-{how}" for place in faulty.PLACES for how in ("error", "hang", "kill", "freeze")]
    trial.send(messages[:26_000])
    supply = iter(pieces(messages[26_000:-6_000], len(planned)))
    settings = {
        "state": {"snapshot_every": "1s"},
        "kafka": {"group_instance_id": "only", "transaction_timeout_ms": 2000},
    }
    for fault in planned:
        daemon = trial.start(faulty.program([fault]), **settings)
        daemon.wait_ready()
        trial.send(next(supply))
        daemon.wait_for_log("injected")
        if fault.endswith("freeze"):  # Until its transaction has timed out and the group has dropped it.
            time.sleep(4)
            daemon.child.send_signal(signal.SIGCONT)
        if not fault.endswith("kill"):
            trial.catch_up()
        daemon.stop()
    trial.start(**settings)
    trial.send(messages[-6_000:])
    return trial.verdict(messages, 100)


def replicated(trial, rng):
    """Three brokers; two of them in turn are restarted, then killed, under load (0 lost, 0 doubled)"""
    messages = changing(100)
    for daemon in trial.start(), trial.start(state={"snapshot_every": "1s"}):
        daemon.wait_ready()
    trial.produce(messages[:26_000])
    rest = iter(pieces(messages[26_000:], 12))
    for peer, stop in itertools.product(trial.peers, (Broker.shut_down, Broker.stop)):
        trial.produce(next(rest))
        time.sleep(rng.uniform(0, 0.3))
        stop(peer)
        trial.produce(next(rest))
        trial.catch_up()
        peer.start()
        trial.produce(next(rest))
        trial.broker.balance()
    return trial.verdict(messages, 100)


def monitors(trial, rng, services=12, kills=10):
    """Bucketed JSON, Avro and OTLP; kills, a registry outage (the planted events, equal to replay's)"""
    broker = trial.broker
    with Registry() as registry:
        fleet = Fleet(broker, registry, services, 700, partitions=3, seed=rng.randrange(1 << 32))
        cuts = [0, *sorted(rng.uniform(0.3, 0.95) for _ in range(kills)), 1]
        sent, daemon = 0, None
        for number, (start, end) in enumerate(itertools.pairwise(cuts)):
            if daemon:
                time.sleep(rng.uniform(0, 1.5))
                daemon.stop()
            state = {"snapshot_every": rng.choice(["0.2s", "1s", "5m"])}
            registry.down = number == kills // 2
            daemon = trial.run(fleet.settings(kafka={"group_instance_id": "only"}, state=state))
            if registry.down:
                sent += fleet.send(start, end)
                daemon.wait_for_log("waits at offset")
                registry.down = False
            else:
                daemon.wait_for_log("took over")
                sent += fleet.send(start, end)
        daemon.wait_until(lambda: broker.committed(fleet.group) == sent, "the last commit", 300)
        events = published(broker, fleet.group)
        text, same = trial.compare(events, fleet.replayed(daemon))
    misses = fleet.misses(events)
    return f"{text}; {len(fleet.planted)} planted, wrong: {misses or 'none'}", same and not misses


def send_noise(trial, noise, keys, rounds):
    """A hundred records to a message, never far ahead of the daemon."""
    for _ in range(rounds // 25):
        messages = []
        for _, partition in itertools.product(range(25), range(PARTITIONS)):
            records = noise.records(keys[partition::PARTITIONS])
            messages += [
                (partition, b"[%s]" % b",".join(part)) for part in pieces(records, len(records) // 100)
            ]
        trial.send(messages)
        trial.catch_up(slack=2 * len(messages))
    trial.catch_up()


def memory(trial, rng):
    """10,000 keys, 8 fields: under 1.5 GB, and flat over ten times the records and under churning keys"""
    daemon, noise, sizes = trial.start(kafka=PATIENT), Noise(), []

    def measure():
        """At rest, since what its batches took goes back only at the next probe. The peak includes that."""
        time.sleep(PROBE_SECONDS + 1)
        sizes.append(daemon.metric("process_resident_memory_bytes") / 1e9)

    send_noise(trial, noise, range(10_000), 250)
    measure()
    send_noise(trial, noise, range(10_000), 2_250)
    measure()
    for flood in range(1, 11):
        keys = range(flood * 100_000, flood * 100_000 + 50_000)
        trial.send(
            [(key % PARTITIONS, record) for key, record in zip(keys, noise.records(keys), strict=True)]
        )
        trial.catch_up()
        if flood in (2, 10):
            measure()
    status = Path(f"/proc/{daemon.child.pid}/status").read_text()
    peak = int(re.search(r"VmHWM:\s*(\d+)", status)[1]) * 1024 / 1e9
    watching, joins = daemon.metric("keys", state="watching"), daemon.log.count("assigned")
    text = (
        "{:.2f} GB after 2.5 million records, {:.2f} after 25 million, {:.2f} after 100,000 one-off keys, "
        "{:.2f} after 500,000; ".format(*sizes)
        + f"peak {peak:.2f}; {watching:,.0f} keys still watched; joined the group {joins} time(s)"
    )
    flat = sizes[1] <= FLAT * sizes[0] and sizes[3] <= FLAT * sizes[2]
    return text, peak < 1.5 and flat and (watching, joins) == (10_000, 1)


def takeover(trial, rng):
    """Taking over 1,000 full windows from an instance killed in mid-commit (under 10 s from assignment)"""
    settings = {"kafka": PATIENT, "detection": {"false_alarm_every": 10**12}}
    first = trial.start(faulty.program(["after-flush-kill"]), **settings)  # Its first event is its end.
    for noise in *[Noise()] * 14, Noise(shift=5):
        trial.catch_up()
        trial.send(
            [(key % PARTITIONS, r) for _ in range(100) for key, r in enumerate(noise.records(range(1000)))]
        )
    first.child.wait(120)
    second = trial.start(**settings)
    second.wait_for_log("took over 1000 keys")
    trial.catch_up()
    seconds, observations = second.metric("takeover_seconds"), second.metric("observations_total")
    return f"{seconds:.1f} s, {observations:,.0f} observations", seconds < 10 and observations == trial.sent


def malformed(trial, rng):
    """100,000 malformed or oversized messages among good ones (each counted, events unchanged)"""
    good = changing(100)
    kinds = [b'{"service": "s1", "f0"', None, b"\xff\xfe\x00", b'"text"', b"[]", b"7"]
    kinds += [b'{"f0": 1}', b"[" * 2000, b"\x00\x00\x00\x00\x07\x02", b'{"a": "%s"}' % (b"x" * 5000)]
    places = [(rng.uniform(30_000, len(good)), (0, rng.choice(kinds))) for _ in range(100_000)]
    mixed = [message for _, message in sorted([*enumerate(good), *places], key=lambda pair: pair[0])]
    dead = f"{trial.topic}.dead"
    daemon = trial.start(kafka=PATIENT, limits={"message_bytes": 4096}, events={"dead_letter_topic": dead})
    trial.send(mixed)
    text, same = trial.verdict(good, 100)
    letters, counted = len(trial.broker.consume(dead)), daemon.metric("rejected_records_total")
    text += f"; {counted:,.0f} counted, {letters:,} dead letters, {daemon.log.count('rejected')} log lines"
    return text, same and counted == letters == 100_000 and daemon.child.poll() is None


# The longest come first, so that the two lanes end together.
PARTS = {part.__name__: part for part in (memory, chaos, faults, replicated, monitors, malformed, takeover)}
BROKER_SETTINGS = {
    replicated: REPLICATED,
    takeover: {"transaction.abort.timed.out.transaction.cleanup.interval.ms": 10_000},  # Kafka's default.
}


def attempt(part, seed):
    """Runs a part on a broker of its own. If it fails, the logs are kept."""
    folder = Path(tempfile.mkdtemp(prefix=f"soak-{part.__name__}-"))
    with ExitStack() as stack:
        broker = stack.enter_context(Broker(folder / "kafka", BROKER_SETTINGS.get(part)))
        peers = [stack.enter_context(broker.peer(node)) for node in (2, 3) if part is replicated]
        try:
            text, ok = part(Trial(broker, peers, folder, stack), random.Random(seed))
        except (TimeoutError, ChildProcessError) as error:
            text, ok = str(error), False
    if ok:
        shutil.rmtree(folder)
    verdict = f"ok: {text}" if ok else f"FAILED: {text}\n    The logs are in {folder}"
    print(f"{part.__doc__}\n    {verdict}", flush=True)
    return ok


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(PARTS)}; by default all")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    parts, run = [PARTS[name] for name in arguments.parts or PARTS], partial(attempt, seed=arguments.seed)
    classpath()  # Or both lanes would fetch the broker.
    with ProcessPoolExecutor(2) as lanes:
        results = list(lanes.map(run, [part for part in parts if part is not takeover]))
    if takeover in parts:  # It is timed, so it runs alone.
        results.append(run(takeover))
    sys.exit(not all(results))


if __name__ == "__main__":
    main()
