"""Writes Grafana's alert rules and its dashboard: python -m deploy.generate"""

import json
from pathlib import Path
from typing import Any

import yaml

from deploy.dashboard import SOURCE, Json, dashboard

DEPLOY = Path(__file__).parent
HEADER = "# Generated from prometheus/rules.yml and alertmanager.yml by `python -m deploy.generate`.\n"


def grafana_rule(rule: Json, route: Json) -> Json:
    query = {"refId": "A", "datasource": SOURCE, "expr": rule["expr"], "instant": True, "range": False}
    # As in Prometheus, every series that the query returns is an alert, whatever its value.
    condition = {"refId": "B", "type": "math", "expression": "is_number($A)"}
    return {
        "uid": rule["alert"],
        "title": rule["alert"],
        "condition": "B",
        "data": [
            _step(query, SOURCE["uid"], seconds=600),
            _step(condition | {"datasource": {"type": "__expr__", "uid": "__expr__"}}, "__expr__", seconds=0),
        ],
        "noDataState": "OK",
        "execErrState": "Error",
        "for": rule.get("for", "0s"),
        "labels": _templates(rule["labels"]),
        "annotations": _templates(rule["annotations"]),
        # Routing on the rule leaves the notification policies of an existing Grafana alone.
        "notification_settings": route | {"group_by": ["grafana_folder", *route["group_by"]]},
    }


def _step(model: Json, source: str, seconds: int) -> Json:
    span = {"from": seconds, "to": 0}
    return {"refId": model["refId"], "datasourceUid": source, "relativeTimeRange": span, "model": model}


def _templates(texts: dict[str, str]) -> dict[str, str]:
    """Without `$`, which some versions of Grafana take for an environment variable."""
    return {
        name: text.replace("$labels", ".Labels").replace("$value", ".Values.A.Value")
        for name, text in texts.items()
    }


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_scalar(self, tag: str, value: str, style: str | None = None) -> yaml.ScalarNode:
        return super().represent_scalar(tag, value, "|" if "\n" in value else style)


def files() -> dict[Path, str]:
    (group,) = yaml.safe_load((DEPLOY / "prometheus/rules.yml").read_text())["groups"]
    route = yaml.safe_load((DEPLOY / "prometheus/alertmanager.yml").read_text())["route"]
    rules = [grafana_rule(rule, route) for rule in group["rules"]]
    groups = [{"name": group["name"], "folder": "shiftwatch", "interval": "30s", "rules": rules}]
    alerting = yaml.dump({"apiVersion": 1, "groups": groups}, Dumper=_Dumper, sort_keys=False, width=110)
    return {
        DEPLOY / "grafana/provisioning/alerting/shiftwatch-rules.yaml": HEADER + alerting,
        DEPLOY / "grafana/dashboards/shiftwatch.json": json.dumps(dashboard(), indent=1) + "\n",
    }


if __name__ == "__main__":
    for path, text in files().items():
        path.write_text(text)
