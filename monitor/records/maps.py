"""Maps whose names keep changing, such as one entry per pod. Their entries are pooled: `pods.*.cpu`."""

import re
from collections import defaultdict
from collections.abc import Collection, Container, Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from monitor.batch import Column
from monitor.records.table import FIRST_FIELD, Table
from monitor.records.values import has_value

ARRIVALS = 2  # New entries on one occasion are a change. On a second, after one has left, they are a habit.
CROWD = 16  # So many names that come and go make a map, however they are spelt and however rare.

_PART = re.compile(r"\d+(?:\.\d+)+[^.]*|[^.]+")  # An address is one part, dots and all.
_INSTANCE = re.compile(r"(?=.*[-\d])(?!.*p\d+$).{4}")  # web-7f9c and 10.0.0.7, but not 5xx or latency_p99.
_STEM = re.compile(r"[^\W\d_]*")


class Branch(NamedTuple):
    """A name, seen as an entry of a map."""

    map: str
    entry: str
    pooled: str
    is_instance: bool


class Life(NamedTuple):
    """When a name had values."""

    name: str
    arrived: int  # 0 if it was there from the start.
    has_left: bool
    is_rare: bool


@lru_cache(maxsize=1 << 14)
def branches(name: str) -> tuple[Branch, ...]:
    """Each map that the name could belong to, outermost first. At the top, `pod-1` belongs to `pod*`."""
    found = []
    for part in () if "*" in name else _PART.finditer(name):
        is_instance, stem = bool(_INSTANCE.match(part[0])), _STEM.findall(part[0])[0]
        if part.start() or is_instance:
            pattern = (name[: part.start()] or stem) + "*"
            found.append(Branch(pattern, part[0], pattern + name[part.end() :], is_instance))
    return tuple(found)


def branch_of(name: str, maps: Container[str]) -> Branch | None:
    return next((branch for branch in branches(name) if branch.map in maps), None)


def find_maps(lives: Iterable[Life]) -> Iterator[str]:
    entries: dict[str, dict[Branch, list[Life]]] = defaultdict(lambda: defaultdict(list))
    for life in lives:
        for branch in branches(life.name):
            entries[branch.map][branch._replace(pooled="")].append(life)
    for pattern, members in sorted(entries.items()):
        instances = [
            own for branch, own in members.items() if branch.is_instance and not all(n.is_rare for n in own)
        ]
        if _turns_over(instances, ARRIVALS, 1) or _turns_over(members.values(), CROWD, CROWD):
            yield pattern


def _turns_over(entries: Collection[list[Life]], arrivals: int, departures: int) -> bool:
    occasions = {min(life.arrived for life in entry) for entry in entries} - {0}
    left = sum(all(life.has_left for life in entry) for entry in entries)
    return len(occasions) >= arrivals and left >= departures


@dataclass(slots=True)
class Folding:
    """How tables with the same names are pooled."""

    sources: dict[str, list[int]]  # For each name that results, the places of the names that make it.
    plans: dict[str, Any]

    @classmethod
    def of(cls, names: Iterable[str], maps: Container[str], kept: Container[str]) -> "Folding":
        """The `kept` names stay. Those that are named like an instance count in their pool as well."""
        sources = defaultdict(list)
        for place, name in enumerate(names):
            branch = branch_of(name, maps)
            if not branch or name in kept:
                sources[name].append(place)
            if branch and (branch.is_instance or name not in kept):
                sources[branch.pooled].append(place)
        return cls(dict(sorted(sources.items())), {})

    def apply(self, table: Table) -> Table:
        """A pool has the mean of its entries' numbers, and the first of their texts."""
        firsts = [FIRST_FIELD + places[0] for places in self.sources.values()]
        numbers, others = table.numbers[:, [*range(FIRST_FIELD), *firsts]], dict[str, Column]()
        for at, (name, places) in enumerate(self.sources.items(), FIRST_FIELD):
            if len(places) > 1:
                entries = table.numbers[:, FIRST_FIELD + np.array(places)]
                counts = (entries == entries).sum(axis=1)
                # Summed in order, so that the empty columns of other records cannot change the rounding.
                numbers[:, at] = np.nancumsum(entries, axis=1)[:, -1] / np.where(counts, counts, np.nan)
            for place in reversed(places):
                if (texts := table.others.get(table.names[place])) is not None:
                    others[name] = (
                        np.where(has_value(texts), texts, others[name]) if name in others else texts
                    )
        return Table(tuple(self.sources), numbers, others, self.plans)
