import json

import numpy as np
import pytest

from monitor.errors import InputError
from monitor.events import encode
from monitor.hindsight import compare_tables, segment_table
from tests.monitor.streams import START, batch, configure, noise, rows, step


def test_segment_takes_each_key_by_itself():
    config = configure(records__key="k")
    long = rows(k=["a"] * 300, ts=START + np.arange(300), x=step(300, at=120), id=range(300))
    table = batch([{"k": "b", "x": 1}, {"k": "a", "x": "oops"}, *long], config)
    result = segment_table(table, config)
    [event] = result.events
    assert (event.key, event.change_index, event.change_position.offset) == ("a", 120, 122)
    assert (event.change_time.timestamp(), event.fields[0].name) == (START + 120, "x")
    assert not [name for name in json.loads(encode(event)) if name.startswith("detected")]
    assert result.fields["a"]["id"] == "not watched: identifier"
    assert result.untested["b"].startswith("too short")
    assert [(r.position, r.reason) for r in result.rejections] == [(1, "wrong_type")]


def sample(seed, zones, **more):
    rng = np.random.default_rng(seed)
    sent = rng.poisson(9, 300).cumsum() + 10**6 * seed
    return batch(rows(n=range(300), x=noise(300, seed), zone=rng.choice(zones, 300), sent=sent, **more))


def test_compare_names_a_category_that_only_one_side_has():
    difference = compare_tables(sample(1, ["eu", "us"]), sample(2, ["eu", "us", "asia"]), configure())
    assert difference.comparison.reject
    assert (difference.fields[0].name, difference.fields[0].category) == ("zone", "asia")


def test_compare_is_not_misled_by_counters_row_numbers_or_a_column_on_one_side():
    difference = compare_tables(sample(1, ["eu"]), sample(2, ["eu"], extra=noise(300)), configure())
    assert not difference.comparison.reject
    assert difference.kinds == {
        "extra": "not watched: only in topic",
        "n": "not watched: row number",
        "sent": "counter",
        "x": "number",
        "zone": "category of 1 value",
    }


def test_compare_refuses_what_it_cannot_test():
    with pytest.raises(InputError, match="no field to compare"):
        compare_tables(batch(rows(a=noise(50))), batch(rows(b=noise(50))), configure())
    with pytest.raises(InputError, match=r"^few\.csv is too short"):
        compare_tables(batch(rows(a=noise(3)), origin="few.csv"), batch(rows(a=noise(50))), configure())
