"""`shiftwatch run` and `check` on the sources that need no broker."""

import json
import signal
import subprocess

import pytest

from tests.servers.daemon import SHIFTWATCH, Daemon
from tests.servers.telemetry import telemetry

STDIN = {"source": {"type": "stdin"}, "records": {"key": "service"}, "limits": {"message_bytes": 1000}}


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT])
def test_the_demo_raises_an_alarm_and_stops_cleanly(tmp_path, stop):
    with Daemon(tmp_path, {}) as daemon:
        daemon.wait_for_log("CHANGE checkout: latency_ms")
        assert daemon.metric("alarm", key="checkout") == 1
        assert [daemon.get(path)[0] for path in ("/readyz", "/healthz", "/other")] == [200, 200, 404]
        daemon.child.send_signal(stop)
        assert daemon.child.wait(60) == 0
    assert "checkout" in [json.loads(line)["key"] for line in daemon.output.splitlines()]
    assert "Traceback" not in daemon.log


def test_standard_input_is_read_to_its_end_with_line_numbers(tmp_path):
    lines = [value for _, value in telemetry([300], 400)]
    lines[100:100] = [b"", b"x" * 10_000_000, b"\x1b[2J"]
    with Daemon(tmp_path, STDIN, stdin=subprocess.PIPE) as daemon:
        daemon.child.communicate(b"\xef\xbb\xbf" + b"\r\n".join(lines), 120)
    [event] = map(json.loads, daemon.output.splitlines())
    assert (daemon.child.returncode, event["change_index"], event["change_position"]["line"]) == (0, 300, 304)
    assert "stdin line 102 (oversized)" in daemon.log
    assert "stdin line 103 (broken_json)" in daemon.log
    assert daemon.log.count("rejected") == 2


def test_a_port_in_use_is_a_clear_error(tmp_path):
    with Daemon(tmp_path, STDIN, stdin=subprocess.PIPE) as daemon:
        daemon.wait_ready()
        second = subprocess.run(
            [*SHIFTWATCH, "run", "--config", daemon.config], capture_output=True, text=True
        )
    assert second.returncode == 1
    assert "change metrics.listen" in second.stderr


def test_check_refuses_a_mistyped_key(tmp_path):
    config = Daemon(tmp_path, STDIN | {"records": {"key": "servce"}}).config
    command = [*SHIFTWATCH, "check", "--config", config]
    done = subprocess.run(command, input='{"service": "a", "x": 1}', capture_output=True, text=True)
    assert done.returncode == 2
    assert "'service'" in done.stderr
