"""The settings' values that YAML has no type for. A ValueError says what was expected."""

import math
import re
from typing import Any

from monitor.config.settings import Amount, Duration, Interval, Season, Secret, Size

UNITS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}
DURATION = re.compile(r"(\d+(?:\.\d+)?) ?(ms|[smhdw]) ?")
SIZE = re.compile(r"(\d+(?:\.\d+)?) ?(?:([kmgt])(i?))?b?", re.IGNORECASE)


def interval(kind: type, value: Any) -> Interval:
    text = str(value).strip()  # Not in lower case: 1M is no minute.
    if not DURATION.sub("", text):
        found: Interval = Duration(sum(float(size) * UNITS[unit] for size, unit in DURATION.findall(text)))
    elif kind is Interval and re.fullmatch(r"\d+([_,]\d{3})*(\.\d*)?(e\+?\d+)?", text):
        found = Interval(text.replace(",", ""))
    else:
        count = "a number of observations or " if kind is Interval else ""
        raise ValueError(f"expected {count}a duration such as 90s, 15m, 12h, 30d or 1w")
    if not 0 < found < math.inf:
        raise ValueError("expected more than zero")
    return found


def season(value: Any) -> Season:
    word = str(value).strip().lower()
    if word in ("auto", "none"):
        return "auto" if word == "auto" else None
    try:
        return Duration(interval(Duration, value))
    except ValueError:
        raise ValueError("expected a duration such as 1d or 1w, or auto, or none") from None


def size(value: Any) -> Size:
    if not (found := SIZE.fullmatch(str(value).strip())) or not float(found[1]):
        raise ValueError("expected a size such as 512MiB or 2GB")
    power = " kmgt".index((found[2] or " ").lower())
    return Size(float(found[1]) * (1024 if found[3] else 1000) ** power)


def amount(value: Any) -> Amount:
    if not (found := re.fullmatch(r"(\d*\.?\d+(?:e[-+]?\d+)?) ?(%?)", str(value).strip())):
        raise ValueError("expected a share such as 10%, or a number in the field's own units")
    return Amount(float(found[1]) / (100 if found[2] else 1), relative=bool(found[2]))


def secret(value: Any) -> Secret:
    if not isinstance(value, str):
        raise ValueError("expected text; put the value in quotes")
    return Secret(value)


def condition(value: Any) -> tuple[str, ...]:
    items = value if isinstance(value, list | tuple) else [value]
    if not items or not all(isinstance(item, str | int | float) for item in items):
        raise ValueError('expected a value or a list of them, such as prod, "/api/*" or "!test"')
    return tuple(str(item).lower() if isinstance(item, bool) else str(item).strip() for item in items)
