"""Real servers for the tests that need them, and the rule that CI skips nothing."""

import os

import pytest

from tests.servers.kafka import Broker
from tests.servers.process import NotInstalled
from tests.servers.prometheus import Prometheus


def started(server):
    try:
        server.start()
    except NotInstalled as missing:
        pytest.skip(str(missing))
    return server


@pytest.fixture(scope="session")
def broker(tmp_path_factory):
    server = started(Broker(tmp_path_factory.mktemp("kafka")))
    yield server
    server.stop()


@pytest.fixture
def prometheus(tmp_path_factory):
    """Call it with the address to scrape, and any further sections of prometheus.yml."""
    servers = []

    def start(target, **sections):
        servers.append(started(Prometheus(tmp_path_factory.mktemp("prometheus"), target, **sections)))
        return servers[-1]

    yield start
    for server in servers:
        server.stop()


def forbid_skip(report):
    if report.skipped and os.environ.get("CI") == "true":
        report.outcome = "failed"
        report.longrepr = f"CI allows no skip: {report.longrepr}"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return forbid_skip((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return forbid_skip((yield))
