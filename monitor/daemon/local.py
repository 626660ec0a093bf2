"""The loop for standard input and the demo. Neither keeps state from one run to the next."""

import codecs
import logging
import os
import select
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from typing import NamedTuple

from monitor import demo
from monitor.config import Config
from monitor.daemon.compiling import load_detectors
from monitor.daemon.pipeline import Pipeline
from monitor.daemon.publisher import Publisher
from monitor.daemon.runtime import MAIN, Runtime, log
from monitor.engine import Outcome
from monitor.formats import Decoded, Decoder, RegistryUnavailable

STEP_SECONDS = 0.1
READ_BYTES = 4 << 20


class LineBatch(NamedTuple):
    values: list[bytes | None]
    numbers: list[int]
    times: list[float]

    def decode(self, origin: str, decoder: Decoder) -> Decoded:
        return decoder.decode(self.values, self.numbers, origin, None, self.times)


def run(runtime: Runtime) -> None:
    monitors = runtime.config.each()
    origin = monitors[0].source.type
    pipeline = Pipeline(runtime, monitors, origin)
    load_detectors()  # Or the demo would be over before its first record had been tested.
    with closing(Publisher(runtime, MAIN)) as publisher:
        publisher.connect()
        runtime.show(MAIN, pipeline.clocks)
        runtime.report(MAIN, None)
        log.info("reading %s", "the demo source" if origin == "demo" else "standard input")
        for arrived in lines(monitors[0]):
            if arrived.values:
                outcomes = _feed_patiently(runtime, pipeline, partial(arrived.decode, origin))
                pipeline.outbox.add(outcomes, arrived.values, arrived.numbers)
                publisher.send(pipeline.outbox)
            runtime.board.beat()
            if runtime.stopping:
                break
        pipeline.outbox.add(pipeline.finish())
        publisher.send(pipeline.outbox)


def _feed_patiently(
    runtime: Runtime, pipeline: Pipeline, decode: Callable[[Decoder], Decoded]
) -> list[Outcome]:
    failures = 0
    while True:
        try:
            outcomes, _ = pipeline.feed(decode)
        except RegistryUnavailable as error:
            runtime.report(MAIN, str(error))
            runtime.tell(logging.ERROR, "failures of the registry", str(error))
            runtime.board.beat()
            runtime.pause(failures := failures + 1)
        else:
            runtime.report(MAIN, None)
            return outcomes


def lines(config: Config) -> Iterator[LineBatch]:
    """What has arrived, which may be nothing, at least every STEP_SECONDS."""
    return _demo() if config.source.type == "demo" else _standard_input(config.limits.message_bytes)


def _demo() -> Iterator[LineBatch]:
    due = LineBatch([], [], [])
    for number, (moment, value) in enumerate(demo.records(time.time()), 1):
        while moment > time.time():
            yield due
            due = LineBatch([], [], [])
            time.sleep(STEP_SECONDS)
        due.values.append(value)
        due.numbers.append(number)
        due.times.append(moment)


def _standard_input(longest: int) -> Iterator[LineBatch]:
    unfinished, count, ended = b"", 0, False
    while not ended:
        data, ended = _read(sys.stdin.fileno())
        *finished, unfinished = (unfinished + data + b"\n" * ended).split(b"\n")
        unfinished = unfinished[: longest + 1]  # Enough to be rejected for its size.
        if finished and not count:
            finished[0] = finished[0].removeprefix(codecs.BOM_UTF8)
        numbers = [number for number, line in enumerate(finished, count + 1) if line.strip()]
        yield LineBatch(
            [finished[number - count - 1] for number in numbers], numbers, [time.time()] * len(numbers)
        )
        count += len(finished)


def _read(descriptor: int) -> tuple[bytes, bool]:
    """One step's input, and whether that is the end of it."""
    data, deadline = bytearray(), time.monotonic() + STEP_SECONDS
    while len(data) < READ_BYTES and (left := deadline - time.monotonic()) > 0:
        if select.select([descriptor], [], [], left)[0]:
            if not (chunk := os.read(descriptor, READ_BYTES)):
                return bytes(data), True
            data += chunk
    return bytes(data), False
