"""What a sample says of how its records should be watched. It is advice, and no event depends on it."""

import re
from collections.abc import Iterable
from itertools import combinations
from typing import NamedTuple

import numpy as np

from monitor.batch import Batch, Column
from monitor.config import Config
from monitor.errors import InputError
from monitor.records.selection import matching, record_keys, selected, texts
from monitor.records.times import record_times, time_field
from monitor.records.values import split

SAMPLE_ROWS, FEWEST_ROWS = 20_000, 50
MOST_FIELDS, MOST_CANDIDATES, MOST_PARTS = 200, 8, 4
ROWS_PER_KEY = 5  # On average. A field with more values than that allows is an id.
# The share of gaps within half of their key's median. Of random arrivals, 35% are.
STEADY = 0.75
EXPLAINED = 0.3  # A key's part has to explain this share of what is left of some number's variance.
BUCKETS = {"10s": 10, "30s": 30, "1m": 60, "5m": 300, "15m": 900, "1h": 3600}
RECORDS_PER_BUCKET = 10

# Names that say whose a record is, how it turned out, and what was running.
OWNER = re.compile(
    r"(?i)(^|[._-])(service|app|route|endpoint|path|host|instance|pod|node|device|sensor|metric|queue|model)"
    r"([._-]?(name|id))?$"
)
OUTCOME = re.compile(r"(?i)status|code|error|level|severity|result|outcome|success|(^|\.)op$")
RELEASE = re.compile(r"(?i)(^|[._-])(version|commit|release|revision)$")
# JSON, long base64 or bytes that were cut (but no digest), and base64 that ends in its padding.
ENCODED = re.compile(r'\s*(\[\s*)?\{\s*"|(?![0-9a-fA-F]+$)[A-Za-z0-9+/]{48,}…?$|[A-Za-z0-9+/]{2,}={1,2}$')


class Proposal(NamedTuple):
    """Where it differs from the config."""

    key: tuple[str, ...] = ()
    bucket: str | None = None
    context: tuple[str, ...] = ()


def propose(batch: Batch, config: Config) -> Proposal:
    records, batch = config.records, batch.take(slice(SAMPLE_ROWS))
    batch = batch.take(matching(batch, records))
    if len(batch) < FEWEST_ROWS:
        return Proposal()
    times = record_times(batch, config)
    if np.isfinite(times).mean() > 0.5:
        batch, times = batch.take(order := np.argsort(times, kind="stable")), times[order]
    key, groups = tuple[str, ...](), _codes(record_keys(batch, config))
    if batch.series is None and not (records.keys and records.bucket):
        candidates = _candidates(batch, config)
        key = _key_by_pace(candidates, groups, times)
        if not key and not records.keys:
            key = _key_by_level(candidates, batch, config, is_steady=_steadiness(groups, times) >= STEADY)
        groups = _joined([groups, *map(candidates.__getitem__, key)])
    context = () if records.context else tuple(name for name in batch.names() if RELEASE.search(name))
    return Proposal(
        key and (*records.keys, *key),
        None if records.bucket else _bucket(groups, times),
        context[:MOST_PARTS],
    )


def unseen(batch: Batch, config: Config) -> str | None:
    """A warning of fields whose content is not looked into. An error if there are no numbers beside them."""

    def is_opaque(column: Column) -> bool:
        values = [value for value in column[:1000].tolist() if type(value) is str]
        # Two in three base64 texts end in padding.
        return 3 * sum(bool(ENCODED.match(value)) for value in values) > len(values)

    names = selected(batch.columns, config.records)[:MOST_FIELDS]
    opaque = [
        name for name in names if batch.columns[name].dtype == object and is_opaque(batch.columns[name])
    ]
    if not opaque:
        return None
    warning = f"the encoded or nested data inside {', '.join(map(repr, opaque[:5]))} cannot be tested"
    if not _numbers(batch, config):
        raise InputError(
            f"{batch.origin}: {warning}, and there is no number beside it; ignore it to test the rest"
        )
    return warning


def span(times: Column) -> float:
    """The seconds that they cover. From the quantiles, so that one wild timestamp does not count."""
    known = times[np.isfinite(times)]
    return float(np.ptp(np.quantile(known, [0.05, 0.95]))) / 0.9 if len(known) else 0.0


def _numbers(batch: Batch, config: Config) -> dict[str, Column]:
    """The watched fields that are mostly numbers, but for the time."""
    time = time_field(batch, config)
    names = [name for name in selected(batch.columns, config.records) if name != time][:MOST_FIELDS]
    found = {name: split(batch.columns[name])[0] for name in names}
    return {name: values for name, values in found.items() if np.isfinite(values).any()}


