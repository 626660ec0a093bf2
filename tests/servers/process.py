"""What every server here shares: a child process, its log, a free port and patient waiting."""

import shutil
import socket
import subprocess
import time
import urllib.error
import urllib.request

LOOPBACK = urllib.request.build_opener(urllib.request.ProxyHandler({}))
_handed_out = set()


class NotInstalled(Exception):
    """A program is missing. The message says what to install."""


def program(name, package):
    path = shutil.which(name)
    if path is None:
        raise NotInstalled(f"needs {name}: apt-get install {package}")
    return path


def free_port():
    while True:
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            port = probe.getsockname()[1]
        if port not in _handed_out:
            _handed_out.add(port)
            return port


def get(url):
    """The status and the body, or status 0 while nothing listens."""
    try:
        with LOOPBACK.open(url, timeout=60) as response:
            return response.status, response.read().decode()
    except urllib.error.HTTPError as error:
        return error.code, error.read().decode()
    except OSError:
        return 0, ""


def wait_until(condition, what, timeout=120):
    """The condition's first true value. The timeout is for a busy machine: no test should come near it."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {timeout} s for {what}")
        time.sleep(0.1)
    return value


class Process:
    def __init__(self, folder):
        folder.mkdir(parents=True, exist_ok=True)
        self.folder = folder
        self.child = None

    def spawn(self, command, **options):
        with (self.folder / "log").open("ab") as log:
            self.child = subprocess.Popen(command, **{"stdout": log, "stderr": log, **options})

    @property
    def log(self):
        return (self.folder / "log").read_text(errors="replace")

    def wait_until(self, condition, what, timeout=120):
        """Like wait_until, but gives up when the process ends, and shows its log."""
        try:
            wait_until(lambda: self.child.poll() is not None or condition(), what, timeout)
        except TimeoutError as error:
            raise TimeoutError(f"{error}\n{self.log[-3000:]}") from None
        if self.child.poll() is not None and not condition():
            raise ChildProcessError(f"ended before {what}\n{self.log[-3000:]}")

    def stop(self):
        if self.child is not None:
            self.child.kill()
            self.child.wait()

    def __enter__(self):
        try:
            self.start()
        except BaseException:
            self.stop()
            raise
        return self

    def __exit__(self, *_):
        self.stop()
