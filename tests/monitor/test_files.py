"""The reader: however a table is saved, it gives the same values, or says what it cannot tell."""

import bz2
import gzip
import io
import itertools
import lzma
import zipfile
from datetime import UTC, date, datetime
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from pyarrow import parquet

from monitor import files
from monitor.batch import join
from monitor.config import load
from monitor.errors import InputError
from monitor.files import streams, tables
from monitor.records import record_times, whole

CLEAN = """time,host,load
2027-01-12 09:00:00,web,1234.5
2027-01-13 09:00:00,db,
2027-01-14 21:30:00,web,-0.25
"""
TIMES = np.array(["2027-01-12T09", "2027-01-13T09", "2027-01-14T21:30"], "M8[us]")
LOADS = [1234.5, np.nan, -0.25]


@pytest.fixture
def heard():
    return []


@pytest.fixture
def read(tmp_path, heard):
    def read(*contents, settings=None, **dialect):
        paths = [tmp_path / f"log{number}" for number in range(len(contents))]
        for path, content in zip(paths, contents, strict=True):
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        listener = files.Listener(problem=lambda *said: heard.append(": ".join(said)), note=heard.append)
        batches = files.read(list(map(str, paths)), load(None, settings), files.Dialect(**dialect), listener)
        return join(list(batches))

    return read


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(streams, "BLOCK_SIZE", 100)


def zipped(content):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr("log.csv", content)
    return buffer.getvalue()


def as_parquet(columns):
    parquet.write_table(pa.table(columns), buffer := io.BytesIO())
    return buffer.getvalue()


def as_npy(array):
    np.save(buffer := io.BytesIO(), array)
    return buffer.getvalue()


GERMAN = CLEAN.replace(",", ";").replace(".", ",")
PARQUET = as_parquet({"time": TIMES, "host": ["web", "db", "web"], "load": [1234.5, None, -0.25]})
SAME = {
    "clean": CLEAN,
    **{name: CLEAN.replace(",", mark) for name, mark in {"tabs": "\t", "bars": "|", "spaced": " , "}.items()},
    "decimal commas": GERMAN,
    "thousands points": GERMAN.replace("1234", "1.234"),
    "thousands spaces": GERMAN.replace("1234", "1\u00a0234"),
    "thousands commas": CLEAN.replace("1234.5", '"1,234.5"'),
    "accountant": CLEAN.replace("1234.5", "$1234.50").replace("-0.25", "(0.25)"),
    "quoted after a space": CLEAN.replace(",web,", ', "web", '),
    "excel hint": "sep=;\n" + GERMAN,
    "windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "utf-16": CLEAN.encode("utf-16"),
    "no last line end": CLEAN.strip(),
    "far down": "\n" * 5000 + CLEAN,
    "title": "Load report, January\n\n" + CLEAN,
    "padded title": "Load report,,\n,,\n" + CLEAN,
    "comments": "# Exported: 2027-02-01\n" + CLEAN + "# end\n",
    "units": CLEAN.replace("load\n", "load\n,,req/s\n"),
    "repeated header": CLEAN.replace("db,\n", "db,\ntime,host,load\n"),
    "empty rows": CLEAN.replace("\n", "\n\n  \n"),
    "rows of separators": CLEAN + ",,\n , ,\n",
    "trailing separator": CLEAN.replace("\n", ",\n"),
    **{marker: CLEAN.replace("db,", f"db,{marker}") for marker in ("NA", "n/a", "NULL", "-", "NaN", "\\N")},
    **{
        f.__module__ or "zip": f(CLEAN.encode()) for f in (gzip.compress, bz2.compress, lzma.compress, zipped)
    },
    **{codec: pa.compress(CLEAN.encode(), codec, asbytes=True) for codec in ("zstd", "lz4")},
    "parquet": PARQUET,
    "compressed parquet": gzip.compress(PARQUET),
}


@pytest.mark.parametrize("form", SAME)
def test_every_form_gives_the_clean_table(read, heard, form):
    columns = read(SAME[form]).columns
    assert_array_equal(columns["time"], TIMES)
    assert_array_equal(columns["load"], LOADS)
    assert [host.strip() for host in columns["host"]] == ["web", "db", "web"]
    assert not heard


