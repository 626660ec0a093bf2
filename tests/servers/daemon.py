"""A `shiftwatch run` process."""

import re
import sys
from pathlib import Path

import yaml
from prometheus_client.parser import text_string_to_metric_families

from monitor.kafka.clients import DEFAULTS
from tests.servers.process import Process, free_port, get

SHIFTWATCH = [sys.executable, "-c", "from monitor.cli import main; main()"]
ROOT = Path(__file__).parents[2]
# A dead instance is replaced within seconds.
HASTY = {"session_timeout_ms": 3000, "heartbeat_interval_ms": 200, "transaction_timeout_ms": 5000}
PATIENT = {name: DEFAULTS[name] for name in HASTY}


def kafka_settings(broker, topic, **sections):
    """A config that reads `topic` as the group of the same name, and writes to `topic`.events."""
    settings = {
        "source": {"type": "kafka", "topics": [topic]},
        "kafka": {"bootstrap_servers": [broker.address], "group_id": topic, **HASTY},
        "records": {"key": "service"},
        "events": {"topic": f"{topic}.events"},
    }
    return {name: settings.get(name, {}) | sections.get(name, {}) for name in settings | sections}


class Daemon(Process):
    def __init__(self, folder, settings, program=SHIFTWATCH, **options):
        super().__init__(folder)
        self.address = f"127.0.0.1:{free_port()}"
        self.config = folder / "config.yaml"
        metrics = settings.get("metrics", {}) | {"listen": self.address}
        self.config.write_text(yaml.safe_dump(settings | {"metrics": metrics}))
        self.program, self._options = program, options

    def start(self):
        with (self.folder / "out").open("ab") as out:
            self.spawn([*self.program, "run", "--config", self.config], stdout=out, cwd=ROOT, **self._options)

    @property
    def output(self):
        return (self.folder / "out").read_text()

    def get(self, path):
        return get(f"http://{self.address}{path}")

    def wait_ready(self):
        self.wait_until(lambda: self.get("/readyz")[0] == 200, "it was ready")

    def wait_for_log(self, pattern, times=1):
        self.wait_until(lambda: len(re.findall(pattern, self.log)) >= times, f"it logged {pattern!r}")

    def metric(self, name, **labels):
        """The sum of shiftwatch_`name` over the series with these labels, or None if there is none."""
        name = f"shiftwatch_{name}"
        lines = [line for line in self.get("/metrics")[1].split("\n") if line.startswith(name)]
        values = [
            sample.value
            for family in text_string_to_metric_families("\n".join(lines))
            for sample in family.samples
            if sample.name == name and labels.items() <= sample.labels.items()
        ]
        return sum(values) if values else None

    def wait_for_metric(self, name, value, **labels):
        self.wait_until(lambda: self.metric(name, **labels) == value, f"{name}{labels} was {value}")

    def terminate(self):
        """Stops it cleanly, and returns its exit status."""
        self.child.terminate()
        return self.child.wait(120)
