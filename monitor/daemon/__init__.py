"""`shiftwatch run`: the loop that feeds a source to the engine until it is told to stop."""

import logging
import signal
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from monitor import demo
from monitor.batch import Batch
from monitor.config import Config
from monitor.daemon import group, local
from monitor.daemon.runtime import Runtime, log
from monitor.metrics import serving


class Interrupted(BaseException):
    """Leaves whatever is in progress. That is as safe as a crash."""


def run(config: Config, baseline: Batch | None) -> None:
    if config.source.type == "demo":
        config = demo.configure(config)
    logging.basicConfig(
        format="%(asctime)s %(levelname)s %(message)s", datefmt="%Y-%m-%d %H:%M:%S", force=True
    )
    log.setLevel(logging.INFO)
    logging.getLogger("kafka").propagate = False  # It retries aloud; we report what comes of it.

    runtime = Runtime(config, baseline)
    host, port = config.metrics.address
    with suppress(Interrupted), _stopping_on_signals(runtime), serving(runtime.board, host, port) as port:
        log.info("metrics at http://%s:%d/metrics", f"[{host}]" if ":" in host else host, port)
        (group.run if config.source.type == "kafka" else local.run)(runtime)
    log.info("stopped")


@contextmanager
def _stopping_on_signals(runtime: Runtime) -> Iterator[None]:
    """A working daemon finishes its step and saves. One that is waiting, or told twice, just goes."""

    def stop(*_: object) -> None:
        at_once = runtime.stopping or runtime.board.problem
        runtime.stopping = True
        if at_once:
            raise Interrupted

    previous = {number: signal.signal(number, stop) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
