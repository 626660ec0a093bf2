"""What `replay`, `segment` and `compare` share: the settings, the way to read, and the way to end."""

import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import fields, replace
from functools import partial
from math import inf
from pathlib import Path
from typing import Any

from monitor import events, files, records
from monitor.batch import Batch
from monitor.cli import flags, results
from monitor.cli.changes import show_changes
from monitor.cli.coverage import Coverage
from monitor.cli.terminal import Remarks, announce_compiling, count, progress, say, show, show_json
from monitor.errors import InputError, Obstacle, RunError
from monitor.files.streams import name_of
from monitor.records.fields import AnyField
from monitor.records.selection import ONLY_KEY
from monitor.report.recording import Finding, Recording


class Job:
    def __init__(self, command: str, paths: tuple[str, ...], given: dict[str, Any]) -> None:
        self.command, self.paths, self.given = command, paths, given
        self.config = flags.settings(given)
        self.dialect = files.Dialect(**{field.name: given[field.name] for field in fields(files.Dialect)})
        self.remarks = Remarks()
        self.listener = files.Listener(problem=self.remarks.problem, note=self.remarks.note)
        topic = given.get("topic")
        self.title = ", ".join(map(name_of, paths)) or (f"topic {topic}" if topic else "Prometheus")
        self.names: dict[str, None] = {}  # Of the columns read so far.
        self._records = 0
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

    def batches(self, listener: files.Listener) -> Iterator[Batch]:
        if self.paths:
            return map(self.note, files.read(self.paths, self.config, self.dialect, listener))
        return map(self.note, self._topic() if self.given.get("topic") else self._prometheus())

    def _topic(self) -> Iterator[Batch]:
        from monitor.kafka import history

        stretch = history.read(self.config, self.given["topic"], self.given["start"], self.given["end"])
        for batches, rejections in stretch:
            self.listener.rejected(rejections, "offset")
            yield from batches

    def _prometheus(self) -> Iterator[Batch]:
        from monitor import prometheus

        return prometheus.read(self.config.source, self.given["start"], self.given["end"], self.listener.note)

    def note(self, batch: Batch) -> Batch:
        self.time = self.time or records.time_field(batch.take(slice(100)), self.config)
        self.names |= dict.fromkeys(batch.columns)
        self._records += len(batch)
        return batch

    def announce(self, event: events.Event) -> events.Event:
        """JSON is written as it comes. The table has to wait for its widths."""
        if self.given["json"]:
            show_json(events.encode(event))
        return event

    def recording(self, partition: int | None = None) -> Recording | None:
        if not self.given["report"]:
            return None
        return Recording(self.cleanup.enter_context(tempfile.TemporaryFile()), partition)

    def conclude(self, findings: list[Finding]) -> bool:
        keyed = any(finding.key != ONLY_KEY for finding in findings)
        facts = self.facts([finding.fields for finding in findings], keyed)
        coverage = self.coverage(
            [finding.observations for finding in findings if not finding.untested],
            {f.key: (f.observations, f.untested) for f in findings if f.untested},
        )
        last, found = self.given.get("last") or inf, any(finding.events for finding in findings)
        fails = any(e.alarm and f.observations - e.change_index <= last for f in findings for e in f.events)
        headline = results.verdict(findings, self.title)
        verdict = self.qualified(headline, coverage, found, fails)
        if not self.given["json"]:
            show_changes(findings, keyed=keyed)
        if self.given["report"]:
            from monitor.report.page import render

            self.report(partial(render, findings, command=self.command), headline, coverage, facts)
        self.last_line(verdict, on_stdout=not found)
        return self.gate(fails, coverage)

    def last_line(self, verdict: str, on_stdout: bool) -> None:
        sys.stdout.flush()  # So that it comes last in a log that takes both streams.
        sys.stderr.flush()
        (show if on_stdout and not self.given["json"] else say)(verdict)

    def facts(self, fields_by_key: list[dict[str, AnyField]], keyed: bool) -> results.Facts:
        facts = results.what_was_taken(self.config, self.time, fields_by_key, keyed)
        results.say_facts(facts)
        return facts

    def coverage(self, tested: list[int], untested: dict[str, tuple[int, Obstacle]]) -> Coverage:
        skipped = self.listener.skipped
        observations = sum(tested) + sum(rows for rows, _ in untested.values())
        per_bucket = max((self._records - skipped.total()) / max(observations, 1), 1)
        return Coverage(tested, untested, skipped, per_bucket if self.config.records.bucket else 1)

    def qualified(self, verdict: str, coverage: Coverage, found: bool, fails: bool) -> str:
        """The verdict with what it does not cover, and why a gate lets its findings pass."""
        excused = ["the gate allows what was found"] * (self.given["fail_on_change"] and found and not fails)
        return "; ".join([verdict, *excused, *coverage.gaps()])

    def gate(self, fails: bool, coverage: Coverage) -> bool:
        if self.given["fail_on_change"] and not fails and (shortfall := coverage.shortfall()):
            raise InputError(f"--fail-on-change cannot pass, as {shortfall}: {'; '.join(coverage.gaps())}")
        return fails

    def file_names(self) -> list[str]:
        names = [Path(name_of(path)).name for path in self.paths]
        return names if len(set(names)) == len(names) else list(map(name_of, self.paths))

    def report(
        self, render: Callable[..., bytes], verdict: str, coverage: Coverage, facts: results.Facts
    ) -> None:
        path, title = self.given["report"], results.listed(self.file_names() or [self.title], 5)
        facts = [*facts, ("Settings", results.settings(self.config, self.given.get("alpha")))]
        verdict += f"; {count(len(coverage.untested), 'key')} not tested" * bool(coverage.untested)
        with progress("Drawing"):
            page = render(
                [*coverage.gaps(), *self.remarks.everything()], title=title, verdict=verdict, facts=facts
            )
        try:
            path.write_bytes(page)
        except OSError as error:
            raise RunError(f"{path}: {error.strerror}") from None
        say(f"Wrote {path}")
