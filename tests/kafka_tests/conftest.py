import pytest

from tests.servers.daemon import Daemon, kafka_settings


@pytest.fixture
def run(broker, tmp_path):
    """Starts a daemon on a topic. Keyword arguments add to the sections of its config."""
    daemons = []

    def start(topic, program=None, **sections):
        folder = tmp_path / f"daemon-{len(daemons)}"
        daemons.append(Daemon(folder, kafka_settings(broker, topic, **sections)))
        daemons[-1].program = program or daemons[-1].program
        daemons[-1].start()
        return daemons[-1]

    yield start
    for daemon in daemons:
        daemon.stop()
