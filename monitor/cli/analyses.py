"""`replay`, `segment` and `compare`. Each returns whether what it found fails a gate."""

from dataclasses import replace
from functools import partial
from itertools import chain, groupby, islice

from monitor import files
from monitor.cli.job import Job
from monitor.cli.terminal import progress, show
from monitor.engine.watch import mean_gap
from monitor.files.streams import STDIN, read_ahead
from monitor.replay import Replay
from monitor.report.recording import Finding


def replay(job: Job) -> bool:
    findings = list[Finding]()
    with job.cleanup:
        with job.remarks, job.reading() as listener:
            batches = job.batches(listener)
            if job.paths and STDIN not in job.paths:
                batches = read_ahead(batches)
            first = list(islice(batches, 1))
            names = [name for batch in first for name in batch.columns]
            baseline = files.read_baseline(job.config, job.dialect, job.listener, names)
            # The daemon has an engine for each partition, and a replay has to find what it finds.
            for partition, own in groupby(chain(first, batches), lambda batch: batch.partition):
                run = Replay(job.config, baseline, listener, job.recording(partition))
                for event in run.events(own):
                    job.announce(event)
                findings += run.findings()
        return job.conclude(findings)


def segment(job: Job) -> bool:
    from monitor import offline

    findings = []
    with job.cleanup:
        with job.remarks:
            with job.reading() as listener:
                source = offline.Input(job.batches(listener), job.config, job.listener)
            if recording := job.recording():
                recording.rejections += source.rejections
            with progress("Testing", len(source.tables)) as advance:
                for result in offline.segment_table(source, job.given["alpha"]):
                    key, seen, found = result.key, result.observations, list(map(job.announce, result.events))
                    if recording:
                        recording.add(key, seen)
                    facts = len(seen.rows), seen.schema.current(), found, result.untested
                    findings.append(Finding(key, *facts, recording, job.config.name, mean_gap(seen.times)))
                    advance(1)
        return job.conclude(findings)


def compare(job: Job) -> bool:
    from monitor import offline
    from monitor.cli import differences

    alpha = job.given["alpha"]
    with job.remarks:
        with job.reading() as listener:
            sides = []
            for path in job.paths:  # The second file's columns are spelt as those of the first.
                batches = files.read([path], job.config, job.dialect, listener, list(job.names))
                sides.append(offline.Input(map(job.note, batches), job.config, job.listener, as_sample=True))
        with progress("Testing"):
            difference = offline.compare_tables(sides[0], sides[1], alpha)
    keys = difference.keys
    facts = job.facts([key.schema.current() for key in keys], differences.is_keyed(difference))
    coverage = job.coverage([len(key.before) + len(key.after) for key in keys], difference.untested)
    headline = differences.verdict(difference, alpha)
    verdict = job.qualified(headline, coverage, difference.reject, difference.alarm)
    if job.given["json"]:
        differences.show_object(difference, alpha, verdict)
    else:
        show(headline)
        differences.show_tables(difference)
    if job.given.get("report"):
        from monitor.report.comparison import Pair, render_comparison

        pairs = [Pair(k.key, k.schema, k.before, k.after, k.fields, k.comparison) for k in keys]
        a, b = job.file_names()
        short = differences.verdict(replace(difference, names=(a, b)), alpha)
        job.report(partial(render_comparison, pairs, names=(a, b)), short, coverage, facts)
    if verdict != headline:
        job.last_line(verdict, on_stdout=True)
    return job.gate(difference.alarm, coverage)


__all__ = ["Job", "compare", "replay", "segment"]
