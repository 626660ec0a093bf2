"""Findings in words and tables."""

import re
from collections import Counter
from typing import TYPE_CHECKING

import msgspec

from monitor.batch import Batch
from monitor.cli.terminal import count, say, show, show_json, show_table
from monitor.config import Config, Duration
from monitor.engine.explain import phrase
from monitor.errors import InputError
from monitor.events import Event, printable
from monitor.report.cards import pvalue_text
from monitor.report.recording import Finding

if TYPE_CHECKING:
    from monitor.hindsight import Difference

MOST_NAMED = 20

Facts = list[tuple[str, str]]


def listed(names: list[str], most: int = MOST_NAMED) -> str:
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return printable(", ".join(names[:most])) + rest


def what_was_taken(config: Config, time: str | None, kinds_by_key: list[dict[str, str]]) -> Facts:
    votes = Counter(item for kinds in kinds_by_key for item in kinds.items())
    kinds = dict(sorted(dict(item for item, _ in reversed(votes.most_common())).items()))
    skipped = {
        name: kind.partition(": ")[2] for name, kind in kinds.items() if kind.startswith("not watched")
    }
    watched = [
        name if kind == "number" else f"{name} ({kind})"
        for name, kind in kinds.items()
        if name not in skipped
    ]
    key = config.records.key
    if not key and (categories := [name for name, kind in kinds.items() if kind.startswith("category")]):
        key = f"none; if {listed(categories, 3)} tells several series apart, give it as --key"
    facts = [
        ("Time", printable(time or "none")),
        ("Key", printable(key or "none")),
        ("Fields", listed(watched) or "none"),
        ("Left out", listed([f"{name} ({why})" for name, why in skipped.items() if name != time])),
    ]
    return [fact for fact in facts if fact[1]]


def say_facts(facts: Facts) -> None:
    for label, text in facts:
        say(f"{label + ':':9} {text}")


def settings(config: Config, alpha: float | None) -> str:
    if alpha:
        return f"α = {alpha:g}"
    detection, every = config.detection, config.detection.false_alarm_every
    rate = f"{every / 86_400:.3g} days" if isinstance(every, Duration) else f"{every:,.0f} observations"
    parts = [f"window {detection.window:,}", f"{detection.threshold} threshold", f"a false alarm per {rate}"]
    parts += [f"season {detection.season / 3600:g} h"] if detection.season else []
    return listed(parts + [f"baseline {detection.baseline}"] * bool(detection.baseline))


def verdict(findings: list[Finding], changes: int, title: str) -> tuple[str, list[str]]:
    """The result in a line, and what it does not cover. With nothing tested there is no result."""
    tested = [finding for finding in findings if not finding.untested]
    untested = sorted((f for f in findings if f.untested), key=lambda finding: -finding.observations)
    if not tested and not changes:
        subject = f"{title}:" + f" none of its {len(findings):,} keys can be tested. The longest:" * bool(
            untested[1:]
        )
        raise InputError(f"{subject} {untested[0].untested if untested else 'every row was skipped'}")
    rows = count(sum(finding.observations for finding in tested), "observation")
    line = f"{count(changes, 'change') if changes else 'No changes'} in {rows}"
    if len(findings) > 1:
        changed = f"{sum(bool(finding.events) for finding in tested):,} of " * bool(changes)
        line += f", {'in ' if changes else 'over '}{changed}{count(len(tested), 'key')}"
    names = listed([finding.key for finding in untested], 5)
    return line, [f"{count(len(untested), 'key')} not tested: {names} ({f.untested})" for f in untested[:1]]


def conclude(verdict: str, caveats: list[str], *, on_stdout: bool) -> None:
    (show if on_stdout else say)(verdict)
    for caveat in caveats:
        say(f"Warning: {caveat}")


def show_changes(events: list[Event], *, keyed: bool) -> None:
    def what(event: Event) -> str:
        text = event.summary.removeprefix(f"{printable(event.key)}: ")
        return re.sub(r" since (observation )?[-\d: ]+(?=(, back.*)?$)", "", text)

    live = [event for event in events if isinstance(event.detected_index, int)]
    show_table(
        {
            "key": [event.key for event in events if keyed],
            "row": [str(event.change_index) for event in events],
            "interval": ["{}..{}".format(*event.change_interval) for event in events],
            "time (UTC)": [f"{e.change_time:%Y-%m-%d %H:%M:%S}" if e.change_time else "" for e in events],
            "detected": [str(event.detected_index) for event in live],
            "by": [event.detector for event in live],
            "p-value": [pvalue_text(event.pvalue) for event in events if isinstance(event.pvalue, float)],
            "change": [what(event) for event in events],
        }
    )


def show_difference(difference: "Difference", a: Batch, b: Batch, alpha: float, *, as_json: bool) -> None:
    tests, reject = difference.comparison.tests, difference.comparison.reject
    both = f"{a.origin} ({count(len(a), 'row')}) and {b.origin} ({count(len(b), 'row')})"
    summary = f"{both} differ" if reject else f"No difference found between {both}"
    if as_json:
        result = {"schema": 1, "type": "comparison", "reject": reject, "alpha": alpha, "tests": tests}
        show_json(msgspec.json.encode(result | {"fields": difference.fields, "summary": summary}))
        return
    show(f"{summary}, at alpha = {alpha:g}")
    show()
    show_table(
        {
            "test": list(tests),
            "statistic": [f"{test.statistic:.4g}" for test in tests.values()],
            "threshold": [f"{test.threshold:.4g}" for test in tests.values()],
            "p-value": [pvalue_text(test.pvalue) for test in tests.values()],
            "verdict": ["different" if test.reject else "no difference found" for test in tests.values()],
        }
    )
    if shifts := difference.fields:
        show()
        show_table({"share": [f"{shift.share:.0%}" for shift in shifts], "field": list(map(phrase, shifts))})
