"""What the trackers of one engine share: the config, where records come from, and where results go."""

import bisect
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from monitor.batch import Batch, Column, Reason, Rejection
from monitor.config import DEFAULT_MONITOR, Config
from monitor.engine.baseline import PinnedBaseline
from monitor.events import Event, Line, Offset, printable
from monitor.records.schema import Schema
from monitor.records.selection import unmatched

if TYPE_CHECKING:
    from monitor.engine.key import Key


class Observations(NamedTuple):
    """Consecutive observations of one key, as its detector sees them."""

    first: int  # The index of the first.
    times: Column
    rows: Column
    schema: Schema


@dataclass(slots=True)
class Outcome:
    events: list[Event] = field(default_factory=list)
    rejections: list[Rejection] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)  # What the user should hear of, a line each.
    evicted: list[str] = field(default_factory=list)  # Keys whose snapshots are to be deleted.
    keys: list[str] = field(default_factory=list)  # Those whose state has changed.
    # Those whose alarm rose or fell: save them with the events.
    alarms: list[str] = field(default_factory=list)
    records: Counter[str] = field(default_factory=Counter)  # How many each key got, rejected or not.
    # The evicted as they were, even if they have come back.
    dropped: list["Key"] = field(default_factory=list)
    monitor: str = DEFAULT_MONITOR


class Context:
    def __init__(self, config: Config, baseline: PinnedBaseline | None, is_bucketed: bool = False) -> None:
        self.config, self.baseline, self.is_bucketed = config, baseline, is_bucketed
        self.outcome = Outcome(monitor=config.name)
        self.tap: Callable[[str, Observations], None] | None = None
        self.found: list[tuple[float, Event]] = []  # With their places, for sorting.
        self._names: list[str] = []  # Those of the last batch.
        self._names_checked = False
        self._origins: list[tuple[int, str, int | None]] = []
        self._end = 0

    def enter(self, batch: Batch) -> int:
        """What to add to the batch's positions to get places: numbers that also tell the file."""
        if not self._origins or self._origins[-1][1:] != (batch.origin, batch.partition):
            self._origins.append((self._end, batch.origin, batch.partition))
        self._names, start = list(batch.columns), self._origins[-1][0]
        self._end = max(self._end, start + int(batch.positions.max(initial=0)) + 1)
        return start

    def locate(self, place: float) -> Offset | Line:
        origin, partition, position = self._resolve(place)
        return Line(origin, position) if partition is None else Offset(origin, partition, position)

    def reject(self, place: float, reason: Reason, detail: str, key: str | None = None) -> None:
        origin, _, position = self._resolve(place)
        self.outcome.rejections.append(Rejection(position, reason, detail, origin, key))

    def notify(self, key: str, text: str) -> None:
        self.outcome.notices.append(printable(f"{key}: {text}"))

    def check_names(self, known: Iterable[str]) -> None:
        """Say once which paths of the config match nothing. Another key may yet have them."""
        if not self._names_checked and not self.is_bucketed:
            self._names_checked, names = True, {*known, *self._names}
            for setting in "fields", "ignore", "types":
                paths = getattr(self.config.records, setting)
                self.outcome.notices += unmatched(f"records.{setting}", paths, names)

    def _resolve(self, place: float) -> tuple[str, int | None, int]:
        at = bisect.bisect_right(self._origins, place, key=lambda origin: origin[0]) - 1
        start, origin, partition = self._origins[max(at, 0)]
        return origin, partition, int(place) - start
