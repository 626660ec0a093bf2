"""A source's queries as batches: a finished range for the file commands, or polls for the daemon."""

from collections.abc import Callable, Iterator
from contextlib import closing
from datetime import UTC, datetime

import numpy as np

from monitor.batch import Batch
from monitor.config import Source
from monitor.errors import InputError
from monitor.prometheus.api import Api, TooMuch
from monitor.prometheus.queries import USUAL_STEP, Query, Readings

FIRST_STEPS = 16  # In the first page, while the number of series is not known.
MOST_STEPS = 10_000  # Prometheus refuses more than 11,000.
PAGE_SAMPLES = 200_000  # What a page aims at: about 6 MB.
GROWTH = 8  # From one page to the next, at most, as series may begin at any time.
HISTORY_STEPS = 10_080  # At one a minute, a week: enough to learn a daily season.


class Pages:
    """Reads on from `cursor`, in ranges that are as long as the server and our memory take."""

    def __init__(self, source: Source, cursor: int, note: Callable[[str], None]) -> None:
        self.api, self.cursor, self._note = Api(source), cursor, note
        step = source.step and max(1, round(1000 * source.step))
        texts = source.queries
        named = texts.items() if isinstance(texts, dict) else [(None, text) for text in dict.fromkeys(texts)]
        self._queries = [Query(self.api, text, name, step or None, len(named) > 1) for name, text in named]
        self.unanswered = {query.text for query in self._queries}  # Those that have given nothing yet.
        self._step, self._steps, self._most_steps = int(step or USUAL_STEP), FIRST_STEPS, MOST_STEPS
        self._rows = 0

    def read(self, end: int) -> Batch | None:
        """The next range, up to `end` at most. After an error the same range is still to be read."""
        until = min(end, self.cursor + self._steps * self._step)
        try:
            fetched = [query.fetch(self.cursor, until) for query in self._queries]
        except TooMuch:
            if until - self.cursor <= self._step:
                raise
            self._steps = self._most_steps = max(1, (until - self.cursor) // self._step // 2)
            return None
        while self.api.warnings:
            self._note(f"{self.api.name} warns: {self.api.warnings.pop()}")
        samples = sum(len(series.times) for found in fetched for series in found)
        fitting = PAGE_SAMPLES * (until - self.cursor) // self._step // max(samples, 1)
        self._steps = max(1, min(fitting, GROWTH * self._steps, self._most_steps))
        self.cursor, observed = until, []
        for query, found in zip(self._queries, fetched, strict=True):
            if own := query.observations(found, until):
                if query.text in self.unanswered and not query.is_understood:
                    self._note(f"cannot parse {query.text}, so keep the step at or above the scrape interval")
                self.unanswered.discard(query.text)
                observed += own
        return self._batch(observed) if observed else None

    def _batch(self, observed: list[Readings]) -> Batch:
        """In order of time, and then of key, so that the length of a page has no say."""
        observed.sort(key=lambda each: each.series.key)
        times = np.concatenate([each.times for each in observed])
        order = np.argsort(times, kind="stable")
        owners = np.repeat(np.arange(len(observed)), [len(each.times) for each in observed])[order]
        values = np.concatenate([each.values for each in observed])[order]
        fields = np.array([each.field for each in observed])
        columns = {
            name: np.where((fields == name)[owners], values, np.nan) for name in np.unique(fields).tolist()
        }
        series = np.fromiter((each.series for each in observed), object)[owners]
        positions = self._rows + 1 + np.arange(len(times))
        self._rows += len(times)
        columns = {"timestamp": (seconds := times[order] / 1000)} | columns
        return Batch(self.api.name, positions, columns, message_times=seconds, series=series)


def read(
    source: Source, start: datetime | None, end: datetime | None, note: Callable[[str], None]
) -> Iterator[Batch]:
    """From `start`, or else as far back as the daemon would read, to just before `end`, or else now."""
    end = min(filter(None, [end, datetime.now(UTC)]))
    last = round(1000 * end.timestamp()) - 1
    first = round(1000 * start.timestamp()) if start else last - _history(source)
    if first > last:
        raise InputError("--from must be earlier than --to, and than now")
    pages = Pages(source, first - 1, note)
    with closing(pages.api):
        while pages.cursor < last:
            if batch := pages.read(last):
                yield batch
    if pages.unanswered:
        span = "from {:%F %R} to {:%F %R} UTC".format(
            *(datetime.fromtimestamp(t / 1000, UTC) for t in (first, last + 1))
        )
        text = min(pages.unanswered)
        hint = "; a rate's range must span two scrapes" if "rate(" in text else ""
        raise InputError(f"{pages.api.name} has no samples of {text} {span}{hint}")


class Poller:
    """First the history, and then each step's samples once `source.delay` has let them arrive."""

    def __init__(self, source: Source, now: float, note: Callable[[str], None]) -> None:
        self._step = float(source.step or USUAL_STEP / 1000)
        self._delay = min(self._step, USUAL_STEP / 1000) if source.delay is None else source.delay
        self._history_ends, self._note = self._settled(now), note
        self._pages = Pages(source, self._history_ends - _history(source), note)
        self.name = self._pages.api.name

    @property
    def in_history(self) -> bool:
        """Whether the next batch is from before the start."""
        return self._pages.cursor < self._history_ends

    def due(self, now: float) -> bool:
        return self._pages.cursor < self._settled(now)

    def poll(self, now: float) -> Batch | None:
        """One page, when one is due. After `Unavailable`, the next call makes up for it."""
        if not self.in_history:
            return self._pages.read(self._settled(now)) if self.due(now) else None
        batch = self._pages.read(self._history_ends)
        if self._pages.cursor >= self._history_ends:
            for text in sorted(self._pages.unanswered):
                self._note(f"{self.name} has no samples of {text} so far")
        return batch

    def alarming(self, monitor: str, now: float) -> set[str]:
        """The keys whose alarm an earlier run left up, if this server scraped it. The rules wait as long."""
        query = f'last_over_time(shiftwatch_alarm{{monitor="{monitor}"}}[1h]) == 1'
        found = self._pages.api.evaluated(query, round(1000 * now) - 1000, round(1000 * now), 1000)
        return {series.labels.get("key", "") for series in found}

    def close(self) -> None:
        self._pages.api.close()

    def _settled(self, now: float) -> int:
        return round(1000 * ((now - self._delay) // self._step * self._step))


def _history(source: Source) -> int:
    """In milliseconds."""
    if source.history is not None:
        return round(1000 * source.history)
    return HISTORY_STEPS * round(1000 * source.step if source.step else USUAL_STEP)
