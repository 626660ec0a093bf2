"""Demo producer, Kafka, shiftwatch, Prometheus, Alertmanager and the webhook, all real."""

import json
import re
import time
from urllib.parse import urlencode

import pytest

from monitor import demo
from tests.deploy.programs import DEPLOY, read, run
from tests.deploy.stack import ODD_FIELD, ODD_KEYS, running_stack
from tests.servers.process import get, wait_until

DASHBOARD = json.loads((DEPLOY / "grafana/dashboards/shiftwatch.json").read_text())
PANELS = {panel["title"]: panel["targets"] for panel in DASHBOARD["panels"] if panel["type"] != "row"}
KEYS = {*demo.SERVICES, *ODD_KEYS}


@pytest.fixture(scope="module")
def stack(broker, tmp_path_factory):
    with running_stack(broker, tmp_path_factory.mktemp("stack")) as running:
        yield running


def filled(query, key="checkout"):
    """As Grafana sends it: the variables are put in as they are, in one pass."""
    values = {"${job}": "shiftwatch", "${key:raw}": key, "$__rate_interval": "10m"}
    return re.sub(r"\$\{.*?\}|\$\w+", lambda found: values[found[0]], query)


def shown(stack, title, key="checkout"):
    """A panel's values, by the names in its legend or by the keys in its table."""
    values = {}
    for target in PANELS[title]:
        legend = target.get("legendFormat", "{{key}}" if target.get("format") == "table" else title)
        for labels, value in stack.prometheus.query(filled(target["expr"], key)):
            name = labels[legend[2:-2]] if legend.startswith("{{") else legend
            assert name not in values
            values[name.replace(stack.daemon.address, "instance")] = value
    return values


def evidence(lines):
    return lines.keys() >= {"statistic", "threshold"} and lines["statistic"] < lines["threshold"]


# What each panel must come to show. The odd keys have gone silent, and the demo goes on changing.
TROUBLES = {"kafka_failures", "lost_offsets", "damaged_snapshots", "evicted_keys"}
EXPECTED = {
    "In alarm": lambda v: len(ODD_KEYS) < v.get("In alarm", 0) <= len(KEYS),
    "Watching": lambda v: v == {"Watching": len(demo.SERVICES)},
    "Warming": lambda v: v == {"Warming": 0},
    "Stale": lambda v: v == {"Stale": len(ODD_KEYS)},
    "Keys without series": lambda v: v == {"Keys without series": 0},
    "Instances ready": lambda v: v == {"Instances ready": 1},
    "Keys in alarm": lambda v: v.keys() >= {"checkout", *ODD_KEYS} and recent(v),
    "Stale keys": lambda v: v.keys() == set(ODD_KEYS) and recent(v),
    "Keys in alarm over time": lambda v: len(ODD_KEYS) < v.get("in alarm", 0) <= len(KEYS),
    "Keys by state": lambda v: v == {"watching": len(demo.SERVICES), "warming": 0, "stale": len(ODD_KEYS)},
    "scan: statistic against threshold": lambda v: evidence(v) and 0 < v["γ_n"] < 2,
    "two_sample: statistic against threshold": evidence,
    "sphere: statistic against threshold": evidence,
    "Alarm": lambda v: v == {"alarm": 1},
    "Observations": lambda v: 0 < v.get("observations", 0) < 2 * demo.RATE,
    "Ready": lambda v: v == {"instance": 1},
    "Messages read": lambda v: 0 < v.get("instance", 0) < 200,
    "Lag": lambda v: 0 <= v.get("instance", -1) < 1000,
    "Rejected records": lambda v: v.keys() == {"broken_json"},
    "Memory": lambda v: 5e7 < v.get("instance", 0) < 2e9,
    "Processor": lambda v: 0 < v.get("instance", 0) < 4,
    "Troubles since the start": lambda v: v.keys() == TROUBLES and v["lost_offsets"] == 0,
}


def recent(milliseconds):
    return all(0 < time.time() - value / 1000 < 3600 for value in milliseconds.values())


