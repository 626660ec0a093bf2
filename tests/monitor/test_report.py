"""The report, as data and in a real browser."""

import base64
import gzip
import json
import re
import shutil

import numpy as np
import pytest

from monitor.report import page as report_page
from tests.monitor.test_commands import START, rows, shiftwatch

HOSTILE = "</script><img src=x onerror=alert(1)><a href='http://x.invalid'>$x$ %{y}</a>"
QUIET_BROWSER = [
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update"),
]


@pytest.fixture
def report(tmp_path):
    def report(records, *options, command="replay"):
        log, out = tmp_path / "log.jsonl", tmp_path / "out.html"
        log.write_text("\n".join(map(json.dumps, records)))
        result = shiftwatch(command, log, "--report", out, *options)
        assert result.exit_code == 0, result.stderr
        return out

    return report


def keys_of(path):
    packed = re.search('id="data".*?>(.*?)<', path.read_text())[1]
    return json.loads(gzip.decompress(base64.b64decode(packed)))


@pytest.fixture(scope="module")
def browser():
    api = pytest.importorskip("playwright.sync_api", reason="needs playwright: pip install playwright")
    path = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if not path:
        pytest.skip("needs Chromium on the PATH: apt install chromium")
    with api.sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, args=QUIET_BROWSER)
        yield browser
        browser.close()


@pytest.fixture
def visit(browser):
    """Opens a report, and fails the test on any error, dialog or request that leaves the file."""
    page, trouble = browser.new_page(timezone_id="Asia/Tokyo"), []
    page.on("pageerror", trouble.append)
    page.on("dialog", trouble.append)
    page.on("console", lambda message: message.type == "error" and trouble.append(message.text))
    page.on("request", lambda request: request.url.startswith("http") and trouble.append(request.url))

    def visit(path):
        page.goto(path.as_uri())
        page.wait_for_selector("body[data-ready]")
        return page

    yield visit
    page.close()
    assert not trouble


@pytest.mark.parametrize("command", ["replay", "segment"])
def test_the_charts_hold_the_observations_and_not_the_skipped_rows(report, command):
    records = rows()
    [key] = keys_of(report([*records[:50], records[50] | {"cpu": "?!"}, *records[50:]], command=command))
    assert key["x"] == [1000 * record["ts"] for record in records]
    assert key["series"][0] == {"name": "latency", "mean": [record["latency"] for record in records]}
    [change] = key["changes"]
    assert change["from"] <= change["x"] == 1000 * (START + 400) <= change["to"] and change["ratio"] >= 1
    figure = change["fields"][0]
    centres = figure["start"] + figure["step"] * np.arange(len(figure["before"]))
    assert [centres @ figure["before"], centres @ figure["after"]] == pytest.approx([100, 160], abs=3)


def test_the_statistic_crosses_its_threshold_at_the_alarm(report):
    [key] = keys_of(report(rows()))
    crossings = [
        x for line in key["evidence"] for x, ratio in zip(line["x"], line["ratio"], strict=True) if ratio >= 1
    ]
    assert key["changes"][0]["alarm"] in crossings and min(crossings) > 1000 * (START + 400)
    assert len(key["evidence"][0]["x"]) > 50


def test_the_page_gives_up_detail_to_fit_but_keeps_spikes_and_the_rows_at_a_change(report, monkeypatch):
    records = rows(12_000, step_at=9000)
    records[5000]["cpu"] = 99
    full = report(records).stat().st_size
    monkeypatch.setattr(report_page, "POINTS", 16_000)
    monkeypatch.setattr(report_page, "MOST_BYTES", limit := full - 120_000)
    path = report(records)
    [key] = keys_of(path)
    assert path.stat().st_size < limit and sum(key["counts"]) == 12_000 and len(key["x"]) < 3000
    assert max(next(series for series in key["series"] if series["name"] == "cpu")["high"]) == 99
    at = key["x"].index(key["changes"][0]["x"])
    assert key["counts"][at - 20 : at + 20] == [1] * 40


def test_a_reader_can_pick_a_key_and_zoom(report, visit):
    page = visit(report(rows(hosts=["db", "web"]) + rows(400, hosts=["calm"]), "--key", "host"))
    assert page.inner_text("h1") == "2 changes in 1,600 observations, in 2 of 3 keys"
    page.wait_for_selector("article figure .bars path", state="attached")

    def shows(condition):
        ends = "const [from, to] = plot.layout.xaxis.range.map((x) => Date.parse(x + 'Z') / 1000)"
        page.wait_for_function(f"() => {{ {ends}; return {condition} }}")

    shows(everything := f"from === {START} && to === {START + 599}")
    box = page.locator(".nsewdrag").first.bounding_box()
    page.mouse.move(box["x"] + box["width"] / 2, box["y"] + 20)
    page.mouse.down()
    page.mouse.move(box["x"] + box["width"] * 0.75, box["y"] + 20, steps=3)
    page.mouse.up()
    shows(f"Math.abs(from - {START + 300}) < 5 && Math.abs(to - {START + 450}) < 5")
    shows("plot.data[2].x.length < 160")
    page.mouse.dblclick(box["x"] + 50, box["y"] + 20, delay=20)
    shows(everything)
    page.click("article button")
    shows(f"{START + 300} < from && to < {START + 500}")
    page.fill("nav input", "CAL")
    page.click("nav button:visible")
    assert page.inner_text("#key") == "calm" and page.locator("article").count() == 0


def test_every_kind_of_field_is_drawn_and_hostile_names_stay_text(report, visit):
    rng = np.random.default_rng(1)

    def record(n, key):
        late, noise = n >= 400, rng.normal(size=7).tolist()
        changed = {
            HOSTILE: {HOSTILE: HOSTILE if late else "fine"},
            "array": {"embedding": [*noise[:5], noise[5] + 9 * late]},
            "counter": {"sent_total": 10 * n + 90 * max(n - 400, 0) + int(rng.integers(8))},
            "flag": {"ok": not late},
            "gaps": {"depth": None if late else noise[0]},
            "pair": {"a": noise[0], "b": (1 - 2 * late) * noise[0] + noise[1] / 9},
        }
        return {"k": key, "steady": noise[6]} | changed[key]

    keys = [HOSTILE, "array", "counter", "flag", "gaps", "pair"]
    page = visit(report([record(n, key) for n in range(700) for key in keys], "--key", "k"))
    for key, panel in zip(
        keys, [HOSTILE, "embedding[5]", "increase per row", "ok", "depth", "a"], strict=True
    ):
        page.get_by_title(key, exact=True).click()
        page.wait_for_selector("article figure .trace path", state="attached")
        assert page.inner_text("#key") == key and panel in page.inner_text("#labels")
    page.get_by_title(HOSTILE, exact=True).click()
    page.hover(".annotation-text-g")
    assert HOSTILE in page.text_content(".hovertext") and HOSTILE in page.inner_text("h3")
    assert page.locator("img, a").count() == 0
