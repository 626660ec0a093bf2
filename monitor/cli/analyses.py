"""`replay`, `segment` and `compare`. Each returns whether it found a change."""

import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import fields, replace
from itertools import chain, compress, groupby, islice
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from monitor import events, files, records
from monitor.batch import Batch
from monitor.cli import results
from monitor.cli.flags import SETTINGS
from monitor.cli.terminal import Messages, announce_compiling, progress, say, show_json
from monitor.config import load
from monitor.engine.context import Context
from monitor.errors import InputError, RunError
from monitor.files.batches import join, take
from monitor.files.streams import name_of
from monitor.replay import Replay, read_ahead
from monitor.report.recording import Finding, Recording


class Job:
    """What the three commands share: the settings, the way to read, and the way to end."""

    def __init__(self, command: str, paths: tuple[str, ...], given: dict[str, Any]) -> None:
        self.command, self.paths, self.given = command, paths, given
        overrides = {f"{part}.{name}": given.get(name) for part in SETTINGS for name in SETTINGS[part]}
        self.config = load(given["config"], overrides)
        self.dialect = files.Dialect(**{field.name: given[field.name] for field in fields(files.Dialect)})
        self.messages = Messages()
        self.listener = files.Listener(problem=self.messages.problem, note=self.messages.note)
        self.title = ", ".join(map(name_of, paths)) or f"topic {given['topic']}"
        self.time: str | None = None
        self.cleanup = ExitStack()
        for path in paths:  # Now, and not after the files before it have been read.
            if path != "-" and not Path(path).exists():
                raise InputError(f"{path}: no such file")
        announce_compiling()

    @contextmanager
    def reading(self) -> Iterator[files.Listener]:
        sizes = [Path(path).stat().st_size if path != "-" else 0 for path in self.paths] or [0]
        with progress("Reading", sum(sizes) if all(sizes) else None) as advance:
            yield replace(self.listener, advance=advance)

    def note_time(self, batch: Batch) -> Batch:
        self.time = self.time or records.time_field(take(batch, slice(100)), self.config)
        return batch

    def announce(self, event: events.Event) -> events.Event:
        """JSON is written as it comes. The table has to wait for its widths."""
        if self.given["json"]:
            show_json(events.encode(event))
        return event

    def recording(self, partition: int | None = None) -> Recording | None:
        if not self.given["report"]:
            return None
        return Recording(self.config, self.cleanup.enter_context(tempfile.TemporaryFile()), partition)

    def conclude(self, findings: list[Finding], found: list[events.Event]) -> bool:
        facts = results.what_was_taken(self.config, self.time, [finding.kinds for finding in findings])
        results.say_facts(facts)
        verdict, caveats = results.verdict(findings, len(found), self.title)
        if not self.given["json"]:
            results.show_changes(found, keyed=bool(self.config.records.key))
        results.conclude(verdict, caveats, on_stdout=not (found or self.given["json"]))
        if path := self.given["report"]:
            from monitor.report.page import render

            facts.append(("Settings", results.settings(self.config, self.given.get("alpha"))))
            title = results.listed([Path(name_of(path)).name for path in self.paths] or [self.title], 5)
            heading = {"command": self.command, "title": title, "verdict": verdict}
            try:
                with progress("Drawing"):
                    page = render(findings, caveats + self.messages.everything(), facts=facts, **heading)
                path.write_bytes(page)
            except OSError as error:
                raise RunError(f"{path}: {error.strerror}") from None
            say(f"Wrote {path}")
        return bool(found)


def replay(job: Job) -> bool:
    found, findings = list[events.Event](), list[Finding]()
    with job.cleanup:
        with job.messages, job.reading() as listener:
            batches = map(job.note_time, _files(job, listener) if job.paths else _topic(job))
            first = list(islice(batches, 1))
            names = [name for batch in first for name in batch.columns]
            baseline = files.read_baseline(job.config, job.dialect, job.listener, names)
            # The daemon has an engine for each partition, and a replay has to find what it finds.
            for partition, own in groupby(chain(first, batches), lambda batch: batch.partition):
                run = Replay(job.config, baseline, listener, job.recording(partition))
                found += map(job.announce, run.events(own))
                findings += run.findings()
        return job.conclude(findings, found)


def _files(job: Job, listener: files.Listener) -> Iterator[Batch]:
    batches = files.read(job.paths, job.config, job.dialect, listener)
    return (
        batches if "-" in job.paths else read_ahead(batches)
    )  # Ctrl-C cannot end a thread's wait on a pipe.


def _topic(job: Job) -> Iterator[Batch]:
    from monitor.kafka import history

    stretch = history.read(job.config, job.given["topic"], job.given["start"], job.given["end"])
    for batches, rejections in stretch:
        job.listener.rejected(rejections, "offset")
        yield from batches


def segment(job: Job) -> bool:
    from monitor.hindsight import segment_table

    places = Context(job.config, None)  # Numbers the lines of all files as one, and tells them apart again.
    with job.messages:
        with job.reading() as listener:
            batches = files.read(job.paths, job.config, job.dialect, listener)
            whole = join(replace(b, positions=b.positions + places.enter(b)) for b in batches)
        with progress("Testing"):
            result = segment_table(job.note_time(whole), job.config, job.given["alpha"])
        for rejection in result.rejections:
            places.reject(rejection.position, rejection.reason, rejection.detail)
        job.listener.rejected(places.outcome.rejections)
    found = [job.announce(_located(event, places)) for event in result.events]
    by_key = {key: list(own) for key, own in groupby(found, lambda event: event.key)}
    kept = ~np.isin(whole.positions, [rejection.position for rejection in result.rejections])
    rows = Counter(compress(records.record_keys(whole, job.config), kept))
    with job.cleanup:
        if recording := job.recording():
            recording.add(whole)
            recording.rejections += result.rejections
        findings = [
            Finding(key, rows[key], kinds, by_key.get(key, []), result.untested.get(key), recording)
            for key, kinds in result.fields.items()
        ]
        return job.conclude(findings, found)


def _located(event: events.Event, places: Context) -> events.Event:
    assert isinstance(event.change_position, events.Line)
    return msgspec.structs.replace(event, change_position=places.locate(event.change_position.line))


def compare(job: Job) -> bool:
    from monitor.hindsight import compare_tables

    with job.messages:
        with job.reading() as listener:
            a = join(files.read(job.paths[:1], job.config, job.dialect, listener))
            b = join(files.read(job.paths[1:], job.config, job.dialect, listener, a.columns))
        with progress("Testing"):
            difference = compare_tables(job.note_time(a), b, job.config, job.given["alpha"])
        job.listener.rejected(difference.rejections)
    results.say_facts(results.what_was_taken(job.config, job.time, [difference.kinds]))
    results.show_difference(difference, a, b, job.given["alpha"], as_json=job.given["json"])
    return difference.comparison.reject
