"""Findings in words and tables."""

from collections import Counter
from itertools import groupby

from monitor.cli.terminal import count, say
from monitor.config import Config, Duration
from monitor.engine.aggregates import is_internal
from monitor.errors import InputError
from monitor.events import printable
from monitor.records.fields import AnyField, Category, Ignored, Number
from monitor.report.recording import Finding

MOST_NAMED = 20

Facts = list[tuple[str, str]]


def listed(names: list[str], most: int = MOST_NAMED) -> str:
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return printable(", ".join(names[:most])) + rest


def what_was_taken(
    config: Config, time: str | None, fields_by_key: list[dict[str, AnyField]], keyed: bool
) -> Facts:
    fields = _commonest(fields_by_key)
    skipped = {field.name: field.reason for field in fields if isinstance(field, Ignored)}
    watched = [
        field.name
        if isinstance(field, Number) and not (field.flag or field.unit)
        else f"{field.name} ({field})"
        for field in fields
        if field.name not in skipped and not is_internal(field.name)
    ]
    key = ", ".join(config.records.keys)
    if not key and keyed:
        key = "the series that the source names"
    elif not key and (categories := [field.name for field in fields if isinstance(field, Category)]):
        key = f"none; if {listed(categories, 3)} tells several series apart, give it as --key"
    facts = [
        ("Time", printable(time or "none")),
        ("Key", printable(key or "none")),
        ("Fields", listed(watched) or "none"),
        ("Left out", listed([f"{name} ({why})" for name, why in skipped.items() if name != time])),
    ]
    return [fact for fact in facts if fact[1]]


def _commonest(fields_by_key: list[dict[str, AnyField]]) -> list[AnyField]:
    """For each name, a field of the kind that most keys gave it."""
    every = [field for fields in fields_by_key for field in fields.values()]
    votes = Counter((field.name, str(field)) for field in every)
    ranked = sorted(every, key=lambda field: (field.name, -votes[field.name, str(field)]))
    return [next(own) for _, own in groupby(ranked, lambda field: field.name)]


def say_facts(facts: Facts) -> None:
    for label, text in facts:
        say(f"{label + ':':9} {text}")


def settings(config: Config, alpha: float | None) -> str:
    if alpha:
        return f"α = {alpha:g}"
    detection, every = config.detection, config.detection.false_alarm_every
    rate = f"{every / 86_400:.3g} days" if isinstance(every, Duration) else f"{every:,.0f} observations"
    parts = [f"window {detection.window:,}", f"{detection.threshold} threshold", f"a false alarm per {rate}"]
    parts += [f"season {detection.period / 3600:g} h"] if detection.period else []
    return listed(parts + [f"baseline {detection.baseline}"] * bool(detection.baseline))


def verdict(findings: list[Finding], title: str) -> str:
    """The result in a line. With nothing tested there is no result."""
    tested = [finding for finding in findings if not finding.untested]
    changes = sum(len(finding.events) for finding in findings)
    if not tested and not changes:
        longest = max(findings, key=lambda finding: finding.observations, default=None)
        several = f" none of its {len(findings):,} keys can be tested. The longest:" * (len(findings) > 1)
        raise InputError(f"{title}:{several} {longest.untested if longest else 'every row was skipped'}")
    rows = count(sum(finding.observations for finding in tested), "observation")
    line = f"{count(changes, 'change') if changes else 'No changes'} in {rows}"
    if len(findings) > 1:
        changed = f"{sum(bool(finding.events) for finding in tested):,} of " * bool(changes)
        line += f", {'in ' if changes else 'over '}{changed}{count(len(tested), 'key')}"
    return line