def _candidates(batch: Batch, config: Config) -> dict[str, Column]:
    """Fields that nearly all records have, with a few texts or whole numbers. The likeliest come first."""
    found, time = {}, time_field(batch, config)
    for name in sorted(
        batch.columns, key=lambda name: (not OWNER.search(name), batch.columns[name].dtype != object)
    ):
        column = batch.columns[name]
        if name == time or column.ndim > 1 or column.dtype.kind == "M" or RELEASE.search(name):
            continue
        if column.dtype != object and (
            (column != column.round()).mean() > 0.05 or len(np.unique(column)) * ROWS_PER_KEY > len(batch)
        ):
            continue
        values = texts(batch, name)
        if (
            values.count(None) < 0.05 * len(batch)
            and 1 < len({*values} - {None}) <= len(batch) / ROWS_PER_KEY
        ):
            found[name] = _codes(values)
        if len(found) == MOST_CANDIDATES:
            break
    return found


def _key_by_pace(candidates: dict[str, Column], groups: Column, times: Column) -> tuple[str, ...]:
    """The fewest further fields with which each key has one record at each tick of a clock."""
    keys = [key for size in range(MOST_PARTS + 1) for key in combinations(candidates, size)]
    best, score = tuple[str, ...](), 0.0
    for key in keys if np.isfinite(times).any() else ():
        if (own := _steadiness(_joined([groups, *map(candidates.__getitem__, key)]), times)) > score + 0.05:
            best, score = key, own
        if score > 0.95:
            break
    return best if score >= STEADY else ()


def _key_by_level(
    candidates: dict[str, Column], batch: Batch, config: Config, is_steady: bool
) -> tuple[str, ...]:
    """Fields that alternate from row to row, and whose values have numbers at levels of their own.

    Where records come at random, as requests do, a name like `route` is reason enough.
    """
    ranks = {name: _ranks(values) for name, values in _numbers(batch, config).items()}
    has_times = time_field(batch, config) is not None or batch.message_times is not None
    key, groups = list[str](), np.zeros(len(batch), int)
    for name, codes in candidates.items():
        finer, is_owner = _joined([groups, codes]), bool(OWNER.search(name))
        if OUTCOME.search(name) or (np.diff(codes) != 0).mean() < 0.2 or finer.max() == groups.max():
            continue
        if not (is_owner or (has_times and name not in ranks)) or finer.max() * ROWS_PER_KEY > len(batch):
            continue
        left = ((_variance(v, finer), _variance(v, groups)) for other, v in ranks.items() if other != name)
        if (is_owner and has_times and not is_steady) or any(a < (1 - EXPLAINED) * b for a, b in left):
            key, groups = [*key, name], finer
    return tuple(key[:MOST_PARTS])


def _bucket(groups: Column, times: Column) -> str | None:
    """The shortest in which a typical key has enough records, if they come at random."""
    if np.isfinite(times).sum() < FEWEST_ROWS or _steadiness(groups, times) >= STEADY:
        return None
    needed = RECORDS_PER_BUCKET * span(times) / np.median(np.bincount(groups))
    return next((name for name, length in BUCKETS.items() if 0 < needed <= length), None)


def _steadiness(groups: Column, times: Column) -> float:
    order = np.argsort(groups, kind="stable")
    gaps, owners = np.diff(times[order]), groups[order]
    gaps, owners = gaps[same := (np.diff(owners) == 0) & np.isfinite(gaps)], owners[1:][same]
    if not len(gaps) or (groups.max() + 1) * ROWS_PER_KEY > len(groups):
        return 0.0
    middles = (np.searchsorted(owners, owners) + np.searchsorted(owners, owners, "right") - 1) // 2
    medians = gaps[np.lexsort((gaps, owners))][middles]
    return float(np.mean(np.abs(gaps - medians) < medians / 2))


def _variance(values: Column, groups: Column) -> float:
    """Within the groups."""
    values, groups = values[known := np.isfinite(values)], groups[known]
    counts = np.bincount(groups)
    means = np.bincount(groups, values) / np.maximum(counts, 1)
    freedom = len(values) - np.count_nonzero(counts)
    return float(((values - means[groups]) ** 2).sum() / freedom) if freedom >= FEWEST_ROWS / 2 else np.nan


def _ranks(values: Column) -> Column:
    return np.where(np.isnan(values), np.nan, np.searchsorted(np.sort(values), values))


def _codes(values: Iterable[object]) -> Column:
    codes: dict[object, int] = {}
    return np.array([codes.setdefault(value, len(codes)) for value in values], int)


def _joined(parts: list[Column]) -> Column:
    groups = parts[0]
    for codes in parts[1:]:
        groups = np.unique(groups * (codes.max() + 1) + codes, return_inverse=True)[1]
    return groups