@pytest.mark.parametrize(
    "spelling",
    [
        *(
            "2027-01-14T21:30:00Z",
            "2027-01-14T23:00:00+01:30",
            "2027-01-14 16:30:00 -0500",
            "2027-01-14 21:30",
        ),
        *("2027-01-14 21:30:00 UTC", "2027-01-14 21:30:00,000", "2027-01-14T21:30:00.000000001Z"),
        *(
            "2027/01/14 21:30:00",
            "14/01/2027 21:30",
            "1/14/2027 9:30 PM",
            "1/14/27 21:30",
            "14.01.2027 21:30:00",
        ),
        *("14 Jan 2027 21:30", "14-Jan-27 21:30", "January 14, 2027 9:30pm", "Jan 14, 2027 @ 21:30:00.000"),
        *("Thu, 14 Jan 2027 21:30:00 GMT", "Thu Jan 14 21:30:00 2027", "14/Jan/2027:22:30:00 +0100"),
        *(
            "Thu Jan 14 21:30:00 UTC 2027",
            "2027-01-14 22:30:00 GMT+0100",
            "20270114T213000Z",
            "20270114213000",
        ),
        *("1799962200", "1799962200.0", "1799962200000", "1799962200000000", "1799962200000000000"),
    ],
)
def test_spellings_of_a_time(read, spelling):
    times = record_times(read(f'time,x\n"{spelling}",1\n'), load())
    assert times.tolist() == [datetime(2027, 1, 14, 21, 30, tzinfo=UTC).timestamp()]


def test_dates_without_a_clock_and_midnight_by_the_twelve_hour_clock(read):
    columns = read("date,month,at\n20270114,2027-01,1/14/2027 12:05 AM\n").columns
    assert [str(column[0])[:16] for column in columns.values()] == [
        *("2027-01-14T00:00", "2027-01-01T00:00", "2027-01-14T00:05")
    ]


def test_a_zone_name_needs_the_time_zone(read):
    text = "time,x\n2027-01-14 15:30:00 CST,1\n"
    with pytest.raises(InputError, match=r"CST.*--timezone"):
        read(text)
    assert read(text, settings={"detection.timezone": "America/Chicago"}).columns["time"][0] == TIMES[2]


def test_an_ambiguous_date_names_the_option_that_settles_it(read):
    text = "time,x\n01/01/2027,1\n01/02/2027,2\n"
    with pytest.raises(InputError, match=r"line 3: '01/02/2027' in column 'time'.*--date-order"):
        read(text)
    assert str(read(text, date_order="dmy").columns["time"][1]).startswith("2027-02-01")
    assert str(read(text, date_order="mdy").columns["time"][1]).startswith("2027-01-02")


def test_a_later_row_or_file_settles_a_date_within_a_limit(read, small_blocks, monkeypatch):
    early, late = "time,x\n" + "02/03/2027,1\n" * 50, "time,x\n13/03/2027,1\n"
    assert str(read(early, late).columns["time"][0]).startswith("2027-03-02")
    monkeypatch.setattr(tables, "MOST_WAITING", 2)
    with pytest.raises(InputError, match="--date-order"):
        read(early, late)


def test_an_ambiguous_number_names_the_option_that_settles_it(read):
    text = "a;b\n1,234;7\n"
    with pytest.raises(InputError, match=r"line 2: '1,234' in column 'a'.*--decimal"):
        read(text)
    assert read(text, decimal="comma").columns["a"] == [1.234]
    assert read(text, decimal="point").columns["a"] == [1234]
    assert read(text, settings={"records.fields": "b"}).columns["b"] == [7]


def test_another_column_shows_the_decimal_mark(read):
    assert read("a;b\n1.234;0,5\n").columns["a"] == [1234]
    assert read("a;b\n1,234;0.5\n").columns["a"] == [1234]
    assert read("a;b\n1.234;5\n").columns["a"] == [1.234]


def test_a_late_odd_value_neither_retypes_its_column_nor_is_lost(read, small_blocks):
    batch = read("n;m;late\n" + "1;2;\n" * 200 + "2,5;oops;text\n")
    assert batch.columns["n"].tolist() == [1] * 200 + [2.5]
    assert batch.columns["m"].tolist() == [2] * 200 + ["oops"]
    assert batch.columns["late"].tolist() == [None] * 200 + ["text"]


def test_a_row_of_totals_is_skipped_and_one_with_a_damaged_time_is_kept(read, heard):
    batch = read(CLEAN + "2027-02-30 09:00:00,web,7\nTotal,,1241.25\n")
    assert_array_equal(batch.columns["load"], [*LOADS, 7])
    assert "line 5" in heard[0] and heard[1].startswith("skipped") and "line 6" in heard[1]


def test_amounts_keep_their_units_and_the_file_settles_their_decimal_mark(read):
    config = load()
    batch = read("took;class;n\n420 ms;2xx;0,5\n1,350 s;5xx;1\n1.200 ms;2xx;1\n")
    [table] = whole.by_key(batch, config)[0].values()
    np.testing.assert_allclose(table.cells("took")[0], [0.42, 1.35, 1.2])
    assert batch.columns["class"].tolist() == ["2xx", "5xx", "2xx"]


