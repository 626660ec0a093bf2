"""From a YAML file, the environment and command-line flags to a checked `Config`."""

import math
import os
import re
import zoneinfo
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

import msgspec
import yaml
from msgspec.inspect import VarTupleType, type_info

from monitor.config.settings import Config, Duration, Interval, KafkaOptions, Section
from monitor.errors import InputError, suggest

UNITS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}
AMOUNT = re.compile(r"(\d+(?:\.\d+)?) ?(ms|[smhdw]) ?")
REFERENCE = re.compile(r"\$(\$?)\{([^}]*)\}")


def load(path: Path | str | None = None, overrides: Mapping[str, Any] | None = None) -> Config:
    """Read the config. `overrides` maps paths such as "detection.window" to values; None means not given."""
    tree = _read(Path(path)) if path else {}
    for setting, value in (overrides or {}).items():
        if value is not None:
            section, name = setting.split(".")
            tree[section] = {**_mapping(tree.get(section), section), name: value}
    config: Config = _convert(tree, Config, "")
    for problem in _conflicts(config):
        raise InputError(problem)
    return config


class _Loader(yaml.SafeLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        """YAML would let a second `detection:` silently replace the first."""
        seen = set()
        for name, _ in node.value:
            if str(name.value) in seen:
                raise yaml.MarkedYAMLError(None, None, f"{name.value} is given twice", name.start_mark)
            seen.add(str(name.value))
        return super().construct_mapping(node, deep)


def _read(path: Path) -> dict[str, Any]:
    try:
        tree = yaml.load(path.read_bytes(), _Loader)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except yaml.MarkedYAMLError as error:
        # YAML's own message quotes the line, or a word of it, and that may be a password.
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        problem = re.sub(r""" ?(['"])[^<].{2,}\1""", "", error.problem or "")
        raise InputError(f"{path}, line {line}: not valid YAML: {problem}") from None
    except (yaml.YAMLError, ValueError, RecursionError):
        raise InputError(f"{path}: not a YAML file in UTF-8") from None
    tree = _mapping(tree, str(path))
    detection = _mapping(tree.get("detection"), "detection")
    if isinstance(baseline := detection.get("baseline"), str):
        detection["baseline"] = str(path.parent / _expand(baseline, "detection.baseline"))
    return tree


def _mapping(value: Any, path: str) -> dict[str, Any]:
    if not isinstance(value, dict | None):
        raise InputError(f"{path}: expected settings, written as `name: value`")
    for name in value or ():
        # Without a space after the colon, YAML takes the value, which may be a password, into the name.
        if path != "records.types" and ":" in str(name):
            raise InputError(f"{path}.{str(name).partition(':')[0]}: put a space after the colon")
    return value or {}


def _convert(value: Any, kind: Any, path: str) -> Any:
    if kind is KafkaOptions:
        return _kafka_options(_mapping(value, path))
    if isinstance(kind, type) and issubclass(kind, Section):
        return _section(_mapping(value, path), kind, f"{path}." if path else "")
    if get_origin(kind) is dict:
        items = _mapping(value, path).items()
        return {str(name): _convert(item, get_args(kind)[1], f"{path}.{name}") for name, item in items}
    value = _expand(value, path)
    if isinstance(value, str) and isinstance(type_info(kind), VarTupleType):
        value = [item.strip() for item in value.split(",")]
    try:
        return msgspec.convert(value, kind, strict=False, dec_hook=_interval)
    except msgspec.ValidationError as error:
        raise InputError(f"{path}: {_complaint(str(error), kind)}") from None


def _section(values: dict[str, Any], kind: type[Section], prefix: str) -> Section:
    kinds = {setting.name: setting.type for setting in msgspec.structs.fields(kind)}
    for name in values:
        if name not in kinds:
            # The name may be right, and only in the wrong section.
            elsewhere = [path for path in setting_paths() if path.endswith(f".{name}")]
            nearest = suggest(str(name), elsewhere or kinds).replace("'", "'" + prefix * (not elsewhere), 1)
            raise InputError(f"{prefix}{name}: no such setting{nearest}")
    given = {name: value for name, value in values.items() if value is not None}
    return kind(**{name: _convert(value, kinds[name], prefix + name) for name, value in given.items()})


def setting_paths() -> list[str]:
    sections = [part for part in msgspec.structs.fields(Config) if part.type is not KafkaOptions]
    return [f"{part.name}.{name}" for part in sections for name in part.type.__struct_fields__]


def _complaint(message: str, kind: Any) -> str:
    """msgspec's message in a user's words. It never quotes the value, which may be a secret."""
    if wrong := re.match("Invalid enum value (.*)", message):
        while get_origin(kind) is not Literal:
            kind = get_args(kind)[0]
        word = wrong[1].partition(" - at ")[0]
        return f"expected one of {', '.join(get_args(kind))}{suggest(word, get_args(kind))}"
    words = {"`int`": "a whole number", "`float`": "a number", "`str`": "text", "`array`": "a list"}
    message = re.sub(r" \| null| - at .*", "", message.replace("Expected", "expected"))
    return re.sub(r"`\w+`", lambda found: words.get(found[0], found[0]), message)


def _interval(kind: type, value: Any) -> Interval:
    text = str(value).strip()  # Not in lower case: 1M is no minute.
    if not AMOUNT.sub("", text):
        interval: Interval = Duration(sum(float(size) * UNITS[unit] for size, unit in AMOUNT.findall(text)))
    elif kind is Interval and re.fullmatch(r"\d+([_,]\d{3})*(\.\d*)?(e\+?\d+)?", text):
        interval = Interval(text.replace(",", ""))
    else:
        count = "a number of observations or " if kind is Interval else ""
        raise ValueError(f"expected {count}a duration such as 90s, 15m, 12h, 30d or 1w")
    if not 0 < interval < math.inf:
        raise ValueError("expected more than zero")
    return interval


def _expand(value: Any, path: str) -> Any:
    """Fill in ${VAR}, ${VAR:-default} and ${file:PATH}. This follows parsing, so any character is safe."""

    def resolve(found: re.Match[str]) -> str:
        escaped, reference = found.groups()
        if escaped:
            return found[0][1:]
        if reference.startswith("file:"):
            try:
                return Path(reference.removeprefix("file:")).read_text().rstrip("\r\n")
            except (OSError, ValueError):
                raise InputError(f"{path}: cannot read {found[0]} as text") from None
        name, has_default, default = reference.partition(":-")
        if not has_default and name not in os.environ:
            raise InputError(f"{path}: the environment variable {name} is not set")
        return os.environ.get(name) or default

    if isinstance(value, list):
        return [REFERENCE.sub(resolve, item) if isinstance(item, str) else item for item in value]
    return REFERENCE.sub(resolve, value) if isinstance(value, str) else value


def _kafka_options(values: dict[str, Any]) -> KafkaOptions:
    options = KafkaOptions()
    if not values:
        return options
    from kafka import KafkaConsumer, KafkaProducer  # Slow to import, and file commands seldom need it.

    defaults = KafkaProducer.DEFAULT_CONFIG | KafkaConsumer.DEFAULT_CONFIG
    for name, value in values.items():
        path = f"kafka.{name}"
        if name not in defaults:
            raise InputError(f"{path}: kafka-python has no such option{suggest(str(name), defaults)}")
        if name == "bootstrap_servers":
            options[name] = list(_convert(value, tuple[str, ...], path))
        elif isinstance(defaults[name], int | float):
            options[name] = _convert(value, bool if isinstance(defaults[name], bool) else int | float, path)
        elif name.endswith(("password", "username", "_id")) and not isinstance(value, str | None):
            raise InputError(f"{path}: expected text; put the value in quotes")
        else:
            options[name] = _expand(value, path)
    return options


def _conflicts(config: Config) -> Iterator[str]:
    """What is wrong beyond a single setting's type."""
    if config.source.type == "kafka" and not config.source.topics:
        yield "source.topics: name at least one topic to read"
    if config.source.type != "kafka" and config.source.topics:
        yield f"source.topics: a {config.source.type} source reads no topics; set source.type to kafka"
    taken = set(config.source.topics)
    for path, topic in [
        ("events.topic", config.events.topic),
        ("events.dead_letter_topic", config.events.dead_letter_topic),
        ("state.topic", config.state.topic),
    ]:
        if topic in taken:
            yield f"{path}: needs a topic of its own, and {topic} has another use"
        taken |= {topic} if topic else set()
    address = re.fullmatch(r".+:(\d{1,5})", config.metrics.listen)
    if not address or int(address[1]) > 65_535:
        yield "metrics.listen: expected HOST:PORT, such as 127.0.0.1:9464"
    if config.records.key and config.records.key in (config.records.time, *config.records.fields):
        yield "records.key: the key cannot also be the time or a watched field"
    try:
        zoneinfo.ZoneInfo(config.detection.timezone)
    except (zoneinfo.ZoneInfoNotFoundError, ValueError, OSError):
        nearest = suggest(config.detection.timezone, zoneinfo.available_timezones())
        yield f"detection.timezone: no such time zone{nearest}"
