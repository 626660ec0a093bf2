"""Which snapshots a partition owes, and from where a successor would have to replay.

Events and offsets are committed together, but snapshots are large and follow in rounds, over several
commits. A round saves every key that had changed when it began. What a monitor's keys share is taken
as the round begins and written after the keys, so that no key that changed is ever behind it.
"""

import time
from collections.abc import Iterable, Iterator

from monitor.daemon.runtime import Runtime
from monitor.engine import SHARED, Driver, Outcome
from monitor.kafka.changelog import Changelog, Unit
from monitor.kafka.guards import Message

# A round begins when replaying would cost several times what the round does.
RECORDS_PER_KEY = 800
RECORDS_AT_LEAST = 100_000
MESSAGE_COST = 8_000  # In bytes. Even the smallest message takes time to send.


class Rounds:
    def __init__(self, runtime: Runtime, driver: Driver, changelog: Changelog) -> None:
        self._runtime, self._driver, self._changelog = runtime, driver, changelog
        self.replay_from = 0
        self.changed: set[Unit] = set()  # What the next round has to save, or to delete.
        self.urgent: set[Unit] = set()  # What cannot wait for a round: keys that left, and moved alarms.
        self._keys: set[Unit] = set()  # What the present round still has to save.
        self._shared: dict[str, Iterator[list[Message]]] = {}  # By monitor, the steps that are left.
        self._offset: int | None = None  # Where the present round began.
        self._began = time.monotonic()
        self._records = 0  # Since then.

    @property
    def is_under_way(self) -> bool:
        return self._offset is not None

    @property
    def is_due(self) -> bool:
        enough = max(RECORDS_AT_LEAST, RECORDS_PER_KEY * len(self.changed))
        age, every = time.monotonic() - self._began, self._runtime.config.state.snapshot_every
        return not self.is_under_way and (self._records >= enough or age >= every)

    def note(self, outcomes: Iterable[Outcome], records: int = 0) -> None:
        self._records += records
        for outcome in outcomes:
            monitor = outcome.monitor
            self.changed.update((monitor, key) for key in [*outcome.keys, *[SHARED] * (records > 0)])
            self.urgent.update((monitor, key) for key in outcome.alarms)
            for unit in ((monitor, key) for key in outcome.evicted):
                self.changed.discard(unit)
                self._keys.discard(unit)
                if unit in self._changelog:
                    self.urgent.add(unit)

    def begin(self, offset: int, *, everything: bool = False) -> None:
        """A round that is under way becomes part of the new one."""
        with self._runtime.lock:
            if everything:
                engines = self._driver.engines.items()
                self.changed.update((name, key) for name, engine in engines for key in (SHARED, *engine.keys))
            shared = {name: self._driver.snapshot(name, key) for name, key in self.changed if key == SHARED}
        self._shared |= {name: self._changelog.save_shared(name, data) for name, data in shared.items()}
        self._keys |= {(name, key) for name, key in self.changed if key != SHARED}
        self.changed = set()
        self._offset, self._began, self._records = offset, time.monotonic(), 0

    def snapshots(self, budget: int) -> tuple[list[Message], int]:
        """The next snapshots, about `budget` bytes of them, and their cost. The caller must commit them."""
        messages: list[Message] = []
        spent = 0
        while (owed := self.urgent or self._keys) and spent < budget:
            unit = owed.pop()
            with self._runtime.lock:
                snapshot = self._driver.snapshot(*unit)
            messages += self._changelog.save(unit, snapshot)
            self.changed.discard(unit)
            self._keys.discard(unit)
            spent += max(len(snapshot), MESSAGE_COST)
        for name, steps in list(self._shared.items()):
            while spent < budget and (step := next(steps, None)) is not None:
                messages += step
                spent += sum(len(message.value or b"") for message in step)
            if spent < budget:
                del self._shared[name]
        if self._offset is not None and not (owed or self._shared):
            self.replay_from, self._offset = self._offset, None
        return messages, spent