def test_keys_stay_as_they_are_written(read):
    assert read("K,x\n007,1\nNA,2\n", settings={"records.key": "k"}).columns["k"].tolist() == ["007", "NA"]
    big = as_parquet({"k": [2**60 + 1], "x": [1]})
    assert read(big, settings={"records.key": "k"}).columns["k"].tolist() == [str(2**60 + 1)]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("1,2\n3,4\n", {"column1": [1, 3], "column2": [2, 4]}),
        ("1.0e+00 2.0e+00\n3.0e+00  4.0e+00\n", {"column1": [1, 3], "column2": [2, 4]}),
        ("# x y\n1 2\n3 4\n", {"x": [1, 3], "y": [2, 4]}),
        ("0,1\n5,6\n7,8\n", {"0": [5, 7], "1": [6, 8]}),
        ("n,agent\n1,a;b\n2,c;d\n", {"n": [1, 2], "agent": ["a;b", "c;d"]}),
        ("host  n\nweb   1\n", {"host": ["web"], "n": [1]}),
        ("x,x\n1,2\n", {"x": [1], "x (2)": [2]}),
        ("x\n1,5\n2\n3,5\n", {"x": [1.5, 2, 3.5]}),
        ('x\nNA\n""\n1\n2\n3\n', {"x": [np.nan, np.nan, 1, 2, 3]}),
        ("a,b\nup,TRUE\ndown,false\n", {"a": ["up", "down"], "b": ["TRUE", "false"]}),
        ("a,b\nup,left\ndown,right\n", {"a": ["up", "down"], "b": ["left", "right"]}),
        ("date,50,99\n2027-01-12,1,2\n", {"date": [np.datetime64("2027-01-12")], "50": [1], "99": [2]}),
    ],
)
def test_headers(read, text, expected):
    np.testing.assert_equal(read(text).columns, {name: np.array(v) for name, v in expected.items()})


def test_the_layout_can_be_given(read):
    np.testing.assert_equal(read("x\n7:8\n1:2\n", separator=":", header_line=2).columns, {"7": [1], "8": [2]})
    assert read("é\n1\n".encode("cp1252"), encoding="cp1252").columns["é"] == [1]


@pytest.mark.parametrize("size", [30, 45, 1000])
def test_positions_are_the_lines_of_the_file(read, heard, monkeypatch, size):
    monkeypatch.setattr(streams, "BLOCK_SIZE", size)
    rows = ["1,a", "", '2,"b\n\nc"', '3,5" disk', "4,d,e", "5", "6,f"]
    batch = read("Title\nn,text\n" + "0,z\n" * 5 + "\n".join(rows * 3))
    assert batch.positions[5:].tolist() == [line + 9 * n for n in range(3) for line in (8, 10, 13, 15, 16)]
    assert batch.columns["text"][5:].tolist() == ["a", "b\n\nc", '5" disk', None, "f"] * 3
    assert "too many cells" in heard[0] and "line 14" in heard[0]
    assert "too few cells" in heard[1] and "line 15" in heard[1]


def test_json_lines(read, heard):
    text = '{"time": "12 Jan 2027 09:00", "a": {"b": 1}}\n\n{broken\n{"time": "13 Jan 2027 09:00", "c": 2}'
    batch = read(text, settings={"records.fields": "a.b,C"})
    assert batch.positions.tolist() == [1, 4]
    np.testing.assert_equal(batch.columns, {"time": TIMES[:2], "a.b": [1, np.nan], "C": [np.nan, 2]})
    assert "broken_json" in heard[0] and "line 3" in heard[0]


def test_parquet_types(read, heard):
    columns = {
        "nested": [{"a": {"b": 1}}],
        "vector": [[1.0, 2.0]],
        "price": [Decimal("1.5")],
        "day": [date(2027, 1, 12)],
        "at": pa.array(TIMES[:1], pa.timestamp("us", "Asia/Tokyo")),
        "coded": pa.array(["x"]).dictionary_encode(),
        "tags": [["a"]],
        "pods": pa.array([[("web", {"cpu": 2})]], pa.map_(pa.string(), pa.struct({"cpu": pa.int8()}))),
    }
    expected = {"nested.a.b": [1], "vector": [[1, 2]], "price": [1.5], "day": TIMES[:1].astype("M8[D]")}
    expected |= {"at": TIMES[:1], "coded": ["x"], "tags": ['["a"]'], "pods.web.cpu": [2]}
    np.testing.assert_equal(read(as_parquet(columns)).columns, expected)
    assert not heard


@pytest.mark.parametrize("order", "CF")
def test_npy(read, monkeypatch, order):
    monkeypatch.setattr(files.binary, "BLOCK_SIZE", 100)
    rows = np.arange(60, dtype=">f4").reshape(30, 2).copy(order)
    np.testing.assert_equal(read(as_npy(rows)).columns, {"column1": rows[:, 0], "column2": rows[:, 1]})
    np.testing.assert_equal(read(as_npy(np.ones(3, [("a", int)]))).columns, {"a": [1, 1, 1]})


