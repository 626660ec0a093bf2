"""Filling the page, within its limit of size."""

import base64
import gzip
import warnings
from collections.abc import Sequence
from importlib.resources import files
from itertools import groupby
from typing import Any

import jinja2
import msgspec

from monitor.events import printable
from monitor.report.charts import MOST_PANELS, Charts, Json, panels_of
from monitor.report.recording import Finding, Recording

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
    times, rows = recording.times(), recording.rows
    charts = [Charts(f, times[rows[f.key]], points, explained) for f in findings if len(rows[f.key])]
    users: dict[Any, list[Charts]] = {}
    for chart in charts:
        for panel in chart.wanted:
            users.setdefault((panel, chart.finding.kinds[panel.field].startswith("category")), []).append(
                chart
            )
    for (panel, is_category), own in users.items():
        column, labels = (
            recording.categories(panel.field) if is_category else (recording.numbers(*panel), None)
        )
        for chart in own:
            chart.add(panel, column[rows[chart.finding.key]], labels)
    suffix = "" if recording.partition is None else f" (partition {recording.partition})"
    return [{"name": printable(chart.finding.key) + suffix} | chart.data() for chart in charts]
