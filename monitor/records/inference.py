"""Telling a field's kind from its name and its first values."""

import collections
import re
from collections.abc import Container
from typing import Any

import numpy as np

from monitor.batch import Column
from monitor.config import Config
from monitor.records.fields import (
    RESET_SHARE,
    AnyField,
    Category,
    Counter,
    Ignored,
    Number,
    Spare,
    Vector,
    labels_of,
)
from monitor.records.selection import chosen_type
from monitor.records.table import FIRST_FIELD, TIME, Table
from monitor.records.times import RECENT, USUAL_NAMES, epoch_seconds
from monitor.records.values import DATE, present

FEWEST_VALUES = 3  # With fewer, a name is a stray, and is looked at again when it next appears.
FEW, MANY = 6, 32  # Different values.
OFTEN = 10  # A value seen this often, or in a twentieth of fewer rows, is no part of a category's tail.
POOLS = 4  # Few enough that each is well filled, which keeps its frequency steady.
MOST = 0.8  # The share of values that settles a field's type. The rest may be bad records.
FEWEST_RISES = 5  # A gauge may step up a few times; only a counter keeps doing so.
DAY = 86_400

# These are matched against the name's last words, in lower case and joined by underscores.
IDENTIFIER = re.compile(r"(^|_)(id|uuid|guid|uid|seq|seqno|sequence|sequence_number)$|^unnamed_\d+$")
CODE = re.compile(r"(^|_)(status|code|version)$")
TOTAL = re.compile(r"(^|_)(total|counter|cumulative)(_|$)")
TIMELY = re.compile(r"(^|_)(t|ts|at|time|timestamp|date|datetime|day|epoch|created|updated)(_[mun]?s)?$")


def infer(table: Table, known: Container[str], config: Config, spares: int = 0) -> list[AnyField]:
    """The kinds of the table's fields that are not yet `known`. Categories get `spares` spare columns."""
    filled = dict(zip(table.names, table.filled(np.arange(len(table.names))).T, strict=True))
    fields = []
    for place, name in enumerate(table.names, FIRST_FIELD):
        if name in known or filled[name].sum() < min(FEWEST_VALUES, len(table) or 1) or _usurps(name, filled):
            continue
        rows = filled[name]
        others = table.others[name][rows] if name in table.others else None
        field = _field(name, table.numbers[rows, place], others, table.numbers[rows, TIME], config)
        if isinstance(field, Category) and len(field.pools) == 1:
            field.spares = [Spare() for _ in range(spares)]
        fields.append(field)
    return fields


def parent(name: str) -> str:
    return name.rpartition(".")[0]


def _usurps(name: str, filled: dict[str, Column]) -> bool:
    """Whether `name` only comes of an object in the place of a plain value."""
    above = filled.get(parent(name))
    return above is not None and above.sum() > filled[name].sum() and not (above & filled[name]).any()


def _field(name: str, values: Column, others: Column | None, times: Column, config: Config) -> AnyField:
    chosen = chosen_type(name, config.records)
    words = "_".join(re.findall(r"[^\W_]+", re.sub("(?<=[a-z])(?=[A-Z])", "_", name).lower()))
    is_number = ~np.isnan(values)
    numbers = values[is_number]
    rest = [] if others is None else others[~is_number].tolist()
    sizes = [len(value) for value in rest if type(value) is not str]
    if chosen in ("number", "counter"):
        return Number(name) if chosen == "number" else Counter(name)
    if chosen == "category":
        return _category(name, labels_of(values, others), config)
    if not chosen and IDENTIFIER.search(words) and name not in config.records.fields:
        return Ignored(name, "identifier")
    if sizes and (chosen == "array" or 2 * len(sizes) > len(values)):
        return _vector(name, sizes, chosen == "array", config)
    if not _is_quantity(numbers, rest, words):
        return _text(name, words, labels_of(values, others), config)
    if _is_time(name, words, numbers, times[is_number]):
        return Ignored(name, "timestamp")
    truths = 0 if others is None else present(others[is_number]).sum()
    distinct = set(numbers.tolist())
    strict = bool(distinct - {0, 1} and truths < (1 - MOST) * len(numbers))
    if not _is_counter(words, numbers):
        return Number(name, strict, flag=distinct == {0, 1})
    is_row_number = (np.diff(numbers) == 1).all() and not TOTAL.search(words)
    if is_row_number and name not in config.records.fields:
        return Ignored(name, "row number")
    return Counter(name, strict)


