"""The Grafana dashboard: the fleet, one key, and the monitor itself."""

from typing import Any

Json = dict[str, Any]

SOURCE = {"type": "prometheus", "uid": "shiftwatch"}
COLUMNS = 24
JOB = 'job="${job}"'
# Grafana leaves quotes in a variable unescaped. Between backticks PromQL takes all but a backtick as
# text, so the list of keys leaves out those that hold one.
KEY = JOB + ", key=`${key:raw}`"
KEYS = f'shiftwatch_alarm{{{JOB}, key!~"(?s).*\\x60.*"}}'


def metric(name: str, where: str = JOB) -> str:
    return f"shiftwatch_{name}{{{where}}}"


def rate(name: str, by: str = "instance", where: str = JOB) -> str:
    return f"sum by ({by}) (rate({metric(name, where)}[$__rate_interval]))"


def last_change(where: str) -> str:
    """When each key's last change began, in milliseconds, with its leading field and its detector."""
    info, began = metric("last_change_info", where), metric("last_change_timestamp_seconds", where)
    return f"1000 * max by (key, field, detector) ({info} * ignoring (field, detector) group_left {began})"


def panel(kind: str, title: str, width: int, height: int, targets: list[Json], **defaults: Any) -> Json:
    return {
        "type": kind,
        "title": title,
        "gridPos": {"w": width, "h": height},
        "datasource": SOURCE,
        "targets": [{"refId": chr(ord("A") + index), **target} for index, target in enumerate(targets)],
        "fieldConfig": {"defaults": defaults, "overrides": []},
    }


def row(title: str) -> Json:
    return {"type": "row", "title": title, "gridPos": {"w": COLUMNS, "h": 1}}


def number(title: str, query: str, warn: bool = False) -> Json:
    steps: list[Json] = [{"color": "text", "value": None}, *[{"color": "orange", "value": 1}] * warn]
    target = {"expr": query, "instant": True, "range": False}
    return panel("stat", title, 4, 3, [target], decimals=0, thresholds={"mode": "absolute", "steps": steps})


def graph(title: str, lines: dict[str, str], unit: str = "short", width: int = 8) -> Json:
    targets: list[Json] = [
        {"expr": query, "legendFormat": name, "range": True} for name, query in lines.items()
    ]
    return panel("timeseries", title, width, 8, targets, unit=unit)


def key_table(title: str, query: str, time: str) -> Json:
    """Keys with a time each, the latest first."""
    target = {"expr": query, "instant": True, "range": False, "format": "table"}
    table = panel("table", title, 12, 8, [target], noValue="None")
    table["fieldConfig"]["overrides"] = [_override("Value", unit="dateTimeAsIso", displayName=time)]
    return table | {
        "transformations": [{"id": "organize", "options": {"excludeByName": {"Time": True}}}],
        "options": {"sortBy": [{"displayName": time, "desc": True}]},
    }


def evidence(detector: str) -> Json:
    where = f'{KEY}, detector="{detector}"'
    lines = {name: f"max({metric(name, where)})" for name in ("statistic", "threshold")}
    if detector == "scan":
        lines["γ_n"] = f"max({metric('bound', KEY)})"
    chart = graph(f"{detector}: statistic against threshold", lines)
    colours = {"statistic": "blue", "threshold": "red", "γ_n": "purple"}
    chart["fieldConfig"]["overrides"] = [
        _override(name, color={"mode": "fixed", "fixedColor": colours[name]}) for name in lines
    ]
    return chart | {"description": "Sampled at each scrape, so a brief crossing shows only as its mark."}


def _override(name: str, **properties: Any) -> Json:
    return {
        "matcher": {"id": "byName", "options": name},
        "properties": [{"id": setting, "value": value} for setting, value in properties.items()],
    }


def fleet() -> list[Json]:
    keys = {state: metric("keys", f'{JOB}, state="{state}"') for state in ("watching", "warming", "stale")}
    alarming = f"{last_change(JOB)} and on (key) {metric('alarm')} == 1"
    stale = metric("state", f'{JOB}, state="stale"')
    silent = (
        f"1000 * max by (key) ({metric('last_record_timestamp_seconds')}) and min by (key) ({stale}) == 1"
    )
    return [
        row("Fleet"),
        number("In alarm", f"sum({metric('alarming_keys')})", warn=True),
        *(number(state.title(), f"sum({keys[state]})", warn=state == "stale") for state in keys),
        number("Keys without series", f"sum({metric('unexported_keys')})", warn=True),
        number("Instances ready", f"sum({metric('ready')})"),
        key_table("Keys in alarm", alarming, "changed at"),
        key_table("Stale keys", silent, "last record"),
        graph("Keys in alarm over time", {"in alarm": f"sum({metric('alarming_keys')})"}, width=12),
        graph("Keys by state", {"{{state}}": f"sum by (state) ({metric('keys')})"}, width=12),
    ]


def one_key() -> list[Json]:
    return [
        row("The chosen key"),
        *map(evidence, ("scan", "two_sample", "sphere")),
        graph("Alarm", {"alarm": f"max({metric('alarm', KEY)})"}, width=12),
        graph("Observations", {"observations": rate("observations_total", "key", KEY)}, "cps", width=12),
    ]


def health() -> list[Json]:
    each = "{{instance}}"
    troubles = ("kafka_failures", "lost_offsets", "damaged_snapshots", "evicted_keys")
    return [
        row("The monitor"),
        graph("Ready", {each: f"min by (instance) ({metric('ready')} or up{{{JOB}}})"}, width=6),
        graph("Messages read", {each: rate("messages_total")}, "cps", width=6),
        graph("Lag", {each: f"sum by (instance) ({metric('consumer_lag')})"}, width=6),
        graph(
            "Rejected records", {"{{reason}}": rate("rejected_records_total", "reason") + " > 0"}, "cps", 6
        ),
        graph("Memory", {each: metric("process_resident_memory_bytes")}, "bytes"),
        graph("Processor", {each: rate("process_cpu_seconds_total")}, "percentunit"),
        graph("Troubles since the start", {name: f"sum({metric(f'{name}_total')})" for name in troubles}),
    ]


def laid_out(panels: list[Json]) -> list[Json]:
    """Left to right, in lines that are full."""
    x = y = 0
    for index, each in enumerate(panels, 1):
        each["id"] = index
        each["gridPos"] |= {"x": x, "y": y}
        x = (x + each["gridPos"]["w"]) % COLUMNS
        y += 0 if x else each["gridPos"]["h"]
    return panels


def marks(name: str, where: str, enable: bool) -> Json:
    return {
        "name": name,
        "enable": enable,
        "datasource": SOURCE,
        "iconColor": "orange",
        "expr": last_change(where),
        "step": "15s",
        "useValueForTime": True,
        "titleFormat": "Change",
        "tagKeys": "key,field,detector",  # Tags are shown as text, while a title is HTML.
    }


def variable(name: str, series: str) -> Json:
    query = f"label_values({series}, {name})"
    return {"type": "query", "name": name, "datasource": SOURCE, "query": query, "refresh": 2, "sort": 1}


def dashboard() -> Json:
    changes = [marks("Changes of the key", KEY, enable=True), marks("All changes", JOB, enable=False)]
    return {
        "uid": "shiftwatch",
        "title": "shiftwatch",
        "schemaVersion": 39,
        "time": {"from": "now-30m", "to": "now"},
        "refresh": "30s",
        "graphTooltip": 1,
        "templating": {"list": [variable("job", "shiftwatch_ready"), variable("key", KEYS)]},
        "annotations": {"list": changes},
        "panels": laid_out([*fleet(), *one_key(), *health()]),
    }
