"""One query, read range after range, so that each sample is given once and a counter as its rate."""

from functools import cache
from typing import NamedTuple

import numpy as np

from monitor.batch import Column, Series
from monitor.prometheus import selectors
from monitor.prometheus.api import Api, Samples

USUAL_STEP = 60_000
COUNTING_PARTS = ("count", "sum", "bucket")  # Of a histogram or a summary.
REMEMBERED = 8 * 86_400_000  # For how long a silent series' last sample is kept: over a week.


class Readings(NamedTuple):
    series: Series
    field: str
    times: Column
    values: Column


class Query:
    """`name` is the user's name for it. With `among_others`, its text tells its series from theirs."""

    def __init__(self, api: Api, text: str, name: str | None, step: int | None, among_others: bool) -> None:
        self._api, self.text, self._name, self._step = api, text, name, step
        self._among_others = among_others
        parsed = selectors.parse(text)
        self.is_understood = parsed is not None
        self._selectors, self._is_selector = parsed or ([], False)
        self._is_counter = cache(self._counts)
        self._last: dict[frozenset[tuple[str, str]], Samples] = {}

    def fetch(self, after: int, until: int) -> list[Samples]:
        """This changes nothing, so it can be tried again."""
        if self._is_selector:
            found = self._api.stored(self._selectors[0].matchers, after, until)
            for series in found:
                self._is_counter(series.labels.get("__name__", ""))
            return found
        found = self._api.evaluated(self.text, after, until, self._step or USUAL_STEP)
        return self._without_repeats(found, after, until) if found and self._selectors else found

    def observations(self, found: list[Samples], until: int) -> list[Readings]:
        """What was fetched, joined to what came before it."""
        numbers = (series.take(~np.isnan(series.values)) for series in found)  # NaN is a gap, as in 0/0.
        observed = [self._observe(series) for series in numbers if len(series.times)]
        self._last = {name: last for name, last in self._last.items() if until - last.times[0] < REMEMBERED}
        return [each for each in observed if len(each.times)]

    def _without_repeats(self, found: list[Samples], after: int, until: int) -> list[Samples]:
        """Prometheus fills each step from samples up to five minutes old. Ask it where it has done so."""
        step, labels = self._step or USUAL_STEP, {name for series in found for name in series.labels}
        query = selectors.repeats(self._selectors, labels - {"__name__"}, step)
        repeats = {
            _identity(each.labels): each.times for each in self._api.evaluated(query, after, until, step)
        }
        return [
            series.take(~np.isin(series.times, repeats.get(_identity(series.labels), ()))) for series in found
        ]

    def _observe(self, series: Samples) -> Readings:
        labels = dict(series.labels)
        metric = labels.pop("__name__", "")
        title = self._name or metric or (self.text if self._among_others or not labels else "")
        if self._name and metric and self._name != metric:
            labels["name"] = metric  # A selector may match several metrics.
        field, times, values = "value", series.times, series.values
        if self._is_selector:
            field, times, values = self._join(series, self._is_counter(metric))
        return Readings(Series.of(title, labels), self._name or field, times, values)

    def _join(self, series: Samples, is_counter: bool) -> tuple[str, Column, Column]:
        identity = frozenset(series.labels.items())
        last = self._last.get(identity, series.take(np.arange(0)))
        series = Samples(
            series.labels, np.append(last.times, series.times), np.append(last.values, series.values)
        )
        if self._step:
            series = series.take(np.unique(series.times // self._step, return_index=True)[1])
        self._last[identity] = series.take(np.array([-1]))
        if not is_counter:
            return "value", series.times[len(last.times) :], series.values[len(last.times) :]
        # Per second, so that a gap makes no spike. What was counted across a reset is not known.
        rates = 1000 * np.diff(series.values) / np.diff(series.times)
        known = (rates >= 0) & (np.diff(series.times) < REMEMBERED)
        return "rate", series.times[1:][known], rates[known]

    def _counts(self, metric: str) -> bool:
        family, _, part = metric.rpartition("_")
        if declared := self._api.declared_type(metric):
            return declared == "counter"
        if part in COUNTING_PARTS:
            return self._api.declared_type(family) in ("histogram", "summary")
        return part == "total"


def _identity(labels: dict[str, str]) -> frozenset[tuple[str, str]]:
    return frozenset(pair for pair in labels.items() if pair[0] != "__name__")
