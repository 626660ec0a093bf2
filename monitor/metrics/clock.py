"""An engine has no clock. This adds what needs one: how long an alarm is up, and when a key is stale."""

from monitor.config import Config
from monitor.engine import Engine, Outcome

# With ten gaps seen, a healthy key with random arrivals exceeds four times the longest once in a thousand.
GAPS_TO_LEARN = 10
STALE_GAPS = 4


class KeyClock:
    def __init__(self, engine: Engine, config: Config) -> None:
        self.engine = engine
        self._settings = config.metrics
        self._seen: dict[str, float] = {}
        self._raised: dict[str, float] = {}

    def note(self, outcome: Outcome, now: float) -> None:
        self._seen.update(dict.fromkeys(outcome.keys, now))
        self._raised.update((event.key, now) for event in outcome.events)
        for key in outcome.evicted:
            self._seen.pop(key, None)
            self._raised.pop(key, None)

    def alarm(self, key: str, now: float) -> bool:
        tracker = self.engine.trackers[key]
        raised = self._raised.get(key)
        if raised is None and tracker.last_event and tracker.last_event.detected_time:
            raised = tracker.last_event.detected_time.timestamp()  # By an earlier owner of the key.
        return (raised is not None and abs(now - raised) < self._settings.alarm_hold) or tracker.differs

    def last_record(self, key: str) -> float:
        return self._seen.get(key, self.engine.trackers[key].last_arrival)

    def state(self, key: str, now: float) -> str:
        tracker = self.engine.trackers[key]
        silence = now - self.last_record(key)
        judged = tracker.observations > GAPS_TO_LEARN and silence > self._settings.stale_after
        if judged and silence > STALE_GAPS * tracker.longest_gap:
            return "stale"
        return "watching" if tracker.watching else "warming"
