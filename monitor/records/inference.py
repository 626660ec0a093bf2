"""Telling a field's kind from its name and its first values."""

import collections
import re
from collections.abc import Container, Sequence
from typing import Any

import numpy as np

from monitor.batch import Column
from monitor.config import Config
from monitor.records.dates import is_date
from monitor.records.fields import (
    FREE_TEXT,
    HABIT,
    JUMP_SHARE,
    RESET_SHARE,
    RESTART_SHARE,
    ROW_NUMBER,
    TIMESTAMP,
    AnyField,
    Category,
    Counter,
    Falls,
    Ignored,
    Number,
    Presence,
    Spare,
    Vector,
    labels_of,
)
from monitor.records.numerals import base_unit, numeral
from monitor.records.schema import Unread, unread_by
from monitor.records.selection import chosen_type
from monitor.records.table import TIME, Table
from monitor.records.times import RECENT, USUAL_NAMES, epoch_seconds
from monitor.records.values import NO_NUMBER, TRUTH

ENOUGH_VALUES = 8  # To tell a kind. With fewer, a field is watched for its presence until it has had a RUN.
RUN = 50  # So many values in a row that a field cannot read show what it is now.
MOST_FORMS = 4  # A name that has changed its type so often is watched for its presence only.
FEWEST_FRACTIONS = FEWEST_IN_TAIL = 3
FEWEST_AMOUNTS = 10  # Fewer different values with an unknown unit, such as 2xx to 5xx, are labels.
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
    fields: list[AnyField] = []
    for name, rows in table.rows_of().items():
        if name in known:
            continue
        if rows.sum() < min(ENOUGH_VALUES, len(table) / 2):
            fields.append(Presence(name))
            continue
        numbers, others = table.cells(name)
        numbers, others, times = _cut(rows, numbers, others, table.numbers[:, TIME])
        own = _fields(name, numbers, others, times, config)
        if isinstance(first := own[0], Ignored) and not rows.all():
            own = [Presence(name, first.reason)]
        while run_lengths(unread := unread_by(own, numbers, others), 0).max() >= RUN:
            if not (later := next_form(own, *_cut(unread.odd, numbers, others, times), config)):
                break
            own += later
        fields += own
    return with_spares(fields, spares)


def next_form(
    fields: Sequence[AnyField], numbers: Column, others: Column | None, times: Column, config: Config
) -> list[AnyField]:
    """The fields for values that none of a name's `fields` reads. There are none if nothing is gained."""
    name, labels = fields[0].name, labels_of(numbers, others)
    if all(text is None or text.lower() in NO_NUMBER for text in labels):
        return []
    new = _fields(name, numbers, others, times, config)
    if isinstance(new[0], Category) and any(isinstance(field, Category) for field in fields):
        return []
    if isinstance(first := new[0], Ignored) or len(fields) >= MOST_FORMS:
        reason = first.reason if isinstance(first, Ignored) else "its type keeps changing"
        if isinstance(fields[-1], Presence):
            fields[-1].reason = reason
        if isinstance(fields[-1], Presence | Ignored):
            return []
        new = [Presence(name, reason)]
    for field in new:
        field.succeeds = len(fields)
    return new if new[0].reads(numbers, others).mean() > 1 - MOST else []


def with_spares(fields: list[AnyField], spares: int) -> list[AnyField]:
    for field in fields:
        if isinstance(field, Category) and len(field.pools) == 1:
            field.spares = [Spare() for _ in range(spares)]
    return fields


def run_lengths(unread: Unread, so_far: int) -> Column:
    """At each row, how many values have gone unread since one was read."""
    counts = so_far + unread.odd.cumsum()
    lengths: Column = counts - np.maximum.accumulate(np.where(unread.read, counts, 0))
    return lengths


def words_of(name: str) -> str:
    return "_".join(re.findall(r"[^\W_]+", re.sub("(?<=[a-z])(?=[A-Z])", "_", name).lower()))


def _cut(
    rows: Column, numbers: Column, others: Column | None, times: Column
) -> tuple[Column, Column | None, Column]:
    return numbers[rows], None if others is None else others[rows], times[rows]


def _fields(
    name: str, values: Column, others: Column | None, times: Column, config: Config
) -> list[AnyField]:
    field = _field(name, values, others, times, config)
    if not isinstance(field, Counter):
        return [field]
    totals = field.values(values, others)
    totals = totals[~np.isnan(totals)]
    steps, left = np.diff(totals), totals[1:] / np.where(totals[:-1] > 0, totals[:-1], np.nan)
    if np.count_nonzero((left > RESTART_SHARE) & (left < 1 - JUMP_SHARE)) >= HABIT:
        return [field]
    step = float(np.median(steps[steps > 0])) if (steps > 0).any() else 1.0
    return [field, Falls(name, field.strict, field.unit, step=step)]


