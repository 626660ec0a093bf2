"""What all parts of a running daemon share."""

import logging
import time
from collections import Counter
from collections.abc import Sequence

from monitor import records
from monitor.batch import Batch
from monitor.config import Config
from monitor.engine import Outcome
from monitor.errors import InputError
from monitor.events import printable
from monitor.metrics import Board, KeyClock

LINES_PER_MINUTE = 10

log = logging.getLogger("shiftwatch")


class Runtime:
    def __init__(self, config: Config, baseline: Batch | None) -> None:
        self.config = config
        self.baseline = baseline
        self.board = Board(config)
        self.stopping = False
        self._names_checked = False
        self._lines: Counter[str] = Counter()
        self._minute_ends = 0.0

    def process(self, clock: KeyClock, batches: Sequence[Batch]) -> list[Outcome]:
        if batches and not self._names_checked:
            self._names_checked = True
            try:
                records.check_names(batches[0], self.config)
            except InputError as error:  # The field may yet appear.
                log.warning("%s", printable(str(error)))
        with self.board.keys.lock:
            outcomes = [clock.engine.process(batch) for batch in batches]
            for outcome in outcomes:
                clock.note(outcome, time.time())
        self.board.beat()
        return outcomes

    def tell(self, level: int, kind: str, text: str) -> None:
        """Logs a line, unless there have been many of its kind lately."""
        if time.monotonic() > self._minute_ends:
            self._minute_ends = time.monotonic() + 60
            self._lines.clear()
        self._lines[kind] += 1
        if self._lines[kind] <= LINES_PER_MINUTE:
            log.log(level, "%s", printable(text))
        elif self._lines[kind] == LINES_PER_MINUTE + 1:
            log.log(level, "further %s are not logged for up to a minute", kind)
