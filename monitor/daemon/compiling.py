"""Loads the detectors' machine code before a partition can be kept waiting for it."""

import functools
import itertools
import subprocess
import sys
from typing import Any

import numpy as np
from numba.core import event

from detectors import ChangeDetector
from monitor import demo
from monitor.config import Config
from monitor.engine import Driver
from monitor.formats import Decoder
from monitor.kafka.messages import index_records


class NotCached(Exception):
    pass


class NoCompiling(event.Listener):
    def on_start(self, _: Any) -> None:
        raise NotCached

    def on_end(self, _: Any) -> None:
        pass


@functools.cache
def load_detectors() -> None:
    """A child fills the cache if need be, since the compiler never gives back its 150 MB."""
    try:
        with event.install_listener("numba:compile", NoCompiling()):
            _exercise()
    except NotCached:
        subprocess.run(
            [sys.executable, "-P", "-c", f"import {__name__}; {__name__}._exercise()"], check=False
        )
        _exercise()


def _exercise() -> None:
    config = demo.configure(Config())
    values = [value for _, value in itertools.islice(demo.records(0), 3_000)]  # Up to its first change.
    batches, _ = Decoder(config).decode(values, range(len(values)), "demo")
    Driver([config], {}).process(batches[0])
    ChangeDetector(season=100).update(np.sin(np.arange(2000) * np.pi / 50)[:, None])
    index_records(np.frombuffer(b"", np.uint8), False)
