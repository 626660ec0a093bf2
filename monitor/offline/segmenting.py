"""Every key's changes in a finished log."""

from collections.abc import Iterator
from dataclasses import dataclass
from math import log

import numpy as np
from msgspec.structs import replace

from detectors import Boundary, segment
from detectors.segmentation.search import FEWEST_ROWS
from monitor.engine import Observations, explain
from monitor.engine.context_log import SLACK, ContextLog
from monitor.errors import NO_FIELD, Obstacle
from monitor.events import Event
from monitor.offline.inputs import Input, judge, with_novelty
from monitor.records import whole
from monitor.records.table import OWN_TIME, TIME


@dataclass(frozen=True)
class Segmentation:
    """What came of one key. `untested` says why nothing did."""

    key: str
    observations: Observations
    events: list[Event]
    untested: Obstacle | None = None


def segment_table(source: Input, alpha: float = 0.05) -> Iterator[Segmentation]:
    """Each key's changes. `alpha` and the p-values hold for all keys together."""
    keys = max(sum(len(table) >= FEWEST_ROWS for table in source.tables.values()), 1)
    return (_segment_key(source, key, alpha, keys) for key in source.tables)


def _segment_key(source: Input, key: str, alpha: float, keys: int) -> Segmentation:
    table = source.tables[key]
    schema = whole.schema_of(table, source.config)
    seen = Observations(0, table.numbers[:, TIME], source.encode(key, schema), schema)
    if len(table) < FEWEST_ROWS:
        detail = f"it has {len(table)} rows and needs {FEWEST_ROWS}"
        return Segmentation(key, seen, [], Obstacle("too short to test", detail))
    if not schema.width:
        return Segmentation(key, seen, [], NO_FIELD)
    rows = seen.rows
    # A record without a value is still a record, and must not be skipped.
    if np.isnan(rows).all(axis=1).any():
        rows = np.column_stack([rows, np.zeros(len(rows))])
    boundaries = segment(rows, alpha=alpha / keys, min_effect=source.config.detection.min_effect)
    contexts = ContextLog(source.context_names)
    if boundaries:
        contexts.add(0, source.contexts(key))
    edges = [0, *(boundary.change_index for boundary in boundaries), len(table)]
    events = [
        _event(source, key, seen, boundary, range(start, stop), contexts, keys)
        for start, boundary, stop in zip(edges, boundaries, edges[2:], strict=False)
    ]
    return Segmentation(key, seen, events)


def _event(
    source: Input,
    key: str,
    seen: Observations,
    boundary: Boundary,
    span: range,
    contexts: ContextLog,
    keys: int,
) -> Event:
    index, (first, last), stop = boundary.change_index, boundary.change_interval, span.stop
    stamps, name = source.tables[key].numbers[index], source.config.name
    shifts = with_novelty(
        source.shifts(key, boundary.fields, seen.schema, stop - 1),
        seen.schema,
        seen.rows[span.start : index],
        seen.rows[index:stop],
        range(index, stop),
    )
    impact, alarm = judge(shifts, source.config.detection)
    context, earlier = contexts.around(index, first - SLACK, last + SLACK)
    event = Event(
        id=explain.event_id(name, key, (index,), seen.rows[index], stamps[OWN_TIME]),
        monitor=name,
        key=key,
        labels=source.labels(key),
        detector="segment",
        change_index=index,
        change_interval=boundary.change_interval,
        change_time=explain.moment(stamps[TIME]),
        change_position=source.position(key, index),
        statistic=boundary.statistic - log(keys),
        threshold=boundary.threshold - log(keys),
        bound=None,
        pvalue=boundary.pvalue * keys,
        impact=impact,
        alarm=alarm,
        context=context,
        context_before=earlier,
        fields=shifts,
        summary="",
    )
    return replace(event, summary=explain.summary(event))
