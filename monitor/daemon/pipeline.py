"""The monitors on one ordered input, tied to the wall clock, the metrics and an outbox."""

import time
from collections.abc import Callable, Sequence

from monitor import records
from monitor.batch import Batch
from monitor.config import Config
from monitor.daemon.outbox import Outbox
from monitor.daemon.runtime import Runtime, log
from monitor.engine import Driver, Outcome
from monitor.errors import InputError
from monitor.events import printable
from monitor.formats import Decoded, Decoder
from monitor.metrics import KeyClock


class Pipeline:
    """The caller decides which outcomes go into the outbox: those of a replay do not."""

    def __init__(
        self, runtime: Runtime, monitors: Sequence[Config], origin: str, partition: int | None = None
    ) -> None:
        self._runtime, self._monitors, self._origin = runtime, monitors, origin
        self.driver = Driver(monitors, runtime.baselines, runtime.drivers)
        self._clocks = {name: KeyClock(engine, engine.config) for name, engine in self.driver.engines.items()}
        self.clocks = list(self._clocks.values())
        self.outbox = Outbox(runtime, origin, partition)
        with runtime.lock:
            runtime.drivers.append(self.driver)

    @property
    def watched(self) -> int:
        """How many keys have a detector."""
        return sum(engine.watched for engine in self.driver.engines.values())

    def feed(self, decode: Callable[[Decoder], Decoded]) -> tuple[list[Outcome], int]:
        """Some messages' outcomes and number of records. If decoding raises, no monitor has seen them."""
        decoders = {monitor.name: self._runtime.decoder(monitor) for monitor in self._monitors}
        decoded = {decoder: decode(decoder) for decoder in set(decoders.values())}
        outcomes = []
        for monitor, decoder in decoders.items():
            batches, rejections = decoded[decoder]
            outcomes.append(Outcome(monitor=monitor, rejections=list(rejections)))
            outcomes += [self.process(monitor, batch) for batch in batches]
        return outcomes, max(
            len(rejections) + sum(map(len, batches)) for batches, rejections in decoded.values()
        )

    def process(self, monitor: str, batch: Batch) -> Outcome:
        engine = self.driver.engines[monitor]
        self._check_names(engine.config, batch)
        with self._runtime.lock:
            return self._noted(engine.process(batch, time.time()))

    def drain(self) -> list[Outcome]:
        """The limits hold for the whole process, so another pipeline may have evicted our keys."""
        with self._runtime.lock:
            return list(map(self._noted, self.driver.drain()))

    def finish(self) -> list[Outcome]:
        with self._runtime.lock:
            return list(map(self._noted, self.driver.finish(time.time())))

    def close(self) -> None:
        with self._runtime.lock:
            self._runtime.drivers.remove(self.driver)

    def _noted(self, outcome: Outcome) -> Outcome:
        self._clocks[outcome.monitor].note(outcome, time.time())
        return outcome

    def _check_names(self, monitor: Config, batch: Batch) -> None:
        if (monitor.name, self._origin) not in self._runtime.checked:
            self._runtime.checked.add((monitor.name, self._origin))
            try:
                records.check_names(batch, monitor)
            except InputError as error:  # The field may yet appear.
                log.warning("%s%s", self._runtime.prefix(monitor.name), printable(str(error)))