def test_promtool_finds_no_fault_in_the_live_metrics(stack):
    metrics = stack.daemon.get("/metrics")[1]
    assert "shiftwatch_last_change_info{" in metrics
    assert run("promtool", "prometheus", "check", "metrics", input=metrics) == (0, "")


@pytest.mark.parametrize("title", PANELS)
def test_each_panel_shows_what_it_should(stack, title):
    wait_until(lambda: EXPECTED[title](shown(stack, title)), f"the panel {title!r} to be right", timeout=60)


def test_each_key_on_offer_selects_itself_alone(stack):
    offers = {}
    for variable in DASHBOARD["templating"]["list"]:
        series, label = re.fullmatch(r"label_values\((.+), (\w+)\)", filled(variable["query"])).groups()
        url = (
            f"http://{stack.prometheus.address}/api/v1/label/{label}/values?{urlencode({'match[]': series})}"
        )
        offers[variable["name"]] = set(json.loads(get(url)[1])["data"])
    assert offers == {"job": {"shiftwatch"}, "key": KEYS - {"back`tick"}}
    for key in offers["key"]:
        query = filled(PANELS["Observations"][0]["expr"], key)
        series = wait_until(lambda query=query: stack.prometheus.query(query), "a second scrape")
        assert [labels for labels, _ in series] == [{"key": key}]


def test_changes_are_marked_at_their_estimated_time(stack):
    of_the_key, of_all = (filled(marks["expr"], ODD_KEYS[1]) for marks in DASHBOARD["annotations"]["list"])
    ((labels, milliseconds),) = stack.prometheus.query(of_the_key)
    assert (labels["key"], labels["field"]) == (ODD_KEYS[1], ODD_FIELD)
    assert milliseconds == pytest.approx(1000 * stack.changed_at, abs=300)
    assert {labels["key"] for labels, _ in stack.prometheus.query(of_all)} >= {"checkout", *ODD_KEYS}


def test_grafanas_rules_find_the_changes_and_the_stale_keys_and_nothing_else(stack):
    (group,) = read("grafana/provisioning/alerting/shiftwatch-rules.yaml")["groups"]
    queries = {rule["title"]: rule["data"][0]["model"]["expr"] for rule in group["rules"]}

    def found(title):
        return {
            labels.get("key"): (labels, value) for labels, value in stack.prometheus.query(queries[title])
        }

    changes = found("ShiftwatchChange")
    assert changes["checkout"][0] == {"job": "shiftwatch", "key": "checkout", "field": "latency_ms"}
    assert [changes[key][1] for key in ODD_KEYS] == pytest.approx([stack.changed_at] * len(ODD_KEYS), abs=1)
    wait_until(lambda: found("ShiftwatchKeyStale").keys() == set(ODD_KEYS), "the odd keys to be stale")
    wait_until(lambda: set(filter(found, queries)) == {"ShiftwatchChange", "ShiftwatchKeyStale"}, "calm")


def test_alertmanager_delivers_the_changes_of_all_keys_in_one_notification(stack):
    fields = {"checkout": "latency_ms"} | dict.fromkeys(ODD_KEYS, ODD_FIELD)
    starts = [
        f"Key {json.dumps(key, ensure_ascii=False)} has changed, mostly in {json.dumps(field)}, since 2"
        for key, field in fields.items()
    ]

    def complete():
        for notification in map(json.loads, stack.inbox.log.split("\n")[:-1]):
            if all(any(text.startswith(start) for text in notification["alerts"]) for start in starts):
                return notification
        return None

    stack.inbox.wait_until(complete, "a notification named every key")
    assert complete()["group"] == {"alertname": "ShiftwatchChange", "job": "shiftwatch"}


def test_the_demo_is_keyed_and_its_events_reach_their_topic(stack, broker):
    assert stack.daemon.metric("split_keys") == 0
    assert b"checkout" in {message.key for message in broker.consume("shiftwatch.events")}