def _field(name: str, values: Column, others: Column | None, times: Column, config: Config) -> AnyField:
    chosen, words = chosen_type(name, config.records), words_of(name)
    texts = [] if others is None else [other for other in others.tolist() if type(other) is str]
    unit = _unit(texts, bool(chosen))
    if chosen in ("number", "counter"):
        return (Number if chosen == "number" else Counter)(name, unit=unit or "")
    if chosen == "category":
        return _category(name, labels_of(values, others), config)
    if not chosen and IDENTIFIER.search(words) and name not in config.records.fields:
        return Ignored(name, "identifier")
    amounts = Number(name, unit=unit or "").values(values, others)
    is_number = ~np.isnan(amounts)
    if others is not None and unit is None:
        is_number &= [not _unit_of(other) for other in others.tolist()]
    numbers, rest = amounts[is_number], [] if others is None else others[~is_number].tolist()
    rest = [value for value in rest if type(value) is not str or value.lower() not in NO_NUMBER]
    sizes = [len(value) for value in rest if type(value) is not str]
    if sizes and (chosen == "array" or 2 * len(sizes) > len(values)):
        return _vector(name, sizes, chosen == "array", config)
    if not len(numbers) or not _is_quantity(numbers, rest, words):
        return _text(name, words, labels_of(values, others), config)
    if not unit and _is_time(name, words, numbers, times[is_number]):
        return Ignored(name, TIMESTAMP)
    zeros, ones = np.count_nonzero(numbers == 0), np.count_nonzero(numbers == 1)
    is_binary = zeros + ones == len(numbers)
    strict = bool(not is_binary and texts.count(TRUTH) < (1 - MOST) * len(numbers))
    if not _is_counter(words, numbers):
        return Number(name, strict, unit or "", flag=bool(is_binary and zeros and ones and not unit))
    is_row_number = (np.diff(numbers) == 1).all() and not TOTAL.search(words)
    if is_row_number and name not in config.records.fields:
        return Ignored(name, ROW_NUMBER)
    return Counter(name, strict, unit or "")


def _unit_of(other: Any) -> str:
    return written.unit if type(other) is str and (written := numeral(other)) else ""


def _unit(texts: list[str], is_chosen: bool) -> str | None:
    """The commonest unit, or None if the texts have none or are labels such as 5G."""
    units = {text: unit for text in set(texts) if (unit := _unit_of(text))}
    for unit, _ in collections.Counter(filter(None, map(units.get, texts))).most_common(1):
        base = base_unit(unit)[0]
        amounts = sum(base_unit(other)[0] == base for other in units.values())
        if is_chosen or base in ("s", "B") or amounts >= FEWEST_AMOUNTS:
            return unit if base else ""
    return None


def _vector(name: str, sizes: list[int], chosen: bool, config: Config) -> AnyField:
    [(size, count)] = collections.Counter(sizes).most_common(1)
    if size > config.limits.fields:
        return Ignored(name, "more numbers than limits.fields")
    is_steady = count >= MOST * len(sizes) or RUN * np.count_nonzero(np.diff(sizes)) <= len(sizes)
    return Vector(name, size) if chosen or is_steady else Ignored(name, "its length varies")


def _is_quantity(numbers: Column, rest: list[Any], words: str) -> bool:
    """Whether the numbers measure something, so that the rest are bad values. Codes mix with words."""
    if not rest and not CODE.search(words):
        return True
    distinct = np.unique(numbers)
    is_varied = len(distinct) > MANY
    if CODE.search(words) and not is_varied:
        return False
    has_fractions = np.count_nonzero(distinct % 1) >= FEWEST_FRACTIONS
    # Whole numbers among many different texts are part numbers or postal codes.
    has_few_texts = len({value for value in rest if type(value) is str}) <= FEW
    share = len(numbers) / (len(numbers) + len(rest))
    return share >= (1 - MOST if has_fractions or (is_varied and has_few_texts) else MOST)


def _text(name: str, words: str, labels: list[str | None], config: Config) -> AnyField:
    timely = TIMELY.search(words)
    sample = [text or "" for text in labels[:: len(labels) // 200 + 1]]
    dates = sum(bool(is_date(text) or (timely and re.search(r"\d[-/.:]\d", text))) for text in sample)
    if 2 * dates > len(sample):
        return Ignored(name, TIMESTAMP)
    distinct = len(set(labels))
    if distinct > max(len(labels) / 2, MANY) or distinct == len(labels) > FEW:
        is_ambiguous = all((written := numeral(text)) and written.is_ambiguous for text in sample)
        return Ignored(name, "set records.decimal to read it" if is_ambiguous else FREE_TEXT)
    return _category(name, labels, config)


def _category(name: str, labels: list[str | None], config: Config) -> Category:
    """A long tail is pooled by hash. Its values that happened to come up would later seem to decline."""
    counts = collections.Counter(filter(None, labels)).most_common()
    often = min(OFTEN, len(labels) / 20)
    common = [text for text, count in counts if count >= often][: config.limits.categories]
    has_tail = len(counts) > min(len(common) + FEWEST_IN_TAIL, config.limits.categories)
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
