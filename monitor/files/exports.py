"""Saved answers of Prometheus and CloudWatch. They list series after series, and are read in time order."""

from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

import msgspec
import numpy as np

from monitor.batch import Batch, Column, Series, objects
from monitor.config import Config
from monitor.errors import InputError
from monitor.files.tables import Draft
from monitor.records import record_times


class _Prometheus(msgspec.Struct):
    metric: dict[str, str]
    values: list[tuple[float, str]] = []
    value: tuple[float, str] | None = None
    histograms: Any = None


class _MetricData(msgspec.Struct, rename="pascal"):
    id: str
    timestamps: list[str | float]
    values: list[float]
    label: str = ""


class _Part(NamedTuple):
    name: str
    labels: dict[str, str]
    times: Column
    fields: dict[str, Column]


def is_export(value: Any) -> bool:
    match value:
        case {"data": {"resultType": _, "result": _}} | {
            "resultType": _,
            "result": list(),
        }:
            return True
        case {"status": "error", "errorType": _, "error": _}:
            return bool(value.keys() <= {"status", "errorType", "error", "data", "warnings"})
        case {"metric": dict(), "values": [[_, str()], *_]}:  # One series, as promtool lists them.
            return True
        case {"MetricDataResults": list()} | {"Label": _, "Datapoints": list()}:
            return True
    return False


class Export:
    """Gathers a file's answers, which may be the pages of one."""

    def __init__(self, origin: str) -> None:
        self._origin, self._parts = origin, list[_Part]()

    def add(self, answer: dict[str, Any]) -> None:
        try:
            self._parts += _parts(answer.get("data") or answer)
        except (ValueError, TypeError, KeyError) as error:
            raise InputError(f"{self._origin}: {error}") from None

    def drafts(self) -> Iterator[Draft]:
        if not (parts := [part for part in self._parts if len(part.times)]):
            return
        # CloudWatch's id of a query is in the key only where its label is not enough.
        ids = Counter(name for name, _ in {(part.name, part.labels.get("Id")) for part in parts})
        series = [
            Series.of(name, {} if labels.keys() == {"Id"} and ids[name] == 1 else labels)
            for name, labels, _, _ in parts
        ]
        order = np.argsort(times := np.concatenate([part.times for part in parts]), kind="stable")
        columns = {"timestamp": times[order]}
        for name in dict.fromkeys(name for part in parts for name in part.fields):
            values = [part.fields.get(name, np.full(len(part.times), np.nan)) for part in parts]
            columns[name] = np.concatenate(values)[order]
        of_rows = objects(series).repeat([len(part.times) for part in parts])[order]
        yield Draft(self._origin, np.arange(len(order)) + 1, columns, series=of_rows)


def _parts(answer: dict[str, Any]) -> Iterator[_Part]:
    if "errorType" in answer:
        raise ValueError(f"this answer of Prometheus is an error: {answer['error']}")
    if "MetricDataResults" in answer:
        for result in msgspec.convert(answer["MetricDataResults"], list[_MetricData]):
            if len(result.timestamps) != len(result.values):
                raise ValueError(
                    f"{result.id} has {len(result.values)} values for {len(result.timestamps)} times"
                )
            values = {"value": np.array(result.values, float)}
            yield _Part(result.label or result.id, {"Id": result.id}, _times(result.timestamps), values)
    elif "Datapoints" in answer:
        points = msgspec.convert(answer["Datapoints"], list[dict[str, Any]])
        rows = [point | point.get("ExtendedStatistics", {}) for point in points]
        names = dict.fromkeys(
            name for row in rows for name, value in row.items() if type(value) in (int, float)
        )
        fields = {
            name: np.array([row.get(name) for row in rows], float) for name in names if name != "Timestamp"
        }
        yield _Part(str(answer["Label"]), {}, _times([row.get("Timestamp") for row in rows]), fields)
    else:
        for each in msgspec.convert(answer.get("result", [answer]), list[_Prometheus]):
            if each.histograms:
                raise ValueError("native histograms need histogram_quantile() in the query")
            times, numbers = np.array([each.value] if each.value else each.values, float).reshape(-1, 2).T
            yield _Part(
                each.metric.pop("__name__", ""), each.metric, _times(times.tolist()), {"value": numbers}
            )


def _times(values: list[Any]) -> Column:
    column = np.array(values, float) if {*map(type, values)} <= {int, float} else objects(values)
    seconds = record_times(Batch("", np.arange(len(values)), {"timestamp": column}), Config())
    if np.isnan(seconds).any():
        raise ValueError(f"{values[np.isnan(seconds).argmax()]!r} is not a time")
    return np.rint(seconds * 1e6).astype("M8[us]")
