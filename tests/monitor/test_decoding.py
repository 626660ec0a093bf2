import gc

import numpy as np
import pytest

from monitor.batch import Batch
from monitor.errors import InputError
from monitor.formats import Decoder
from monitor.records import check_names, record_keys, record_times, time_field
from monitor.records.times import wall_clock
from tests.monitor.decoded import read
from tests.monitor.streams import START, batch, configure, messages

GOOD = {"k": "a", "x": 1.5}


def decoded(records, **settings):
    return Decoder(configure(**settings)).decode(messages(records), range(len(records)), "topic")


def test_paths_arrays_and_lists_of_records():
    table = batch([{"a": {"b": {"c": 1}}, "v": [1, None]}, [{"a": None, "on": True}, {"a.b.c": 3}]])
    assert table.positions.tolist() == [0, 1, 1]
    np.testing.assert_equal(table.columns["a.b.c"], [1, np.nan, 3])
    assert table.columns["on"].tolist() == [None, True, None]
    np.testing.assert_equal(table.columns["v"].tolist(), [np.array([1, np.nan]), None, None])


BAD = {
    "tombstone": [None],
    "oversized": [b" " * 2**20 + b"{}", {"n" * 600: 1}],
    "binary": [b"\xff\xfe\x80", b'{"k": "\xff"}'],
    "broken_json": [b"", b'{"x": 1', b"{'x': 1}", b'{"x": "\\ud800"}', b"1" * 5000 + b"x"],
    "not_a_record": [b"7", b"null", b'"text"', b"[]", b"{}", b"[[1]]"],
    "too_deep": [b"[" * 100_000, b'{"a":' * 17 + b"1" + b"}" * 17, b'{"a":' + b"[" * 500 + b"]" * 500 + b"}"],
    "too_many_fields": [{f"f{i}": i for i in range(5000)}],
    "unknown_schema": [b"\0\0\0\0\x01avro"],
}


@pytest.mark.parametrize("reason", BAD)
def test_a_bad_message_is_rejected_alone(reason):
    for bad in BAD[reason]:
        [good], [rejection] = decoded([GOOD, bad, GOOD])
        assert (rejection.position, rejection.reason) == (1, reason)
        assert good.positions.tolist() == [0, 2]
        assert {name: column.tolist() for name, column in good.columns.items()} == {
            "k": ["a", "a"],
            "x": [1.5, 1.5],
        }


def test_nesting_up_to_the_limit_is_read():
    [table], _ = decoded([b'{"a":' * 16 + b"1" + b"}" * 16])
    assert list(table.columns) == [".".join("a" * 16)]


def test_nan_can_be_taken_as_missing():
    [table], rejections = decoded([b'{"x": NaN, "t": "NaN and Infinity"}'], records__nan="missing")
    assert (table.columns["x"].tolist(), table.columns["t"][0], rejections) == (
        [None],
        "NaN and Infinity",
        [],
    )


def test_a_number_that_is_not_finite_keeps_its_record():
    [table], _ = decoded([b'{"x": NaN, "y": -Infinity, "z": 1e999, "ms": 5}'])
    assert [column[0] for column in table.columns.values()] == [None, -np.inf, np.inf, 5]
    _, [rejection] = decoded([b'{"x": NaN}'], records__nan="reject")
    assert rejection.reason == "not_finite"


def test_records_that_share_no_names_make_no_square_table_and_stay_in_order():
    batches, _ = decoded([{"k": i % 3, f"f{i}": i} for i in range(150_000)])
    assert sum(len(b) * len(b.columns) for b in batches) < 20 * 150_000
    assert np.concatenate([b.positions for b in batches]).tolist() == list(range(150_000))


def test_keys_keep_their_spelling_and_their_digits():
    config = configure(records__key="k")
    keys = ["007", 7, 7.0, 2**63 + 1, True, "", None, [1]]
    table = batch([{"k": key, "x": 1} for key in keys], config)
    assert record_keys(table, config) == ["007", "7", "7", str(2**63 + 1), "true", None, None, None]


def test_every_spelling_of_a_time():
    spellings = [START, START * 10**3, START * 10**6, START * 10**9, str(START), "2027-01-15T08:00:00Z"]
    spellings += ["2027-01-15 09:00:00+01:00", "2027-01-15 08:00", "2027-01-15T08:00:00.000000000Z"]
    for config in configure(), configure(records__time="ts"):
        times = record_times(batch([{"ts": ts} for ts in [*spellings, "soon", 1e300]]), config)
        np.testing.assert_equal(times, [START] * len(spellings) + [np.nan] * 2)


def test_where_an_unnamed_time_comes_from():
    columns = {"born": np.array(["1980-01-01"], "M8[us]"), "time": np.array([12.5])}
    assert time_field(Batch("f", np.arange(1), columns), configure()) == "born"
    on_topic = Batch("t", np.arange(1), columns, 0, np.array([float(START)]))
    assert record_times(on_topic, configure()).tolist() == [START]


def test_the_wall_clock_follows_summer_time():
    times = np.array(["2027-03-28T00:59", "2027-03-28T01:00"], "M8[s]").astype(float)
    assert (wall_clock(times, "Europe/Berlin") - times).tolist() == [3600, 7200]


@pytest.mark.parametrize("setting", ["key", "time", "fields"])
def test_a_mistyped_name_gets_the_nearest(setting):
    config = configure(**{f"records__{setting}": "htp.status"})
    with pytest.raises(InputError, match=f"records.{setting}: .*the nearest is 'http.status'"):
        check_names(batch([{"x": 1, "http": {"status": 200}}]), config)


def test_decoding_leaves_no_cycle_to_hold_its_values():
    decoder = Decoder(configure())
    gc.collect()
    gc.disable()
    try:
        for odd in [], [b"{"], [b'{"a":' * 17 + b"1" + b"}" * 17]:
            decoder.decode([b'{"a": {"b": 1.5}}'] * 10 + odd, range(10 + len(odd)), "topic")
        assert gc.collect() == 0
    finally:
        gc.enable()


@pytest.mark.parametrize(
    "odd",
    [
        {"a": 2**60 + 1, "b": "x", "c": {"d": 1}},
        {"a": True, "b": 3, "c": None},
        {"a": None, "b": [1, 2], "c": {"e": "y"}},
        {"a": "7 ms", "b": "x", "c": 1},
        {"a": 1, "b": "x"},
        {"a": 1, "b": "x", "c": {"d": 1}, "f": 0},
    ],
)
def test_a_message_reads_the_same_among_others_as_alone(odd):
    usual = {"a": 1.5, "b": "text", "c": {"d": 2}}
    assert read([usual, odd, usual]) == read([usual]) + read([odd]) + read([usual])
