"""The programs that judge the files in deploy/."""

import subprocess
from pathlib import Path

import pytest
import yaml

from tests.servers.process import NotInstalled, Process, free_port, get, program

DEPLOY = Path(__file__).parents[2] / "deploy"


def read(name):
    return yaml.safe_load((DEPLOY / name).read_text())


def run(name, package, *arguments, **options):
    """The exit status and all the output. The test is skipped if the Debian package is missing."""
    try:
        command = [program(name, package), *arguments]
    except NotInstalled as missing:
        pytest.skip(str(missing))
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, **options)
    return done.returncode, done.stdout


class Alertmanager(Process):
    def __init__(self, folder, settings):
        super().__init__(folder)
        self.address = f"127.0.0.1:{free_port()}"
        self._config = folder / "alertmanager.yml"
        self._config.write_text(yaml.safe_dump(settings))

    def start(self):
        self.spawn(
            [
                program("prometheus-alertmanager", "prometheus-alertmanager"),
                f"--config.file={self._config}",
                f"--storage.path={self.folder / 'data'}",
                f"--web.listen-address={self.address}",
                "--cluster.listen-address=",
            ]
        )
        self.wait_until(lambda: get(f"http://{self.address}/-/ready")[0] == 200, "Alertmanager was ready")
