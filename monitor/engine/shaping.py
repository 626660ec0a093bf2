"""From a partition's records to one monitor's observations: the filter, running totals, and buckets."""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain

from msgspec import Struct, field
from msgspec.structs import replace

from monitor import formats
from monitor.batch import Batch, Rejection
from monitor.config import Config
from monitor.engine import buckets
from monitor.engine.baseline import PinnedBaseline
from monitor.engine.clocks import Sweeper
from monitor.errors import InputError
from monitor.formats.totals import FIELDS
from monitor.records.selection import ONLY_KEY, matching, record_keys, unmatched

NO_BUCKET = "records.bucket: the records fill no whole bucket"
PATIENCE = 1000  # After this many records, it is said which of the config's names none of them had.


class Shared(Struct):
    """What a monitor's keys have in common on one partition."""

    position: int = -1  # Of the last record applied.
    sweeper: Sweeper = field(default_factory=Sweeper)
    totals: dict[str, dict[str, formats.Totals]] = {}  # By key and series.
    bucket_state: buckets.BucketState | None = None


class Shaper:
    def __init__(self, config: Config, state: Shared | None = None) -> None:
        self.config, self.state = config, state or Shared()
        self.rejections: list[Rejection] = []
        self.bucketed = Counter[str]()  # The records of each key that went to the buckets.
        self.taken = 0  # Records that met the filter.
        self._is_resuming, self._seen = state is not None, 0
        self._names: dict[str, None] = {}
        self._buckets = None
        if config.records.bucket:
            self.state.bucket_state = self.state.bucket_state or buckets.BucketState()
            self._buckets = buckets.Buckets(config, self.state.bucket_state, self.rejections, self.bucketed)
        # The config for what comes out.
        self.observed = buckets.observed(config) if self._buckets else config

    def feed(self, batch: Batch) -> Iterator[Batch]:
        if len(batch := self._filtered(batch)):
            yield from buckets.batches(self._buckets.feed(batch)) if self._buckets else [batch]

    def finish(self) -> Iterator[Batch]:
        return buckets.batches(self._buckets.finish()) if self._buckets else iter(())

    def note_gap(self) -> None:
        if self._buckets:
            self._buckets.note_gap()

    def whole(self, batch: Batch) -> Batch:
        """All of the input at once."""
        if not len(batch := self._filtered(batch)):
            raise InputError(f"{batch.origin}: {'; '.join(self.complaints(at_end=True))}")
        if not self._buckets:
            return batch
        for shaped in buckets.batches(chain(self._buckets.feed(batch), self._buckets.finish()), None):
            return shaped
        raise InputError(f"{batch.origin}: {NO_BUCKET}")

    def _filtered(self, batch: Batch) -> Batch:
        if self._is_resuming:
            batch = batch.take(batch.positions > self.state.position)
        if not len(batch):
            return batch
        self._is_resuming, self.state.position = False, int(batch.positions[-1])
        if self._seen < PATIENCE:
            self._names |= dict.fromkeys(batch.names())
        self._seen += len(batch)
        if self.config.records.where:
            batch = batch.take(matching(batch, self.config.records))
        self.taken += len(batch)
        return batch if batch.totals is None else self._increments(batch)

    def complaints(self, at_end: bool) -> list[str]:
        """Said once: the settings that name a field which the first records lacked, or match none."""
        if not self._names or (self._seen < PATIENCE and not at_end):
            return []
        records, detection, names, self._names = self.config.records, self.config.detection, self._names, {}
        settings: dict[str, Iterable[str]] = {
            "records.where": records.where,
            "records.context": records.context,
        }
        names |= dict.fromkeys(FIELDS if self.state.totals else [])
        if self._buckets:  # Otherwise the trackers see to these.
            settings |= {f"records.{name}": getattr(records, name) for name in ("fields", "ignore", "types")}
            names |= dict.fromkeys(["count", *(f"{name}.{end}" for name in names for end in ("p50", "p95"))])
        for name, paths in ("worse", detection.worse), ("min_change", detection.min_change):
            settings[f"detection.{name}"] = [path.partition("=")[0] for path in paths]
        found = [text for setting, paths in settings.items() for text in unmatched(setting, paths, names)]
        return found + [f"records.where: none of the first {self._seen:,} records matches"] * (not self.taken)

    def _increments(self, batch: Batch) -> Batch:
        totals, limits = self.state.totals, self.config.limits
        keys = [key or ONLY_KEY for key in record_keys(batch, self.config)]
        for key in dict.fromkeys(keys):  # The key that has been silent longest comes first.
            totals[key] = totals.pop(key, {})
        batch = formats.increments(batch, [totals[key] for key in keys])
        for key in list(totals)[: -(limits.keys + limits.new_keys)]:
            del totals[key]
        return batch


def shape(batches: Iterable[Batch], config: Config) -> tuple[list[Batch], Config, list[Rejection]]:
    """Finished data as its observations, the config to read those with, and the records that were skipped."""
    shaper = Shaper(config)
    shaped = [part for batch in batches for part in shaper.feed(batch)] + list(shaper.finish())
    if not shaped and (config.records.where or config.records.bucket):
        why = shaper.complaints(at_end=True) if not shaper.taken else []
        raise InputError("; ".join(why) or NO_BUCKET)
    return shaped, shaper.observed, shaper.rejections


def pin(baseline: Batch, config: Config) -> PinnedBaseline:
    """The baseline is filtered by those conditions whose fields it has, and bucketed like the stream."""
    names, records = baseline.names(), config.records
    where = {name: values for name, values in records.where.items() if name in names}
    keys = records.keys if set(records.keys) <= set(names) else ()
    shaper = Shaper(replace(config, records=replace(records, where=where, keys=keys)))
    return PinnedBaseline(shaper.whole(baseline), shaper.observed)
