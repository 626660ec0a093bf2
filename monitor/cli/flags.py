"""The options of the commands. Those that stand for a setting go to the config as they were typed."""

import os
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import click
from click import option

Decorator = Callable[[Any], Any]

SETTINGS = {
    "records": ("fields", "ignore", "key", "time"),
    "detection": (
        *("window", "false_alarm_every", "threshold", "detectors"),
        *("min_effect", "season", "timezone", "baseline"),
    ),
    "kafka": ("bootstrap_servers",),
}


def given(*groups: list[Decorator]) -> Decorator:
    def decorate(command: Any) -> Any:
        for decorator in reversed([decorator for group in groups for decorator in group]):
            command = decorator(command)
        return command

    return decorate


def _separator(text: str) -> str:
    text = {"tab": "\t", "\\t": "\t", "space": " "}.get(text, text)
    if len(text.encode()) != 1 or text in '"\r\n\0':
        raise ValueError("expected one ASCII character, tab or space")
    return text


def _encoding(name: str) -> str:
    try:
        "".encode(name)
    except LookupError:
        raise ValueError(f"there is no text encoding {name!r}") from None
    return name


def _point(text: str) -> int | datetime:
    if text.isdecimal():
        return int(text)
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        raise ValueError("expected an offset, or a time such as 2027-01-31T09:00Z") from None
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


def _page(text: str) -> Path:
    """Checked before the work is done, and so that a forgotten name cannot overwrite a log."""
    path = Path(text)
    if path.exists() and path.suffix.lower() not in (".html", ".htm"):
        raise ValueError(f"{path} exists and is not an HTML file")
    if path.is_dir() or not os.access(path if path.exists() else path.parent, os.W_OK):
        raise ValueError(f"{path} cannot be written")
    return path


_FILE = click.Path(path_type=Path, readable=False)
DAEMON_CONFIG = option("--config", type=_FILE, metavar="FILE", help="Default: ./config.yaml, or the demo.")
RECORDS = [
    option("--config", type=_FILE, metavar="FILE", help="Settings, which the flags override."),
    option("--fields", metavar="A,B", help="The fields to test. Default: all but identifiers and times."),
    option("--ignore", metavar="A,B", help="Fields to leave out."),
    option("--key", metavar="FIELD", help="Each value of this field is a series of its own."),
    option("--time", metavar="FIELD", help="The field with each row's time. Default: inferred."),
    option("--timezone", metavar="ZONE", help="For --season, and for zone names such as CST."),
]
DETECTION = [
    option("--window", metavar="N", help="Observations in the sliding window. Default: 1000."),
    option("--false-alarm-every", metavar="N", help="Per key: a count, or a duration. Default: 1000000."),
    option("--threshold", metavar="calibrated|bound", help="Default: calibrated."),
    option("--detectors", metavar="A,B", help="Of scan, two_sample and sphere. Default: all."),
    option("--min-effect", metavar="X", help="Ignore changes below X standard deviations."),
    option("--season", metavar="PERIOD", help="Compare like hour with like: 1d or 1w."),
    option("--baseline", metavar="FILE", help="Compare with this file, and not with the recent past."),
]
ALPHA = option(
    "--alpha",
    type=click.FloatRange(0, 1, min_open=True, max_open=True),
    default=0.05,
    metavar="P",
    help="The chance of a false finding. Default: 0.05.",
)
REPORT = option("--report", type=_page, metavar="OUT.html", help="Also write a page with charts.")
OUTPUT = [
    option("--json", is_flag=True, help="Write JSON Lines instead of a table."),
    option("--fail-on-change", is_flag=True, help="Exit with status 3 if a change is found."),
]
TOPIC = [
    option("--topic", metavar="NAME", help="Read a Kafka topic instead of files. Commits nothing."),
    option("--from", "start", type=_point, metavar="TIME|OFFSET", help="Default: the topic's start."),
    option("--to", "end", type=_point, metavar="TIME|OFFSET", help="Exclusive. Default: its present end."),
    option("--bootstrap-servers", metavar="HOST:PORT", help="Default: localhost:9092."),
]
DIALECT = [
    option("--separator", type=_separator, metavar="CHAR", help="Between cells. Default: inferred."),
    option("--header-line", type=click.IntRange(0), metavar="N", help="0 for none. Default: inferred."),
    option("--decimal", type=click.Choice(["point", "comma"]), help="The decimal mark, if it is ambiguous."),
    option("--date-order", type=click.Choice(["dmy", "mdy"]), help="For dates such as 01/02/2027."),
    option("--encoding", type=_encoding, default="utf-8", metavar="NAME", help="Default: utf-8."),
]