def _vector(name: str, sizes: list[int], chosen: bool, config: Config) -> AnyField:
    [(size, count)] = collections.Counter(sizes).most_common(1)
    if size > config.limits.fields:
        return Ignored(name, "more numbers than limits.fields")
    return Vector(name, size) if chosen or count >= MOST * len(sizes) else Ignored(name, "its length varies")


def _is_quantity(numbers: Column, rest: list[Any], words: str) -> bool:
    """Whether the numbers measure something, so that the rest are bad values. Codes mix with words."""
    distinct = set(numbers.tolist())
    is_varied = len(distinct) > MANY
    if CODE.search(words) and not is_varied:
        return False
    has_fractions = sum(not number.is_integer() for number in distinct) >= FEWEST_VALUES
    # Whole numbers among many different texts are part numbers or postal codes.
    has_few_texts = len({value for value in rest if type(value) is str}) <= FEW
    share = len(numbers) / (len(numbers) + len(rest))
    return share >= (1 - MOST if has_fractions or (is_varied and has_few_texts) else MOST)


def _text(name: str, words: str, labels: list[str | None], config: Config) -> AnyField:
    timely = TIMELY.search(words)
    dates = sum(
        bool(DATE.match(text) or (timely and re.search(r"\d[-/.:]\d", text))) for text in labels if text
    )
    if 2 * dates > len(labels):
        return Ignored(name, "timestamp")
    distinct = len(set(labels))
    if distinct > max(len(labels) / 2, MANY) or distinct == len(labels) > FEW:
        return Ignored(name, "identifier or free text")
    return _category(name, labels, config)


def _category(name: str, labels: list[str | None], config: Config) -> Category:
    """A long tail is pooled by hash. Its values that happened to come up would later seem to decline."""
    counts = collections.Counter(filter(None, labels)).most_common()
    often = min(OFTEN, len(labels) / 20)
    common = [text for text, count in counts if count >= often][: config.limits.categories]
    has_tail = len(counts) > min(len(common) + FEWEST_VALUES, config.limits.categories)
    own = common if has_tail else [text for text, _ in counts]
    pools: list[list[tuple[int, str]]] = [[] for _ in range(POOLS if has_tail else 1)]
    return Category(name, {text: column for column, text in enumerate(own)}, [], pools)


def _is_time(name: str, words: str, numbers: Column, times: Column) -> bool:
    if name.lower() in ("t", *USUAL_NAMES) and (np.diff(numbers) >= 0).all():
        return True
    seconds = epoch_seconds(numbers)
    if np.mean((seconds > RECENT[0]) & (seconds < RECENT[1])) < MOST:
        return False
    if np.mean(np.abs(seconds - times) < DAY) >= MOST:
        return True
    # A `response_time` in nanoseconds is as large as an epoch, but varies by much of its size.
    low, high = np.quantile(seconds, [0.25, 0.75])
    return bool(TIMELY.search(words) and (high - low < 0.1 * low or (np.diff(numbers) >= 0).all()))


def _is_counter(words: str, numbers: Column) -> bool:
    """It rises, restarts now and then, and otherwise hardly ever falls."""
    if numbers.min() < 0:
        return False
    steps = np.diff(numbers)
    rises, falls = np.count_nonzero(steps > 0), np.count_nonzero(steps < 0)
    resets = np.count_nonzero(numbers[1:] < RESET_SHARE * numbers[:-1])
    if 10 * falls > rises or 100 * (falls - resets) > rises:
        return False
    if TOTAL.search(words):
        return bool(rises or not numbers.any())
    # A slowly warming sensor also steps up now and then, but not in whole numbers.
    return bool(rises >= FEWEST_RISES and (2 * rises > len(steps) or (numbers % 1 == 0).all()))
