import json

import numpy as np
import pytest

from monitor.errors import InputError
from monitor.events import encode
from monitor.files import Listener
from monitor.offline import Input, compare_tables, segment_table
from tests.monitor.streams import START, batch, configure, noise, rows, step


def segmented(records, **settings):
    config = configure(**settings)
    return {
        result.key: result for result in segment_table(Input([batch(records, config)], config, Listener()))
    }


def compared(first, second, **settings):
    config = configure(**settings)
    a, b = (
        Input([batch(records, config, origin=name)], config, Listener(), as_sample=True)
        for records, name in ((first, "a.csv"), (second, "b.csv"))
    )
    return compare_tables(a, b)


def test_segment_takes_each_key_by_itself():
    long = rows(k=["a"] * 300, ts=START + np.arange(300), x=step(300, at=120), id=range(300))
    results = segmented([{"k": "b", "x": 1}, {"k": "a", "x": "oops"}, *long], records__key="k")
    [event] = results["a"].events
    assert (event.labels, event.change_index, event.change_position.offset) == ({"k": "a"}, 121, 122)
    assert (event.change_time.timestamp(), event.fields[0].name) == (START + 120, "x")
    assert not [name for name in json.loads(encode(event)) if name.startswith("detected")]
    assert results["a"].observations.schema.kinds()["id"] == "presence only: identifier"
    assert results["b"].untested.cause == "too short to test"


def test_a_pvalue_allows_for_the_number_of_keys():
    changing = rows(k=["a"] * 100, x=noise(100) + 2 * (np.arange(100) >= 50))
    others = [row for seed in range(1, 10) for row in rows(k=[f"k{seed}"] * 50, x=noise(50, seed))]
    [alone], [among] = (segmented(r, records__key="k")["a"].events for r in (changing, changing + others))
    assert among.pvalue / alone.pvalue == pytest.approx(10)
    assert among.threshold == pytest.approx(alone.threshold)


def test_an_embedding_is_told_by_its_new_points():
    rng = np.random.default_rng(0)
    topics = np.where((np.arange(800) >= 400) & (rng.random(800) < 0.4), 4, rng.integers(0, 4, 800))
    records = rows(emb=(rng.normal(size=(5, 32))[topics] + rng.normal(0, 0.4, (800, 32))).tolist())
    [event] = segmented(records)["all"].events
    [key] = compared(records[:400], records[400:]).keys
    for [shift], first in (event.fields, 0), (key.fields, 400):
        assert (shift.measure, shift.after) == ("outlying", pytest.approx(0.43, abs=0.06))
        assert [topics[first + index] for index in shift.examples] == [4, 4, 4]


def sample(seed, zones, **more):
    rng = np.random.default_rng(seed)
    sent = rng.poisson(9, 300).cumsum() + 10**6 * seed
    return rows(n=range(300), x=noise(300, seed), zone=rng.choice(zones, 300), sent=sent, **more)


def test_compare_names_a_category_that_only_one_side_has():
    [key] = compared(sample(1, ["eu", "us"]), sample(2, ["eu", "us", "asia"])).keys
    assert (key.alarm, key.fields[0].name, key.fields[0].category) == (True, "zone", "asia")


def test_compare_is_not_misled_by_counters_or_row_numbers():
    [key] = compared(sample(1, ["eu"]), sample(2, ["eu"])).keys
    assert not key.comparison.reject
    assert key.schema.kinds() == {
        "n": "not watched: row number",
        "sent": "counter",
        "x": "number",
        "zone": "category of 1 value",
    }


@pytest.mark.parametrize("count", [5, 300])
def test_a_field_that_one_side_lacks_is_a_difference(count):
    difference = compared(rows(x=noise(count), y=noise(count, 1)), rows(x=noise(count)))
    [shift] = difference.keys[0].fields
    assert difference.alarm
    assert (shift.name, shift.measure, shift.before, shift.after) == ("y", "missing", 0, 1)


def fleet(seed, **levels):
    return [
        row for k, level in levels.items() for row in rows(k=[k] * 100, v=level + noise(100, seed + level))
    ]


def test_compare_goes_key_by_key():
    usual = fleet(0, a=0, b=5, c=9)
    assert not compared(usual, fleet(20, a=0, b=5, c=9), records__key="k").reject
    swapped = compared(usual, fleet(20, a=5, b=0, c=9), records__key="k")
    assert {key.key: key.alarm for key in swapped.keys} == {"a": True, "b": True, "c": False}
    gone = compared(usual, fleet(20, a=0, b=5, c=9)[:103], records__key="k")
    assert (gone.alarm, gone.lacking, list(gone.untested)) == (True, ([], ["c"]), ["b"])


def test_compare_refuses_what_it_cannot_test():
    with pytest.raises(InputError, match="no field to compare"):
        compared(rows(id=range(50)), rows(id=range(50)))
    with pytest.raises(InputError, match=r"^a\.csv is too short"):
        compared(rows(a=noise(3)), rows(a=noise(50)))


def test_a_record_whose_only_value_is_unreadable_still_counts():
    values = [("oops" if i >= 500 and i % 2 else x) for i, x in enumerate(noise(1000).tolist())]
    [event] = segmented([{"x": x} for x in values])["all"].events
    assert (event.fields[0].measure, abs(event.change_index - 500) < 5) == ("missing", True)
