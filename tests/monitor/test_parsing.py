"""A number, a time or a missing value reads the same in a message as in a table."""

import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from monitor import files
from monitor.batch import join, objects
from monitor.records import record_times, whole
from monitor.records.values import meaning, split
from tests.monitor.streams import START, batch, configure, rows, run

NUMBERS = {
    **dict.fromkeys(["1234.5", "1,234.5", "1234,5", "1.234,5", "1 234,5", "1'234.5", "1.2345e3"], 1234.5),
    **dict.fromkeys(["(5)", "−5", "-$5", "5-", "-5 €"], -5),
    **{"12%": 12, "true": 1, "1.2k": 1200, "512Mi": 2**29, "1.5 KiB": 1536, "2 MB": 2e6, "21.5 °C": 21.5},
    **{"420 ms": 0.42, "420ms": 0.42, "35 µs": 35e-6, "1,5 s": 1.5, "2 min": 120, "1m30.5s": 90.5},
    **dict.fromkeys(["NA", "-", "null", "none", "\\N", "?", "inf", "1.2.3", "1 2", "5.001, 5.002"], np.nan),
}
TIMES = [
    *(
        "2027/01/15 08:00:00",
        "15/01/2027 08:00",
        "1/15/27 8:00 AM",
        "15.01.2027 08:00:00",
        "15 Jan 2027 08:00",
    ),
    *("Jan 15, 2027 @ 08:00:00.000", "15/Jan/2027:09:00:00 +0100", "Fri, 15 Jan 2027 08:00:00 GMT"),
    *("2027-01-15 08:00:00 UTC", "20270115T080000Z", "20270115080000", str(START), str(START * 1000)),
]


@pytest.fixture
def everywhere(tmp_path):
    """The records as a topic, a JSON Lines file and a TSV file give them."""

    def read(records, config):
        table = ["\t".join(records[0]), *("\t".join(record.values()) for record in records)]
        found = [batch(records, config)]
        for name, lines in ("a.tsv", table), ("a.jsonl", map(json.dumps, records)):
            (tmp_path / name).write_text("\n".join(lines), encoding="utf-8")
            found.append(join(files.read([str(tmp_path / name)], config, files.Dialect(), files.Listener())))
        return found

    return read


@pytest.mark.parametrize("text", NUMBERS)
def test_numbers(everywhere, text):
    for source in everywhere(rows(x=["7", "8", text], y=["1"] * 3), config := configure()):
        [table] = whole.by_key(source, config)[0].values()
        np.testing.assert_allclose(table.cells("x")[0], [7, 8, NUMBERS[text]])


@pytest.mark.parametrize("text", TIMES)
def test_times(everywhere, text):
    for source in everywhere(rows(ts=[text], x=["1"]), config := configure(records__time="ts")):
        assert record_times(source, config).tolist() == [START]


def test_a_stream_is_told_what_a_file_would_show_by_reading_ahead(everywhere):
    records = rows(ts=["01/02/2027"], x=["1,234"], y=["1"])
    [rejection] = run(records, configure(records__time="ts"))[1].rejections
    assert "'01/02/2027' needs records.date_order" in rejection.detail
    config = configure(records__time="ts", records__date_order="dmy", records__decimal="comma")
    for source in everywhere(records, config):
        [table] = whole.by_key(source, config)[0].values()
        assert table.cells("x")[0].tolist() == [1.234]
        assert record_times(source, config).astype("M8[s]").tolist()[0].month == 2


def test_an_epoch_under_another_name_is_a_time_and_a_long_duration_is_none():
    message = batch(rows(a_response_time=[START + 5], createdAt=[START * 1000]))
    assert record_times(message, configure()).tolist() == [START]


def test_a_zone_name_is_read_in_the_configured_zone():
    message = batch(rows(ts=["2027-01-15 02:00:00 CST"]))
    assert np.isnan(record_times(message, configure())).all()
    assert record_times(message, configure(detection__timezone="America/Chicago")).tolist() == [START]


def test_labels_that_look_like_amounts_stay_labels():
    engine, _ = run(rows(net=["4G", "5G"] * 100, kind=["2xx", "5xx"] * 100))
    fields = engine.trackers["all"].schema.fields
    assert [list(field.labels) for field in fields] == [["2xx", "5xx"], ["4G", "5G"]]


@settings(derandomize=True, deadline=None)
@given(
    st.lists(st.none() | st.text("01abefdhms-.,$/[] ", max_size=9) | st.sampled_from(["false", "x" * 101]))
)
def test_a_column_of_text_is_read_as_each_of_its_values(texts):
    numbers, others = split(objects(texts))
    expected = [(np.nan, None) if text is None else meaning(text, None) for text in texts]
    found = zip(numbers, [None] * len(texts) if others is None else others, strict=True)
    np.testing.assert_equal(list(found), expected)
