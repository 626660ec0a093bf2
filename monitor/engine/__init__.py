"""One tracker per key, from batches to events. No I/O and no clock."""

from monitor.engine.context import Outcome
from monitor.engine.engine import Engine
from monitor.engine.snapshot import DamagedSnapshot, NewerSnapshot
from monitor.engine.tracker import Tracker

__all__ = ["DamagedSnapshot", "Engine", "NewerSnapshot", "Outcome", "Tracker"]
