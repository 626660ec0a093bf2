"""What `compare` found, as tables or as JSON."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import msgspec

from monitor.cli.results import listed
from monitor.cli.terminal import count, show, show_json, show_table
from monitor.engine.explain import phrase, what
from monitor.report.cards import pvalue_text
from monitor.report.incidents import shift_size

if TYPE_CHECKING:
    from monitor.offline import Difference, KeyDifference


def is_keyed(difference: "Difference") -> bool:
    return len(difference.keys) != 1 or bool(difference.untested or any(difference.lacking))


def verdict(difference: "Difference", alpha: float) -> str:
    sides = zip(difference.names, difference.rows, strict=True)
    both = " and ".join(f"{name} ({count(rows, 'row')})" for name, rows in sides)
    line = f"{both} differ" if difference.reject else f"No difference found between {both}"
    if is_keyed(difference) and (keys := difference.keys):
        differing = sum(key.comparison.reject for key in keys)
        line += (
            f", in {differing:,} of"
            if differing
            else ", with no difference in"
            if difference.reject
            else ", over"
        )
        line += f" {count(len(keys), 'shared key' if any(difference.lacking) else 'key')}"
    line += f", at alpha = {alpha:g}"
    for name, lacking in zip(difference.names, difference.lacking, strict=True):
        line += f"; {name} lacks {count(len(lacking), 'key')}: {listed(lacking, 5)}" * bool(lacking)
    return line


def show_tables(difference: "Difference") -> None:
    tables: list[dict[str, Sequence[str]]]
    if is_keyed(difference):
        keys = [key for key in difference.keys if key.comparison.reject]
        tables = [
            {
                "key": [key.key for key in keys],
                "p-value": [pvalue_text(key.comparison.pvalue) for key in keys],
                "size": [shift_size(key.fields[0]) if key.fields else "" for key in keys],
                "impact": [key.impact or "" for key in keys],
                "difference": [what(key.fields) for key in keys],
                "context": list(map(_context, keys)),
            }
        ]
    else:
        [key] = difference.keys
        tests = key.comparison.tests
        tables = [
            {
                "test": list(tests),
                "statistic": [f"{test.statistic:.4g}" for test in tests.values()],
                "threshold": [f"{test.threshold:.4g}" for test in tests.values()],
                "p-value": [pvalue_text(test.pvalue) for test in tests.values()],
                "verdict": ["different" if test.reject else "no difference found" for test in tests.values()],
            },
            {
                "share": [f"{shift.share:.0%}" for shift in key.fields],
                "size": list(map(shift_size, key.fields)),
                "field": list(map(phrase, key.fields)),
            },
            {"impact": [key.impact or ""], "context": [_context(key)]},
        ]
    for table in tables:
        if any(any(cells) for cells in table.values()):
            show()
            show_table(table)


def show_object(difference: "Difference", alpha: float, summary: str) -> None:
    """The members of the most significant key stand at the top level too, as there is often only one."""
    keys = list(map(_members, difference.keys))
    result = {
        "schema": 1,
        "type": "comparison",
        **(keys[0] if keys else {"tests": {}, "fields": []}),
        "reject": difference.reject,
        "alarm": difference.alarm,
        "alpha": alpha,
        "keys": keys,
        "only_in_a": difference.lacking[1],
        "only_in_b": difference.lacking[0],
        "untested": {key: str(why) for key, (_, why) in difference.untested.items()},
        "summary": summary,
    }
    show_json(msgspec.json.encode(result))


def _members(key: "KeyDifference") -> dict[str, Any]:
    own = "key", "labels", "fields", "impact", "alarm", "context", "context_before"
    tested = {name: getattr(key.comparison, name) for name in ("reject", "pvalue", "tests")}
    return {name: getattr(key, name) for name in own} | tested


def _context(key: "KeyDifference") -> str:
    earlier = {
        name: f"{was or 'none'} → " for name, was in key.context_before.items() if was != key.context[name]
    }
    return ", ".join(
        f"{name} {earlier.get(name, '')}{value or 'none'}" for name, value in key.context.items()
    )
