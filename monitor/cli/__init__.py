"""The commands. Each imports what it needs when it runs, so that --help is quick."""

import atexit
import gc
import os
import sys
from pathlib import Path
from typing import Any

import click

from monitor.cli import flags
from monitor.errors import InputError, RunError

CHANGE_FOUND, INTERRUPTED = 3, 130
ALLOCATIONS_PER_COLLECTION = 200_000
DEFAULT_CONFIG = Path("config.yaml")


class _Commands(click.Group):
    def invoke(self, context: click.Context) -> None:
        # The libraries and the records make many objects and few cycles, so collecting them is time lost.
        gc.set_threshold(ALLOCATIONS_PER_COLLECTION)
        atexit.register(gc.freeze)
        # Our matrices are small, and the keys need the cores.
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
        try:
            super().invoke(context)
        except (InputError, RunError) as error:
            from monitor.cli.terminal import say

            for line in f"Error: {error}".split("\n"):
                say(line)
            sys.exit(2 if isinstance(error, InputError) else 1)
        except KeyboardInterrupt:
            sys.exit(INTERRUPTED)


@click.group(
    cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100}
)
@click.version_option(package_name="shiftwatch")
def main() -> None:
    """Finds the moments at which a stream or a log changes, and says what changed.

    Exit status: 0 done, 1 failed while running, 2 bad usage, config or file, 3 see --fail-on-change.
    """


@main.command()
@flags.DAEMON_CONFIG
def run(config: Path | None) -> None:
    """Watch Kafka, Prometheus, standard input or the demo source."""
    settings = _daemon_settings(config)
    from monitor import daemon

    daemon.run(*settings)


@main.command()
@flags.DAEMON_CONFIG
def check(config: Path | None) -> None:
    """Try the config, and say what would be watched.

    Connects and samples records, and commits nothing.
    """
    settings = _daemon_settings(config)
    from monitor.check import check

    check(*settings)


@main.command()
@click.argument("paths", metavar="FILE...", nargs=-1)
@flags.given(flags.RECORDS, flags.DETECTION, flags.IMPACT, [flags.REPORT])
@flags.given(flags.OUTPUT, [flags.LAST], flags.TOPIC, flags.PROMETHEUS, flags.DIALECT)
def replay(paths: tuple[str, ...], **given: Any) -> None:
    """Send a log through the live engine.

    FILE is CSV, JSON, Parquet, Avro, .xlsx, .npy or a monitoring tool's export, compressed or not.
    - is standard input.
    """
    _check_source(paths, given)
    _analyse("replay", paths, given)


@main.command()
@click.argument("paths", metavar="FILE...", nargs=-1)
@flags.given(flags.RECORDS, [flags.ALPHA], flags.IMPACT, [flags.REPORT])
@flags.given(flags.OUTPUT, [flags.LAST], flags.PROMETHEUS, flags.DIALECT)
def segment(paths: tuple[str, ...], **given: Any) -> None:
    """Find all changes of a finished log."""
    _check_source(paths, given)
    _analyse("segment", paths, given)


@main.command()
@click.argument("a")
@click.argument("b")
@flags.given(flags.RECORDS, [flags.ALPHA], flags.IMPACT, [flags.REPORT], flags.OUTPUT, flags.DIALECT)
def compare(a: str, b: str, **given: Any) -> None:
    """Test whether two files come from one distribution."""
    _analyse("compare", (a, b), given)


def _check_source(paths: tuple[str, ...], given: dict[str, Any]) -> None:
    """With none of the three, a config may name a Prometheus server."""
    topic, queried = given.get("topic"), given["prometheus"] or given["query"] or given["step"]
    sources = sum(map(bool, (paths, topic, queried)))
    if sources > 1 or not (sources or (given["config"] and flags.settings(given).source.url)):
        raise click.UsageError(f"Give either FILE...{' or --topic' * ('topic' in given)} or --prometheus.")
    if given.get("bootstrap_servers") and not topic:
        raise click.UsageError("--bootstrap-servers goes with --topic.")
    if paths and (given["start"], given["end"]) != (None, None):
        raise click.UsageError("--from and --to go with --topic or --prometheus.")
    if not topic and int in (type(given["start"]), type(given["end"])):
        raise click.UsageError("Only a topic has offsets. Give a time, or an age such as 14d.")


def _analyse(command: str, paths: tuple[str, ...], given: dict[str, Any]) -> None:
    if [*paths, given.get("baseline")].count("-") > 1:
        raise click.UsageError("Standard input can be read only once.")
    from monitor.cli import analyses

    if getattr(analyses, command)(analyses.Job(command, paths, given)) and given["fail_on_change"]:
        sys.exit(CHANGE_FOUND)


def _daemon_settings(path: Path | None) -> tuple[Any, Any]:
    """The config, and the baseline of each monitor that has one."""
    from monitor.cli.terminal import Remarks, announce_compiling, say
    from monitor.config import load

    if path is None and DEFAULT_CONFIG.exists():
        say(f"Using {(path := DEFAULT_CONFIG)}")
    config, baselines = load(path), {}
    announce_compiling()
    for monitor in config.each():
        if monitor.detection.baseline:
            from monitor.files import Dialect, Listener, read_baseline

            with Remarks() as remarks:
                listener = Listener(problem=remarks.problem, note=remarks.note)
                baselines[monitor.name] = read_baseline(monitor, Dialect(), listener)
    return config, baselines
