"""A real Prometheus that scrapes one target."""

import json
from urllib.parse import urlencode

import yaml

from tests.servers.process import Process, free_port, get, program


class Prometheus(Process):
    def __init__(self, folder, target, **sections):
        super().__init__(folder)
        self.address = f"127.0.0.1:{free_port()}"
        self.settings = {
            "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
            "scrape_configs": [{"job_name": "shiftwatch", "static_configs": [{"targets": [target]}]}],
            **sections,
        }

    def start(self):
        config = self.folder / "prometheus.yml"
        config.write_text(yaml.safe_dump(self.settings))
        self.spawn(
            [
                program("prometheus", "prometheus"),
                f"--config.file={config}",
                f"--storage.tsdb.path={self.folder / 'data'}",
                f"--web.listen-address={self.address}",
            ]
        )
        self.wait_until(lambda: get(f"http://{self.address}/-/ready")[0] == 200, "Prometheus was ready")

    def query(self, expression):
        """An instant query's series, as (labels, value) pairs."""
        status, body = get(f"http://{self.address}/api/v1/query?{urlencode({'query': expression})}")
        assert status == 200, body
        return [(row["metric"], float(row["value"][1])) for row in json.loads(body)["data"]["result"]]
