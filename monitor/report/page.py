"""The report of `replay` and `segment`: one file that needs no network, within its limit of size."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from monitor.errors import Obstacle
from monitor.events import count, printable
from monitor.report.detail import MOST_PANELS, Detail, plain_card
from monitor.report.document import document
from monitor.report.overview import Entry, Tally, overview
from monitor.report.panels import Json
from monitor.report.recording import Finding, Recording

MOST_BYTES = 9_500_000
MOST_KEYS, MOST_LISTED = 1000, 20_000  # That are drawn, and that are listed at all.
MOST_SUMMARIES = 200  # For a reader without JavaScript.
# Shared among the keys at first. They are halved until the page fits.
POINTS, EXPLAINED_CHANGES = 1_000_000, 10_000
FEWEST_POINTS, MOST_POINTS = 20, 15_000  # In one panel.
CHANGED_INTEREST = 4  # A key with changes gets as many times the points of one without.
NOTICEABLE = 0.02  # A key has gone silent only if that is so for this share of the run.


@dataclass
class Subject:
    """A key with all that the report knows of it."""

    finding: Finding
    rejected: Tally
    detail: Detail | None = None
    last: int | None = None  # Its last time, if it went silent.

    def interest(self) -> int:
        return CHANGED_INTEREST if self.finding.events else 1

    def states(self) -> list[str]:
        holds = {
            "changed": self.finding.events,
            "silent": self.last is not None,
            "untested": self.finding.untested and str(self.finding.untested),
            "skipping": self.rejected.counts,
        }
        return [state for state, held in holds.items() if held] or ["quiet"]

    def remarks(self) -> list[str]:
        skipped, untested = self.rejected.counts.total(), self.finding.untested
        remarks = [f"Not tested: {untested}"] if untested else []
        if self.last is not None:
            remarks.append(f"No records after {np.datetime64(self.last // 1000, 's')}".replace("T", " "))
        return remarks + [f"{count(skipped, 'row')} skipped"] * bool(skipped)


def render(findings: Sequence[Finding], notes: list[str], **heading: Any) -> bytes:
    """`heading` holds the page's command, title, verdict and facts."""
    subjects = sorted(_subjects(findings), key=lambda s: (not s.finding.events, not s.remarks()))
    for most, verb in (MOST_KEYS, "drawn"), (MOST_LISTED, "listed"):
        if len(subjects) > most:
            notes = [*notes, f"{most:,} of the {len(subjects):,} keys are {verb}, those with changes first."]
    del subjects[MOST_LISTED:]
    summaries = [event.summary for finding in findings for event in finding.events][:MOST_SUMMARIES]
    with np.errstate(all="ignore"):  # What is NaN is drawn as a gap.
        span = _prepare(subjects)
        data = overview(_entries(subjects)) | {"span": span, "nothing": "No changes were found."}
        for halvings in range(8):
            data["details"] = _details(subjects, span, 0.5**halvings, heading["command"] == "replay")
            if len(page := document(data, notes=notes, summaries=summaries, **heading)) < MOST_BYTES:
                break
    return page


def _subjects(findings: Sequence[Finding]) -> Iterator[Subject]:
    """The keys of the findings, and those of which every row was skipped."""
    by_recording: dict[Recording | None, list[Finding]] = defaultdict(list)
    for finding in findings:
        by_recording[finding.recording].append(finding)
    for recording, own in by_recording.items():
        tallies: dict[str, Tally] = defaultdict(Tally)
        for rejection in recording.rejections if recording else ():
            if recording and rejection.key is not None:
                tallies[rejection.key].add(rejection, recording.partition)
        yield from (Subject(finding, tallies.pop(finding.key, Tally())) for finding in own)
        for key, tally in tallies.items():
            finding = Finding(key, 0, {}, [], Obstacle("every row was skipped"), recording, own[0].monitor)
            yield Subject(finding, tally)


def _prepare(subjects: list[Subject]) -> list[int]:
    """Gives the first keys their details, notes which went silent, and returns the run's span of time."""
    ends = []
    for number, subject in enumerate(subjects):
        recording = subject.finding.recording
        if history := recording and recording.histories.get(subject.finding.key):
            detail = Detail(history, subject.finding.events)
            subject.detail = detail if number < MOST_KEYS else None
            if detail.axis.timed:
                ends.append((subject, detail.axis.at(0), detail.axis.at(history.count), detail.axis.silence))
    if not ends:
        return []
    start, end = min(first for _, first, _, _ in ends), max(last for _, _, last, _ in ends)
    for subject, _, last, silence in ends:
        if end - last > max(silence, NOTICEABLE * (end - start)):
            subject.last = last
    return [start, end]


def _entries(subjects: list[Subject]) -> list[Entry]:
    several_monitors = len({subject.finding.monitor for subject in subjects}) > 1
    entries = []
    for subject in subjects:
        finding = subject.finding
        entries.append(
            Entry(
                finding.key,
                subject.states(),
                "; ".join(subject.remarks()),
                finding.observations,
                finding.events,
                finding.gap,
                finding.monitor if several_monitors else None,
                finding.recording.partition if finding.recording else None,
            )
        )
    return entries


def _details(subjects: list[Subject], span: list[int], fineness: float, online: bool) -> list[Json]:
    parts = sum(s.interest() * (min(len(s.finding.fields), MOST_PANELS) + 1) for s in subjects if s.detail)
    explained = int(fineness * EXPLAINED_CHANGES / max(sum(bool(s.finding.events) for s in subjects), 1))
    details = []
    for subject in subjects:
        finding, detail = subject.finding, subject.detail
        data: Json = {
            "facts": [("Observations", f"{finding.observations:,}"), ("Changes", f"{len(finding.events):,}")],
            "notes": [printable(remark) + "." for remark in subject.remarks()],
            "rejections": subject.rejected.data(),
        }
        if detail:
            points = int(fineness * POINTS * subject.interest() / parts)
            data |= detail.data(min(max(points, FEWEST_POINTS), MOST_POINTS), explained)
            data["gaps"] = detail.axis.gaps(-np.inf if subject.last is None else span[1] / 1000)
            data["warm_ups"] = detail.warm_ups() if online else []
        else:
            data["changes"] = list(map(plain_card, finding.events))
        details.append(data)
    return details
