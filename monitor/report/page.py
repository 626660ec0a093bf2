"""Filling the page, within its limit of size."""

import base64
import gzip
import warnings
from collections import defaultdict
from collections.abc import Sequence
from importlib.resources import files
from itertools import groupby
from typing import Any

import jinja2
import msgspec

from monitor.events import printable
from monitor.report.cards import Cards
from monitor.report.panels import Json, Panel, panels_of, values_of
from monitor.report.recording import Finding, Recording
from monitor.report.timeline import MOST_PANELS, Timeline

MOST_BYTES = 9_500_000
MOST_KEYS = 1000
MOST_SUMMARIES = 200  # For a reader without JavaScript.
# Shared among the keys at first. They are halved until the page fits.
POINTS, EXPLAINED_CHANGES = 500_000, 10_000
FEWEST_POINTS, MOST_POINTS = 20, 30_000  # In one panel.


def render(findings: Sequence[Finding], notes: list[str], **heading: Any) -> bytes:
    """`heading` holds the page's command, title, verdict and facts."""
    shown = sorted((f for f in findings if f.observations), key=lambda f: (not f.events, bool(f.untested)))
    if len(shown) > MOST_KEYS:
        notes = [*notes, f"{MOST_KEYS:,} of the {len(shown):,} keys are drawn, those with changes first."]
    library = _pack((files("plotly") / "package_data" / "plotly.min.js").read_bytes())
    templates = jinja2.Environment(loader=jinja2.PackageLoader("monitor.report", "."), autoescape=True)
    summaries = [event.summary for finding in shown for event in finding.events][:MOST_SUMMARIES]
    text = heading | {"notes": notes, "summaries": summaries, "library": library}
    for halvings in range(8):
        data = _pack(msgspec.json.encode(_keys(shown[:MOST_KEYS], 0.5**halvings)))
        if len(page := templates.get_template("page.html").render(text, data=data).encode()) < MOST_BYTES:
            break
    return page


def _pack(content: bytes) -> str:
    return base64.b64encode(gzip.compress(content, compresslevel=5, mtime=0)).decode()


def _keys(findings: Sequence[Finding], detail: float) -> list[Json]:
    panels = sum(min(len(panels_of(finding)), MOST_PANELS) + 1 for finding in findings)
    points = min(max(int(detail * POINTS / panels), FEWEST_POINTS), MOST_POINTS)
    explained = int(detail * EXPLAINED_CHANGES / max(sum(bool(finding.events) for finding in findings), 1))
    keys = []
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # What is NaN is drawn as a gap.
        for recording, own in groupby(sorted(findings, key=lambda f: id(f.recording)), lambda f: f.recording):
            keys += _draw(recording, list(own), points, explained) if recording else []
    return sorted(keys, key=lambda key: (-len(key["changes"]), key["name"]))


def _draw(recording: Recording, findings: list[Finding], points: int, explained: int) -> list[Json]:
    """Each column is read once, and handed to the charts of all keys that want it."""
    times, rows = recording.times(), recording.rows
    timelines = [Timeline(f, times[rows[f.key]], points) for f in findings if len(rows[f.key])]
    cards = [Cards(timeline, explained) for timeline in timelines]
    users: dict[Panel, list[Timeline | Cards]] = defaultdict(list)
    every_chart: list[Timeline | Cards] = [*timelines, *cards]
    for chart in every_chart:
        for panel in chart.wanted:
            users[panel].append(chart)
    for panel, charts in users.items():
        name, element, is_category = panel
        column, labels = (
            recording.categories(name) if is_category else (recording.numbers(name, element), None)
        )
        for chart in charts:
            chart.add(panel, values_of(chart.finding, panel, column[rows[chart.finding.key]], labels))
    suffix = "" if recording.partition is None else f" (partition {recording.partition})"
    return [
        {"name": printable(own.finding.key) + suffix, "changes": own.data()}
        | timeline.data(recording.traces[own.finding.key])
        for timeline, own in zip(timelines, cards, strict=True)
    ]