def log(seconds, values, keys="a"):
    rows = zip(seconds, itertools.cycle(keys), values)
    return "ts,k,x\n" + "".join(f"{1_800_000_000 + at},{key},{value}\n" for at, key, value in rows)


ROW = np.arange(600)
SHUFFLED = np.random.default_rng(0).permutation(600)
BY_STATUS = np.argsort(ROW % 20 == 0, kind="stable")
DISORDERS = {
    "newest first": [log(ROW[::-1], ROW[::-1])],
    "newest first, many in a second": [log(ROW[::-1] // 100, ROW[::-1])],
    "shuffled": [log(SHUFFLED, SHUFFLED)],
    "sorted by another column": [log(BY_STATUS, BY_STATUS)],
    "rotated": [log(ROW[part] // 7, ROW[part]) for part in (slice(500, 600), slice(500))],
    "rotated and joined": [log(np.roll(ROW, 500), np.roll(ROW, 500))],
    "the first two of three swapped": [log(ROW[a : a + 200], ROW[a : a + 200]) for a in (200, 0, 400)],
    "two files over the same time": [log(ROW[a::2], ROW[a::2]) for a in (0, 1)],
}


@pytest.mark.parametrize("form", DISORDERS)
def test_rows_that_are_grossly_out_of_order_are_read_by_time(read, heard, small_blocks, form):
    assert read(*DISORDERS[form]).columns["x"].tolist() == ROW.tolist()
    assert "out of order" in heard[0]


@pytest.mark.parametrize(
    "seconds",
    [
        ROW + np.random.default_rng(0).integers(0, 9, 600),
        ROW + 7200 * (ROW // 5 == 40),
        ROW - 86_400 * (ROW // 150 == 1),
    ],
    ids=["jitter", "a few from the future", "a backfill"],
)
def test_a_live_log_is_read_as_the_daemon_got_it(read, heard, small_blocks, seconds):
    assert read(log(seconds, ROW)).columns["x"].tolist() == ROW.tolist()
    assert not heard


def test_order_is_judged_within_each_key(read):
    by_key = log(ROW % 300, ROW, "a" * 300 + "b" * 300)
    assert read(by_key, settings={"records.key": "k"}).columns["x"].tolist() == ROW.tolist()
    assert read(by_key).columns["x"][:4].tolist() == [0, 300, 1, 301]
    one_reversed = log(np.where(ROW % 10, ROW, 600 - ROW), ROW, "b" + "a" * 9)
    columns = read(one_reversed, settings={"records.key": "k"}).columns
    assert columns["x"][columns["k"] == "b"].tolist() == ROW[::10][::-1].tolist()


def test_sorted_rows_keep_their_file_and_line(tmp_path):
    paths = [tmp_path / name for name in ("app.log", "app.log.1")]
    for path, content in zip(paths, DISORDERS["rotated"], strict=True):
        path.write_text(content)
    batches = files.read(list(map(str, paths)), load(), files.Dialect(), files.Listener())
    assert [(b.origin, b.positions[0], len(b)) for b in batches] == [
        (str(paths[1]), 2, 500),
        (str(paths[0]), 2, 100),
    ]


def test_files_may_differ_in_case_and_order_and_say_when_they_differ_in_more(read, heard):
    assert read("a,b\n1,2\n", "B;A\n4;3\n").columns["a"].tolist() == [1, 3] and not heard
    read("a,b\n1,2\n", "a,c\n3,4\n")
    assert "differ in the columns b, c" in heard[0]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("a,b\n", "no rows"),
        ('a,b\n1,x\n2,"y\n3,z\n', "line 3: a quote is opened"),
        ("a,b\n1,x\n2,é\n".encode("cp1252"), "line 3: not UTF-8.*--encoding"),
        ("a,b\n1,5,2,5\n1,5,3,5\n", "2 names but the rows have 4 cells"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-12], "ended before"),
        (PARQUET[:-20], "Parquet"),
        (as_npy(np.ones(9))[:-8], "ends before its 9 rows"),
        (as_npy(np.array([{}])), "not rows of real numbers"),
        (b"\x7fELF\2\1\1\0", "is not CSV"),
    ],
)
def test_bad_files_are_refused_with_the_cause(read, content, message):
    with pytest.raises(InputError, match=f"log0.*{message}"):
        read(content)


def test_an_endless_line_is_refused(read, small_blocks, monkeypatch):
    monkeypatch.setattr(streams, "MAX_LINE", 1000)
    with pytest.raises(InputError, match="line 3: longer than the limit"):
        read("a\n1\n" + "9" * 2000)
