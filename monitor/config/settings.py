"""Every setting, with its type and default. docs/configuration.md says what each one does."""

import re
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, field

Count = Annotated[int, Meta(ge=1)]
Name = Annotated[str, Meta(min_length=1)]
Topic = Annotated[str, Meta(pattern=r"^[A-Za-z0-9._-]{1,249}$")]
Detector = Literal["scan", "two_sample", "sphere"]
FieldType = Literal["number", "category", "counter", "array"]

SECRET_OPTION = re.compile("password|secret|token")


class Interval(float):
    """A number of observations, unless it is a `Duration`."""


class Duration(Interval):
    """Seconds, written like `90s`, `1h30m` or `30d`."""


class KafkaOptions(dict[str, Any]):
    """kafka-python's own options. Printing them shows no value."""

    def __repr__(self) -> str:
        return f"KafkaOptions({', '.join(self)})"

    def redact(self, text: str) -> str:
        """`text` without the passwords, for messages that come from the client or the broker."""
        for name, value in self.items():
            if value and SECRET_OPTION.search(name):
                text = text.replace(str(value), "***")
        return text


class Section(Struct, frozen=True, forbid_unknown_fields=True):
    pass


class Source(Section, frozen=True):
    type: Literal["demo", "stdin", "kafka"] = "demo"
    topics: tuple[Topic, ...] = ()


class Records(Section, frozen=True):
    key: Name | None = None
    time: Name | None = None
    fields: tuple[Name, ...] = ()
    ignore: tuple[Name, ...] = ()
    types: dict[str, FieldType] = {}
    nan: Literal["reject", "missing"] = "reject"
    max_lateness: Duration = Duration(3600)


class Detection(Section, frozen=True):
    window: Annotated[int, Meta(ge=1, le=100_000)] = 1000
    false_alarm_every: Interval = Interval(1_000_000)
    threshold: Literal["calibrated", "bound"] = "calibrated"
    detectors: Annotated[tuple[Detector, ...], Meta(min_length=1)] = ("scan", "two_sample", "sphere")
    min_effect: Annotated[float, Meta(ge=0)] = 0.0
    season: Duration | None = None
    timezone: Name = "UTC"
    baseline: Name | None = None


class Events(Section, frozen=True):
    topic: Topic | None = None
    dead_letter_topic: Topic | None = None


class State(Section, frozen=True):
    topic: Topic | None = None
    snapshot_every: Duration = Duration(300)


class Metrics(Section, frozen=True):
    listen: str = "127.0.0.1:9464"
    alarm_hold: Duration = Duration(300)
    stale_after: Duration = Duration(300)
    stuck_after: Duration = Duration(120)

    @property
    def address(self) -> tuple[str, int]:
        host, _, port = self.listen.rpartition(":")
        return host.strip("[]"), int(port)


class Limits(Section, frozen=True):
    keys: Count = 10_000
    new_keys: Count = 30_000
    fields: Count = 4096
    categories: Count = 32
    message_bytes: Count = 1_048_576
    nesting: Annotated[int, Meta(ge=1, le=100)] = 16
    metric_keys: Annotated[int, Meta(ge=0)] = 2000


class Config(Section, frozen=True):
    source: Source = Source()
    kafka: KafkaOptions = field(default_factory=KafkaOptions)
    records: Records = field(default_factory=Records)
    detection: Detection = Detection()
    events: Events = Events()
    state: State = State()
    metrics: Metrics = Metrics()
    limits: Limits = Limits()
