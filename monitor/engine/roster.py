"""An engine's keys, kept within the limits on their number and their memory."""

from collections.abc import Callable, Iterable

from monitor.config import memory_limit
from monitor.engine.clocks import SWEEPS
from monitor.engine.context import Context
from monitor.engine.key import Key
from monitor.engine.tracker import Tracker
from monitor.records.table import POSITION

THINNED = 0.9  # Going well below a limit makes the sorting rare.
WATCHED_SHARE = 0.75  # Of the memory. The rest stays free for keys that warm up, and for records that grow.
BYTES_PER_KEY = 1500  # Beside its rows.
STEADY = 10  # A young key with this many records is no one-off, so dropping it is a refusal.


class Roster:
    """The limits hold for this roster and its `peers` together."""

    def __init__(self, context: Context, peers: Callable[[], Iterable["Roster"]]) -> None:
        self.keys: dict[str, Key] = {}
        self.trackers: dict[str, Tracker] = {}
        self._young: dict[str, Key] = {}  # Those that have no detector yet.
        self._context, self._peers, self._limits = context, peers, context.config.limits
        self._memory = memory_limit(self._limits)
        self.size = self._young_size = 0  # In bytes.

    @property
    def watched(self) -> int:
        return len(self.keys) - len(self._young)

    def add(self, key: Key, size: int = 0) -> None:
        if key.name in self.keys:
            self._remove(self.keys[key.name])
        self.keys[key.name], self.trackers[key.name] = key, key.tracker
        if not key.tracker.watch:
            self._young[key.name] = key
        self.measure(key, size)

    def measure(self, key: Key, added: int = 0) -> None:
        """Account for a key that has been fed. A young one has grown by `added` bytes."""
        if self.keys.get(key.name) is not key:
            return
        tracker = key.tracker
        if tracker.watch:
            size = BYTES_PER_KEY + tracker.memory()
        elif tracker.held and tracker.held.count:
            size = max(key.size, BYTES_PER_KEY) + added
        else:
            size = BYTES_PER_KEY
        self._resize(key, size)

    def admit(self, newcomer: Tracker, memory: int) -> bool:
        """At a limit, a key is watched only in place of those that were silent all through its warm-up."""
        rosters, size = self._rosters(), BYTES_PER_KEY + memory
        count = sum(roster.watched for roster in rosters) + 1 - self._limits.keys
        excess = (
            sum(roster.size - roster._young_size for roster in rosters) + size - WATCHED_SHARE * self._memory
        )
        leaving = []
        if count > 0 or excess > 0:
            silent = [(key, roster) for key, roster in self._watched() if key.tracker.seen < newcomer.born]
            silent.sort(key=lambda pair: -pair[0].tracker.seen)
            while silent and (count > 0 or excess > 0):
                leaving.append(silent.pop())
                count, excess = count - 1, excess - leaving[-1][0].size
        if count > 0 or excess > 0:
            limit = "limits.keys" if count > 0 else f"limits.memory, {self._memory / 2**20:,.0f} MiB,"
            self._context.notify(newcomer.key, f"not watched, as {limit} is reached")
            return False
        for key, roster in leaving:
            roster.evict(key, "forgotten, as it has gone silent and limits.keys or limits.memory is reached")
        if key_ := self._young.pop(newcomer.key, None):
            self._young_size -= key_.size
            self._resize(key_, size)
        return True

    def enforce(self) -> None:
        """Come back within the limits, after keys have grown."""
        rosters = self._rosters()
        while sum(roster.size - roster._young_size for roster in rosters) > self._memory:
            key, roster = max(self._watched(), key=lambda pair: pair[0].size)
            roster.evict(key, "forgotten, as its records have grown and limits.memory is reached")
        count, size = sum(len(roster._young) for roster in rosters), sum(roster.size for roster in rosters)
        if count and (count > self._limits.new_keys or size > self._memory):
            self._thin(rosters, count, size)

    def sweep(self, number: int, position: int) -> None:
        """Forgets the silent keys, before the record at `position`."""
        for key in list(self.keys.values()):
            if key.tracker.position < position:  # The count begins again if the shared state is lost.
                key.sweep = min(key.sweep, number)
            if number - key.sweep > SWEEPS:
                why = "forgotten, after records.forget_after of silence"
                self.evict(key, why if key.tracker.watch else None)

    def evict(self, key: Key, why: str | None = None) -> None:
        self._remove(key)
        self._context.outcome.evicted.append(key.name)
        self._context.outcome.dropped.append(key)
        if why:
            self._context.notify(key.name, why)

    def _thin(self, rosters: list["Roster"], count: int, size: int) -> None:
        """Of the half of the young keys with the fewest records, forget those seen longest ago."""
        limit = "limits.new_keys" if count > self._limits.new_keys else "limits.memory"
        owners = {key: roster for roster in rosters for key in roster._young.values()}
        ranked, half = (
            sorted(owners, key=lambda key: (key.tracker.observations, key.tracker.seen)),
            count // 2,
        )
        room = self._memory - (1 - THINNED) * sum(roster._young_size for roster in rosters)
        for key in sorted(ranked[:half], key=lambda key: key.tracker.seen) + ranked[half:]:
            if count <= THINNED * self._limits.new_keys and size <= room:
                break
            count, size = count - 1, size - key.size
            owners[key].evict(key)
            if (held := key.tracker.held) and held.count >= STEADY:
                for place in held.table().numbers[:, POSITION]:
                    key.tracker.context.reject(place, "too_many_keys", f"{limit} is reached", key.name)
        self._context.outcome.notices.append(f"{limit} is reached: forgot some keys with few records")

    def _resize(self, key: Key, size: int) -> None:
        growth, key.size = size - key.size, size
        self.size += growth
        self._young_size += growth * (key.name in self._young)

    def _remove(self, key: Key) -> None:
        self._resize(key, 0)
        del self.keys[key.name], self.trackers[key.name]
        self._young.pop(key.name, None)

    def _rosters(self) -> list["Roster"]:
        return [self, *(peer for peer in self._peers() if peer is not self)]

    def _watched(self) -> Iterable[tuple[Key, "Roster"]]:
        return ((key, r) for r in self._rosters() for key in r.keys.values() if key.name not in r._young)
